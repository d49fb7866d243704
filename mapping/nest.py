"""A mapping: the loop nest that covers a layer, and which level keeps which tensor."""

from collections.abc import Collection, Iterable
from math import prod
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from gridfold.arch.shell import Dataflow, Feed, Flow, Layout
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import MAX_EXTENT, Shape

Tensor = Literal["a", "b", "c"]
TENSORS: tuple[Tensor, ...] = ("a", "b", "c")
# The GEMM axis that does not index each tensor, so that walking it reuses the tensor.
REUSE_AXIS: dict[Tensor, str] = {"a": "n", "b": "m", "c": "k"}

Size = Annotated[int, Meta(ge=1, le=MAX_EXTENT)]
Loop = tuple[str, Size]


class Mapping(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`loops` has each level's (axis, trips), outermost first, and under `spatial` each axis's split.

    The fields after `keep` are for generated hardware.
    """

    loops: dict[str, list[Loop] | dict[str, Size]]
    keep: dict[str, list[Tensor]]
    dataflow: Dataflow | None = None
    layout: Layout | None = None
    feed: Feed | None = None
    split_bytes: dict[Literal["a", "b"], Size] | None = None
    overlap: bool | None = None
    block: dict[str, Size] | None = None

    @classmethod
    def from_json(cls, data: Any) -> "Mapping":
        try:
            return msgspec.convert(data, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"mapping: {error}") from error

    def to_json(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self))

    def temporal(self, level: str) -> list[Loop]:
        loops = self.loops.get(level, [])
        if not isinstance(loops, list):
            raise InputError(f"mapping: loops.{level} must be a list of [axis, trips]")
        return loops

    @property
    def flow(self) -> Flow | None:
        return self.dataflow or self.feed or self.layout

    @property
    def spatial(self) -> dict[str, int]:
        split = self.loops.get("spatial", {})
        if not isinstance(split, dict):
            raise InputError("mapping: loops.spatial must be an object of axis: split")
        return split

    def divides(self, shape: Shape) -> bool:
        """Whether a nest that covers `shape` does so with no short tile."""
        loops = [loop for level in self.loops if level != "spatial" for loop in self.temporal(level)]
        return prod(trips for _, trips in [*loops, *self.spatial.items()]) == shape.macs


def reloading_loops(loops_above: Iterable[Loop], reuse_axes: Collection[str]) -> list[Loop]:
    """The loops whose every step renews a level's tile of a tensor that `reuse_axes` do not index."""
    loops = [(axis, trips) for axis, trips in loops_above if trips > 1]
    while loops and loops[-1][0] in reuse_axes:
        loops.pop()
    return loops


def visits(loops_above: Iterable[Loop], reuse_axes: Collection[str]) -> int:
    """How often a level is filled with a tensor that `reuse_axes` do not index."""
    return prod(trips for axis, trips in reloading_loops(loops_above, reuse_axes) if axis in reuse_axes)
