"""The options that several commands share."""

import argparse
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridfold.arch.formats import FORMATS
from gridfold.arch.modelled import PRESETS
from gridfold.arch.shell import DATAFLOWS, LAYOUTS
from gridfold.hardware import DEFAULT_HARDWARE
from gridfold.mapping.cost import DEFAULT_TIME_LIMIT, OBJECTIVES
from gridfold.workload.llm import DECODERS, DEFAULT_SEQ, PHASES
from gridfold.workload.load import NETWORKS, load_workload
from gridfold.workload.shapes import Workload

if TYPE_CHECKING:
    from gridfold.planning import MappingOptions


def add_workload(parser: argparse.ArgumentParser, nargs: Any = None) -> None:
    parser.add_argument(
        "workload",
        nargs=nargs,
        help="gemm:MxNxK, conv:c=64,h=56,w=56,k=64,r=3,s=3,pad=1, a SCALE-Sim topology (.csv), "
        f"or one of {', '.join([*NETWORKS, *DECODERS])}",
    )
    parser.add_argument("--layers", metavar="GLOB", help="only the layers whose names match")
    parser.add_argument("--batch", type=int, metavar="N", help="set a convolution's n; multiply a GEMM's M")
    parser.add_argument(
        "--seq", type=int, metavar="N", help=f"a language model's tokens (default: {DEFAULT_SEQ})"
    )
    parser.add_argument("--phase", choices=PHASES, help="a language model's phase (default: prefill)")


def workload(args: argparse.Namespace) -> Workload:
    return load_workload(args.workload, layers=args.layers, batch=args.batch, seq=args.seq, phase=args.phase)


def add_hardware(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hw",
        help=f"systolic-RxC (default: {DEFAULT_HARDWARE}), mavec-RxC, a TOML file, "
        f"or model-only: {', '.join(PRESETS)}",
    )
    parser.add_argument(
        "--set",
        type=override,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override one key of the hardware; may be repeated",
    )


def add_goal(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--objective", choices=OBJECTIVES, default="edp", help="what to minimize in each layer (default: edp)"
    )
    add("--dataflow", choices=DATAFLOWS, help="only output-, weight- or input-stationary mappings")
    add("--layout", choices=LAYOUTS, help="MAVeC's fold layout (default: packed)")
    add("--dtype", choices=FORMATS, help="run in this one of the formats that the hardware holds")
    add("--no-overlap", dest="overlap", action="store_false", help="finish each fold before the next starts")


def add_mapping(parser: argparse.ArgumentParser) -> None:
    add_goal(parser)
    add = parser.add_argument
    add("--mapping", type=Path, metavar="FILE", help="use this mapping, or those of a saved --json result")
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


def mapping_keywords(args: argparse.Namespace) -> "MappingOptions":
    return {
        "objective": args.objective,
        "mapping": args.mapping,
        "dataflow": args.dataflow,
        "layout": args.layout,
        "dtype": args.dtype,
        "overlap": args.overlap,
        "time_limit": args.time_limit,
        "certificate": args.certificate,
    }


def pair(text: str, form: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise argparse.ArgumentTypeError(f"expected {form}; got {text!r}")
    return key.strip(), value


def override(text: str) -> tuple[str, Any]:
    """The value is TOML, except that words need no quotes and lists of them no brackets."""
    key, value = pair(text, "KEY=VALUE")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        words = [word.strip() for word in value.strip("[]").split(",")]
        return key, words if key.endswith(("dataflows", "formats", "_keep")) else value.strip()
