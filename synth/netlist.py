"""Synthesis with Yosys, and the count of what it made."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from gridfold.synth.boards import Resources
from gridfold.synth.tools import run_tool

SCRIPT, LOG, _CELLS = "gridfold_yosys.ys", "gridfold_yosys.log", "gridfold_cells.json"
ARITHMETIC = "gridfold_arithmetic.map"
WIDEST_LUT_QUEUE = 256
# Nothing reads a row of these memories in the cycle that writes it, so no logic need decide that case.
_UNCHECKED_MEMORIES = "gridfold_ram_*/m:* gridfold_board*/m:* m:entries"
_FLIP_FLOPS = (
    "-cell $_DFF_P_ 01 -cell $_DFFE_P?_ 01 -cell $_SDFF_P??_ r -cell $_SDFFE_P???_ r -cell $_DFF_PP?_ r"
)
_ECP5 = """# A queue's head feeds logic at once, for which block RAM is too slow.
setattr -set ram_style "distributed" m:entries
# Shared modules are cleaned up once, before they are flattened into their many places.
proc
opt -nodffe -nosdff -purge
wreduce
techmap -map {arithmetic}
synth_ecp5 -top {top} -run :map_ram
# But a wide bus's beats would take thousands of LUTs.
setattr -set ram_style "block" c:*beats.entries* r:WIDTH>{widest_queue} %i
synth_ecp5 -top {top} -run map_ram:map_gates
# Short adders are quicker in LUTs, where they merge with the logic around them.
techmap t:$alu r:Y_WIDTH<=7 %i
synth_ecp5 -top {top} -run map_gates:map_ffs
# Neighbouring flip-flops share their enable and reset, so rare ones go into logic.
dfflegalize -mince 8 -minsrst 8 {flip_flops}
synth_ecp5 -top {top} -run map_ffs:map_luts
{luts}
synth_ecp5 -top {top} -run map_cells:check"""
# By default ABC takes wires to be fast, and lets every path grow as long as the longest. With -t none grows.
_FAST_LUTS = "abc9 -maxlut 5 -script +&sweep;&dc2;&dch,-f;&if,-W,1000,-t"
_SMALLEST = "&dch;&if,-a,-K,4;&mfs"
_FEW_LUTS = f"abc -lut 4 -script +strash;&get,-n;&dc2;{_SMALLEST};&st;{_SMALLEST};&put;lutpack"
# Up to this clock there is time for the mapping with fewer LUTs.
_RELAXED_MHZ = 50
_SYNTHESIS = {
    "ecp5": _ECP5,
    "xc7": "synth_xilinx -family xc7 -flatten -noiopad -top {top}",
    "ice40": "synth_ice40 -dsp -top {top} -run :check",
}
# For each of the `Resources`, how many of it a cell takes.
_WEIGHTS: dict[str, tuple[dict[str, int], ...]] = {
    "ecp5": (
        {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        {"TRELLIS_FF": 1},
        {"MULT18X18D": 1},
        {"DP16KD|PDPW16KD": 1},
    ),
    "xc7": (
        {r"LUT\d|INV|SRL.*": 1, "RAM(32|64)X1D": 2, "RAM(32|64)M|RAM128X1D": 4},
        {"FD.E.*": 1},
        {"DSP48E1": 1},
        {"RAMB18E1": 1, "RAMB36E1": 2},
    ),
    "ice40": ({"SB_LUT4": 1}, {"SB_DFF.*": 1}, {"SB_MAC16": 1}, {"SB_RAM40_4K.*": 1}),
}


def scripts(
    target: str, top: str, sources: Iterable[str], mhz: float, netlist: str | None = None
) -> dict[str, str]:
    """The `SCRIPT`, and the rules that it reads."""
    lines = [f"{'read_rtlil' if name.endswith('.il') else 'read_verilog'} {name}" for name in sources]
    lines += [
        f"setattr -set no_rw_check 1 {_UNCHECKED_MEMORIES}",
        _SYNTHESIS[target].format(
            top=top,
            arithmetic=ARITHMETIC,
            widest_queue=WIDEST_LUT_QUEUE,
            flip_flops=_FLIP_FLOPS,
            luts=_FEW_LUTS if mhz <= _RELAXED_MHZ else _FAST_LUTS,
        ),
    ]
    lines.append(f"tee -q -o {_CELLS} stat -json")
    if netlist:
        # Registers take the names of their signals, for the sake of the timing report.
        lines += ["rename -wire -suffix _reg t:TRELLIS_FF", "blackbox =A:whitebox", f"write_json {netlist}"]
    rules = (files("gridfold.synth") / "arithmetic_map.v").read_text(encoding="utf-8")
    return {SCRIPT: "\n".join(lines) + "\n", ARITHMETIC: rules}


def synthesize(target: str, folder: Path) -> Resources:
    """Runs the `SCRIPT` in `folder`."""
    run_tool("yosys", ["-q", "-l", LOG, SCRIPT], folder)
    cells = json.loads((folder / _CELLS).read_text())["design"]["num_cells_by_type"]
    return Resources(
        *(
            sum(
                count * each
                for cell, count in cells.items()
                for kind, each in kinds.items()
                if re.fullmatch(kind, cell)
            )
            for kinds in _WEIGHTS[target]
        )
    )


def pins(cell: dict[str, Any], direction: str) -> Iterator[tuple[str, int, int]]:
    """Each (port, index, net) of a cell in a JSON netlist. A constant is no net."""
    for port, bits in cell["connections"].items():
        if cell["port_directions"][port] == direction:
            yield from ((port, index, bit) for index, bit in enumerate(bits) if isinstance(bit, int))
