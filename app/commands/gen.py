"""Write the accelerator's Verilog, with its driver and references."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gridfold import options, pe
from gridfold.arch.hardware import generated
from gridfold.hardware import resolve_hardware
from gridfold.output import print_json
from gridfold.text import printable
from gridfold.workload.errors import InputError

_WORKLOAD_OPTIONS = (
    "input",
    "layers",
    "batch",
    "seq",
    "phase",
    "dim",
    "mapping",
    "dataflow",
    "layout",
    "dtype",
    "certificate",
)


def arguments(parser: ArgumentParser) -> None:
    options.add_hardware(parser)
    pe.add_option(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    add("--prefix", metavar="NAME", help="start each module, file and C symbol with NAME_")
    add("--force", action="store_true", help="overwrite edited and foreign files too")
    options.add_workload(parser, name="--workload")
    options.add_inputs(parser)
    options.add_mapping(parser)


def execute(args: Namespace) -> list[str]:
    from gridfold.gen.folder import write_files
    from gridfold.gen.package import package, top_name
    from gridfold.tb.build import verilog

    top, hw = top_name(args.prefix), generated(resolve_hardware(args.hw, dict(args.set)))
    own, workload = pe.load(args.pe), {}
    hw = own.fitted(hw) if own else hw
    if args.workload is not None:
        from gridfold.bundles import workload_files

        given, mapping = options.inputs(args), options.mapping_keywords(args)
        workload = workload_files(
            options.workload(args), hw, top, given, args.seed, mapping, own and own.products
        )
    elif stray := [name for name in _WORKLOAD_OPTIONS if getattr(args, name)]:
        raise InputError(f"--{stray[0]} needs a --workload; --set changes the hardware")
    files = write_files(
        package(hw, verilog(hw) | (own.verilog if own else {}), top) | workload,
        args.output,
        force=args.force,
        top=top,
    )
    if args.json:
        print_json({"directory": str(args.output), "top": top, "files": [str(file) for file in files]})
    else:
        print(printable(f"Wrote {hw.name} to {args.output}: {len(files)} files, with the top module {top}"))
    return []
