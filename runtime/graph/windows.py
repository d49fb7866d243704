"""The geometry of ONNX's convolutions and pools, in two dimensions. A 1-D one has a single row."""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.nodes import Node
from gridfold.workload.errors import InputError


class Axis(NamedTuple):
    """Output o meets input `o × stride + tap × dilation - before`; transposed, the two swap roles."""

    size: int = 1
    outputs: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input."""
        return (self.outputs - 1) * self.stride + self.span - self.before - self.size


class Phase(NamedTuple):
    """An ordinary convolution of some `inputs` with some `taps`, which gives some `outputs`."""

    axis: Axis
    inputs: slice = slice(None)
    taps: slice = slice(None)
    outputs: slice = slice(None)


def axes_of(graph: Graph, node: Node, kernel: Sequence[int]) -> tuple[Axis, Axis]:
    """The height and the width of a convolution or a pool."""
    sizes, outputs, rank = graph.shapes[node.input(0)][2:], graph.shapes[node.output][2:], len(kernel)
    strides, dilations = (node.get(key) or [1] * rank for key in ("strides", "dilations"))
    pads, mode = node.get("pads") or [0] * 2 * rank, node.get("auto_pad", "NOTSET")
    if min(*strides, *dilations) < 1 or min(pads) < 0:
        raise InputError(f"{node} has a stride or a dilation below 1, or negative padding")
    axes = [Axis()]
    for index, fields in enumerate(zip(sizes, outputs, kernel, strides, dilations, strict=True)):
        axis = Axis(*fields)
        total = None
        if node.op == "ConvTranspose" and (mode.startswith("SAME") or node.get("output_shape")):
            extra = (node.get("output_padding") or [0] * rank)[index]
            total = max((axis.size - 1) * axis.stride + extra + axis.span - axis.outputs, 0)
        elif mode.startswith("SAME"):
            total = max(axis.overhang, 0)
        if total is not None:
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            axis = axis._replace(before=before, after=total - before)
        elif mode != "VALID":
            axis = axis._replace(before=pads[index], after=pads[rank + index])
        axes.append(axis)
    return axes[-2], axes[-1]


def transposed_phases(axis: Axis) -> list[Phase]:
    """Outputs that are a stride apart meet the same taps. Where they meet none, the kernel is 0."""
    common, phases = gcd(axis.stride, axis.dilation), []
    for first in range(min(axis.stride, axis.outputs)):
        outputs = slice(first, None, axis.stride)
        count = len(range(axis.outputs)[outputs])
        # The input that the phase's first output meets at each tap. Some taps only ever meet the border.
        starts = {
            tap: reach // axis.stride
            for tap in reversed(range(axis.kernel))
            if (reach := first + axis.before - tap * axis.dilation) % axis.stride == 0
            and -count < reach // axis.stride < axis.size
        }
        if not starts:
            phases.append(Phase(Axis(count, count, 0), outputs=outputs))
            continue
        start, end = min(starts.values()), max(starts.values()) + count
        inputs = slice(max(start, 0), min(end, axis.size))
        taps = slice(max(starts), min(starts) - 1 if min(starts) else None, -(axis.stride // common))
        dilation = axis.dilation // common if len(starts) > 1 else 1
        pads = inputs.start - start, end - inputs.stop
        plain = Axis(inputs.stop - inputs.start, count, len(starts), 1, dilation, *pads)
        phases.append(Phase(plain, inputs, taps, outputs))
    return phases
