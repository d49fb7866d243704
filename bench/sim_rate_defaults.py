"""The baseline of `sim_rate.py`: the same Verilog under cocotb's runner defaults, with a Python clock loop.

It keeps the bench's C++ memory, which flatters it: a memory in Python would be slower still.
"""

import contextlib
import json
import os
import re
import tempfile
import time
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer
from cocotb_tools.runner import get_runner

from gridfold.arch.generated import Generated
from gridfold.tb.axi_lite import AxiLiteMaster
from gridfold.tb.build import verilog
from gridfold.tb.cache import cached
from gridfold.tb.protocol import PERIOD_NS
from gridfold.tb.toolchain import toolchain

MEMORY_FD = 100
# The HDL clock, and the watch on a host that this simulator does not have.
_NOT_WANTED = re.compile(r"^  always begin\n.*?^  end\n|^    exit_with_host\(\);\n", re.MULTILINE | re.DOTALL)

if cocotb.is_simulation:
    # The bench opens its memory before any test starts.
    os.dup2(os.open(str(cocotb.plusargs["image"]), os.O_RDWR), MEMORY_FD)


@cocotb.test()
async def job(bench: Any) -> None:
    cycles = 0

    async def clock() -> None:
        nonlocal cycles
        while True:
            for level in (1, 0):
                await Timer(PERIOD_NS // 2, "ns")
                bench.clk.value = level
            cycles += 1

    cocotb.start_soon(clock())
    await bench.rst.falling_edge
    await bench.clk.falling_edge
    for offset, value in json.loads(os.environ["WRITES"]):
        await AxiLiteMaster(bench).write(offset, value)
    before, started = cycles, time.process_time()
    await bench.irq.rising_edge
    Path("timing.json").write_text(json.dumps([cycles - before, time.process_time() - started]))


def build(hw: Generated) -> Path:
    names = ("bench.sv", "bench_dpi.cpp", "axi_memory.h")
    files = verilog(hw) | {name: resources.files("gridfold.tb").joinpath(name).read_text() for name in names}
    files["bench.sv"], removed = _NOT_WANTED.subn("", files["bench.sv"])
    assert removed == 2
    os.environ["PATH"] = toolchain().search_path

    def fill(entry: Path) -> None:
        print("Building under cocotb's defaults (once; a few minutes)", flush=True)
        for name, text in files.items():
            (entry / name).write_text(text)
        sources = [entry / name for name in files if name.endswith((".v", ".sv"))]
        get_runner("verilator").build(
            sources=sources,
            hdl_toplevel="bench",
            defines={"BUS_BITS": hw.bus_bits, "PERIOD_NS": PERIOD_NS},
            # Unsplit, its functions take the compiler several times as long.
            build_args=["-Wno-fatal", "--output-split-cfuncs", "500", str(entry / "bench_dpi.cpp")],
            build_dir=entry / "build",
            timescale=("1ns", "1ns"),
            log_file=entry / "build.log",
        )

    return cached("defaults", [files, toolchain().version], fill) / "build"


def run(built: Path, hw: Generated, image: str, writes: Sequence[tuple[int, int]]) -> tuple[int, float]:
    """The cycles from the last write to the interrupt, and their processor time."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
        get_runner("verilator").test(
            test_module=Path(__file__).stem,
            hdl_toplevel="bench",
            hdl_toplevel_lang="verilog",
            build_dir=built,
            test_dir=folder,
            plusargs=[f"+image={image}", f"+memory_fd={MEMORY_FD}", f"+memory_latency={hw.memory_latency}"],
            extra_env={"WRITES": json.dumps(writes)},
            log_file=Path(folder, "log"),
        )
        if not (timing := Path(folder, "timing.json")).exists():
            raise SystemExit(Path(folder, "log").read_text())
        return tuple(json.loads(timing.read_text()))
