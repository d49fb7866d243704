"""Runs single nodes on the host: in onnxruntime, or where that refuses, in ONNX's reference runtime."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from onnx import ModelProto, TypeProto, ValueInfoProto, helper

from gridfold.runtime.graph.nodes import Node
from gridfold.workload.errors import InputError

IR_VERSION = 10
_FATAL_ONLY = 4
_sessions: WeakKeyDictionary[Node, Any] = WeakKeyDictionary()


class UnknownOperatorError(InputError):
    """Neither runtime has the node's operator."""


def run_node(node: Node, values: Mapping[str, Any]) -> dict[str, Any]:
    feeds = {name: values[name] for name in node.reads}
    names = [name for name in node.outputs if name]
    if node not in _sessions:
        _sessions[node] = _session(node, feeds, names)
    try:
        results = _sessions[node].run(names, feeds)
    except MemoryError:
        raise
    except Exception as error:  # The runtimes' errors share no base.
        raise InputError(f"{node} failed on the host: {error}") from error
    return {
        name: np.asarray(value) if isinstance(value, np.generic) else value
        for name, value in zip(names, results, strict=True)
    }


def _session(node: Node, feeds: Mapping[str, Any], outputs: list[str]) -> Any:
    graph = helper.make_graph(
        [node.proto()],
        "host",
        [helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
        [ValueInfoProto(name=name) for name in outputs],
    )
    model = helper.make_model(graph, opset_imports=node.opset_imports(), ir_version=IR_VERSION)
    try:
        return _onnxruntime(model)
    except Exception as refusal:
        from onnx.reference import ReferenceEvaluator

        try:
            return ReferenceEvaluator(model)
        except Exception:
            raise UnknownOperatorError(f"the host cannot run {node}: {refusal}") from refusal


def _onnxruntime(model: ModelProto) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # A model has hundreds of these sessions, so none keeps threads or memory.
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    options.log_severity_level = _FATAL_ONLY
    # Its fallback would print to standard output.
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )
    for value in (*session.get_inputs(), *session.get_outputs()):
        if any(kind in value.type for kind in ("bfloat", "float8", "float4", "int4", "int2")):
            raise TypeError(f"onnxruntime exchanges no {value.type} with numpy")
    return session


def _type_of(value: Any) -> TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(value[0] if value else np.float32(0)))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), None)
