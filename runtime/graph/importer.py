"""From an ONNX model to a graph."""

from collections import Counter
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, inliner, numpy_helper, version_converter

from gridfold.runtime.graph.expansions import add_expanded
from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.nodes import Node, Origin
from gridfold.runtime.graph.quantized import Arranger
from gridfold.workload.errors import InputError

# Earlier operator sets broadcast by other rules.
OLDEST_OPSET = 7
# By operator, the inputs that are settings rather than data.
_SETTINGS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "Clip"), (1, 2)),
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm"), (2,)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (2, 3)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm", "QLinearAdd"), (1, 2, 4, 5, 6, 7, 8)),
    **dict.fromkeys(("BatchNormalization", "Slice"), (1, 2, 3, 4)),
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Split", "Expand", "Pad", "Tile"), (1,)),
}

TensorType = tuple[np.dtype[Any], tuple[int, ...]]


def setting_inputs(model: ModelProto) -> set[str]:
    """The inputs that are nothing but scales, biases and the like. Compiling needs their values."""
    settings, data = set(), set()
    for node in model.graph.node:
        for index, name in enumerate(node.input):
            (settings if index in _SETTINGS.get(node.op_type, ()) else data).add(name)
    return (settings - data) & {each.name for each in model.graph.input}


def import_graph(
    model: ModelProto, inputs: Mapping[str, TensorType], settings: Mapping[str, NDArray[Any]]
) -> Graph:
    """`inputs` has every input's type. Of the `setting_inputs`, those that `settings` lacks are missing."""
    model = _current(model)
    declared = {each.name: each.type for each in (*model.graph.value_info, *model.graph.output)}
    graph = Graph((each.name for each in model.graph.output), declared)
    for tensor in model.graph.initializer:
        if tensor.name not in inputs:
            _set_tensor(graph, tensor.name, tensor)
    needed = setting_inputs(model)
    for name, kind in inputs.items():
        if name in settings:
            graph.set_constant(name, settings[name])
        else:
            (graph.set_missing if name in needed else graph.declare)(name, *kind)
    arranger = Arranger(graph)
    for node in _in_order(_nodes(model), graph):
        if node.op == "Constant" and "value" in node.attributes:
            _set_tensor(graph, node.output, node.get("value"))
        else:
            add_expanded(arranger, node)
    graph.prune()
    return graph


def _current(model: ModelProto) -> ModelProto:
    if model.graph.sparse_initializer:
        raise InputError("the model has sparse initializers; save it with dense ones")
    version = _opsets(model).get("", OLDEST_OPSET)
    try:
        model = inliner.inline_local_functions(model, convert_version=True) if model.functions else model
        return version_converter.convert_version(model, OLDEST_OPSET) if version < OLDEST_OPSET else model
    except Exception as error:  # ONNX's C++ raises several kinds.
        raise InputError(f"the model's functions or operator set cannot be converted: {error}") from error


def _opsets(model: ModelProto) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in model.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _set_tensor(graph: Graph, name: str, tensor: TensorProto) -> None:
    try:
        if tensor.data_location == TensorProto.EXTERNAL:
            graph.set_missing(name, helper.tensor_dtype_to_np_dtype(tensor.data_type), tensor.dims)
        else:
            graph.set_constant(name, numpy_helper.to_array(tensor))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"the model's tensor {name} is damaged: {error}") from error


def _nodes(model: ModelProto) -> list[Node]:
    """An unnamed node takes its output's name. Optional outputs that nothing reads are left out."""
    opsets, seen, nodes = _opsets(model), Counter[str](), []
    for proto in model.graph.node:
        if not proto.output:
            continue
        attributes = {each.name: each for each in proto.attribute}
        texts = (proto.name, proto.domain, proto.op_type, *attributes, *proto.input, *proto.output)
        if garbled := [text for text in texts if not isinstance(text, str)]:
            raise InputError(f"the model is damaged: the name {garbled[0]!r} is not UTF-8")
        name = proto.name or proto.output[0]
        seen[name] += 1
        origin = Origin(name if seen[name] == 1 else f"{name}#{seen[name]}", proto.op_type)
        op = ".".join(filter(None, (_domain(proto.domain), proto.op_type)))
        nodes.append(Node(op, tuple(proto.input), tuple(proto.output), attributes, opsets, origin))
    read = {name for node in nodes for name in node.reads} | {each.name for each in model.graph.output}
    return [
        node.rewired(node.input(0), node.output)
        if node.op in ("Dropout", "MaxPool") and not read.intersection(node.outputs[1:])
        else node
        for node in nodes
    ]


def _in_order(nodes: list[Node], graph: Graph) -> list[Node]:
    """The model's own order, unless some node comes before one that it needs."""
    places: dict[str, int] = dict.fromkeys(graph.dtypes, -1)
    for place, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if places.setdefault(name, place) != place:
                raise InputError(f"{node} writes {name}, which the model already has")
    for reader, names in (*((node, node.reads) for node in nodes), ("the output", graph.outputs)):
        if absent := [name for name in names if name not in places]:
            raise InputError(f"{reader} needs {absent[0]}, which nothing in the model gives")
    needs = {place: [places[name] for name in node.reads] for place, node in enumerate(nodes)}
    if all(need < place for place, each in needs.items() for need in each):
        return nodes
    try:
        return [nodes[place] for place in TopologicalSorter(needs).static_order() if place >= 0]
    except CycleError as error:
        raise InputError(f"{nodes[error.args[1][0]]} depends on its own output") from error
