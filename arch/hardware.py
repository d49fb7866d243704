"""Reads a hardware description from a preset's name or a TOML file."""

import copy
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec, mavec_preset
from gridfold.arch.modelled import PRESETS, Modelled
from gridfold.arch.systolic import Systolic, systolic_preset
from gridfold.workload.errors import InputError
from gridfold.workload.files import read_text

Hardware = Generated | Modelled

MAX_FILE_BYTES = 2**20


class _Fabric(msgspec.Struct):
    fabric: Literal["systolic", "mavec"] = "systolic"


def load_hardware(spec: str | Path | Hardware, overrides: Mapping[str, Any] | None = None) -> Hardware:
    """The hardware that `spec` names, with `overrides` in place of its own keys.

    A dotted key reaches into a table or a level: `tensor_bits.c`, `sram.words`.
    """
    try:
        keys = msgspec.to_builtins(spec) if isinstance(spec, Hardware) else _keys(str(spec))
        for key, value in (overrides or {}).items():
            _override(keys, key, value)
        return hardware_from_keys(keys)
    except (msgspec.ValidationError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"hardware {spec.name if isinstance(spec, Hardware) else spec}: {error}") from error


def hardware_from_keys(keys: dict[str, Any]) -> Hardware:
    """A description with levels is model-only."""
    if "level" in keys:
        return msgspec.convert(keys, Modelled, strict=False)
    fabric = msgspec.convert(keys, _Fabric).fabric
    return msgspec.convert(keys, Mavec if fabric == "mavec" else Systolic, strict=False)


def generated(hardware: Hardware) -> Generated:
    """`hardware`, for a job that needs its Verilog."""
    if isinstance(hardware, Modelled):
        raise InputError(
            f"{hardware.name} is model-only hardware and has no Verilog: "
            "use `map`, or generated hardware such as systolic-16x16"
        )
    return hardware


def to_toml(hardware: Hardware) -> str:
    keys = msgspec.to_builtins(hardware)
    return msgspec.toml.encode({key: value for key, value in keys.items() if value is not None}).decode()


def _keys(spec: str) -> dict[str, Any]:
    if size := re.fullmatch(r"(systolic|mavec)-(\d{1,9})x(\d{1,9})", spec):
        return (mavec_preset if size[1] == "mavec" else systolic_preset)(int(size[2]), int(size[3]))
    if spec in PRESETS:
        return {"name": spec} | copy.deepcopy(PRESETS[spec])
    path = Path(spec)
    if not path.is_file():
        raise InputError(
            f"hardware {spec!r} is neither a preset (systolic-RxC, mavec-RxC, "
            f"{', '.join(PRESETS)}) nor a file"
        )
    keys = tomllib.loads(read_text(path, MAX_FILE_BYTES))
    return {"name": path.stem} | keys if "level" in keys else keys


def _override(keys: dict[str, Any], key: str, value: Any) -> None:
    table, _, name = key.rpartition(".")
    if not table:
        keys[name] = value
        return
    levels = msgspec.convert(keys.get("level", []), list[dict[str, Any]])
    for index, level in enumerate(levels):
        if level.get("name") == table:
            keys["level"][index][name] = value
            return
    keys[table] = msgspec.convert(keys.get(table, {}), dict[str, Any]) | {name: value}
