"""Run random layers and injected faults on the Verilog, with a noisy bus and monitors for the AXI rules."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold import options, output, pe
from gridfold.paths import require_writable
from gridfold.progress import progress_bar
from gridfold.sweeps import tasks

# Options that `verify` takes under the same name.
KEYWORDS = ("rtl", "pe", "cases", "faults", "seed", "exact_cycles", "replay", "waves", "jobs", "scheduler")


def arguments(parser: ArgumentParser) -> None:
    options.add_hardware(parser)
    pe.add_option(parser)
    add = parser.add_argument
    add("--rtl", type=Path, metavar="DIR", help="verify the Verilog in a folder that `gen` wrote")
    add("--cases", type=int, metavar="N", help="random jobs (default: 200)")
    add(
        "--faults",
        type=int,
        metavar="N",
        help="jobs with a fault (default: 2 for 5 cases, or 2 of each kind)",
    )
    add("--seed", type=int, default=0, help="of the cases and the faults (default: 0)")
    add("--any-timing", dest="exact_cycles", action="store_false", help="let cycles differ from the model")
    tasks.add_options(parser)
    add("--junit", type=Path, metavar="FILE.xml", help="write each case's result as JUnit XML")
    add("--coverage", type=Path, metavar="DIR", help="measure line coverage too, and write a report there")
    add("--replay", metavar="CASES", help="run only these cases, as a failure prints them")
    add("--waves", type=Path, metavar="FILE.fst", help="record every signal of a replay")


def execute(args: Namespace) -> list[str]:
    from gridfold import verification_report as report
    from gridfold.verification import verify

    if args.coverage:
        args.coverage.mkdir(parents=True, exist_ok=True)
    for path in filter(None, [args.junit, *(report.coverage_files(args.coverage) if args.coverage else ())]):
        require_writable(path)
    keywords = {key: value for key in KEYWORDS if (value := getattr(args, key)) is not None}
    with progress_bar() as progress:
        result = verify(
            args.hw, overrides=dict(args.set), count_lines=bool(args.coverage), progress=progress, **keywords
        )
    if args.junit:
        report.write_junit(result, args.junit)
    if args.coverage:
        report.write_coverage(result, args.coverage)
    if args.json:
        output.print_json(result.to_json())
    else:
        print(report.summary(result, with_bins=args.replay is None))
    return [f"{outcome.name} failed" for outcome in result.failures]
