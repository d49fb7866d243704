"""What comes before and after onnxruntime's quantizer: the choice of nodes, and repairs to its graphs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# What can follow a product on the accelerator. The rest runs on the host, where integers would gain nothing.
FOLLOWERS = {"Add", "Relu", "Clip", "MaxPool", "AveragePool", "GlobalAveragePool", "Concat", "Pad"}
FOLLOWERS |= {"ReduceMean", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"}


def normalize(graph: GraphProto) -> None:
    """Every node gets a name of its own, and a Gemm keeps only a bias that is a constant vector."""
    names = set()
    for index, node in enumerate(graph.node):
        if not node.name or node.name in names:
            node.name = f"{node.name or node.op_type}_{index}"
        names.add(node.name)
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "Gemm" or not any(node.input[2:]):
            continue
        bias = constants.get(node.input[2])
        if bias and bias.dims[:-1] in ([], [1]) and bias.dims[-1:] > [1]:
            if len(bias.dims) == 2:
                vector = graph.initializer.add()
                vector.CopyFrom(bias)
                del vector.dims[0]
                vector.name = node.input[2] = f"{node.name}_bias_vector"
        elif _attribute(node, "beta") == 1 and not (bias and bias.dims == [1]):
            result, node.output[0] = node.output[0], f"{node.name}_product"
            addition = helper.make_node(
                "Add", [node.output[0], node.input.pop()], [result], f"{node.name}_add"
            )
            graph.node.insert(index + 1, addition)


def chosen_nodes(nodes: Sequence[NodeProto]) -> list[str]:
    """The products and what follows them."""
    # A sum before a Softmax may hold a mask, whose range would drown it.
    floats = {node.input[0] for node in nodes if node.op_type == "Softmax"}
    # A mean that is subtracted belongs to a layer norm, and is no pooling.
    means = {node.output[0] for node in nodes if node.op_type == "ReduceMean"}
    floats |= means & {node.input[1] for node in nodes if node.op_type == "Sub"}
    integers, chosen = set(), []
    for node in nodes:
        follows = node.op_type in FOLLOWERS and integers.intersection(node.input)
        if node.op_type in PRODUCTS or (follows and node.output[0] not in floats):
            integers.update(node.output)
            chosen.append(node.name)
    return chosen


def weights_with_one_scale(graph: GraphProto) -> list[str]:
    """Those in which the quantizer would take another axis for the output channels."""
    shapes, found = {tensor.name: tensor.dims for tensor in graph.initializer}, []
    for node in graph.node:
        if node.op_type == "MatMul":
            found += node.input[: 1 if len(shapes.get(node.input[1], ())) == 2 else 2]
        grouped = node.op_type == "ConvTranspose" and _attribute(node, "group") != 1
        one_bias = node.op_type == "Gemm" and any(shapes.get(bias) == [1] for bias in node.input[2:])
        if grouped or one_bias:
            found.append(node.input[1])
    return [name for name in found if name in shapes]


def join_biases(quantized: GraphProto, original: GraphProto) -> None:
    """Takes out the rounding between a MatMul and the addition of its bias, so that the two are one layer."""
    vectors = {tensor.name: tensor for tensor in original.initializer if len(tensor.dims) == 1}
    products = {node.output[0]: node.name for node in original.node if node.op_type == "MatMul"}
    nodes = {node.name: node for node in quantized.node}
    for node in original.node:
        if node.op_type == "Add" and (product := products.keys() & set(node.input)):
            for name in vectors.keys() & set(node.input):
                bias = quantized.initializer.add()
                bias.CopyFrom(vectors[name])
                bias.name = f"{node.name}_bias_vector"
                nodes[node.name].input[:] = [nodes[products[product.pop()]].output[0], bias.name]
    _drop_unused(quantized)


def make_room_for_sums(quantized: GraphProto) -> None:
    """Doubles the scale of each channel whose bias takes over half of int32.

    In a channel that training has killed, the quantizer lets the bias fill int32, and any sum would overflow.
    """
    constants = {tensor.name: tensor for tensor in quantized.initializer}
    stored = {
        node.output[0]: node
        for node in quantized.node
        if node.op_type == "DequantizeLinear" and node.input[0] in constants
    }
    for node in quantized.node:
        if node.op_type not in PRODUCTS or len(node.input) < 3 or not stored.keys() >= set(node.input[1:]):
            continue
        bias = numpy_helper.to_array(constants[stored[node.input[2]].input[0]])
        if not (full := np.abs(bias.astype(np.int64)) > 2**30).any():
            continue
        for operand in (stored[name] for name in node.input[1:]):
            values, scale = (numpy_helper.to_array(constants[name]) for name in operand.input[:2])
            factor = 1 + (full if scale.size > 1 else np.array(True))
            along = factor.reshape(-1, *[1] * (values.ndim - 1 - _attribute(operand, "axis") % values.ndim))
            changed = (np.rint(values / along).astype(values.dtype), (scale * factor).astype(scale.dtype))
            for name, array in zip(operand.input, changed, strict=False):
                constants[name].CopyFrom(numpy_helper.from_array(np.asarray(array), name))


def _drop_unused(graph: GraphProto) -> None:
    used = {value.name for value in graph.output}
    for index in reversed(range(len(graph.node))):
        if used.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            used.update(_reads(graph.node[index]))
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]


def _reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (value.name for value in attribute.g.output)
        for inner in attribute.g.node:
            yield from _reads(inner)


def _attribute(node: NodeProto, name: str) -> Any:
    return next((helper.get_attribute_value(found) for found in node.attribute if found.name == name), 1)
