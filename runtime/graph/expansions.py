"""Spells compound operators out, so that the rest knows one form of each: QDQ, with no bias and no Gemm."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from gridfold.runtime.graph.nodes import OWN_OPSETS, Node, attribute_protos
from gridfold.runtime.graph.padding import with_own_padding
from gridfold.runtime.graph.quantized import DEQUANTIZE, QUANTIZE, Arranger


class Expansion:
    """Writes the nodes that stand for one node."""

    def __init__(self, arranger: Arranger, node: Node) -> None:
        self.arranger, self.graph, self.node = arranger, arranger.graph, node

    def emit(self, op: str, *inputs: str | NDArray[Any], output: str = "", **attributes: Any) -> str:
        graph = self.graph
        names = [
            each if isinstance(each, str) else graph.set_constant(graph.fresh_name(), each) for each in inputs
        ]
        outputs = (output or graph.fresh_name(),)
        node = Node(
            op, tuple(names), outputs, attribute_protos(attributes), OWN_OPSETS, self.node.origin, True
        )
        add_expanded(self.arranger, node)
        return node.output

    def rank(self, name: str) -> int:
        return len(self.graph.shapes[name])

    def reshape(self, name: str, *shape: int, output: str = "") -> str:
        return self.emit("Reshape", name, np.array(shape, np.int64), output=output)

    def attributes(self, *but: str) -> dict[str, Any]:
        return {key: self.node.get(key) for key in self.node.attributes if key not in but}

    def scale(self, name: str) -> str:
        wide = self.emit("Cast", name, to=TensorProto.FLOAT)
        return self.reshape(wide, *[-1] * (prod(self.graph.shapes[name]) > 1))

    def convert(self, op: str, name: str, scale: str, zero: str, axis: int = 1, output: str = "") -> str:
        """A Q or a DQ."""
        scale = self.scale(scale)
        if zero:
            zero = self.reshape(zero, *[-1] * (prod(self.graph.shapes[zero]) > 1))
            sizes = np.array(self.graph.shapes[scale] or self.graph.shapes[zero], np.int64)
            scale, zero = (self.emit("Expand", each, sizes) if sizes.size else each for each in (scale, zero))
        return self.emit(op, name, scale, *filter(None, [zero]), axis=axis, output=output)

    def real(self, first: int, axis: int = 1) -> str:
        """The input at `first`, dequantized by the two that follow it."""
        name, scale, zero = (self.node.input(first + index) for index in range(3))
        return self.convert(DEQUANTIZE, name, scale, zero, axis)

    def real_bias(self, name: str) -> list[str]:
        if not name:
            return []
        scale = self.emit("Mul", self.scale(self.node.input(1)), self.scale(self.node.input(4)))
        return [self.convert(DEQUANTIZE, name, scale, "", -1)]

    def quantize(self, name: str, first: int) -> None:
        scale, zero = self.node.input(first), self.node.input(first + 1)
        if not zero:
            own = np.zeros((), self.graph.dtypes[self.node.input(0)])
            zero = self.graph.set_constant(self.graph.fresh_name(), own)
        self.convert(QUANTIZE, name, scale, zero, output=self.node.output)


def add_expanded(arranger: Arranger, node: Node) -> None:
    expand = _EXPANSIONS.get(node.op)
    if expand and all(name in arranger.graph.shapes for name in node.reads):
        if not node.domain:
            arranger.graph.infer(node)  # So that a fault is told in the node's own terms.
        if expand(Expansion(arranger, node)):
            return
    arranger.add(node)


def _convolution(to: Expansion) -> bool:
    node = with_own_padding(to.arranger, to.node) if to.node.op == "Conv" else to.node
    if not node.input(2):
        to.arranger.add(node)
        return True
    sums = to.graph.fresh_name()
    to.arranger.add(replace(node, inputs=node.inputs[:2], outputs=(sums,), derived=True))
    to.emit("Add", sums, to.reshape(node.input(2), -1, *[1] * (to.rank(sums) - 2)), output=node.output)
    return True


def _gemm(to: Expansion) -> bool:
    node, dtype = to.node, to.graph.dtypes[to.node.input(0)]
    if dtype.kind in "iu":
        return False

    def operand(index: int, flag: str) -> str:
        name, rank = node.input(index), to.rank(node.input(index))
        if not node.get(flag) or rank < 2:
            return name
        return to.emit("Transpose", name, perm=[*range(rank - 2), rank - 1, rank - 2])

    steps: list[tuple[str, Any]] = [("MatMul", operand(1, "transB"))]
    if (alpha := node.get("alpha", 1)) != 1:
        steps.append(("Mul", np.array(alpha, dtype)))
    if (bias := node.input(2)) and (beta := node.get("beta", 1)):
        steps.append(("Add", bias if beta == 1 else to.emit("Mul", bias, np.array(beta, dtype))))
    result = operand(0, "transA")
    for left, (op, other) in zip(range(len(steps))[::-1], steps, strict=True):
        result = to.emit(op, result, other, output="" if left else node.output)
    return True


def _linear_conv(to: Expansion) -> bool:
    if to.node.get("channels_last"):
        return False
    operands = to.real(0), to.real(3, axis=0), *to.real_bias(to.node.input(8))
    to.quantize(to.emit("Conv", *operands, **to.attributes("channels_last")), 6)
    return True


def _linear_matmul(to: Expansion) -> bool:
    scales = [to.graph.shapes[to.node.input(index)] for index in (1, 4, 6)]
    if any(prod(shape[:-2]) > 1 for shape in scales) or prod(scales[2]) > 1:
        return False
    rows = max(to.rank(to.node.input(0)) - 2, 0)
    to.quantize(to.emit("MatMul", to.real(0, axis=rows), to.real(3, axis=-1)), 6)
    return True


def _quantized_gemm(to: Expansion) -> bool:
    node = to.node
    operands = to.real(0), to.real(3, axis=0 if node.get("transB") else 1), *to.real_bias(node.input(6))
    # The bias is among the sums that alpha scales.
    output, beta = "" if node.input(7) else node.output, node.get("alpha")
    result = to.emit("Gemm", *operands, **to.attributes(), beta=beta, output=output)
    if node.input(7):
        to.quantize(result, 7)
    return True


def _linear_add(to: Expansion) -> bool:
    to.quantize(to.emit("Add", to.real(0), to.real(3)), 6)
    return True


def _linear_pool(to: Expansion) -> bool:
    if to.node.get("channels_last"):
        return False
    op = to.node.op.removeprefix("com.microsoft.QLinear")
    to.quantize(to.emit(op, to.real(0), **to.attributes("channels_last")), 3)
    return True


def _mean(to: Expansion) -> bool:
    """Exporters write a global average as a mean over the image."""
    node, graph = to.node, to.graph
    image = node.input(0)
    axes: Any = graph.constants.get(node.input(1), node.get("axes", []))
    if to.rank(image) != 4 or graph.dtypes[image] != np.float32 or 0 in graph.shapes[image]:
        return False
    if (axes := sorted(axis % 4 for axis in axes)) not in ([2, 3], [1, 2]):
        return False
    image = image if axes == [2, 3] else to.emit("Transpose", image, perm=[0, 3, 1, 2])
    to.reshape(to.emit("GlobalAveragePool", image), *graph.shapes[node.output], output=node.output)
    return True


def _dropout(to: Expansion) -> bool:
    """Unless it trains or gives its mask, it does nothing."""
    node = to.node
    if any(node.outputs[1:]) or (node.input(2) and to.graph.constants.get(node.input(2), True)):
        return False
    to.emit("Identity", node.input(0), output=node.output)
    return True


def _standard_conversion(to: Expansion) -> bool:
    to.arranger.add(replace(to.node, op=to.node.op.rpartition(".")[2], opsets=OWN_OPSETS))
    return True


_EXPANSIONS: dict[str, Callable[[Expansion], bool]] = {
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "Gemm": _gemm,
    "QLinearConv": _linear_conv,
    "QLinearMatMul": _linear_matmul,
    "ReduceMean": _mean,
    "Dropout": _dropout,
    "com.microsoft.QLinearConv": _linear_conv,
    "com.microsoft.QGemm": _quantized_gemm,
    "com.microsoft.QLinearAdd": _linear_add,
    "com.microsoft.QLinearAveragePool": _linear_pool,
    "com.microsoft.QLinearGlobalAveragePool": _linear_pool,
    "com.microsoft.QuantizeLinear": _standard_conversion,
    "com.microsoft.DequantizeLinear": _standard_conversion,
}
