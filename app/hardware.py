"""Which hardware the user means: a preset, a file, a description, or a folder of Verilog."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from gridfold.arch.generated import Generated
from gridfold.arch.hardware import Hardware, generated, load_hardware
from gridfold.workload.errors import InputError

DEFAULT_HARDWARE = "systolic-16x16"
# For a board, which the usual default does not fit.
BOARD_HARDWARE = "ulx3s"

HardwareSource = str | Path | Hardware
Overrides = Mapping[str, Any]


def resolve_hardware(source: HardwareSource | None, overrides: Overrides | None = None) -> Hardware:
    return load_hardware(DEFAULT_HARDWARE if source is None else source, overrides)


def resolve_folder(
    folder: Path, source: HardwareSource | None, overrides: Overrides | None = None
) -> tuple[Generated, dict[str, str]]:
    """The description and Verilog in a folder. `source` and `overrides` must leave its structure alone."""
    from gridfold.gen.folder import read_folder

    built, verilog = read_folder(folder)
    hw = generated(resolve_hardware(built if source is None else source, overrides))
    if hw.structure != built.structure:
        asked, found = msgspec.to_builtins(hw.structure), msgspec.to_builtins(built.structure)
        keys = ["fabric"] if hw.fabric != built.fabric else [key for key in found if asked[key] != found[key]]
        differences = ", ".join(f"{key} = {getattr(built, key)}, not {getattr(hw, key)}" for key in keys)
        raise InputError(f"the Verilog in {folder} was generated for {differences}")
    return hw, verilog
