"""The outermost module on a board, with its pins, PLL and reset, and the project files for it."""

import pkgutil
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from amaranth import ClockDomain, ClockSignal, Elaboratable, Instance, Module, ResetSignal, Signal
from amaranth.lib import io
from amaranth.lib.cdc import ResetSynchronizer

from gridfold.synth.boards import Board
from gridfold.synth.tools import run_tool
from gridfold.synth.top import BOARD_TOP, LEDS

CHIP_TOP = "gridfold_top"
_PLL = "gridfold_pll"
_XILINX_VCO_MHZ = 1000


def platform_of(board: Board) -> Any:
    return pkgutil.resolve_name(f"amaranth_boards.{board.platform}")()


def ecp5_pll(board: Board, mhz: float) -> tuple[dict[str, str], float]:
    """The PLL's file, and the clock nearest to `mhz` that it can make."""
    crystal = platform_of(board).default_clk_frequency / 1e6
    with tempfile.TemporaryDirectory(prefix="gridfold-") as scratch:
        arguments = ["-i", f"{crystal:g}", "-o", f"{mhz:g}", "-n", _PLL, "-f", "pll.v"]
        made = re.findall(r"clkout0 frequency: (\S+)", run_tool("ecppll", arguments, Path(scratch)))[0]
        return {f"{_PLL}.v": Path(scratch, "pll.v").read_text()}, float(made)


def xilinx_pll(board: Board, mhz: float) -> tuple[dict[str, str], float]:
    crystal, divisor = platform_of(board).default_clk_frequency / 1e6, round(_XILINX_VCO_MHZ / mhz)
    text = f"""module {_PLL}(input clkin, output clkout0, output locked);
  wire feedback, made;
  PLLE2_BASE #(
    .CLKIN1_PERIOD({1000 / crystal}),
    .CLKFBOUT_MULT({_XILINX_VCO_MHZ / crystal:g}), .CLKOUT0_DIVIDE({divisor})
  ) pll (
    .CLKIN1(clkin), .CLKFBIN(feedback), .CLKFBOUT(feedback), .CLKOUT0(made), .LOCKED(locked),
    .PWRDWN(1'b0), .RST(1'b0)
  );
  BUFG buffer (.I(made), .O(clkout0));
endmodule
"""
    return {f"{_PLL}.v": text}, _XILINX_VCO_MHZ / divisor


def project_files(board: Board, verilog: Mapping[str, str]) -> dict[str, str]:
    """What Amaranth writes for the board's toolchain: `verilog`, the outermost module, pins and scripts."""
    platform = platform_of(board)
    for name, text in verilog.items():
        platform.add_file(name, text)
    plan = platform.prepare(_Chip(), CHIP_TOP, emit_src=False)
    return {name: text for name, text in plan.files.items() if not name.endswith(".debug.v")}


class _Chip(Elaboratable):
    """Held in reset until the PLL locks, and while the board's reset button, if it has one, is down."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()

        def pin(name: str, direction: Any, port: Any) -> Any:
            m.submodules[name] = buffer = io.Buffer(direction, port)
            return getattr(buffer, direction)

        crystal = pin("crystal", "i", platform.request(platform.default_clk, dir="-"))
        pressed = platform.default_rst and pin("button", "i", platform.request(platform.default_rst, dir="-"))
        locked, leds = Signal(), Signal(LEDS)
        m.submodules.pll = Instance(_PLL, i_clkin=crystal, o_clkout0=ClockSignal(), o_locked=locked)
        m.submodules.reset = ResetSynchronizer(~locked if pressed is None else ~locked | pressed)
        uart = platform.request("uart", 0, dir="-")
        m.submodules.board = Instance(
            BOARD_TOP,
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            i_rx=pin("rx", "i", uart.rx),
            o_tx=pin("tx", "o", uart.tx),
            o_leds=leds,
        )
        for index, lit in enumerate(leds):
            m.d.comb += pin(f"led{index}", "o", platform.request("led", index, dir="-")).eq(lit)
        return m
