"""Decides where each layer's tensors lie: where an earlier layer left them, or where the host puts them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.runtime.graph.fusion import Fused
from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.jobs import job_of, weight_strides, without_taps
from gridfold.runtime.graph.pieces import Piece, as_images, as_pixels, convolution_pieces, matrix_pieces
from gridfold.runtime.graph.products import NUMPY_TYPES, Product
from gridfold.runtime.graph.program import Job, Transfer, Weights
from gridfold.runtime.graph.views import Buffer, Run, View
from gridfold.workload.errors import InputError
from gridfold.workload.load import MAX_LAYERS
from gridfold.workload.setting import WeightStrides

CanRead = Callable[[WeightStrides], bool]


class Placement:
    """`views` has the values that layers leave on the device, and `uploads` the copies that the host makes.

    `can_read` says whether the hardware takes a `b` that lies so.
    """

    def __init__(self, graph: Graph, can_read: CanRead) -> None:
        self.graph, self.can_read, self._readers = graph, can_read, graph.readers()
        self.views: dict[str, View] = {}
        self.uploads: dict[Buffer, Transfer] = {}
        self._copies: dict[tuple[Any, ...], View] = {}

    def jobs(self, name: str, fused: Fused) -> list[Job]:
        layer, graph = fused.product, self.graph
        order = self._output_order(fused)
        c = self.views[fused.output] = View.dense(
            self._dtype(layer, fused.output), graph.shapes[fused.output], order
        )
        residual = None
        if fused.residual:
            residual = self._fetch(
                layer, fused.residual, order, lambda view: _lies_as(view, c), c.shape
            ).buffer
        pieces, weights = self._matrix(fused, c) if layer.kind == "matmul" else self._images(fused, c, order)
        pieces, jobs = list(islice(pieces, MAX_LAYERS + 1)), []
        if len(pieces) > MAX_LAYERS:
            raise InputError(f"it takes more than {MAX_LAYERS:,} descriptors, which is the limit")
        for number, piece in enumerate(pieces, 1):
            label = f"{name}:{number}" if len(pieces) > 1 else name
            if piece.a:
                jobs.append(job_of(label, fused, piece, weights, residual))
                continue
            zero = graph.set_constant(graph.fresh_name(), np.zeros(1, NUMPY_TYPES[layer.dtype]))
            piece = without_taps(piece, self._upload(layer, zero, [0], (1,)).buffer)
            jobs.append(replace(job_of(label, fused, piece, Weights(zero), residual), macs=0))
        return jobs

    def resident(self, layer: Product, name: str) -> View | None:
        """Where the value lies, if it is on the device in the layer's format."""
        view = self.views.get(name)
        return view if view and view.buffer.dtype == self._dtype(layer, name) else None

    def _dtype(self, layer: Product, name: str) -> np.dtype[Any]:
        return self.graph.dtypes[name] if layer.dtype == "int8" else NUMPY_TYPES[layer.dtype]

    def _output_order(self, fused: Fused) -> list[int]:
        """Channels come last. Attention's heads are put side by side, if a Transpose will want them so."""
        layer, axes = fused.product, list(range(len(self.graph.shapes[fused.output])))
        if layer.kind == "elementwise":
            return self.views[layer.a.name].order
        if layer.kind != "matmul":
            return [0, *axes[2:], 1]
        for reader in self._readers[fused.output]:
            for move in self.graph.moves.get(reader, ()):
                if move.order and move.order[-1] == axes[-1]:
                    return list(move.order)
        return axes

    def _images(self, fused: Fused, c: View, order: list[int]) -> tuple[Iterator[Piece], Weights]:
        layer = fused.product

        def arranged(view: View) -> View | None:
            return as_pixels(view, order) if layer.kind == "elementwise" else as_images(view, layer.groups)

        a, output = self._fetch(layer, layer.a.name, order, arranged), arranged(c)
        assert output
        pieces = convolution_pieces(layer, a, self._on_host(layer), output)
        return pieces, Weights(layer.b.name, factor=fused.factor)

    def _matrix(self, fused: Fused, c: View) -> tuple[Iterator[Piece], Weights | None]:
        layer = fused.product
        rank = len(self.graph.shapes[layer.a.name])
        a = self._fetch(layer, layer.a.name, range(rank), lambda view: view if _has_rows(view) else None)
        order = _memory_order(a.axes[-1])
        a = replace(a, axes=(*a.axes[:-1], (Run(a.shape[-1], 1),)))
        if (b := self.resident(layer, layer.b.name)) and order is None and self.is_readable(b):
            return matrix_pieces(layer, a, b, c), None
        return matrix_pieces(layer, a, self._on_host(layer), c), Weights(layer.b.name, order, fused.factor)

    def is_readable(self, b: View) -> bool:
        matrix = b if len(b.axes) > 1 else replace(b, axes=(*b.axes, ()))
        strides = weight_strides(matrix, -1, -2)
        return b.is_strided and 1 in (strides.filters, strides.channels) and self.can_read(strides)

    def _on_host(self, layer: Product) -> View:
        return View.dense(self._dtype(layer, layer.b.name), self.graph.shapes[layer.b.name])

    def _fetch(
        self,
        layer: Product,
        name: str,
        order: Sequence[int],
        arranged: Callable[[View], View | None],
        shape: tuple[int, ...] | None = None,
    ) -> View:
        """The value where it is, if `arranged` can make something of that, or else a copy in `order`."""
        found = (view := self.resident(layer, name)) and arranged(view)
        found = found or arranged(self._upload(layer, name, order, shape or self.graph.shapes[name]))
        assert found
        return found

    def _upload(self, layer: Product, name: str, order: Sequence[int], shape: tuple[int, ...]) -> View:
        view = View.dense(self._dtype(layer, name), shape, order)
        view = self._copies.setdefault((name, view.buffer.dtype, view.axes), view)
        self.uploads[view.buffer] = Transfer(name, view)
        return view


def _lies_as(view: View, other: View) -> View | None:
    return view if (view.axes, view.offset) == (other.axes, other.offset) else None


def _has_rows(view: View) -> bool:
    """Whether the last axis fills a stretch of memory, in any order, and the others have one stride each."""
    reach = 1
    for run in sorted(view.axes[-1], key=lambda run: run.stride):
        if run.stride != reach:
            return False
        reach *= run.size
    return all(len(axis) <= 1 for axis in view.axes[:-1])


def _memory_order(runs: Sequence[Run]) -> NDArray[np.intp] | None:
    """An axis's indices in the order in which they lie, if that is not their own."""
    if len(runs) <= 1:
        return None
    indices = np.arange(np.prod([run.size for run in runs])).reshape([run.size for run in runs])
    return indices.transpose(np.argsort([-run.stride for run in runs])).ravel()
