"""From what the user names to an ONNX model. Importing this file loads no heavy library."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from gridfold.workload.errors import InputError

if TYPE_CHECKING:
    from onnx import ModelProto

ModelSource: TypeAlias = "str | Path | ModelProto"

BUILT_IN = ("resnet18", "resnet50", "vgg16", "mobilenetv2", "bert-base", "vit-base")
SUFFIXES = (".onnx", ".tflite")


def is_model(source: object) -> bool:
    if isinstance(source, str | Path):
        return _is_built_in(source) or Path(source).suffix.lower() in SUFFIXES
    # Whoever holds a ModelProto has imported onnx.
    return "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto)


def load_model(
    source: ModelSource,
    *,
    dtype: str = "int8",
    batch: int | None = None,
    seq: int | None = None,
    seed: int = 0,
    weights: bool = True,
) -> "ModelProto":
    """`dtype`, `batch`, `seq` and `seed` apply to built-in networks alone. A ModelProto is returned as it is.

    Weights that are missing or not wanted keep their shape and type, with `data_location` EXTERNAL.
    """
    if not is_model(source):
        raise InputError(
            f"{str(source)[:200]!r} is not a model: give a file ending in {' or '.join(SUFFIXES)}, "
            f"or one of {', '.join(BUILT_IN)}"
        )
    if not isinstance(source, str | Path):
        return source
    if _is_built_in(source):
        from gridfold.workload.models.built_in import build

        return build(str(source).lower(), dtype=dtype, batch=batch, seq=seq, seed=seed, weights=weights)
    if Path(source).suffix.lower() == ".tflite":
        from gridfold.workload.models.tflite_reader import read_tflite

        return read_tflite(Path(source))
    from gridfold.workload.models.files import read_onnx

    return read_onnx(Path(source), weights=weights)


def _is_built_in(source: str | Path) -> bool:
    return isinstance(source, str) and source.lower() in BUILT_IN
