"""A layer's operands, from the user or from a seed, and the files that hold tensors."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Layer

INT8 = np.iinfo(np.int8)


def operands(layer: Layer, given: Mapping[str, ArrayLike], seed: int) -> list[NDArray[np.int8]]:
    """The two operands. Random ones do not depend on which other layers run."""
    shapes = dict(list(layer.shape.tensors.items())[:2])
    if unknown := [name for name in given if name not in shapes]:
        raise InputError(f"there is no input {unknown[0]!r}; the inputs are {' and '.join(shapes)}")
    found = []
    for name, shape in shapes.items():
        if name in given:
            found.append(_as_int8(name, as_array(name, given[name]), shape))
        else:
            rng = np.random.default_rng([seed, zlib.crc32(ascii((layer.name, name)).encode())])
            found.append(rng.integers(INT8.min, INT8.max, shape, np.int8, endpoint=True))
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


def _as_int8(name: str, array: NDArray[np.generic], shape: tuple[int, ...]) -> NDArray[np.int8]:
    if array.shape != shape:
        raise InputError(f"input {name} must have the shape {shape}; got {array.shape}")
    if array.dtype.kind not in "biuf":
        raise InputError(f"input {name} must hold real numbers; got {array.dtype}")
    with np.errstate(invalid="ignore"):
        narrowed = array.astype(np.int8)
    if (changed := narrowed != array).any():
        index = first_index(changed)
        raise InputError(
            f"input {name}{list(index)} is {array[index]}, but the hardware takes int8: "
            f"whole numbers from {INT8.min} to {INT8.max}"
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


def save_tensors(path: Path, tensors: Mapping[str, NDArray[np.int32]]) -> None:
    """A path that ends in .npy takes one bare tensor."""
    with path.open("wb") as file:
        if path.suffix == ".npy":
            (tensor,) = tensors.values()
            np.save(file, tensor)
        else:
            np.savez(file, allow_pickle=False, **tensors)
