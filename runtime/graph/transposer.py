"""Transposes a product's second operand on the accelerator, for fabrics that read it only along its sums."""

from dataclasses import replace

import numpy as np

from gridfold.runtime.graph.fusion import Fused
from gridfold.runtime.graph.placement import Placement
from gridfold.runtime.graph.products import Operand, Product
from gridfold.runtime.graph.views import View
from gridfold.workload.numerics import Coding, Post
from gridfold.workload.setting import WeightStrides

# The columns that one product with an identity matrix takes, if the width has such a divisor.
BLOCK_WIDTHS = range(64, 7, -1)


def transposer(placement: Placement, layer: Product) -> Fused | None:
    """A helper that multiplies an identity matrix by blocks of b's columns, if `layer` needs that."""
    graph, a, b = placement.graph, placement.views.get(layer.a.name), placement.resident(layer, layer.b.name)
    if layer.kind != "matmul" or not b or not b.axes[1:] or (a and not a.is_strided):
        return None
    if placement.is_readable(b) or not (b.is_strided and b.is_contiguous(-1)):
        return None
    if not placement.can_read(WeightStrides(filters=2, channels=1)):
        return None
    *batch, depth, width = b.shape
    # Floats go a column at a time: an identity matrix's zeros would turn an infinity into NaNs.
    widths = BLOCK_WIDTHS if layer.dtype == "int8" else [1]
    size, rank = next((size for size in widths if width % size == 0), width), len(batch)
    blocks = b.reshaped((*batch, depth, width // size, size))
    assert blocks
    blocks = blocks.transposed((*range(rank), rank + 1, rank + 2, rank))
    identity, source, output = (graph.fresh_name() for _ in range(3))
    dtype = b.buffer.dtype
    graph.set_constant(identity, np.eye(size, dtype=dtype))
    for name in (source, output):
        graph.declare(name, dtype, blocks.shape)
    placement.views[source] = blocks

    post = Post(bias=np.full(depth, -0.0))
    if layer.dtype == "int8":
        coding = Coding(unsigned=dtype == np.uint8)
        post = Post(bias=np.zeros(depth, np.int64), scale=np.ones(depth), result=coding)
    operands = Operand(identity), Operand(source)
    product = Product(layer.node, "matmul", layer.dtype, *operands, blocks.shape, rank + 2, helper=True)
    return Fused(product, (), output, post)


def reading(placement: Placement, fused: Fused, transposed: View) -> Fused:
    """The layer, with its transposer's result for b."""
    graph, b = placement.graph, fused.product.b
    *batch, depth, width = graph.shapes[b.name]
    view, name, rank = transposed.reshaped((*batch, width, depth)), graph.fresh_name(), len(batch)
    assert view
    graph.declare(name, graph.dtypes[b.name], graph.shapes[b.name])
    placement.views[name] = view.transposed((*range(rank), rank + 1, rank))
    return replace(fused, product=replace(fused.product, b=b._replace(name=name)))
