"""The tensors and operators of a TFLite flatbuffer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from gridfold.workload.errors import InputError
from gridfold.workload.models.writer import Quantization

IDENTIFIER = b"TFL3"
TYPES = ("FLOAT32", "FLOAT16", "FLOAT64", "INT8", "UINT8", "INT32", "INT64", "BOOL")


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if isinstance(code, int)}


TYPE_NAMES = _names(tflite.TensorType)
OPERATOR_NAMES = _names(tflite.BuiltinOperator)
OPTIONS_NAMES = _names(tflite.BuiltinOptions)
ACTIVATION_NAMES = _names(tflite.ActivationFunctionType)


@dataclass(eq=False)
class Tensor:
    name: str
    shape: tuple[int, ...]
    type: str
    any_batch: bool
    quantization: Quantization | None
    data: NDArray[Any] | None

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type.lower())


@dataclass(frozen=True)
class Operator:
    kind: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: Any


@dataclass(frozen=True)
class Subgraph:
    tensors: list[Tensor]
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


def parse(data: bytes) -> Subgraph:
    """The first subgraph. Nothing verifies a flatbuffer, so damage shows as any of several errors."""
    model: Any = tflite.Model.GetRootAs(data)
    graph = model.Subgraphs(0)
    tensors = [_tensor(data, model, graph.Tensors(index), index) for index in range(graph.TensorsLength())]
    return Subgraph(
        tensors,
        [tensors[index] for index in _vector(graph, "Inputs")],
        [tensors[index] for index in _vector(graph, "Outputs")],
        [_operator(model, graph.Operators(index), tensors) for index in range(graph.OperatorsLength())],
    )


def _vector(table: Any, field: str) -> list[Any]:
    values = getattr(table, f"{field}AsNumpy")()  # The number 0 if the field is absent.
    return [] if isinstance(values, int) else values.tolist()


def _tensor(data: bytes, model: Any, table: Any, index: int) -> Tensor:
    name = (table.Name() or b"").decode(errors="replace") or f"tensor{index}"
    kind = TYPE_NAMES.get(table.Type(), f"of type {table.Type()}")
    any_batch = _vector(table, "ShapeSignature")[:1] == [-1]
    tensor = Tensor(name, tuple(_vector(table, "Shape")), kind, any_batch, None, None)
    if kind not in TYPES:
        raise InputError(f"tensor {name!r} is {kind.lower()}, which gridfold does not read")
    if table.Sparsity():
        raise InputError(f"tensor {name!r} is stored sparsely; convert the model without sparsity")
    if (
        kind in ("INT8", "UINT8")
        and (found := table.Quantization())
        and any(scale := _vector(found, "Scale"))
    ):
        shape = (len(scale),) if len(scale) > 1 else ()
        zero = np.resize(np.array(_vector(found, "ZeroPoint"), tensor.dtype), shape)
        axis = found.QuantizedDimension() if shape else None
        tensor.quantization = Quantization(np.array(scale, np.float32).reshape(shape), zero, axis)
    buffer = model.Buffers(table.Buffer())
    # Newer converters may put the values after the flatbuffer.
    values = (
        buffer.DataAsNumpy() if buffer.DataLength() else memoryview(data)[buffer.Offset() :][: buffer.Size()]
    )
    if len(values):
        tensor.data = np.frombuffer(values, tensor.dtype).reshape(tensor.shape)
    return tensor


def _operator(model: Any, table: Any, tensors: list[Tensor]) -> Operator:
    code = model.OperatorCodes(table.OpcodeIndex())
    kind = OPERATOR_NAMES.get(code.BuiltinCode(), f"number {code.BuiltinCode()}")
    if kind == "CUSTOM":
        kind = f"{(code.CustomCode() or b'').decode(errors='replace')} (custom)"
    options = None
    if (found := table.BuiltinOptions()) and (options_type := OPTIONS_NAMES.get(table.BuiltinOptionsType())):
        options = getattr(tflite, options_type)()
        options.Init(found.Bytes, found.Pos)
    inputs = [tensors[index] if index >= 0 else None for index in _vector(table, "Inputs")]
    return Operator(kind, inputs, [tensors[index] for index in _vector(table, "Outputs")], options)
