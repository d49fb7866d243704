"""Map, simulate and check a workload."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold import options, output
from gridfold.progress import progress_bar
from gridfold.workload.errors import InputError


def arguments(parser: ArgumentParser) -> None:
    options.add_workload(parser)
    options.add_hardware(parser)
    options.add_mapping(parser)
    output.add_options(parser)
    add = parser.add_argument
    add(
        "--input",
        type=_named_file,
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="an operand: a or b of a GEMM, x (NCHW) or w (OIHW) of a convolution (default: random)",
    )
    add("--output", type=Path, metavar="FILE.npz", help="save the int32 or float32 results")
    add("--seed", type=int, default=0, help="of the random operands (default: 0)")
    add("--rtl", type=Path, metavar="DIR", help="simulate the Verilog in a folder that `gen` wrote")
    add("--waves", type=Path, metavar="FILE.fst", help="record every signal")
    add("--trace-messages", type=Path, metavar="FILE", help="list the messages that MAVeC's sites receive")


def execute(args: Namespace) -> list[str]:
    from gridfold.accelerator import Accelerator
    from gridfold.paths import require_writable
    from gridfold.tensors import load_tensor, save_tensors

    workload = options.workload(args)
    inputs = {name: load_tensor(path) for name, path in args.input}
    if len(inputs) < len(args.input):
        raise InputError("--input gives the same name twice")
    if args.output:
        require_writable(args.output)
        if args.output.suffix == ".npy" and len(workload.layers) > 1:
            raise InputError(f"a .npy file holds one result, not {len(workload.layers)}; use .npz")
    accelerator = Accelerator(
        args.hw, overrides=dict(args.set), rtl=args.rtl, waves=args.waves, trace_messages=args.trace_messages
    )
    with accelerator, progress_bar() as progress:
        result = accelerator.run(
            workload, inputs, seed=args.seed, progress=progress, **options.mapping_keywords(args)
        )
    if args.output:
        save_tensors(args.output, result.outputs)
    return output.show(result, args)


def _named_file(text: str) -> tuple[str, Path]:
    name, file = options.pair(text, "NAME=FILE, with the name a or b for a GEMM and x or w for a convolution")
    return name, Path(file).expanduser()
