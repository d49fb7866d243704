"""A TFLite file as an equivalent ONNX model, whose activations keep their names, types and layouts."""

import struct
from pathlib import Path

import onnx
from onnx import ModelProto

from gridfold.workload.errors import InputError
from gridfold.workload.models.files import read_model_bytes, unreadable
from gridfold.workload.models.tflite_file import IDENTIFIER, Subgraph, Tensor, parse
from gridfold.workload.models.tflite_operators import OPERATORS
from gridfold.workload.models.tflite_step import Step
from gridfold.workload.models.writer import Writer

DAMAGE = (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def read_tflite(path: Path) -> ModelProto:
    data = read_model_bytes(path)
    if data[4:8] != IDENTIFIER:
        raise unreadable(path, data, "a TFLite")
    try:
        model = _convert(parse(data), path.stem.encode(errors="replace").decode())
        onnx.checker.check_model(model, full_check=True)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"{path} has operators that do not fit together: {str(error).splitlines()[0]}"
        ) from error
    except DAMAGE as error:
        raise unreadable(path, data, "a TFLite") from error
    return model


def _convert(graph: Subgraph, name: str) -> ModelProto:
    if lacking := sorted({operator.kind for operator in graph.operators} - OPERATORS.keys()):
        raise InputError(f"gridfold does not read the operator {', '.join(lacking)}")
    if not graph.outputs:
        raise InputError("the model has no output")
    writer = Writer(name)
    for tensor in dict.fromkeys([*graph.inputs, *graph.outputs, *graph.tensors]):
        tensor.name = writer.reserve(tensor.name)
    for index, operator in enumerate(graph.operators):
        OPERATORS[operator.kind](Step(writer, operator, f"{operator.kind.lower()}_{index}"))
    for tensor in graph.inputs:
        writer.input(tensor.name, tensor.dtype, _sizes(tensor))
    for tensor in graph.outputs:
        writer.output(tensor.name, tensor.dtype, _sizes(tensor))
    return writer.model


def _sizes(tensor: Tensor) -> list[int | str]:
    return ["batch", *tensor.shape[1:]] if tensor.any_batch else [*tensor.shape]
