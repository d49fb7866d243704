"""The operators that only rearrange a tensor, each as a transposition or a slicing, and then a new shape."""

from collections.abc import Mapping
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gridfold.runtime.graph.nodes import Node
from gridfold.runtime.graph.views import View

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")


class Move(NamedTuple):
    shape: tuple[int, ...]
    order: tuple[int, ...] | None = None
    parts: tuple[slice, ...] | None = None

    def of_array(self, array: NDArray[Any]) -> NDArray[Any]:
        moved = array.transpose(self.order) if self.order else array[self.parts] if self.parts else array
        return moved.reshape(self.shape)

    def of_view(self, view: View) -> View | None:
        if self.order:
            return view.transposed(self.order)
        if self.parts and not view.is_strided:
            return None
        return (view[self.parts] if self.parts else view).reshaped(self.shape)

    def follow(self, axis: int, before: tuple[int, ...]) -> int | None:
        """Where an axis of the input ends up, if it stays whole and alone."""
        if self.order:
            return self.order.index(axis)
        if self.parts:
            return None
        place = (prod(before[:axis]), before[axis])
        return next((i for i, size in enumerate(self.shape) if (prod(self.shape[:i]), size) == place), None)


def moves_of(
    node: Node, shapes: Mapping[str, tuple[int, ...]], constants: Mapping[str, NDArray[Any]]
) -> list[Move]:
    """One for each output, or none if the node does more than that."""
    if not node.inputs or any(0 in shapes.get(name, (0,)) for name in (node.inputs[0], *node.outputs)):
        return []
    if any(name and name not in constants for name in node.inputs[1:]):
        return []
    before, after = shapes[node.inputs[0]], shapes[node.output]
    rank = len(before)
    if node.op in ("Split", "Gather") and not -rank <= node.get("axis", 0) < rank:
        return []

    def along(parts: Mapping[int, slice]) -> tuple[slice, ...]:
        return tuple(parts.get(axis, parts.get(axis - rank, slice(None))) for axis in range(rank))

    if node.op in RESHAPES:
        return [Move(after)]
    if node.op == "Transpose":
        return [Move(after, order=tuple(node.get("perm", range(rank)[::-1])))]
    if node.op == "Split":
        axis = node.get("axis", 0)
        ends = accumulate(shapes[name][axis] for name in node.outputs)
        return [
            Move(shapes[name], parts=along({axis: slice(end - shapes[name][axis], end)}))
            for name, end in zip(node.outputs, ends, strict=True)
        ]
    if node.op == "Gather" and constants[node.inputs[1]].size == 1:
        axis, index = node.get("axis", 0), constants[node.inputs[1]].item()
        if -before[axis] <= index < before[axis]:
            return [Move(after, parts=along({axis: slice(index, index + 1 or None)}))]
    if node.op == "Slice":
        starts, ends, axes, steps = (
            constants[node.input(index)].tolist() if node.input(index) else node.get(key)
            for index, key in enumerate(("starts", "ends", "axes", "steps"), 1)
        )
        parts = list(map(slice, starts, ends, steps or [1] * len(starts)))
        if all(part.step > 0 for part in parts):
            return [Move(after, parts=along(dict(zip(axes or range(rank), parts, strict=False))))]
    return []
