"""Reads Q and DQ nodes, and arranges them so that each sits next to the arithmetic that it belongs to."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.moves import moves_of
from gridfold.runtime.graph.nodes import OWN_OPSETS, Node
from gridfold.workload.numerics import Coding

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
BYTE_TYPES = (np.int8, np.uint8)


class Quant(NamedTuple):
    """The integers `name` stand for (name - zero) × scale. Both have the tensor's rank."""

    name: str
    scale: NDArray[np.float64]
    zero: NDArray[np.int64]
    dtype: np.dtype[Any]

    @property
    def axis(self) -> int | None:
        """The one that has a scale for each index, if any."""
        return next((axis for axis, size in enumerate(self.scale.shape) if size > 1), None)

    @property
    def is_plain(self) -> bool:
        """Whether these are bytes with one positive scale."""
        return self.dtype in BYTE_TYPES and self.axis is None and self.scale.item() > 0

    @property
    def coding(self) -> Coding:
        return Coding(self.zero.item(), self.dtype == np.uint8)

    def matches(self, other: "Quant") -> bool:
        return self.dtype == other.dtype and all(map(np.array_equal, self[1:3], other[1:3]))


def quant_of(graph: Graph, node: Node | None) -> Quant | None:
    """Of a Q's output or a DQ's input, if its scale and zero point are constant and not in blocks."""
    if not node or node.op not in (QUANTIZE, DEQUANTIZE) or node.get("block_size"):
        return None
    name = node.output if node.op == QUANTIZE else node.input(0)
    if name not in graph.shapes or any(each and each not in graph.constants for each in node.inputs[1:]):
        return None
    if graph.dtypes[name].kind not in "iu":
        return None
    scale = graph.constants[node.input(1)].astype(np.float64).ravel()
    zero = graph.constants.get(node.input(2), np.zeros(1)).astype(np.int64).ravel()
    sizes, axis = graph.shapes[name], node.get("axis", 1)
    if zero.size not in (1, scale.size) or not np.isfinite(scale).all():
        return None
    if scale.size > 1 and not (-len(sizes) <= axis < len(sizes) and sizes[axis] == scale.size):
        return None
    shape = [scale.size if index == axis % len(sizes) else 1 for index in range(len(sizes))]
    zero = np.broadcast_to(zero, scale.shape)
    return Quant(name, scale.reshape(shape), zero.reshape(shape), graph.dtypes[name])


def source_of(graph: Graph, name: str) -> Quant | None:
    """The integers that a DQ made this value from."""
    return quant_of(graph, graph.made_by(name, DEQUANTIZE))


def is_constant(graph: Graph, name: str) -> bool:
    quant = source_of(graph, name)
    return (quant.name if quant else name) in graph.constants


def real_constant(graph: Graph, name: str) -> NDArray[np.float64] | None:
    """A constant's value, through a DQ if need be."""
    if not is_constant(graph, name):
        return None
    if quant := source_of(graph, name):
        return (graph.constants[quant.name] - quant.zero) * quant.scale
    return graph.constants[name].astype(np.float64)


class Arranger:
    """Adds nodes to a graph such that rearrangements act on integers, after any Q and before any DQ.

    A Q that undoes a DQ, or repeats another Q, becomes an Identity.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._quantized: dict[str, list[Quant]] = {}

    def add(self, node: Node) -> None:
        graph = self.graph
        source = graph.producers.get(node.input(0))
        if source and (source.op == DEQUANTIZE or source in graph.moves or node.op == QUANTIZE):
            graph.infer(node)
            if self._cancel(node) or self._delay_dequantizing(node, source) or self._advance(node, source):
                return
        graph.add(node)

    def _cancel(self, node: Node) -> bool:
        if node.op != QUANTIZE or not (quant := quant_of(self.graph, node)) or not quant.is_plain:
            return False
        earlier = self._quantized.setdefault(node.input(0), [])
        for other in (source_of(self.graph, node.input(0)), *earlier):
            if other and other.matches(quant):
                same = {"op": "Identity", "inputs": (other.name,), "attributes": {}, "opsets": OWN_OPSETS}
                self.graph.add(replace(node, **same, derived=True))
                return True
        earlier.append(quant)
        return False

    def _delay_dequantizing(self, node: Node, source: Node) -> bool:
        graph = self.graph
        moves = moves_of(node, graph.shapes, graph.constants)
        if not moves or not (quant := source_of(graph, node.input(0))):
            return False
        if quant.axis is not None:
            if (axis := moves[0].follow(quant.axis, graph.shapes[quant.name])) is None:
                return False
            source = source.having(axis=axis)
        integers = [graph.fresh_name() for _ in node.outputs]
        graph.add(node.rewired(quant.name, *integers))
        for moved, output in zip(integers, node.outputs, strict=True):
            graph.add(source.rewired(moved, output))
        return True

    def _advance(self, node: Node, source: Node) -> bool:
        """Moves a Q or an activation ahead of the rearrangement that feeds it."""
        graph = self.graph
        if source not in graph.moves or graph.moves[source][0].parts:
            return False
        quant = quant_of(graph, node) if node.op == QUANTIZE else None
        if not (node.op in ("Relu", "Clip") or (quant and quant.is_plain)):
            return False
        self.add(node.rewired(source.input(0), early := graph.fresh_name()))
        self.add(source.rewired(early, node.output))
        return True
