"""Map, simulate and check a workload."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold import options, output, pe
from gridfold.progress import progress_bar


def arguments(parser: ArgumentParser) -> None:
    options.add_workload(parser)
    options.add_hardware(parser)
    options.add_mapping(parser)
    pe.add_option(parser)
    options.add_inputs(parser)
    output.add_options(parser)
    add = parser.add_argument
    add("--output", type=Path, metavar="FILE.npz", help="save the results")
    add(
        "--jobs", type=int, metavar="N", help="simulators for independent layers (default: one for each core)"
    )
    add("--rtl", type=Path, metavar="DIR", help="simulate the Verilog in a folder that `gen` wrote")
    add(
        "--device", metavar="serial:PORT", help="run on a board that `synth` built for, or on simulated-board"
    )
    add("--waves", type=Path, metavar="FILE.fst", help="record every signal")
    add("--trace-messages", type=Path, metavar="FILE", help="list the messages that MAVeC's sites receive")


def execute(args: Namespace) -> list[str]:
    from gridfold.accelerator import Accelerator

    workload = options.workload(args)
    inputs = options.inputs(args)
    accelerator = Accelerator(
        args.hw,
        overrides=dict(args.set),
        rtl=args.rtl,
        device=args.device,
        waves=args.waves,
        trace_messages=args.trace_messages,
        pe=args.pe,
        record=bool(args.report),
    )
    with accelerator, progress_bar() as progress:
        result = accelerator.run(
            workload,
            inputs,
            seed=args.seed,
            output=args.output,
            jobs=args.jobs,
            progress=progress,
            **options.mapping_keywords(args),
        )
    return output.show(result, args)
