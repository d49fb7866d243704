"""Write the accelerator's Verilog."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold import options
from gridfold.arch.hardware import generated
from gridfold.hardware import resolve_hardware
from gridfold.output import print_json
from gridfold.text import printable


def arguments(parser: ArgumentParser) -> None:
    options.add_hardware(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--force", action="store_true", help="overwrite edited and foreign files too")


def execute(args: Namespace) -> list[str]:
    from gridfold.gen.folder import write_folder

    hw = generated(resolve_hardware(args.hw, dict(args.set)))
    files = write_folder(hw, args.output, force=args.force)
    if args.json:
        print_json({"directory": str(args.output), "files": [str(file) for file in files]})
    else:
        print(
            printable(f"Wrote {hw.name} to {args.output}: {len(files)} files, with the top module gridfold")
        )
    return []
