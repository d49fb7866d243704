"""Build a bitstream for an FPGA board, or count the resources that a build takes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridfold import options, pe
from gridfold.arch.hardware import generated
from gridfold.hardware import BOARD_HARDWARE, resolve_hardware
from gridfold.output import print_json
from gridfold.synth.boards import BOARDS, DEFAULT_BOARD, FAST_MHZ, RESOURCE_NAMES, SLOW_MHZ, TARGETS, Board
from gridfold.text import printable
from gridfold.workload.errors import InputError

if TYPE_CHECKING:
    from gridfold.synth.flow import Report


def arguments(parser: ArgumentParser) -> None:
    options.add_hardware(parser)
    pe.add_option(parser)
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument("--board", choices=BOARDS, help=f"build its bitstream (default: {DEFAULT_BOARD})")
    goal.add_argument(
        "--target",
        choices=TARGETS,
        help="only count resources; xc7 also writes a Vivado project for an Arty A7",
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="DIR", help="the folder to work in (default: build/synth/BOARD)")
    add("--force", action="store_true", help="overwrite edited and foreign files too")
    add("--mhz", type=float, help=f"the clock (default: {FAST_MHZ}; {SLOW_MHZ} with floats or MAVeC)")
    add("--memory-kib", type=int, metavar="N", help="the board's memory (default: what fits, up to 128)")
    add("--seed", type=int, default=1, help="of the placer; another may close timing (default: 1)")
    add("--program", action="store_true", help="load the bitstream with openFPGALoader")


def execute(args: Namespace) -> list[str]:
    from gridfold.synth import flow

    hw = generated(resolve_hardware(args.hw or BOARD_HARDWARE, dict(args.set)))
    own = pe.load(args.pe)
    hw = own.fitted(hw) if own else hw
    board = None if args.target else BOARDS[args.board or DEFAULT_BOARD]
    name = board.name if board else args.target
    folder = args.output or Path("build", "synth", name)
    settings = flow.Settings(
        folder, args.mhz, args.memory_kib, args.seed, args.force, own.verilog if own else {}
    )
    if args.program:
        if not board:
            raise InputError("--program needs a --board, since --target makes no bitstream")
        flow.require_loader()
    report = flow.build_bitstream(hw, board, settings) if board else flow.count_resources(hw, name, settings)
    if not args.json:
        print(*map(printable, _lines(f"{hw.name} on {name}", report, board)), sep="\n")
    if args.program and board and report.bitstream and not report.misses_timing:
        flow.program(board, report.bitstream)
    if args.json:
        print_json({"hw": hw.name, "board" if board else "target": name} | _fields(report))
    if not report.misses_timing:
        return []
    return [
        f"timing is missed: {report.fmax_mhz:g} MHz, on a clock of {report.clock_mhz:g}. "
        "Do not load this bitstream; try a lower --mhz or another --seed"
    ]


def _fields(report: "Report") -> dict[str, Any]:
    return report.resources._asdict() | {
        "memory_kib": report.memory_kib,
        "clock_mhz": report.clock_mhz,
        "fmax_mhz": report.fmax_mhz,
        "critical_path": report.critical_path and report.critical_path._asdict(),
        "bitstream": report.bitstream and str(report.bitstream),
        "vivado_project": report.vivado_project and str(report.vivado_project),
    }


def _lines(title: str, report: "Report", board: Board | None) -> list[str]:
    rows = {name: f"{used:>7,}" for name, used in zip(RESOURCE_NAMES, report.resources, strict=True)}
    if board:
        for name, used, held in zip(RESOURCE_NAMES, report.resources, board.capacity, strict=True):
            rows[name] += f" of {held:>6,}  {used / held:4.0%}"
    if path := report.critical_path:
        rows["memory"] = f"{report.memory_kib} KiB"
        rows["Fmax"] = f"{report.fmax_mhz:g} MHz, on a clock of {report.clock_mhz:g}"
        rows["critical path"] = f"{path.start} to {path.end}"
        rows[""] = f"{path.logic_ns} ns of logic, {path.routing_ns} ns of routing"
        rows["bitstream"] = str(report.bitstream)
    if report.vivado_project:
        rows["Vivado project"] = str(report.vivado_project)
    return [title, *(f"  {name:<15}{value}" for name, value in rows.items())]
