"""From a description to a board's bitstream, or to the resource counts for a family of FPGAs."""

import logging
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gridfold.arch.generated import Generated
from gridfold.arch.hardware import to_toml
from gridfold.gen.folder import DESCRIPTION, TOP, write_files
from gridfold.synth import fit, netlist
from gridfold.synth.boards import ARTY, FAST_MHZ, MHZ_RANGE, SLOW_MHZ, Board, Resources
from gridfold.synth.layout import CONFIGURATION, NETLIST, CriticalPath, lay_out
from gridfold.synth.pins import CHIP_TOP, ecp5_pll, project_files, xilinx_pll
from gridfold.synth.primitives import with_ecp5_primitives
from gridfold.synth.tools import require_tools, run_tool
from gridfold.synth.top import board_verilog, require_board_latency
from gridfold.tb.build import verilog
from gridfold.workload.errors import GridfoldError, InputError

log = logging.getLogger(__name__)

BITSTREAM = f"{CHIP_TOP}.bit"
LOADER = "openFPGALoader"


@dataclass(frozen=True)
class Report:
    """Synthesis alone gives only the `resources`."""

    resources: Resources
    memory_kib: int | None = None
    clock_mhz: float | None = None
    fmax_mhz: float | None = None
    critical_path: CriticalPath | None = None
    bitstream: Path | None = None
    vivado_project: Path | None = None

    @property
    def misses_timing(self) -> bool:
        return self.fmax_mhz is not None and self.fmax_mhz < (self.clock_mhz or 0)


@dataclass(frozen=True)
class Settings:
    """Left out, `mhz` suits the build, and `memory_kib` is what the board has room for.

    `replaced` has Verilog files that take the place of generated ones.
    """

    folder: Path
    mhz: float | None = None
    memory_kib: int | None = None
    seed: int = 1
    force: bool = False
    replaced: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.mhz is not None and not MHZ_RANGE[0] <= self.mhz <= MHZ_RANGE[1]:
            raise InputError(f"--mhz must be from {MHZ_RANGE[0]} to {MHZ_RANGE[1]}; got {self.mhz:g}")
        if self.seed < 0:
            raise InputError(f"--seed must not be negative; got {self.seed}")
        kib = self.memory_kib
        if kib is not None and (kib < fit.LEAST_MEMORY_KIB or kib.bit_count() != 1):
            raise InputError(
                f"--memory-kib must be a power of two, at least {fit.LEAST_MEMORY_KIB}; got {kib}"
            )

    def clock(self, hw: Generated) -> float:
        return self.mhz or (FAST_MHZ if hw.fabric == "systolic" and not hw.has_floats else SLOW_MHZ)


def build_bitstream(hw: Generated, board: Board, settings: Settings) -> Report:
    """A bitstream is packed even if it misses timing."""
    require_tools()
    require_board_latency(hw)
    folder, memory_kib = settings.folder, settings.memory_kib or fit.memory_kib(hw, board)
    if not settings.replaced:  # The estimate knows only the generated modules.
        fit.check(hw, board, memory_kib)
    pll, mhz = ecp5_pll(board, settings.clock(hw))
    sources = board_verilog(hw, memory_kib * 1024, round(mhz * 1e6)) | _sources(hw, "ecp5", settings) | pll
    project = project_files(board, {})
    sources[f"{CHIP_TOP}.il"] = project[f"{CHIP_TOP}.il"]
    files = sources | {f"{CHIP_TOP}.lpf": project[f"{CHIP_TOP}.lpf"], DESCRIPTION: to_toml(hw)}
    files |= netlist.scripts("ecp5", CHIP_TOP, sources, mhz, NETLIST)
    write_files(files, folder, force=settings.force, products=[BITSTREAM])

    log.info(f"Synthesizing {hw.name} for the {board.name} (see {folder / netlist.LOG})")
    fit.check(hw, board, memory_kib, netlist.synthesize("ecp5", folder))
    resources, fmax, path = lay_out(board, folder, mhz, settings.seed)
    run_tool("ecppack", ["--compress", CONFIGURATION, BITSTREAM], folder)
    return Report(resources, memory_kib, mhz, fmax, path, folder / BITSTREAM)


def _sources(hw: Generated, target: str, settings: Settings) -> dict[str, str]:
    return (with_ecp5_primitives(hw, verilog(hw)) if target == "ecp5" else verilog(hw)) | dict(
        settings.replaced
    )


def count_resources(hw: Generated, target: str, settings: Settings) -> Report:
    """Of the accelerator alone. For xc7, the folder is also a Vivado project for an Arty A7."""
    require_tools()
    sources = _sources(hw, target, settings)
    files = sources | netlist.scripts(target, TOP, sources, settings.clock(hw)) | {DESCRIPTION: to_toml(hw)}
    memory_kib = mhz = project = None
    if target == "xc7":
        memory_kib = settings.memory_kib or fit.memory_kib(hw, ARTY)
        pll, mhz = xilinx_pll(ARTY, settings.clock(hw))
        files |= project_files(ARTY, board_verilog(hw, memory_kib * 1024, round(mhz * 1e6)) | sources | pll)
        project = settings.folder / f"{CHIP_TOP}.tcl"
    write_files(files, settings.folder, force=settings.force)
    log.info(f"Synthesizing {hw.name} for {target} (see {settings.folder / netlist.LOG})")
    resources = netlist.synthesize(target, settings.folder)
    if project and (excess := resources.excess(ARTY.capacity)):
        log.warning(f"By Yosys' count it will not fit the {ARTY.name}: it needs {', '.join(excess)}")
    return Report(resources, memory_kib, mhz, vivado_project=project)


def require_loader() -> None:
    if not shutil.which(LOADER):
        raise InputError(f"--program needs {LOADER} on PATH")


def program(board: Board, bitstream: Path) -> None:
    """Loads the FPGA's volatile configuration, and leaves its flash alone."""
    log.info(f"Programming the {board.name}")
    command = [LOADER, "--board", board.loader, str(bitstream.absolute())]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        raise GridfoldError(f"{LOADER} could not load {bitstream}:\n{done.stdout.strip()}")
