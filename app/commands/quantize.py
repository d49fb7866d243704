"""Turn a float model into an int8 one."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from gridfold.output import print_json
from gridfold.text import printable
from gridfold.workload.errors import InputError

LARGE_ERROR = 0.25


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a float .onnx or .tflite file")
    add(
        "--samples",
        action="append",
        required=True,
        metavar="[NAME=]PATH",
        help="typical inputs, stacked along the first axis: a .npy file, a folder of them, "
        "or a .npz file with an array for each input",
    )
    add("-o", "--output", type=Path, required=True, metavar="FILE.onnx", help="the int8 model to write")
    add(
        "--operands-only",
        action="store_true",
        help="leave each layer's result in float: more exact, with more work on the host",
    )


def execute(args: Namespace) -> list[str]:
    from gridfold.quantization import quantize

    done = quantize(args.model, _samples(args.samples), args.output, operands_only=args.operands_only)
    if args.json:
        print_json(asdict(done) | {"path": str(done.path)})
        return []
    print(printable(f"Wrote {done.path}. Layers in int8: {done.layers:,}. Runs on samples: {done.runs:,}."))
    for output in done.outputs:
        line = (
            f"{output.name}: differs from float by {output.relative:.1%} (RMS), {output.largest:.3g} at most"
        )
        if output.same_top_class is not None:
            line += f"; the same top class in {output.same_top_class:.1%} of rows"
        print(printable(line))
    if any(output.relative > LARGE_ERROR for output in done.outputs):
        remedy = "run the float model" if args.operands_only else "try --operands-only"
        print(f"That is a large error. Check that the samples are scaled as in training, or {remedy}.")
    return []


def _samples(given: list[str]) -> Path | dict[str, Path]:
    if len(given) == 1 and ("=" not in given[0] or Path(given[0]).exists()):
        return Path(given[0])
    pairs = [text.partition("=") for text in given]
    named = {name: Path(file).expanduser() for name, _, file in pairs if file}
    if len(named) < len(given):
        raise InputError("give --samples once, or once for each input as NAME=PATH")
    return named
