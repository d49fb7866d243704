"""TFLite's operators that work on windows, images or matrices, as ONNX nodes."""

from typing import Any

import numpy as np
from tflite import MirrorPadMode, Padding

from gridfold.workload.errors import InputError
from gridfold.workload.models.tflite_step import NCHW, NHWC, Order, Step

MAX_INDEXED_SIDE = 2**20


def conv(step: Step, weight_order: Order = NCHW) -> None:
    x, w = step.input(0), step.input(1)
    _, channels, *kernel = (w.shape[axis] for axis in weight_order)
    operands = [step.real(0, NCHW), step.real(1, weight_order), *step.bias(2, x, w)]
    dilations = [step.option("DilationHFactor", 1), step.option("DilationWFactor", 1)]
    window = _window(step, x.shape[1:3], kernel, dilations)
    step.result(
        step.node("Conv", *operands, group=x.shape[3] // channels, dilations=dilations, **window), NHWC
    )


def depthwise_conv(step: Step) -> None:
    conv(step, (3, 0, 1, 2))


def transpose_conv(step: Step) -> None:
    """The padding is that of the convolution from this one's output to its input."""
    w, x, sides = step.input(1), step.input(2), step.output.shape[1:3]
    operands = [step.real(2, NCHW), step.real(1, (3, 0, 1, 2)), *step.bias(3, x, w)]
    window = _window(step, sides, list(w.shape[1:3]), [1, 1])
    before = np.array(window["pads"][:2])
    after = (np.array(x.shape[1:3]) - 1) * window["strides"] + w.shape[1:3] - before - sides
    window |= {
        "pads": [*before.tolist(), *after.clip(0).tolist()],
        "output_padding": (-after).clip(0).tolist(),
    }
    step.result(step.node("ConvTranspose", *operands, **window), NHWC)


def pool(op: str, step: Step) -> None:
    kernel = [step.option("FilterHeight"), step.option("FilterWidth")]
    window = _window(step, step.input().shape[1:3], kernel, [1, 1])
    step.result(step.node(op, step.real(0, NCHW), **window), NHWC)


def mean(step: Step) -> None:
    if len(step.input().shape) != 4 or set(step.known(1).flatten() % 4) != {1, 2}:
        reduce("ReduceMean", step)
    elif step.option("KeepDims"):
        step.result(step.node("GlobalAveragePool", step.real(0, NCHW)), NHWC)
    else:
        step.bind(step.helper("Flatten", step.quantized(step.node("GlobalAveragePool", step.real(0, NCHW)))))


def reduce(op: str, step: Step) -> None:
    axes = step.integers(np.unique(step.known(1) % len(step.input().shape)))
    step.result(
        step.node(op, step.real(), axes, keepdims=int(step.option("KeepDims")), noop_with_empty_axes=1)
    )


def fully_connected(step: Step) -> None:
    x, w = step.input(0), step.input(1)
    if step.option("WeightsFormat"):
        raise InputError(f"{step.name} has shuffled weights, which gridfold does not read")
    rows = step.stored()
    if x.shape[1:] != w.shape[1:]:
        rows = step.helper("Reshape", rows, step.integers([-1, w.shape[1]]))
    if x.quantization:
        rows = step.writer.dequantize(rows, x.quantization, step.name)
    y = step.quantized(step.node("Gemm", rows, step.real(1), *step.bias(2, x, w), transB=1))
    if step.option("KeepNumDims") and len(x.shape) != 2:
        y = step.helper("Reshape", y, step.integers([-1, *step.output.shape[1:]] if x.shape[1:] else [-1]))
    step.bind(y)


def batch_matmul(step: Step) -> None:
    step.require_one_format(step.input(0), step.input(1))
    operands = []
    for index, option in enumerate(("AdjX", "AdjY")):
        *outer, row, column = range(len(step.input(index).shape))
        operands.append(step.real(index, (*outer, column, row) if step.option(option) else None))
    step.result(step.node("MatMul", *operands))


def resize_bilinear(step: Step) -> None:
    mode = "half_pixel" if step.option("HalfPixelCenters") else "asymmetric"
    mode = "align_corners" if step.option("AlignCorners") else mode
    operands = (step.real(0, NCHW), "", "", step.indices(1))
    y = step.node("Resize", *operands, mode="linear", axes=[2, 3], coordinate_transformation_mode=mode)
    step.result(y, NHWC)


def resize_nearest(step: Step) -> None:
    """By explicit indices, since ONNX's Resize breaks ties differently."""
    y, corners = step.real(), int(step.option("AlignCorners"))
    for axis, new in enumerate(step.known(1).flatten().tolist(), 1):
        old = step.input().shape[axis]
        _require_indexable(step, new)
        ends = corners if new > 1 else 0
        centres = np.arange(new, dtype=np.float32) + (0.5 if step.option("HalfPixelCenters") else 0)
        sources = np.floor(centres * (np.float32(old - ends) / np.float32(new - ends)) + corners / 2)
        y = step.node("Gather", y, step.integers(sources.clip(0, old - 1)), axis=axis)
    step.result(y)


def mirror_pad(step: Step) -> None:
    y, mode = step.real(), "reflect" if step.option("Mode") == MirrorPadMode.REFLECT else "symmetric"
    for axis, (size, widths) in enumerate(zip(step.input().shape, step.known(1), strict=True)):
        if widths.any():
            _require_indexable(step, size + sum(widths.tolist()))
            y = step.node("Gather", y, step.integers(np.pad(np.arange(size), widths, mode)), axis=axis)
    step.result(y)


def move_blocks(op: str, step: Step) -> None:
    step.result(step.node(op, step.real(0, NCHW), blocksize=step.option("BlockSize")), NHWC)


def _window(step: Step, sides: tuple[int, ...], kernel: list[int], dilations: list[int]) -> dict[str, Any]:
    strides = [step.option("StrideH", 1), step.option("StrideW", 1)]
    totals = [0, 0]
    if step.option("Padding") == Padding.SAME:
        totals = [
            max(0, (side - 1) // stride * stride + (taps - 1) * dilation + 1 - side)
            for side, stride, taps, dilation in zip(sides, strides, kernel, dilations, strict=True)
        ]
    pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return {"kernel_shape": kernel, "strides": strides, "pads": pads}


def _require_indexable(step: Step, side: int) -> None:
    if not 0 < side <= MAX_INDEXED_SIDE:
        raise InputError(f"{step.name} makes an axis of {side:,}; the limit is {MAX_INDEXED_SIDE:,}")
