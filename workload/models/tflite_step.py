"""One TFLite operator while it is rewritten: its operands as real numbers, and the way to its results."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold.workload.errors import InputError
from gridfold.workload.models.tflite_file import ACTIVATION_NAMES, Operator, Tensor
from gridfold.workload.models.writer import Quantization, Writer, onnx_type

Order = tuple[int, ...]

NCHW: Order = (0, 3, 1, 2)
NHWC: Order = (0, 2, 3, 1)
CLIPS = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


@dataclass(frozen=True)
class Step:
    writer: Writer
    operator: Operator
    name: str  # Of the operator's main node; its other nodes end in it.

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] is not None

    def input(self, index: int = 0) -> Tensor:
        if (tensor := self.operator.inputs[index]) is None:
            raise InputError(f"{self.name} lacks its operand {index}")
        return tensor

    @property
    def output(self) -> Tensor:
        return self.operator.outputs[0]

    def option(self, name: str, default: Any = 0) -> Any:
        read = getattr(self.operator.options, name, None)
        return read() if read else default

    def known(self, index: int) -> NDArray[Any]:
        if (data := self.input(index).data) is None:
            raise InputError(f"{self.name} needs a constant for {self.input(index).name!r}")
        return data

    def integers(self, values: ArrayLike) -> str:
        return self.writer.constant(f"{self.name}_indices", values, np.int64)

    def number(self, value: float) -> str:
        return self.writer.constant(f"{self.name}_number", value, np.float32)

    def indices(self, index: int) -> str:
        """An operand as int64, which ONNX wants of shapes and axes."""
        if (tensor := self.input(index)).data is not None:
            return self.integers(tensor.data)
        return self.helper("Cast", tensor.name, to=onnx_type(np.int64))

    def stored(self, index: int = 0, order: Order | None = None) -> str:
        """An operand in its own type, with its axes in `order`."""
        tensor = self.input(index)
        if tensor.data is not None:
            values = tensor.data.transpose(order) if order else tensor.data
            return self.writer.constant(f"{tensor.name}_values", values)
        return self.helper("Transpose", tensor.name, perm=order) if order else tensor.name

    def real(self, index: int = 0, order: Order | None = None) -> str:
        """Transposes are on the integers' side, so that each operator stands right between its DQ and Q."""
        value, quantization = self.stored(index, order), self.input(index).quantization
        if quantization is None:
            return value
        if order and quantization.axis is not None:
            quantization = replace(quantization, axis=order.index(quantization.axis))
        return self.writer.dequantize(value, quantization, self.name)

    def reals(self) -> list[str]:
        return [self.real(index) for index in range(len(self.operator.inputs))]

    def require_one_format(self, x: Tensor, weights: Tensor) -> None:
        if (x.quantization is None) != (weights.quantization is None):
            raise InputError(
                f"{self.name} has integer weights and float activations (dynamic-range quantization); "
                "convert the model with a representative dataset, or leave it in float"
            )

    def bias(self, index: int, x: Tensor, weights: Tensor) -> list[str]:
        """Empty without one. As in LiteRT, its scale is that of the products, whatever the file states."""
        self.require_one_format(x, weights)
        if not self.has(index):
            return []
        if x.quantization is None or weights.quantization is None:
            return [self.real(index)]
        scale = np.asarray(x.quantization.scale * weights.quantization.scale)
        products = Quantization(scale, np.zeros(scale.shape, np.int32), 0 if scale.ndim else None)
        return [self.writer.dequantize(self.stored(index), products, self.name)]

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.writer.node(op, self.name, *inputs, **attributes)

    def helper(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.writer.node(op, f"{op.lower()}_{self.name}", *inputs, **attributes)

    def activated(self, kind: str, value: str) -> str:
        if kind in CLIPS:
            return self.helper("Clip", value, *map(self.number, CLIPS[kind]))
        if kind not in ("NONE", "RELU", "TANH"):
            raise InputError(f"{self.name} has the activation {kind}, which gridfold does not read")
        return value if kind == "NONE" else self.helper(kind.title(), value)

    def quantized(self, value: str, output: int = 0) -> str:
        """After the fused activation."""
        value = self.activated(ACTIVATION_NAMES[self.option("FusedActivationFunction")], value)
        if (quantization := self.operator.outputs[output].quantization) is None:
            return value
        parameters = self.writer.parameters(self.name, quantization)
        return self.writer.node(
            "QuantizeLinear", f"quantize_{self.name}", value, *parameters, axis=quantization.axis
        )

    def bind(self, value: str, output: int = 0) -> None:
        """Gives a finished value the name that it has in the file."""
        nodes, name = self.writer.graph.node, self.operator.outputs[output].name
        is_operand = any(tensor and tensor.name == value for tensor in self.operator.inputs)
        if nodes and nodes[-1].output[0] == value and not is_operand:
            nodes[-1].output[0] = name
        else:
            self.helper("Identity", value, into=name)

    def result(self, value: str, order: Order | None = None, output: int = 0) -> None:
        value = self.quantized(value, output)
        self.bind(self.helper("Transpose", value, perm=order) if order else value, output)
