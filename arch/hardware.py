"""Reads a hardware description from a preset's name, a TOML file or a SCALE-Sim `.cfg`."""

import copy
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec, mavec_preset
from gridfold.arch.modelled import PRESETS, Modelled
from gridfold.arch.systolic import ULX3S, Systolic, systolic_preset
from gridfold.workload.errors import InputError
from gridfold.workload.files import read_text
from gridfold.workload.spelling import closest, suggestion

Hardware = Generated | Modelled

Described = TypeVar("Described")

MAX_FILE_BYTES = 2**20


class _Fabric(msgspec.Struct):
    fabric: Literal["systolic", "mavec"] = "systolic"


def load_hardware(spec: str | Path | Hardware, overrides: Mapping[str, Any] | None = None) -> Hardware:
    """The hardware that `spec` names, with `overrides` in place of its own keys.

    A dotted key reaches into a table or a level: `tensor_bits.c`, `sram.words`.
    """
    keys = msgspec.to_builtins(spec) if isinstance(spec, Hardware) else _read(str(spec))[0]
    try:
        for key, value in (overrides or {}).items():
            _override(keys, key, value)
        return hardware_from_keys(keys)
    except (msgspec.ValidationError, RecursionError) as error:
        name = spec.name if isinstance(spec, Hardware) else str(spec)
        raise InputError(
            f"hardware {name}: {error}{_cfg_origin(name, str(error), overrides or {})}"
        ) from error


def hardware_notes(spec: str | Path | Hardware | None) -> tuple[str, ...]:
    """What a SCALE-Sim file asks for and the description lacks. Other sources have no notes."""
    return tuple(_read(str(spec))[1]) if isinstance(spec, str | Path) and _is_cfg(str(spec)) else ()


def hardware_from_keys(keys: dict[str, Any]) -> Hardware:
    """A description with levels is model-only."""
    if _has_levels(keys):
        return _convert(keys, Modelled)
    return _convert(keys, Mavec if _convert(keys, _Fabric).fabric == "mavec" else Systolic)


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


def _has_levels(keys: dict[str, Any]) -> bool:
    """Even under a mistyped key, so that the error is about that key."""
    return "level" in keys or ("rows" not in keys and closest("level", keys, 0.8) is not None)


def _convert(keys: dict[str, Any], kind: type[Described]) -> Described:
    try:
        return msgspec.convert(keys, kind, strict=False)
    except msgspec.ValidationError as error:
        from gridfold.arch.mistakes import explained

        raise msgspec.ValidationError(explained(str(error), kind, keys)) from error


def _read(spec: str) -> tuple[dict[str, Any], list[str]]:
    """The keys, and notes on them."""
    name = spec.lower()
    if size := re.fullmatch(r"(systolic|mavec)-(\d{1,9})[x×](\d{1,9})", name):
        return (mavec_preset if size[1] == "mavec" else systolic_preset)(int(size[2]), int(size[3])), []
    if name == "ulx3s":
        return copy.deepcopy(ULX3S), []
    if name in PRESETS:
        return {"name": name} | copy.deepcopy(PRESETS[name]), []
    path = Path(spec)
    if not path.is_file():
        sides = "x".join((re.findall(r"\d+", spec) * 2)[:2]) or "16x16"
        hint = (
            ""
            if path.suffix
            else suggestion(spec, [f"systolic-{sides}", f"mavec-{sides}", "ulx3s", *PRESETS])
        )
        raise InputError(
            f"hardware {spec!r} is neither a preset (systolic-RxC, mavec-RxC, ulx3s, "
            f"{', '.join(PRESETS)}) nor a file{hint}"
        )
    text = read_text(path, MAX_FILE_BYTES)
    try:
        if _is_cfg(spec):
            from gridfold.arch.scalesim import read_cfg

            return read_cfg(path, text)
        keys = tomllib.loads(text)
    except InputError as error:
        raise InputError(f"hardware {spec}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"hardware {spec} is not TOML, nor named .cfg as SCALE-Sim's are: {error}"
        ) from error
    return {"name": path.stem} | keys if "level" in keys else keys, []


def _is_cfg(spec: str) -> bool:
    return spec.lower().endswith(".cfg")


def _cfg_origin(spec: str, message: str, overrides: Mapping[str, Any]) -> str:
    """Where a key that the message names came from."""
    from gridfold.arch.scalesim import ORIGINS

    named = [
        key
        for key in ORIGINS
        if _is_cfg(spec) and key not in overrides and re.search(rf"(^|\.){key}", message)
    ]
    return "".join(f" ({key} is the file's {ORIGINS[key]})" for key in named)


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
