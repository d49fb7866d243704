"""Verify a certificate, without the search."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold.output import print_json
from gridfold.text import printable


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a file that --certificate wrote")


def execute(args: Namespace) -> list[str]:
    from gridfold import certificates

    layers = certificates.check(args.file)
    if args.json:
        rows = [vars(layer) | {"shape": layer.shape.to_json(), "optimal": not layer.gap} for layer in layers]
        print_json({"valid": True, "layers": rows})
        return []
    for layer in layers:
        claim = f"the optimum is at most {layer.gap:.2%} lower" if layer.gap else "optimal"
        print(printable(f"{layer.name} ({layer.shape}): {claim}, by {layer.leaves:,} bounds"))
    print("The certificate holds.")
    return []
