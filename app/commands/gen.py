"""Write the accelerator's Verilog, with its driver and references."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold import options
from gridfold.arch.hardware import generated
from gridfold.hardware import resolve_hardware
from gridfold.output import print_json
from gridfold.text import printable


def arguments(parser: ArgumentParser) -> None:
    options.add_hardware(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    add("--prefix", metavar="NAME", help="start each module, file and C symbol with NAME_")
    add("--force", action="store_true", help="overwrite edited and foreign files too")


def execute(args: Namespace) -> list[str]:
    from gridfold.gen.folder import write_files
    from gridfold.gen.package import package, top_name
    from gridfold.gen.verilog import emit

    top, hw = top_name(args.prefix), generated(resolve_hardware(args.hw, dict(args.set)))
    files = write_files(package(hw, emit(hw), top), args.output, force=args.force, top=top)
    if args.json:
        print_json({"directory": str(args.output), "top": top, "files": [str(file) for file in files]})
    else:
        print(printable(f"Wrote {hw.name} to {args.output}: {len(files)} files, with the top module {top}"))
    return []
