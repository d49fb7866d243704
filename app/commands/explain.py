"""Say where the cycles go, and what would help."""

from argparse import ArgumentParser, Namespace

from gridfold import options, output
from gridfold.progress import progress_bar


def arguments(parser: ArgumentParser) -> None:
    options.add_workload(parser)
    options.add_hardware(parser)
    options.add_mapping(parser)
    output.add_options(parser)
    add = parser.add_argument
    add("--clock-mhz", type=float, metavar="MHZ", help="for time, power and throughput (default: 1000)")
    add("--voltage", type=float, metavar="V", help="scales the energy on chip (default: 0.9)")
    add("--no-suggestions", dest="suggest", action="store_false", help="do not solve again for each change")


def execute(args: Namespace) -> list[str]:
    from gridfold.explanation import explain
    from gridfold.explanation_text import print_explanation

    stated = {key: value for key in ("clock_mhz", "voltage") if (value := getattr(args, key)) is not None}
    with progress_bar() as progress:
        explanation = explain(
            args.workload,
            args.hw,
            overrides=dict(args.set),
            layers=args.layers,
            batch=args.batch,
            seq=args.seq,
            phase=args.phase,
            dims=dict(args.dim),
            suggest=args.suggest,
            progress=progress,
            **stated,
            **options.mapping_keywords(args),
        )
    output.write_page(explanation, args)
    if args.json:
        output.print_json(explanation.to_json())
    else:
        print_explanation(explanation)
    return []
