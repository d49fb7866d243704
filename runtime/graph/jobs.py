"""Describes a piece of a layer in the solver's terms: a shape with its setting, and its numerics."""

from dataclasses import replace

import numpy as np

from gridfold.runtime.graph.fusion import Fused
from gridfold.runtime.graph.pieces import Piece
from gridfold.runtime.graph.program import Job, Weights
from gridfold.runtime.graph.views import Buffer, View
from gridfold.runtime.graph.windows import Axis
from gridfold.runtime.lowering import ALIGNMENT
from gridfold.workload.numerics import Coding, Numerics
from gridfold.workload.setting import Setting, Strides, WeightStrides
from gridfold.workload.shapes import Conv, Gemm, Shape

_CHANNELS_LAST = (0, 3, 4, 1, 2)


def job_of(name: str, fused: Fused, piece: Piece, weights: Weights | None, residual: Buffer | None) -> Job:
    layer, post, filters = fused.product, fused.post, piece.filters.ravel()
    assert piece.a
    if post:
        scale = None if post.scale is None else post.scale[filters]
        post = replace(post, bias=post.bias[filters], scale=scale)
    if weights and weights.factor is not None:
        weights = weights._replace(factor=weights.factor[piece.filters])
    setting = Setting(
        a=_strides(piece.a),
        b=None if weights else weight_strides(piece.b, 1, 2),
        c=_strides(piece.c),
        post=bool(post),
        residual=bool(residual),
        pool=fused.pool,
    )
    shape = _shape(piece, setting, is_matrix=layer.kind == "matmul")
    a, b = (
        Coding(zero, view.buffer.dtype == np.uint8)
        for zero, view in zip(piece.zeros, (piece.a, piece.b), strict=True)
    )
    late_a, late_b = (each.zero if isinstance(each.zero, str) else "" for each in (layer.a, layer.b))
    return Job(
        name=name,
        nodes=tuple(dict.fromkeys(node.origin.name for node in fused.nodes)),
        shape=shape,
        dtype=layer.dtype,
        macs=0 if layer.helper else shape.macs,
        a=piece.a,
        b=piece.b,
        c=piece.c,
        residual=residual and replace(piece.c, buffer=residual),
        weights=weights,
        numerics=Numerics(a, b, post),
        late_zeros=(late_a, late_b),
    )


def without_taps(piece: Piece, nothing: Buffer) -> Piece:
    """The piece as a product of zeros, which `nothing` holds one of."""
    images, groups, filters, rows, cols = piece.c.shape
    a = View.strided(nothing, (images, groups, 1, rows, cols), [0] * 5)
    b = View.strided(nothing, (groups, filters, 1, 1, 1), [0] * 5)
    return piece._replace(a=a, b=b, axes=(Axis(rows, rows), Axis(cols, cols)), zeros=(0, 0))


def aligned_start(view: View) -> int:
    """The bytes of the view's offset that go into its address. The rest goes into its strides."""
    return view.offset * view.buffer.dtype.itemsize // ALIGNMENT * ALIGNMENT


def weight_strides(view: View, filters: int, channels: int) -> WeightStrides:
    """Given those two axes of the view. The first is the groups'."""
    strides = view.strides
    return WeightStrides(
        groups=strides[0],
        filters=strides[filters] or 1,
        channels=strides[channels] or 1,
        offset=_offset(view),
    )


def _offset(view: View) -> int:
    return view.offset - aligned_start(view) // view.buffer.dtype.itemsize


def _strides(view: View) -> Strides | None:
    if not _offset(view) and view.axes == View.dense(view.buffer.dtype, view.shape, _CHANNELS_LAST).axes:
        return None
    images, groups, _, rows, cols = view.strides
    return Strides(groups=groups, images=images, rows=rows, cols=cols, offset=_offset(view))


def _shape(piece: Piece, setting: Setting, *, is_matrix: bool) -> Shape:
    (y, x), images, (groups, filters, channels, *_) = piece.axes, piece.c.shape[0], piece.b.shape
    if is_matrix and images == groups == y.size == 1:
        return Gemm(x.size, filters, channels, setting)
    return Conv(
        n=images,
        c=groups * channels,
        h=y.size,
        w=x.size,
        k=groups * filters,
        r=y.kernel,
        s=x.kernel,
        stride=(y.stride, x.stride),
        pad=(y.before, x.before, y.after, x.after),
        dilation=(y.dilation, x.dilation),
        groups=groups,
        setting=setting,
    )
