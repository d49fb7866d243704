"""Reads the nodes that post-ops can stand for, in real numbers."""

from dataclasses import dataclass, replace
from math import inf, prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.nodes import Node
from gridfold.runtime.graph.products import Product
from gridfold.runtime.graph.quantized import is_constant, real_constant
from gridfold.runtime.graph.windows import Axis, axes_of
from gridfold.workload.setting import MAX_POOL_TAPS, Pool

Bounds = tuple[float, float]

UNBOUNDED: Bounds = (-inf, inf)
POOLS = ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
ADDS = ("Add", "Sum")
CLIPS = ("Relu", "Clip")
DEFAULT_EPSILON = 1e-5


@dataclass(frozen=True)
class Ops:
    """x × factor + bias, `clip`, a pool or the addition of `residual`, and `final_clip`, in that order."""

    factor: NDArray[Any]
    bias: NDArray[Any]
    clip: Bounds = UNBOUNDED
    pool: Pool | None = None
    residual: str = ""
    final_clip: Bounds = UNBOUNDED

    @classmethod
    def none(cls, channels: int) -> Self:
        # Adding -0.0 changes no float, not even a zero.
        return cls(np.ones(channels), np.full(channels, -0.0))

    @property
    def combines(self) -> bool:
        return bool(self.pool or self.residual)

    @property
    def taps(self) -> int:
        """What the pool's sum is divided by."""
        return prod(self.pool.kernel) if self.pool and self.pool.kind == "average" else 1


def within(bounds: Bounds, later: Bounds) -> Bounds:
    """One clip that does the work of two."""
    low, high = (min(max(bound, later[0]), later[1]) for bound in bounds)
    return low, high


def extended(graph: Graph, product: Product, ops: Ops, node: Node, value: str, *, linear: bool) -> Ops | None:
    """`ops`, which give `value`, and then `node`. Without `linear`, it may not scale or shift channels."""
    if node.output not in graph.shapes or any(node.outputs[1:]) or node.inputs.count(value) != 1:
        return None
    if node.op in POOLS:
        pool = None if ops.combines or product.kind != "conv" else _pool(graph, node)
        return pool and replace(ops, pool=pool)
    if graph.shapes[node.output] != graph.shapes[value]:
        return None
    if node.op in CLIPS:
        if node.input(0) != value or not (bounds := _bounds(graph, node)):
            return None
        if ops.combines:
            return replace(ops, final_clip=within(ops.final_clip, bounds))
        return replace(ops, clip=within(ops.clip, bounds))
    if ops.combines:
        return None
    line = _line(graph, product, node, value) if ops.clip == UNBOUNDED else None
    if line and (linear or node.op not in ADDS):
        factor, bias = line
        return replace(ops, factor=ops.factor * factor, bias=ops.bias * factor + bias)
    if node.op in ADDS and len(node.inputs) == 2:
        other = node.input(1 - node.inputs.index(value))
        if graph.shapes.get(other) == graph.shapes[value] or is_constant(graph, other):
            return replace(ops, residual=other)
    return None


def pool_axes(graph: Graph, node: Node) -> tuple[Axis, Axis] | None:
    """None if the windows are not dense, or if an average's divisor is not the same for all of them."""
    shape = graph.shapes[node.input(0)]
    if len(shape) not in (3, 4) or 0 in graph.shapes.get(node.output, (0,)):
        return None
    axes = axes_of(graph, node, node.get("kernel_shape", shape[2:]))
    for axis in axes:
        if axis.dilation > 1 or max(axis.before, axis.overhang) >= axis.kernel:
            return None
        counted = (axis.before, axis.after) if node.get("count_include_pad") else (0, 0)
        if "Average" in node.op and (axis.before > counted[0] or axis.overhang > counted[1]):
            return None
    return axes


def _pool(graph: Graph, node: Node) -> Pool | None:
    if not (axes := pool_axes(graph, node)) or axes[0].kernel * axes[1].kernel > MAX_POOL_TAPS:
        return None
    y, x = axes
    return Pool(
        kind="max" if "Max" in node.op else "average",
        kernel=(y.kernel, x.kernel),
        stride=(y.stride, x.stride),
        pad=(y.before, x.before),
        outputs=(y.outputs, x.outputs),
    )


def _bounds(graph: Graph, node: Node) -> Bounds | None:
    if node.op == "Relu":
        return 0.0, inf
    bounds = [node.get("min", -inf), node.get("max", inf)]
    for index, name in enumerate(node.inputs[1:]):
        if name:
            if (bound := real_constant(graph, name)) is None or bound.size != 1:
                return None
            bounds[index] = bound.item()
    return None if np.isnan(bounds).any() else (bounds[0], bounds[1])


def _line(graph: Graph, product: Product, node: Node, value: str) -> tuple[Any, Any] | None:
    """The factor and the bias for each channel, if the node is no more than that."""
    is_norm = node.op == "BatchNormalization" and product.channel_axis == 1 and not node.get("training_mode")
    if not (is_norm or (node.op in (*ADDS, "Sub", "Mul", "Div") and len(node.inputs) == 2)):
        return None
    if node.input(0) != value and node.op not in (*ADDS, "Mul"):
        return None
    terms = []
    for name in node.inputs:
        if name != value:
            small = prod(graph.shapes.get(name, ())) <= product.channels
            term = real_constant(graph, name) if small else None
            if term is not None and not (is_norm and term.shape == (product.channels,)):
                term = None if is_norm else product.per_channel(term)
            if term is None:
                return None
            terms.append(term)
    with np.errstate(all="ignore"):
        if is_norm:
            gamma, beta, mean, variance = terms
            factor = gamma / np.sqrt(variance + node.get("epsilon", DEFAULT_EPSILON))
            line = factor, beta - mean * factor
        else:
            (term,) = terms
            line = {"Sub": (1, -term), "Mul": (term, -0.0), "Div": (1 / term, -0.0)}.get(node.op, (1, term))
    return line if all(np.isfinite(part).all() for part in line) else None
