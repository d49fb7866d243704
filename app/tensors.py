"""A layer's operands, from the user or from a seed, and the files that hold tensors."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold.arch.formats import Dtype, Format
from gridfold.arch.generated import Generated
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Layer

INT8 = np.iinfo(np.int8)


def numpy_type(kind: Format) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if kind.name == "bf16" else kind.numpy_name)


def own_format(hw: Generated, given: Mapping[str, ArrayLike]) -> Dtype:
    """The format that the given operands all have, if the build holds it; otherwise the build's usual one."""
    types = {as_array(name, values).dtype for name, values in given.items()}
    return next((kind for kind in hw.held_formats if types == {numpy_type(kind)}), hw.format).name


def operands(layer: Layer, given: Mapping[str, ArrayLike], seed: int, kind: Format) -> list[NDArray[Any]]:
    """The two operands. Random ones do not depend on which other layers run."""
    shapes = dict(list(layer.shape.tensors.items())[:2])
    if unknown := [name for name in given if name not in shapes]:
        raise InputError(f"there is no input {unknown[0]!r}; the inputs are {' and '.join(shapes)}")
    found = []
    for name, shape in shapes.items():
        if name in given:
            found.append(_convert(name, as_array(name, given[name]), shape, kind))
        else:
            rng = np.random.default_rng([seed, zlib.crc32(ascii((layer.name, name)).encode())])
            found.append(
                rng.standard_normal(shape, np.float32).astype(numpy_type(kind))
                if kind.is_float
                else rng.integers(INT8.min, INT8.max, shape, np.int8, endpoint=True)
            )
    return found


def as_array(name: str, values: ArrayLike, dimensions: int | None = None) -> NDArray[np.generic]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"input {name} is not an array: {error}") from error
    if dimensions not in (None, array.ndim):
        raise InputError(f"input {name} must have {dimensions} dimensions; its shape is {array.shape}")
    return array


def first_index(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(int(index) for index in np.unravel_index(mask.argmax(), mask.shape))


def _convert(name: str, array: NDArray[Any], shape: tuple[int, ...], kind: Format) -> NDArray[Any]:
    """Floats are rounded to the format, unless that overflows. Integers must fit exactly."""
    if array.shape != shape:
        raise InputError(f"input {name} must have the shape {shape}; got {array.shape}")
    if array.dtype == "V2":  # numpy saves bfloat16 as two untyped bytes.
        array = array.view(ml_dtypes.bfloat16)
    if array.dtype.kind not in "biuf" and array.dtype != ml_dtypes.bfloat16:
        raise InputError(f"input {name} must hold real numbers; got {array.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        narrowed = array.astype(numpy_type(kind))
        lost = np.isinf(narrowed) & np.isfinite(array) if kind.is_float else narrowed != array
    if lost.any():
        index = first_index(lost)
        takes = f"whole numbers from {INT8.min} to {INT8.max}"
        if kind.is_float:
            takes = f"magnitudes up to {float(ml_dtypes.finfo(narrowed.dtype).max):.5g}"
        raise InputError(
            f"input {name}{list(index)} is {array[index]}, but the hardware takes {kind.name}: {takes}"
        )
    return narrowed


def load_tensor(path: Path) -> NDArray[np.generic]:
    """Mapped rather than read, so that a wrong shape is refused at once whatever the file's size."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # A damaged header surfaces as any of several parsers' errors.
        raise InputError(f"{path} is not a .npy file of numbers: {error}") from error


def save_tensors(path: Path, tensors: Mapping[str, NDArray[Any]]) -> None:
    """A path that ends in .npy takes one bare tensor."""
    with path.open("wb") as file:
        if path.suffix == ".npy":
            (tensor,) = tensors.values()
            np.save(file, tensor)
        else:
            np.savez(file, allow_pickle=False, **tensors)
