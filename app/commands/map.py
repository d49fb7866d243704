"""Find the best mapping and predict its cost."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold import options, output
from gridfold.progress import progress_bar


def arguments(parser: ArgumentParser) -> None:
    options.add_workload(parser)
    options.add_hardware(parser)
    options.add_mapping(parser)
    output.add_options(parser)
    add = parser.add_argument_group("model-only hardware").add_argument
    add("--divisors-only", action="store_true", help="only tiles that divide evenly")
    add(
        "--export-timeloop",
        type=Path,
        metavar="DIR",
        help="write inputs for timeloop-model; implies --divisors-only",
    )


def execute(args: Namespace) -> list[str]:
    from gridfold.planning import solve

    with progress_bar() as progress:
        result = solve(
            options.workload(args),
            args.hw,
            overrides=dict(args.set),
            divisors_only=args.divisors_only,
            export_timeloop=args.export_timeloop,
            progress=progress,
            **options.mapping_keywords(args),
        )
    return output.show(result, args)
