"""Finds the convolutions and matrix products in a graph, and the number format that each can run in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.formats import FORMATS, Dtype
from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.nodes import Node
from gridfold.runtime.graph.quantized import BYTE_TYPES, source_of
from gridfold.runtime.graph.windows import Axis, axes_of
from gridfold.workload.errors import InputError

# "elementwise" is a copy, which is there for the sake of its post-ops.
Kind = Literal["conv", "transposed", "matmul", "elementwise"]

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv"), "conv"),
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul", "Gemm"), "matmul"),
    "ConvTranspose": "transposed",
}
# Importing ONNX has taught numpy bfloat16.
NUMPY_TYPES: dict[Dtype, np.dtype[Any]] = {name: np.dtype(kind.numpy_name) for name, kind in FORMATS.items()}
FLOAT_FORMATS: dict[np.dtype[Any], Dtype] = {
    dtype: name for name, dtype in NUMPY_TYPES.items() if FORMATS[name].is_float
}
MAX_BYTE = 255
_WIDEST_FIRST: tuple[Dtype, ...] = ("fp32", "fp16", "bf16")


class Operand(NamedTuple):
    """`zero` broadcasts against the product's output, or names a scalar that only the run will know."""

    name: str
    zero: NDArray[Any] | str = np.zeros((), np.int64)


@dataclass(frozen=True)
class Product:
    """`scale` broadcasts against the output: the worth of a unit of a sum. None if the node gives the sums.

    A `helper` transposes, or carries post-ops that no layer of the model could take. It counts no MACs.
    """

    node: Node
    kind: Kind
    dtype: Dtype
    a: Operand
    b: Operand
    shape: tuple[int, ...]
    channel_axis: int | None
    scale: NDArray[Any] | None = None
    groups: int = 1
    axes: tuple[Axis, Axis] = field(default=(Axis(), Axis()))
    helper: bool = False

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    def per_channel(self, values: NDArray[Any]) -> NDArray[Any] | None:
        """One value for each channel, if nothing else makes them differ as they broadcast."""
        sizes = (1,) * (len(self.shape) - values.ndim) + values.shape
        along = 1 if self.channel_axis is None else sizes[self.channel_axis]
        if values.ndim > len(self.shape) or values.size != along or along not in (1, self.channels):
            return None
        return np.broadcast_to(values.ravel(), self.channels)


def macs_of(graph: Graph, node: Node) -> int:
    """0 for other nodes, and where shapes depend on data."""
    names = node.input(0), node.input(3 if node.op.startswith("QLinear") else 1), node.output
    if node.op not in KINDS or any(0 in graph.shapes.get(name, (0,)) for name in names):
        return 0
    a, b, c = (graph.shapes[name] for name in names)
    if KINDS[node.op] == "matmul":
        return prod(c) * a[-2 if node.get("transA") else -1]
    return prod(a if KINDS[node.op] == "transposed" else c) * prod(b[1:])


def largest_sums(graph: Graph, product: Product) -> NDArray[Any] | None:
    """For each channel, a bound on the size of its sums, if the weights are quantized constants."""
    weights = None if product.helper else source_of(graph, product.node.input(1))
    if not weights or weights.name not in graph.constants or product.channel_axis is None:
        return None
    axis = {"conv": 0, "transposed": 1}.get(product.kind, -1)
    sizes = np.moveaxis(abs(graph.constants[weights.name] - weights.zero), axis, 0)
    return np.resize(MAX_BYTE * sizes.reshape(len(sizes), -1).sum(axis=1), product.channels)


def float_format(dtype: np.dtype[Any], formats: Sequence[Dtype]) -> Dtype | None:
    """The tensor's own if that is among `formats`, and otherwise the widest."""
    if dtype not in FLOAT_FORMATS:
        return None
    return next((name for name in (FLOAT_FORMATS[dtype], *_WIDEST_FIRST) if name in formats), None)


def product_of(graph: Graph, node: Node, formats: Sequence[Dtype]) -> Product | str:
    """Of a node among `KINDS`. If the accelerator cannot take it, the reason."""
    kind, names = KINDS[node.op], (node.input(0), node.input(1))
    if any(name not in graph.shapes for name in (*names, node.output)):
        return "its shape depends on the data"
    if node.op.startswith("QLinear"):
        return "its scales vary along more than rows and columns"
    a, b, shape = (graph.shapes[name] for name in (*names, node.output))
    if not prod(a) * prod(b) * prod(shape):
        return "it has an empty tensor"
    geometry: dict[str, Any] = {"shape": shape, "channel_axis": len(shape) - 1 if b[1:] else None}
    if kind != "matmul":
        if len(shape) > 4:
            return "it has more than two spatial dimensions"
        groups = node.get("group", 1)
        channels = b[0] if kind == "transposed" else b[1] * groups
        if (
            groups < 1
            or a[1] != channels
            or b[0] % groups
            or list(b[2:]) != node.get("kernel_shape", [*b[2:]])
        ):
            raise InputError(f"{node} has weights of the shape {b}, which do not fit its input, {a}")
        geometry |= {"channel_axis": 1, "groups": groups, "axes": axes_of(graph, node, b[2:])}

    if "int8" in formats and (integers := _integer_operands(graph, node)):
        return Product(node, kind, "int8", *integers[:2], scale=integers[2], **geometry)
    dtype = graph.dtypes[names[0]]
    if chosen := float_format(dtype, formats):
        return Product(node, kind, chosen, Operand(names[0]), Operand(names[1]), **geometry)
    if dtype in BYTE_TYPES and "int8" in formats:
        return "its zero points are not constant"
    if all(graph.made_by(name, "DequantizeLinear") for name in names) and "int8" in formats:
        return "it is not quantized to 8 bits with constant scales for rows or filters"
    return f"the hardware has no {FLOAT_FORMATS.get(dtype, 'int8' if dtype in BYTE_TYPES else dtype)}"


def _integer_operands(graph: Graph, node: Node) -> tuple[Operand, Operand, NDArray[Any] | None] | None:
    operands, scale = [], None
    for index in (0, 1):
        if node.op.endswith("Integer"):
            name, zero = node.input(index), node.input(index + 2)
            if zero and zero not in graph.constants:
                if prod(graph.shapes.get(zero, (0,))) != 1:
                    return None
                operands.append(Operand(name, zero))
                continue
            zeros = graph.constants.get(zero, np.zeros((), np.int64))
            if zeros.ndim == 1 and (index, node.op) in ((0, "MatMulInteger"), (1, "ConvInteger")):
                zeros = zeros.reshape(-1, *[1] * (len(graph.shapes[name]) - 1 if index else 1))
        elif (quant := source_of(graph, node.input(index))) and quant.dtype in BYTE_TYPES:
            name, zeros = quant.name, quant.zero
            if (scales := _by_output(graph, node, index, quant.scale)) is None:
                return None
            scale = scales.astype(np.float32) * (np.float32(1) if scale is None else scale)
        else:
            return None
        if (zeros := _by_output(graph, node, index, zeros)) is None:
            return None
        operands.append(Operand(name, zeros))
    return operands[0], operands[1], scale


def _by_output(graph: Graph, node: Node, index: int, values: NDArray[Any]) -> NDArray[Any] | None:
    """An operand's scales or zero points, shaped to broadcast against the output.

    None if they vary within a sum.
    """
    if (values == values.flat[0]).all():
        return np.asarray(values.flat[0])
    own, other = (graph.shapes[node.input(each)] for each in (index, 1 - index))
    values = values.reshape((1,) * (len(own) - values.ndim) + values.shape)
    if values.ndim != len(own) or any(n not in (1, size) for n, size in zip(values.shape, own, strict=True)):
        return None
    if KINDS[node.op] == "matmul":
        depth = -2 if index and len(own) > 1 else -1
        if values.shape[depth] > 1:
            return None
        return values if len(other) > 1 else values.squeeze(depth)
    transposed = KINDS[node.op] == "transposed"
    if not index or values.size != values.shape[transposed]:
        return None
    filters = np.tile(values.ravel(), node.get("group", 1) if transposed else 1)
    return filters.reshape(-1, *[1] * (len(own) - 2))
