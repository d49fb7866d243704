"""Reads a hardware description from a preset's name or a TOML file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from gridfold.arch.systolic import Systolic, systolic_preset
from gridfold.workload.errors import InputError

Hardware = Systolic


def load_hardware(spec: str | Path, overrides: Mapping[str, Any] | None = None) -> Hardware:
    """The hardware that `spec` names, with `overrides` in place of its own keys."""
    try:
        return msgspec.convert(_keys(str(spec)) | dict(overrides or {}), Systolic, strict=False)
    except (msgspec.ValidationError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"hardware {spec}: {error}") from error


def to_toml(hardware: Hardware) -> str:
    keys = msgspec.to_builtins(hardware)
    return msgspec.toml.encode({key: value for key, value in keys.items() if value is not None}).decode()


def _keys(spec: str) -> dict[str, Any]:
    if size := re.fullmatch(r"systolic-(\d{1,9})x(\d{1,9})", spec):
        return systolic_preset(int(size[1]), int(size[2]))
    if not Path(spec).is_file():
        raise InputError(f"hardware {spec!r} is neither a preset (systolic-RxC) nor a file")
    return tomllib.loads(Path(spec).read_text(encoding="utf-8-sig"))
