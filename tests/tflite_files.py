"""Small TFLite files of one or two operators."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


@dataclass(eq=False)
class Tensor:
    shape: tuple
    dtype: str = "int8"
    scale: object = None
    zero: object = 0
    data: object = None
    axis: int = 0
    any_batch: bool = False


def constant(values, dtype="int32"):
    values = np.array(values, dtype)
    return Tensor(values.shape, dtype, data=values)


def operator(kind, inputs, outputs, options=None, **fields):
    """`options` names a table of the schema, less its suffix."""
    return kind, inputs, outputs if isinstance(outputs, list) else [outputs], options, fields


def flatbuffer(*operators):
    """The model's inputs are the tensors that nothing makes, and its outputs are the last operator's."""
    tensors = list(dict.fromkeys(t for _, inputs, outputs, *_ in operators for t in [*inputs, *outputs] if t))
    made = [tensor for _, _, outputs, *_ in operators for tensor in outputs]
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.operatorCodes = 3, [graph], []
    model.buffers = [schema.BufferT() for _ in range(len(tensors) + 1)]
    graph.tensors = [_tensor(tensor, index, model.buffers[index + 1]) for index, tensor in enumerate(tensors)]
    graph.inputs = [index for index, t in enumerate(tensors) if t.data is None and t not in made]
    graph.outputs = [tensors.index(tensor) for tensor in operators[-1][2]]
    graph.operators = []
    for index, (kind, inputs, outputs, options, fields) in enumerate(operators):
        code, step = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = kind if code.builtinCode == schema.BuiltinOperator.CUSTOM else None
        step.opcodeIndex = index
        step.inputs = [tensors.index(tensor) if tensor else -1 for tensor in inputs]
        step.outputs = [tensors.index(tensor) for tensor in outputs]
        if options:
            step.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            step.builtinOptions = getattr(schema, f"{options}OptionsT")()
            assert fields.keys() <= vars(step.builtinOptions).keys()
            vars(step.builtinOptions).update(fields)
        model.operatorCodes.append(code)
        graph.operators.append(step)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _tensor(tensor, index, buffer):
    table = schema.TensorT()
    table.name, table.shape, table.buffer = f"t{index}", list(tensor.shape), index + 1
    table.type = getattr(schema.TensorType, tensor.dtype.upper())
    if tensor.any_batch:
        table.shapeSignature = [-1, *tensor.shape[1:]]
    if tensor.data is not None:
        buffer.data = np.frombuffer(tensor.data.tobytes(), np.uint8)
    if tensor.scale is not None:
        table.quantization = found = schema.QuantizationParametersT()
        found.scale = np.atleast_1d(tensor.scale).tolist()
        found.zeroPoint = [tensor.zero] * len(found.scale)
        found.quantizedDimension = tensor.axis
    return table
