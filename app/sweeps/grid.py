"""The points of a sweep: every combination of the varied keys, with its hardware."""

import os
from collections.abc import Iterable, Mapping
from itertools import islice, product
from math import prod
from typing import Any

import msgspec

from gridfold.arch.area import area_mm2
from gridfold.arch.hardware import Hardware
from gridfold.hardware import HardwareSource, Overrides, resolve_hardware
from gridfold.sweeps.result import Point
from gridfold.workload.errors import InputError

MAX_POINTS = 20_000
# Varies the preset or the file, where any other key varies a key of it.
WHOLE = "hw"


def checked(
    vary: Mapping[str, Iterable[Any]], hw: HardwareSource | None, fixed: Overrides
) -> dict[str, list[Any]]:
    """`vary` in the types of JSON, with no value twice."""
    if not vary:
        raise InputError("a sweep needs a key to vary, as in --vary rows=8,16,32")
    axes = {}
    for key, values in vary.items():
        if key in fixed or (key == WHOLE and hw is not None):
            raise InputError(f"{key} is both given and varied")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"{key} needs a list of values to vary over; got {values!r}")
        encoded = (msgspec.json.encode(value, enc_hook=_plain) for value in islice(values, MAX_POINTS + 1))
        axes[key] = [msgspec.json.decode(text) for text in dict.fromkeys(encoded)]
    if not 1 <= prod(map(len, axes.values())) <= MAX_POINTS:
        sizes = " × ".join(f"{len(values):,} of {key}" for key, values in axes.items())
        raise InputError(f"a sweep has from 1 to {MAX_POINTS:,} points; got {sizes}")
    return axes


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"a varied value is a number, a word or a list; got {value!r}")


def grid(
    axes: dict[str, list[Any]], hw: HardwareSource | None, fixed: Overrides
) -> tuple[list[Point], dict[int, Hardware]]:
    """The points, and by their numbers the hardware of those that are valid."""
    points, builds = [], {}
    for number, combination in enumerate(product(*axes.values())):
        values = dict(zip(axes, combination, strict=True))
        keys = {**fixed, **values}
        source = str(keys.pop(WHOLE)) if WHOLE in axes else hw
        try:
            build = builds[number] = resolve_hardware(source, keys)
        except InputError as error:
            if WHOLE not in axes and "unknown field" in str(error):
                raise
            points.append(Point(number=number, values=values, error=str(error)))
        else:
            area = round(area_mm2(build), 6)
            points.append(Point(number=number, values=values, hw=build.name, pes=build.pes, area_mm2=area))
    return points, builds
