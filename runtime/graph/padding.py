"""Lets a convolution pad its own input, where the model has a Pad node do that."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.nodes import Node
from gridfold.runtime.graph.quantized import DEQUANTIZE, Arranger, quant_of, real_constant


def with_own_padding(arranger: Arranger, conv: Node) -> Node:
    """The Pad may lie behind Transposes, Qs and DQs, which are then repeated without it."""
    graph, value, fill = arranger.graph, conv.input(0), 0
    axes, between = list(range(len(graph.shapes[value]))), []
    while (node := graph.producers.get(value)) and node.op != "Pad":
        quant = quant_of(graph, node)
        if quant and quant.is_plain and fill == (0 if node.op == DEQUANTIZE else quant.coding.zero):
            fill = quant.coding.zero if node.op == DEQUANTIZE else 0
        elif node.op in ("Transpose", "Identity") and node in graph.moves:
            axes = [(graph.moves[node][0].order or range(len(axes)))[axis] for axis in axes]
        else:
            return conv
        value, between = node.input(0), [node, *between]
    if not node or conv.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return conv
    if (pads := _constant_pads(graph, node, fill)) is None or pads[:, axes[:2]].any() or pads.min() < 0:
        return conv
    value = node.input(0)
    for step in between:
        arranger.add(step.rewired(value, value := graph.fresh_name()))
    pads = pads[:, axes[2:]].ravel() + conv.get("pads", 0)
    attributes = {key: each for key, each in conv.attributes.items() if key != "auto_pad"}
    return replace(conv, attributes=attributes).having(pads=pads.tolist()).rewired(value, conv.output)


def _constant_pads(graph: Graph, pad: Node, fill: int) -> NDArray[np.int64] | None:
    """Before and after each axis, if the padding holds `fill`."""
    pads = graph.constants.get(pad.input(1), pad.get("pads"))
    value = real_constant(graph, pad.input(2)) if pad.input(2) else pad.get("value", 0)
    if pads is None or pad.input(3) or pad.get("mode", "constant") != "constant" or value != fill:
        return None
    return np.reshape(pads, (2, -1))
