"""A layer's operands, from the user or from a seed, and the files that hold tensors."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold.arch.formats import FORMATS, Dtype, Format
from gridfold.arch.generated import Generated
from gridfold.paths import require_writable
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Layer


def numpy_type(kind: Format) -> np.dtype[Any]:
    return np.dtype(_ml_dtypes().bfloat16 if kind.name == "bf16" else kind.numpy_name)


def _ml_dtypes() -> ModuleType:
    """Importing it takes as long as the rest of a small run."""
    return import_module("ml_dtypes")


def own_format(hw: Generated, given: Mapping[str, ArrayLike]) -> Dtype:
    """The format that the given operands all have, if the build holds it; otherwise the build's usual one."""
    types = {as_array(name, values).dtype for name, values in given.items()}
    return next((kind for kind in hw.held_formats if types == {numpy_type(kind)}), hw.format).name


def operands(layer: Layer, given: Mapping[str, ArrayLike], seed: int, kind: Format) -> list[NDArray[Any]]:
    """The two operands. Random ones do not depend on which other layers run."""
    shapes = dict(list(layer.shape.tensors.items())[:2])
    if "" in given:
        raise InputError(f"give each input its name, as in NAME=FILE: the inputs are {' and '.join(shapes)}")
    if unknown := [name for name in given if name not in shapes]:
        raise InputError(f"there is no input {unknown[0]!r}; the inputs are {' and '.join(shapes)}")
    return [
        converted(name, as_array(name, given[name]), shape, numpy_type(kind), "the hardware")
        if name in given
        else random_tensor([layer.name, name], seed, shape, numpy_type(kind))
        for name, shape in shapes.items()
    ]


def random_tensor(
    names: Sequence[str], seed: int, shape: tuple[int, ...], dtype: np.dtype[Any], limit: int = 2
) -> NDArray[Any]:
    """Floats are standard normal, and bytes uniform. Other integers are from 0 and below `limit`."""
    rng = np.random.default_rng([seed, zlib.crc32(ascii(tuple(names)).encode())])
    if dtype in (np.int8, np.uint8):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.integers(0, limit, shape) if dtype.kind in "biu" else rng.standard_normal(shape, np.float32)
    return np.asarray(values).astype(dtype)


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


def converted(
    name: str, array: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype[Any], taker: str
) -> NDArray[Any]:
    """Floats are rounded to `dtype`, unless that overflows. Integers must fit exactly."""
    if array.shape != shape:
        raise InputError(f"input {name} must have the shape {shape}; got {array.shape}")
    if array.dtype == dtype or (dtype.kind == "O" and array.dtype.kind == "U"):
        return np.array(array, dtype)
    if array.dtype == "V2":  # numpy saves bfloat16 as two untyped bytes.
        array = array.view(_ml_dtypes().bfloat16)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise InputError(f"input {name} must hold real numbers; got {array.dtype}")
    is_float = dtype.kind not in "biu"
    with np.errstate(invalid="ignore", over="ignore"):
        narrowed = np.array(array, dtype)
        lost = np.isinf(narrowed) & np.isfinite(array) if is_float else narrowed != array
    if lost.any():
        index = first_index(lost)
        if is_float:
            takes = f"magnitudes up to {float(_ml_dtypes().finfo(dtype).max):.5g}"
        else:
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            takes = f"whole numbers from {low} to {high}"
        kind = next((each.name for each in FORMATS.values() if numpy_type(each) == dtype), dtype)
        raise InputError(f"input {name}{list(index)} is {array[index]}, but {taker} takes {kind}: {takes}")
    return narrowed


def load_tensor(path: Path) -> NDArray[np.generic]:
    """Mapped rather than read, so that a wrong shape is refused at once whatever the file's size."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    is_onnx = path.suffix.lower() == ".pb"
    try:
        if is_onnx:
            import onnx

            return onnx.numpy_helper.to_array(onnx.load_tensor(path))
        return np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # A damaged header surfaces as any of several parsers' errors.
        kind = "an ONNX tensor" if is_onnx else "a .npy file of numbers"
        raise InputError(f"{path} is not {kind}: {error}") from error


def require_room(path: Path, count: int) -> None:
    """For that many tensors, before the work of computing them."""
    require_writable(path)
    if path.suffix == ".npy" and count > 1:
        raise InputError(f"a .npy file holds one result, not {count}; use .npz")


def save_tensors(path: Path, tensors: Mapping[str, NDArray[Any]]) -> None:
    """A path that ends in .npy takes one bare tensor."""
    if path.suffix == ".npy":
        (tensor,) = tensors.values()
        np.save(path, _plain(tensor), allow_pickle=False)
        return
    arrays = {name: _plain(tensor) for name, tensor in tensors.items()}
    # `np.savez` takes names as keywords, and so cannot take all names.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def _plain(tensor: NDArray[Any]) -> NDArray[Any]:
    """Strings are saved as such, and floats that numpy lacks as float32."""
    return tensor.astype({"O": np.str_, "V": np.float32}.get(tensor.dtype.kind, tensor.dtype), copy=False)
