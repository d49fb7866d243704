"""Example inputs of a model, from arrays or files, cut into one set of inputs for each run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto, ValueInfoProto, helper

from gridfold.tensors import as_array, load_tensor
from gridfold.workload.errors import InputError

Samples = ArrayLike | Path | Mapping[str, ArrayLike | Path]
Feed = dict[str, NDArray[Any]]


def feeds(model: ModelProto, samples: Samples) -> list[Feed]:
    inputs = {value.name: value for value in model.graph.input}
    given = _by_name(samples)
    if len(inputs) == len(given) == 1 and not isinstance(samples, Mapping):
        given = dict(zip(inputs, given.values(), strict=True))
    if given.keys() != inputs.keys():
        got = ", ".join(name or "an array without a name" for name in given) or "nothing"
        raise InputError(f"the samples must hold the inputs {', '.join(inputs)}; they hold {got}")
    runs = {name: [run for array in given[name] for run in _runs(inputs[name], array)] for name in inputs}
    if len({len(arrays) for arrays in runs.values()}) > 1:
        counts = ", ".join(f"{len(arrays)} of {name}" for name, arrays in runs.items())
        raise InputError(f"every input needs as many samples; got {counts}")
    return [dict(zip(runs, arrays, strict=True)) for arrays in zip(*runs.values(), strict=True)]


def _by_name(samples: Samples) -> dict[str, Sequence[NDArray[Any]]]:
    if isinstance(samples, Mapping):
        return {
            name: [array for arrays in _by_name(part).values() for array in arrays]
            for name, part in samples.items()
        }
    if not isinstance(samples, str | Path):
        return {"": [as_array("samples", samples)]}
    path = Path(samples)
    if path.is_dir():
        # Hidden files, such as those that macOS adds to an archive, hold no samples.
        if not (files := sorted(path.glob("[!.]*.npy"))):
            raise InputError(f"{path} holds no .npy file")
        return {"": [np.array(load_tensor(file)) for file in files]}  # A mapping would hold each file open.
    if path.suffix.lower() != ".npz" or not path.is_file():
        return {"": [load_tensor(path)]}
    try:
        with np.load(path) as archive:
            return {name: [np.asarray(archive[name])] for name in archive}
    except Exception as error:  # Damage surfaces as any of several parsers' errors.
        raise InputError(f"{path} is not a .npz file of numbers: {error}") from error


def _runs(value: ValueInfoProto, array: NDArray[Any]) -> list[NDArray[Any]]:
    """The samples lie along the batch axis, or along one more axis before it."""
    name, kind = value.name, value.type.tensor_type
    if not kind.elem_type:
        raise InputError(f"input {name} is not a tensor")
    sizes = [dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim]
    if not kind.HasField("shape"):
        sizes = [None] * array.ndim
    if not array.size:
        raise InputError(f"the samples of {name} are empty")
    stacked = array
    if array.ndim == len(sizes) - 1 and sizes[0] in (None, 1):
        stacked = array[None, None]
    elif sizes and array.ndim == len(sizes) and len(array) % (sizes[0] or 1) == 0:
        stacked = array.reshape(-1, sizes[0] or 1, *array.shape[1:])
    found = stacked.shape[1:]
    if stacked.ndim != len(sizes) + 1 or any(
        size not in (None, n) for size, n in zip(sizes, found, strict=True)
    ):
        wanted = ", ".join(str(size or "any") for size in sizes)
        raise InputError(
            f"input {name} has the shape ({wanted}), and its samples must be stacked along the first axis; "
            f"got {array.shape}"
        )
    return [
        np.asarray(run) for run in _converted(name, stacked, helper.tensor_dtype_to_np_dtype(kind.elem_type))
    ]


def _converted(name: str, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype.kind not in "biuf":
        raise InputError(f"the samples of {name} must be real numbers; got {array.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = np.ascontiguousarray(array, dtype)
    if not (np.isfinite(converted) if dtype.kind == "f" else converted == array).all():
        raise InputError(f"the samples of {name} hold values that are not finite {dtype} numbers")
    return converted
