"""Grows a product into a layer, taking in the nodes after it for as long as post-ops keep their meaning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.formats import Dtype
from gridfold.arch.post import MAX_INTERMEDIATE
from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.nodes import Node
from gridfold.runtime.graph.post_ops import (
    ADDS,
    CLIPS,
    POOLS,
    UNBOUNDED,
    Bounds,
    Ops,
    extended,
    pool_axes,
    within,
)
from gridfold.runtime.graph.products import NUMPY_TYPES, Operand, Product, float_format, largest_sums
from gridfold.runtime.graph.quantized import BYTE_TYPES, DEQUANTIZE, QUANTIZE, Quant, quant_of, source_of
from gridfold.runtime.graph.views import View
from gridfold.runtime.graph.windows import Axis
from gridfold.workload.numerics import MAX_GAIN, Coding, Post
from gridfold.workload.setting import Pool

HELPED = (*POOLS, *ADDS, *CLIPS, "BatchNormalization", QUANTIZE)
# In steps of the result: what rounding a bias to a whole number of units may cost.
MAX_BIAS_ERROR = 1 / 8
HUGE_BIAS, INT32_MAX = 2**30, 2**31 - 1


@dataclass(frozen=True)
class Fused:
    """`nodes` turn the product's operands into `output`. Without `post`, that is the raw sums.

    `factor` scales each filter of a float layer's weights.
    """

    product: Product
    nodes: tuple[Node, ...]
    output: str
    post: Post | None = None
    pool: Pool | None = None
    residual: str = ""
    factor: NDArray[Any] | None = None

    def then(self, nodes: Sequence[Node], **changes: Any) -> "Fused":
        return replace(self, nodes=(*self.nodes, *nodes), output=nodes[-1].output, **changes)


class Fuser:
    """`taken` holds the nodes that some layer already has."""

    def __init__(self, graph: Graph, formats: Sequence[Dtype]) -> None:
        self.graph, self.formats, self.readers = graph, formats, graph.readers()
        self.taken: set[Node] = set()

    def layer(self, product: Product) -> Fused:
        start = Fused(product, (product.node,), product.node.output)
        if product.dtype != "int8":
            return self._in_floats(start)
        return (product.scale is not None and self._quantized(start)) or start

    def helper(self, node: Node, value: str, view: View) -> Fused | None:
        """A depthwise layer that does `node` to its input `value`, whose elements lie in `view`."""
        graph, quant = self.graph, source_of(self.graph, value)
        name = quant.name if quant else value
        is_integer = graph.dtypes[name] in BYTE_TYPES
        dtype = "int8" if is_integer else float_format(graph.dtypes[name], self.formats)
        shape, is_image = view.shape, node.op in POOLS or (node.op == "BatchNormalization" and view.axes[2:])
        if (
            not dtype
            or not shape
            or (quant and not quant.is_plain)
            or (is_image and len(shape) not in (3, 4))
        ):
            return None
        axis = 1 if is_image else view.order[-1]
        height, width = (1, 1, *shape[2:])[-2:]

        def depthwise(axes: tuple[Axis, Axis], outputs: tuple[int, ...], share: float) -> Product:
            """Sums each window, and takes `share` of that."""
            kernel = (shape[axis], 1, axes[0].kernel, axes[1].kernel)
            weights = np.full(kernel, 1, np.int8) if is_integer else np.full(kernel, share, np.float32)
            a = Operand(name, quant.zero.reshape(())) if quant else Operand(name)
            b = Operand(graph.set_constant(graph.fresh_name(), weights))
            scale = np.array(quant.scale.item() * share) if quant else None
            kind = "conv" if is_image else "elementwise"
            return Product(node, kind, dtype, a, b, outputs, axis, scale, shape[axis], axes, helper=True)

        same = (Axis(height, height), Axis(width, width))
        start = Fused(depthwise(same, shape, 1), (), value)
        if not is_integer:
            fused = self._in_floats(start, node)
        else:
            coding = quant.coding if quant else Coding(0, graph.dtypes[name] == np.uint8)
            ones = np.ones(shape[axis])
            copy = Post(bias=np.zeros_like(ones, np.int64), scale=ones, clip=coding.span, result=coding)
            fused = self._requantized(replace(start, post=copy), node, quant)
            fused = fused if fused.nodes or not quant else self._quantized(start, node)
        if fused and fused.nodes:
            return fused
        if "Average" in node.op and (axes := pool_axes(graph, node)):
            share = 1 / (axes[0].kernel * axes[1].kernel)
            axes = tuple(each._replace(after=max(each.overhang, 0)) for each in axes)
            fused = self.layer(depthwise((axes[0], axes[1]), graph.shapes[node.output], share))
            return fused if fused.post else None
        return None

    def _next(self, value: str) -> Node | None:
        """The only reader of a value that nothing else needs."""
        readers = self.readers[value]
        is_private = len(readers) == 1 and value not in self.graph.outputs
        return readers[0] if is_private and readers[0] not in self.taken else None

    def _walk(
        self, product: Product, value: str, node: Node | None, linear: bool = True
    ) -> Iterator[tuple[Ops, list[Node], Node | None]]:
        """Ever longer chains of nodes from `value`, the first empty, each with the node that follows it."""
        ops, nodes, node = Ops.none(product.channels), [], node or self._next(value)
        while ops:
            yield ops, nodes, node
            if not node:
                return
            ops = extended(self.graph, product, ops, node, value, linear=linear)
            nodes, value = [*nodes, node], node.output
            node = self._next(value)

    def _in_floats(self, start: Fused, first: Node | None = None) -> Fused:
        fused, product = start, start.product
        # Only weights that the host lays out can be scaled, and a narrow format could overflow on them.
        weights = source_of(self.graph, product.b.name) or product.b
        can_scale = weights.name in self.graph.constants or weights.name not in self.graph.producers
        can_scale &= NUMPY_TYPES[product.dtype] != np.float16
        for ops, nodes, _ in self._walk(product, start.output, first):
            scales = bool((ops.factor != 1).any())
            if scales and not can_scale:
                break
            post = Post(bias=ops.bias, clip=ops.clip, gain=1 / ops.taps, final_clip=ops.final_clip)
            changes = {"pool": ops.pool, "residual": ops.residual, "factor": ops.factor if scales else None}
            fused = start.then(nodes, post=post, **changes) if nodes else replace(start, post=post)
        return fused

    def _to_quantizer(
        self, product: Product, value: str, first: Node | None, linear: bool = True
    ) -> tuple[Ops, list[Node], Quant] | None:
        *_, (ops, nodes, last) = self._walk(product, value, first, linear)
        if last and last.op == QUANTIZE and (quant := quant_of(self.graph, last)) and quant.is_plain:
            return ops, [*nodes, last], quant
        return None

    def _quantized(self, start: Fused, first: Node | None = None) -> Fused | None:
        """Up to the first Q, which the scale and the clip stand for, and then on."""
        product = start.product
        assert product.scale is not None
        unit, found = product.per_channel(product.scale), self._to_quantizer(product, start.output, first)
        if unit is None or not found:
            return None
        ops, nodes, quant = found
        unit, step = unit * ops.factor, quant.scale.item()
        if ops.residual or ops.taps > 1 or (unit <= 0).any():
            return None
        if (unit := self._with_headroom(product, ops.bias, unit, step)) is None:
            return None
        bias = np.rint(ops.bias / unit)
        if (abs(bias * unit - ops.bias) > MAX_BIAS_ERROR * step).any():
            return None
        clip = _steps(within(ops.clip, ops.final_clip), step, quant.coding)
        post = Post(bias=bias.astype(np.int64), scale=unit / step, clip=clip, result=quant.coding)
        return self._requantized(start.then(nodes, post=post, pool=ops.pool))

    def _with_headroom(
        self, product: Product, bias: NDArray[Any], unit: NDArray[Any], step: float
    ) -> NDArray[Any] | None:
        """A unit in which no sum can tip a huge bias past int32, if that hardly changes the result.

        Quantizers give a dead channel such a bias. Its sums, which hardly count, grow with the unit.
        """
        if not (is_huge := abs(bias) >= HUGE_BIAS * unit).any():
            return unit
        reach = largest_sums(self.graph, product)
        if reach is None or (reach[is_huge] >= HUGE_BIAS).any():
            return None
        reach = reach * is_huge
        wider = np.maximum(unit, abs(bias) / (INT32_MAX - reach))
        is_clipped = abs(bias) - reach * wider > MAX_INTERMEDIATE * step
        return wider if (is_clipped | (reach * (wider - unit) <= MAX_BIAS_ERROR * step)).all() else None

    def _requantized(self, fused: Fused, first: Node | None = None, source: Quant | None = None) -> Fused:
        """Goes on from bytes to bytes. With `source`, the layer's output is what a DQ made of those."""
        while node := first or self._next(fused.output):
            value = fused.output
            if node.op == DEQUANTIZE:
                source, value, first = quant_of(self.graph, node), node.output, None
                longer = source and self._through_reals(fused, source, value, None, [node])
            elif source:
                longer = self._through_reals(fused, source, value, node, [])
            else:
                longer = self._on_bytes(fused, node)
            if not longer:
                break
            fused, first, source = longer, None, None
        return fused

    def _through_reals(
        self, fused: Fused, source: Quant, value: str, first: Node | None, before: list[Node]
    ) -> Fused | None:
        assert fused.post
        found = self._to_quantizer(fused.product, value, first, linear=False)
        if not found or not source.is_plain or source.coding != fused.post.result:
            return None
        ops, nodes, quant = found
        if ops.bias.any() or ops.factor[0] <= 0 or (ops.factor != ops.factor[0]).any():
            return None
        unit, step = source.scale.item() * ops.factor[0], quant.scale.item()
        return self._rescaled(fused, ops, [*before, *nodes], unit, step, quant.coding)

    def _on_bytes(self, fused: Fused, node: Node) -> Fused | None:
        """A maximum or a clip of the bytes themselves."""
        assert fused.post
        product, coding = fused.product, fused.post.result
        if node.op not in ("MaxPool", *CLIPS):
            return None
        if not (ops := extended(self.graph, product, Ops.none(1), node, fused.output, linear=False)):
            return None
        ops = replace(ops, clip=(ops.clip[0] - coding.zero, ops.clip[1] - coding.zero))
        return self._rescaled(fused, ops, [node], 1, 1, coding)

    def _rescaled(
        self, fused: Fused, ops: Ops, nodes: list[Node], unit: float, step: float, result: Coding
    ) -> Fused | None:
        """Appends `ops`, whose input counts in `unit` and whose output in `step`, if the gains are free."""
        post, gain = fused.post, unit / step / ops.taps
        assert post
        if not ops.residual and ops.taps == 1:
            ops = replace(ops, clip=UNBOUNDED, final_clip=within(ops.clip, ops.final_clip))
        final_clip = _steps(ops.final_clip, step, result)
        if not ops.combines and gain == 1:
            final_clip = within(post.final_clip, final_clip)
            return fused.then(nodes, post=replace(post, final_clip=final_clip, result=result))

        has_rounded = post.gain != 1 or fused.residual or (fused.pool and fused.pool.kind == "average")
        if has_rounded or (fused.pool and ops.combines):
            return None
        clip = within(post.clip, post.final_clip)
        clip = within(clip, (ops.clip[0] / unit, ops.clip[1] / unit))
        if any(abs(bound - round(bound)) * unit > MAX_BIAS_ERROR * step for bound in clip):
            return None
        clip = round(clip[0]), round(clip[1])
        post, residual = replace(post, clip=clip, gain=gain, final_clip=final_clip, result=result), ""
        if ops.residual:
            if not (other := source_of(self.graph, ops.residual)) or not other.is_plain:
                return None
            post, residual = (
                replace(post, residual=other.coding, residual_gain=other.scale.item() / step),
                other.name,
            )
        if max(post.gain, post.residual_gain) > MAX_GAIN:
            return None
        return fused.then(nodes, post=post, pool=fused.pool or ops.pool, residual=residual)


def _steps(bounds: Bounds, step: float, coding: Coding) -> Bounds:
    """Rounding is monotonic, so a clip ahead of a Q is a clip of its results."""
    return within((float(np.rint(bounds[0] / step)), float(np.rint(bounds[1] / step))), coding.span)
