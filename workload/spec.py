"""Shapes as they are typed: `gemm:MxNxK` and `conv:c=64,h=56,...`."""

import re
from dataclasses import MISSING, fields
from typing import Any

from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Conv, Gemm
from gridfold.workload.spelling import suggestion

SIDES = {"stride": 2, "dilation": 2, "pad": 4}
# What other tools call the keys.
OTHER_NAMES = {"batch": "n", "channels": "c", "height": "h", "width": "w", "filters": "k", "m": "k"}
OTHER_NAMES |= {"kernel": "r and s", "g": "groups", "u": "stride"}
_FORMS = {
    1: "a whole number",
    2: "one whole number, or two (height x width)",
    4: "one whole number, two (height x width) or four (top x left x bottom x right)",
}


def parse_gemm(text: str) -> Gemm:
    sizes = _sizes(text)
    if len(sizes) != 3:
        raise InputError(f"a GEMM is written gemm:MxNxK, as in gemm:197x768x768; got {text!r}")
    return Gemm(*sizes)


def parse_conv(text: str) -> Conv:
    known = [field.name for field in fields(Conv) if field.name != "setting"]
    keys: dict[str, Any] = {}
    for part in filter(str.strip, text.split(",")):
        key, _, value = (piece.strip() for piece in part.lower().partition("="))
        if key not in known:
            hint = f" (did you mean {OTHER_NAMES[key]}?)" if key in OTHER_NAMES else suggestion(key, known)
            raise InputError(f"conv: has no key {key!r}{hint}; its keys are {', '.join(known)}")
        if key in keys:
            raise InputError(f"conv: gives {key} twice")
        keys[key] = conv_value(key, _sizes(value), value)
    if missing := [f.name for f in fields(Conv) if f.default is MISSING and f.name not in keys]:
        raise InputError(f"conv: lacks {', '.join(missing)}, as in conv:c=64,h=56,w=56,k=64,r=3,s=3")
    return Conv(**keys)


def conv_value(key: str, sizes: tuple[int, ...], written: object) -> Any:
    """A field of `Conv`. A stride, dilation or pad may have one value for all sides, or one an axis."""
    sides = SIDES.get(key, 1)
    if not sizes or sides % len(sizes):
        raise InputError(f"{key} must be {_FORMS[sides]}; got {written!r}")
    return sizes * (sides // len(sizes)) if key in SIDES else sizes[0]


def _sizes(text: str) -> tuple[int, ...]:
    """Empty unless `text` is whole numbers joined by x."""
    parts = re.split("[xX×]", text)
    return tuple(map(int, parts)) if all(re.fullmatch(r"\s*-?\d{1,30}\s*", part) for part in parts) else ()
