"""Tensors as strided views of buffers, so that reshaping, transposing and slicing move no data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Buffer:
    dtype: np.dtype[Any]
    elements: int

    @property
    def bytes(self) -> int:
        return self.elements * self.dtype.itemsize


class Run(NamedTuple):
    size: int
    stride: int


@dataclass(frozen=True)
class View:
    """Each axis is some nested runs, outermost first: none if its size is 1, and usually one.

    Flattening a channels-last image gives an axis of two. Strides and the offset are in elements.
    """

    buffer: Buffer
    axes: tuple[tuple[Run, ...], ...]
    offset: int = 0

    @staticmethod
    def strided(buffer: Buffer, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> "View":
        return View(buffer, tuple(_merged([Run(*run)]) for run in zip(shape, strides, strict=True)), offset)

    @staticmethod
    def dense(dtype: np.dtype[Any], shape: Sequence[int], order: Sequence[int] | None = None) -> "View":
        """All of a new buffer, in which the axes lie in `order`, outermost first."""
        order = list(range(len(shape)) if order is None else order)
        strides = [prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in sorted(order)]
        return View.strided(Buffer(dtype, prod(shape)), shape, strides)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(prod(run.size for run in axis) for axis in self.axes)

    @property
    def is_strided(self) -> bool:
        return all(len(axis) <= 1 for axis in self.axes)

    @property
    def strides(self) -> tuple[int, ...]:
        """Of each axis's innermost run."""
        return tuple(axis[-1].stride if axis else 0 for axis in self.axes)

    @property
    def order(self) -> list[int]:
        """The axes from the outermost in memory to the innermost."""
        return sorted(range(len(self.axes)), key=lambda axis: -(self.strides[axis] or self.buffer.elements))

    @property
    def span(self) -> int:
        """Elements from the first to the last."""
        return 1 + sum((run.size - 1) * run.stride for axis in self.axes for run in axis)

    def is_contiguous(self, axis: int) -> bool:
        return all(run.stride == 1 for run in self.axes[axis])

    def transposed(self, order: Iterable[int]) -> "View":
        return replace(self, axes=tuple(self.axes[axis] for axis in order))

    def reshaped(self, shape: Iterable[int]) -> "View | None":
        """None if a new axis would end in the middle of a run."""
        runs, axes = list(_merged(run for axis in self.axes for run in axis)), []
        for size in shape:
            axis = []
            while size > 1:
                whole, stride = runs.pop(0)
                taken = min(whole, size)
                if whole % taken or size % taken:
                    return None
                axis.append(Run(taken, stride * (whole // taken)))
                runs[:0] = _merged([Run(whole // taken, stride)])
                size //= taken
            axes.append(tuple(axis))
        return replace(self, axes=tuple(axes))

    def __getitem__(self, parts: Sequence[slice]) -> "View":
        """Only a strided view can be sliced."""
        ranges = [range(size)[part] for size, part in zip(self.shape, parts, strict=True)]
        pairs = list(zip(ranges, self.strides, strict=True))
        offset = self.offset + sum(part.start * stride for part, stride in pairs)
        return View.strided(self.buffer, map(len, ranges), (part.step * by for part, by in pairs), offset)

    def over(self, data: NDArray[Any]) -> NDArray[Any]:
        """This part of the buffer's elements. It can be written to if the view is strided."""
        assert data.shape == (self.buffer.elements,) and data.flags.c_contiguous
        runs = [run for axis in self.axes for run in axis]
        sizes, strides = [run.size for run in runs], [run.stride * data.itemsize for run in runs]
        # numpy's strided views keep only its own types.
        raw = data[self.offset :].view(f"u{data.itemsize}")
        return as_strided(raw, sizes, strides).view(data.dtype).reshape(self.shape)


def _merged(runs: Iterable[Run]) -> tuple[Run, ...]:
    merged: list[Run] = []
    for run in runs:
        if run.size > 1 and merged and merged[-1].stride == run.size * run.stride:
            merged[-1] = Run(merged[-1].size * run.size, run.stride)
        elif run.size > 1:
            merged.append(run)
    return tuple(merged)
