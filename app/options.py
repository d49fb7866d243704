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
from gridfold.models import Model, select
from gridfold.workload.errors import InputError
from gridfold.workload.llm import DECODERS, DEFAULT_SEQ, PHASES
from gridfold.workload.models.load import BUILT_IN, SUFFIXES
from gridfold.workload.shapes import Workload

if TYPE_CHECKING:
    from gridfold.planning import MappingOptions


def add_workload(parser: argparse.ArgumentParser, nargs: Any = None, name: str = "workload") -> None:
    add = parser.add_argument
    add(
        name,
        nargs=nargs,
        help=f"gemm:MxNxK, conv:c=64,h=56,w=56,k=64,r=3,s=3,pad=1, a model ({', '.join(SUFFIXES)}), "
        "a SCALE-Sim topology (.csv), a Timeloop problem (.yaml), a Hugging Face config.json or its folder, "
        f"or one of {', '.join([*BUILT_IN, *DECODERS])}",
    )
    add("--layers", metavar="GLOB", help="only the layers whose names match")
    add(
        "--batch", type=int, metavar="N", help="set a model's batch or a convolution's n; multiply a GEMM's M"
    )
    add(
        "--seq",
        type=int,
        metavar="N",
        help=f"a transformer's tokens (default: {DEFAULT_SEQ}, or all its positions if fewer)",
    )
    add("--phase", choices=PHASES, help="a language model's phase (default: prefill)")
    add(
        "--dim",
        type=_dimension,
        action="append",
        default=[],
        metavar="NAME=N",
        help="bind a symbolic size of a model; may be repeated",
    )


def workload(args: argparse.Namespace) -> Model | Workload:
    sizes = {"batch": args.batch, "seq": args.seq, "dims": dict(args.dim)}
    return select(args.workload, layers=args.layers, phase=args.phase, **sizes)


def add_inputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--input",
        type=_named_file,
        action="append",
        default=[],
        metavar="[NAME=]FILE.npy",
        help="a model's input, a or b of a GEMM, x (NCHW) or w (OIHW) of a convolution (default: random)",
    )
    add("--seed", type=int, default=0, help="of the random operands (default: 0)")


def inputs(args: argparse.Namespace) -> dict[str, Any]:
    from gridfold.tensors import load_tensor

    tensors = {name: load_tensor(path) for name, path in args.input}
    if len(tensors) < len(args.input):
        raise InputError("--input gives the same name twice")
    return tensors


def add_hardware(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hw",
        help=f"systolic-RxC (default: {DEFAULT_HARDWARE}, in a model's format), mavec-RxC, ulx3s, "
        f"a TOML file, a SCALE-Sim .cfg, or model-only: {', '.join(PRESETS)}",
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


def _named_file(text: str) -> tuple[str, Path]:
    """A file's own name may hold an equals sign."""
    is_bare = "=" not in text or Path(text).is_file()
    name, file = ("", text) if is_bare else pair(text, "NAME=FILE")
    return name, Path(file).expanduser()


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected NAME=N; got {text!r}")
    return name.strip(), int(size)


def override(text: str) -> tuple[str, Any]:
    """The value is TOML, except that words need no quotes and lists of them no brackets."""
    key, value = pair(text, "KEY=VALUE")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        words = [word.strip() for word in value.strip("[]").split(",")]
        return key, words if key.endswith(("dataflows", "formats", "_keep")) else value.strip()
