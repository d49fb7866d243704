"""Solve every combination of some hardware keys, and give the Pareto front of cycles, energy and area."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from gridfold import options, output, pe
from gridfold.mapping.cost import DEFAULT_TIME_LIMIT
from gridfold.paths import require_writable
from gridfold.progress import progress_bar
from gridfold.sweeps import tasks
from gridfold.workload.errors import InputError

PLOT_SUFFIXES = (".svg", ".pdf", ".png")
# Options that `sweep` takes under the same name.
KEYWORDS = (
    *("max_pes", "max_area", "confirm", "output", "jobs", "scheduler", "layers", "batch", "seq", "phase"),
    *("objective", "dataflow", "layout", "dtype", "overlap", "time_limit", "pe"),
)


def arguments(parser: ArgumentParser) -> None:
    options.add_workload(parser, nargs="+")
    options.add_hardware(parser)
    add = parser.add_argument
    add(
        "--vary",
        type=_varied,
        action="append",
        required=True,
        metavar="KEY=A,B,C",
        help="the values of one key, or of hw itself; 8:32:8 stands for 8,16,24,32; may be repeated",
    )
    add("--max-pes", type=int, metavar="N", help="leave out points with more PEs")
    add("--max-area", type=float, metavar="MM2", help="leave out points with a larger estimated area")
    add("--confirm", type=int, default=0, metavar="N", help="run the N best points in RTL")
    pe.add_option(parser)
    options.add_goal(parser)
    add(
        "--time-limit",
        type=float,
        default=DEFAULT_TIME_LIMIT,
        metavar="SECONDS",
        help="stop a layer's search after about this long, counted in its steps (default: %(default)g)",
    )
    tasks.add_options(parser)
    add("-o", "--output", type=Path, metavar="DIR", help="save results as they arrive, and resume from them")
    add("--csv", type=Path, metavar="FILE", help="write a row for every point")
    add(
        "--plot",
        type=_plot_file,
        action="append",
        default=[],
        metavar="FILE",
        help=f"draw the front, as {', '.join(PLOT_SUFFIXES)}; may be repeated",
    )
    add("--all", action="store_true", help="list the points off the front too")
    output.add_options(parser, checks_path=True)


def execute(args: Namespace) -> list[str]:
    from gridfold.sweeps.api import sweep

    vary = dict(args.vary)
    if len(vary) < len(args.vary):
        raise InputError("--vary gives the same key twice; list all its values in one")
    for path in filter(None, [args.csv, args.report, *args.plot]):
        if path.resolve() in (Path(source).resolve() for source in args.workload):
            raise InputError(f"{path} is a workload, and would be overwritten")
        if not args.output or path.parent.resolve() != args.output.resolve():
            require_writable(path)
    with progress_bar() as progress:
        result = sweep(
            args.workload,
            args.hw,
            vary=vary,
            overrides=dict(args.set),
            dims=dict(args.dim),
            progress=progress,
            **{key: getattr(args, key) for key in KEYWORDS},
        )
    if args.csv:
        from gridfold.sweeps.files import write_points

        write_points(result, args.csv)
    if args.plot:
        from gridfold.sweeps.plot import write_plots

        write_plots(result, args.plot)
    output.write_page(result, args)
    if args.json:
        output.print_json(result.to_json())
    else:
        from gridfold.sweeps.table import print_sweep

        print_sweep(result, args.all)
    return result.faults


def _varied(text: str) -> tuple[str, Iterator[Any]]:
    key, values = options.pair(text, "KEY=A,B,C")
    words = [word.strip() for word in values.split(",")]
    return key, chain(*(_values(key, word) for word in words if word))


def _values(key: str, word: str) -> Iterable[Any]:
    """A range, or one value as `--set` reads it. The words of a list are joined by +."""
    if span := re.fullmatch(r"(\d{1,18}):(\d{1,18})(?::(\d{1,18}))?", word):
        first, last, step = int(span[1]), int(span[2]), int(span[3] or 1)
        if not step or first > last:
            raise ArgumentTypeError(f"a range is FIRST:LAST or FIRST:LAST:STEP, and rises; got {word!r}")
        return range(first, last + 1, step)
    listed = options.override(f"{key}={word.replace('+', ',')}")[1]
    return [listed if isinstance(listed, list) else options.override(f"{key}={word}")[1]]


def _plot_file(text: str) -> Path:
    if Path(text).suffix.lower() not in PLOT_SUFFIXES:
        raise ArgumentTypeError(f"a plot's name ends in {', '.join(PLOT_SUFFIXES)}; got {text!r}")
    return Path(text)
