"""Map, simulate and check a workload."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold import options, output, pe
from gridfold.progress import progress_bar
from gridfold.workload.errors import InputError


def arguments(parser: ArgumentParser) -> None:
    options.add_workload(parser)
    options.add_hardware(parser)
    options.add_mapping(parser)
    pe.add_option(parser)
    output.add_options(parser)
    add = parser.add_argument
    add(
        "--input",
        type=_named_file,
        action="append",
        default=[],
        metavar="[NAME=]FILE.npy",
        help="a model's input, a or b of a GEMM, x (NCHW) or w (OIHW) of a convolution (default: random)",
    )
    add("--output", type=Path, metavar="FILE.npz", help="save the results")
    add("--seed", type=int, default=0, help="of the random operands (default: 0)")
    add("--rtl", type=Path, metavar="DIR", help="simulate the Verilog in a folder that `gen` wrote")
    add("--waves", type=Path, metavar="FILE.fst", help="record every signal")
    add("--trace-messages", type=Path, metavar="FILE", help="list the messages that MAVeC's sites receive")


def execute(args: Namespace) -> list[str]:
    from gridfold.accelerator import Accelerator
    from gridfold.tensors import load_tensor

    workload = options.workload(args)
    inputs = {name: load_tensor(path) for name, path in args.input}
    if len(inputs) < len(args.input):
        raise InputError("--input gives the same name twice")
    accelerator = Accelerator(
        args.hw,
        overrides=dict(args.set),
        rtl=args.rtl,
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
            progress=progress,
            **options.mapping_keywords(args),
        )
    return output.show(result, args)


def _named_file(text: str) -> tuple[str, Path]:
    """A file's own name may hold an equals sign."""
    is_bare = "=" not in text or Path(text).is_file()
    name, file = ("", text) if is_bare else options.pair(text, "NAME=FILE")
    return name, Path(file).expanduser()
