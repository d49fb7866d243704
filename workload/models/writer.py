"""Writes an ONNX graph node by node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import ModelProto, TensorProto, helper

OPSET = 20  # The first with Gelu. The onnx package's default is often newer than onnxruntime takes.
IR_VERSION = 9


@dataclass(frozen=True)
class Quantization:
    """real = scale × (integer − zero). Vectors run along `axis`; `zero` has the integers' type."""

    scale: NDArray[np.float32]
    zero: NDArray[np.integer]
    axis: int | None = None


class Writer:
    """Methods return the name of the tensor that they made: the one asked for, if that is free."""

    def __init__(self, name: str) -> None:
        self.model = ModelProto(ir_version=IR_VERSION, producer_name="gridfold")
        self.model.opset_import.add(domain="", version=OPSET)
        self.graph = self.model.graph
        self.graph.name = name
        self._tensors: set[str] = set()
        self._nodes: set[str] = set()

    def reserve(self, name: str) -> str:
        return _claim(name, self._tensors)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> None:
        self.graph.input.append(helper.make_tensor_value_info(name, onnx_type(dtype), shape))

    def output(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> None:
        self.graph.output.append(helper.make_tensor_value_info(name, onnx_type(dtype), shape))

    def constant(self, name: str, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(values, dtype)
        tensor = self._initializer(name, array.dtype, array.shape)
        tensor.raw_data = array.tobytes()
        return tensor.name

    def absent(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> str:
        """A constant without its values."""
        tensor = self._initializer(name, dtype, shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="absent")
        return tensor.name

    def node(self, op: str, name: str, *inputs: str, into: str | None = None, **attributes: Any) -> str:
        """`into` is a reserved name for the result."""
        output = into or self.reserve(f"{name}_output")
        self.graph.node.append(
            helper.make_node(op, inputs, [output], _claim(name, self._nodes), **attributes)
        )
        return output

    def parameters(self, name: str, quantization: Quantization) -> tuple[str, str]:
        """The last two inputs of QuantizeLinear and DequantizeLinear."""
        return (
            self.constant(f"{name}_scale", quantization.scale, np.float32),
            self.constant(f"{name}_zero_point", quantization.zero),
        )

    def dequantize(self, tensor: str, quantization: Quantization, name: str | None = None) -> str:
        name = name or tensor
        parameters = self.parameters(name, quantization)
        return self.node(
            "DequantizeLinear", f"dequantize_{name}", tensor, *parameters, axis=quantization.axis
        )

    def _initializer(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> TensorProto:
        return self.graph.initializer.add(name=self.reserve(name), data_type=onnx_type(dtype), dims=shape)


def onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _claim(name: str, taken: set[str]) -> str:
    free = name if name not in taken else f"{name}_{len(taken)}"
    while free in taken:
        free += "_"
    taken.add(free)
    return free
