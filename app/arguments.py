"""The command line's grammar."""

import argparse
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from gridfold import commands
from gridfold.arch.formats import FORMATS
from gridfold.arch.modelled import PRESETS
from gridfold.arch.shell import DATAFLOWS, LAYOUTS
from gridfold.hardware import DEFAULT_HARDWARE
from gridfold.mapping.cost import DEFAULT_TIME_LIMIT, OBJECTIVES
from gridfold.workload.errors import InputError
from gridfold.workload.llm import DECODERS, DEFAULT_SEQ, PHASES
from gridfold.workload.load import NETWORKS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    """Looks the version up only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib import metadata

        print(f"gridfold {metadata.version('gridfold')}")
        parser.exit()


def build_parser() -> Parser:
    parser = Parser(
        prog="gridfold",
        description="Generate an accelerator, find the best mapping onto it, and run that on its Verilog.",
        epilog="Exit status: 0 done, 1 a check failed, 2 bad input.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(name: str, handler: commands.Command, summary: str, *groups: Callable[[Parser], None]) -> None:
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(handler=handler)
        for group in groups:
            group(command)
        command.add_argument("--json", action="store_true", help="print one JSON object, errors included")

    add(
        "run", commands.run, "map, simulate and check a workload", _workload, _hardware, _mapping, _simulation
    )
    add(
        "map",
        commands.map_,
        "find the best mapping and predict its cost",
        _workload,
        _hardware,
        _mapping,
        _model_only,
    )
    add("check", commands.check, "verify a certificate, without the search", _certificate)
    add("gen", commands.gen, "write the accelerator's Verilog", _hardware, _folder)
    add("doctor", commands.doctor, "show the tools that gridfold finds")
    return parser


def _workload(parser: Parser) -> None:
    parser.add_argument(
        "workload",
        help="gemm:MxNxK, conv:c=64,h=56,w=56,k=64,r=3,s=3,pad=1, a SCALE-Sim topology (.csv), "
        f"or one of {', '.join([*NETWORKS, *DECODERS])}",
    )
    parser.add_argument("--layers", metavar="GLOB", help="only the layers whose names match")
    parser.add_argument("--batch", type=int, metavar="N", help="set a convolution's n; multiply a GEMM's M")
    parser.add_argument(
        "--seq", type=int, metavar="N", help=f"a language model's tokens (default: {DEFAULT_SEQ})"
    )
    parser.add_argument("--phase", choices=PHASES, help="a language model's phase (default: prefill)")


def _hardware(parser: Parser) -> None:
    parser.add_argument(
        "--hw",
        help=f"systolic-RxC (default: {DEFAULT_HARDWARE}), mavec-RxC, a TOML file, "
        f"or model-only: {', '.join(PRESETS)}",
    )
    parser.add_argument(
        "--set",
        type=_override,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override one key of the hardware; may be repeated",
    )


def _mapping(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--objective", choices=OBJECTIVES, default="edp", help="what to minimize in each layer (default: edp)"
    )
    add("--mapping", type=Path, metavar="FILE", help="use this mapping, or those of a saved --json result")
    add("--dataflow", choices=DATAFLOWS, help="only output-, weight- or input-stationary mappings")
    add("--layout", choices=LAYOUTS, help="MAVeC's fold layout (default: packed)")
    add("--dtype", choices=FORMATS, help="run in this one of the formats that the hardware holds")
    add("--no-overlap", dest="overlap", action="store_false", help="finish each fold before the next starts")
    add(
        "--time-limit",
        type=float,
        default=DEFAULT_TIME_LIMIT,
        metavar="SECONDS",
        help="stop a layer's search, and give its gap (default: %(default)g)",
    )
    add(
        "--certificate", type=Path, metavar="FILE", help="write the proof of optimality, for `gridfold check`"
    )


def _model_only(parser: Parser) -> None:
    add = parser.add_argument_group("model-only hardware").add_argument
    add("--divisors-only", action="store_true", help="only tiles that divide evenly")
    add(
        "--export-timeloop",
        type=Path,
        metavar="DIR",
        help="write inputs for timeloop-model; implies --divisors-only",
    )


def _certificate(parser: Parser) -> None:
    parser.add_argument("file", type=Path, help="a file that --certificate wrote")


def _simulation(parser: Parser) -> None:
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


def _folder(parser: Parser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--force", action="store_true", help="overwrite edited and foreign files too")


def _pair(text: str, form: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise argparse.ArgumentTypeError(f"expected {form}; got {text!r}")
    return key.strip(), value


def _named_file(text: str) -> tuple[str, Path]:
    name, file = _pair(text, "NAME=FILE, with the name a or b for a GEMM and x or w for a convolution")
    return name, Path(file).expanduser()


def _override(text: str) -> tuple[str, Any]:
    """The value is TOML, except that words need no quotes and lists of them no brackets."""
    key, value = _pair(text, "KEY=VALUE")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        words = [word.strip() for word in value.strip("[]").split(",")]
        return key, words if key.endswith(("dataflows", "formats", "_keep")) else value.strip()
