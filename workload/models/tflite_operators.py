"""The table of the TFLite operators that gridfold reads, and those that work on elements or move them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gridfold.workload.errors import InputError
from gridfold.workload.models import tflite_layers as layers
from gridfold.workload.models.tflite_step import CLIPS, Step
from gridfold.workload.models.writer import onnx_type

FAR = 2**62  # An index past either end of any axis.
# The operators that ONNX has under another name.
RENAMED = {
    "ABS": "Abs",
    "ADD": "Add",
    "DIV": "Div",
    "ELU": "Elu",
    "EXP": "Exp",
    "HARD_SWISH": "HardSwish",
    "LOG": "Log",
    "LOG_SOFTMAX": "LogSoftmax",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "MUL": "Mul",
    "NEG": "Neg",
    "POW": "Pow",
    "PRELU": "PRelu",
    "RELU": "Relu",
    "SQRT": "Sqrt",
    "SUB": "Sub",
    "TANH": "Tanh",
}


def _renamed(op: str, step: Step, **attributes: Any) -> None:
    step.result(step.node(op, *step.reals(), **attributes))


def _requantize(step: Step) -> None:
    tensor = step.input()
    if tensor.data is not None and tensor.type == "FLOAT16":  # Weights that were stored at half the size.
        step.output.data = tensor.data.astype(np.float32)
    else:
        step.result(step.real())


def _softmax(step: Step) -> None:
    x, beta = step.real(), step.option("Beta")
    step.result(step.node("Softmax", x if beta == 1 else step.helper("Mul", x, step.number(beta))))


def _square(step: Step) -> None:
    x = step.helper("Sub", *step.reals()) if step.has(1) else step.real()
    step.result(step.node("Mul", x, x))


def _reshape(step: Step) -> None:
    if step.operator.kind == "RESHAPE" and step.has(1):
        shape = step.indices(1)
    else:
        sizes = step.output.shape
        shape = step.integers([-1, *sizes[1:]] if step.output.any_batch else sizes)
    step.result(step.node("Reshape", step.real(), shape))


def _transpose(step: Step) -> None:
    order = step.known(1) % len(step.input().shape)
    step.result(step.node("Transpose", step.real(), perm=order.tolist()))


def _pad(step: Step) -> None:
    fill = [step.helper("Squeeze", step.real(2))] if step.has(2) else []
    step.result(step.node("Pad", step.real(), step.integers(step.known(1).T.flatten()), *fill))


def _slice(step: Step) -> None:
    starts, sizes = step.known(1).astype(np.int64), step.known(2)
    ends = np.where(sizes < 0, FAR, starts + sizes)
    step.result(step.node("Slice", step.real(), step.integers(starts), step.integers(ends)))


def _strided_slice(step: Step) -> None:
    if step.option("EllipsisMask") or step.option("NewAxisMask") or step.option("Offset"):
        raise InputError(
            f"{step.name} has an ellipsis, a new axis or an offset, which gridfold does not read"
        )
    starts, ends, strides = (step.known(index).astype(np.int64) for index in (1, 2, 3))
    axes = np.arange(len(starts))
    open_start, open_end, dropped = (
        step.option(mask) >> axes & 1 == 1 for mask in ("BeginMask", "EndMask", "ShrinkAxisMask")
    )
    strides = np.where(dropped, 1, strides)
    starts = np.where(open_start, np.where(strides > 0, 0, -1), starts)
    ends = np.where(open_end, FAR * np.sign(strides), ends)
    ends = np.where(dropped, np.where(starts == -1, FAR, starts + 1), ends)
    y = step.node("Slice", step.real(), *map(step.integers, (starts, ends, axes, strides)))
    step.result(step.helper("Squeeze", y, step.integers(axes[dropped])) if dropped.any() else y)


def _split(step: Step, source: int, axis_operand: int) -> None:
    x, axis, start = step.real(source), int(step.known(axis_operand).item()), 0
    for index, output in enumerate(step.operator.outputs):
        bounds = ([start], [start := start + output.shape[axis]], [axis])
        step.result(step.node("Slice", x, *map(step.integers, bounds)), output=index)


def _unpack(step: Step) -> None:
    x = step.real()
    for index in range(len(step.operator.outputs)):
        step.result(step.node("Gather", x, step.integers(index), axis=step.option("Axis")), output=index)


def _pack(step: Step) -> None:
    axis = step.option("Axis")
    parts = [step.helper("Unsqueeze", x, step.integers([axis])) for x in step.reals()]
    step.result(step.node("Concat", *parts, axis=axis))


def _gather(step: Step) -> None:
    if step.option("BatchDims"):
        raise InputError(f"{step.name} has batch dimensions, which gridfold does not read")
    step.result(step.node("Gather", step.real(), step.indices(1), axis=step.option("Axis")))


def _cast(step: Step, value: str) -> None:
    step.bind(step.helper("Cast", value, to=onnx_type(step.output.dtype)))


def _arg(op: str, step: Step) -> None:
    _cast(step, step.node(op, step.real(), axis=int(step.known(1).item()), keepdims=0))


OPERATORS: dict[str, Callable[[Step], None]] = {
    **{kind: partial(_renamed, op) for kind, op in RENAMED.items()},
    **dict.fromkeys(CLIPS, lambda step: step.result(step.activated(step.operator.kind, step.real()))),
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), _requantize),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), _reshape),
    **dict.fromkeys(("PAD", "PADV2"), _pad),
    **dict.fromkeys(("SQUARE", "SQUARED_DIFFERENCE"), _square),
    "ARG_MAX": partial(_arg, "ArgMax"),
    "ARG_MIN": partial(_arg, "ArgMin"),
    "AVERAGE_POOL_2D": partial(layers.pool, "AveragePool"),
    "BATCH_MATMUL": layers.batch_matmul,
    "CAST": lambda step: _cast(step, step.stored()),
    "CONCATENATION": lambda step: _renamed("Concat", step, axis=step.option("Axis")),
    "CONV_2D": layers.conv,
    "DEPTH_TO_SPACE": partial(layers.move_blocks, "DepthToSpace"),
    "DEPTHWISE_CONV_2D": layers.depthwise_conv,
    "FULLY_CONNECTED": layers.fully_connected,
    "GATHER": _gather,
    "GELU": lambda step: _renamed("Gelu", step, approximate="tanh" if step.option("Approximate") else "none"),
    "L2_NORMALIZATION": partial(_renamed, "LpNormalization"),
    "LEAKY_RELU": lambda step: _renamed("LeakyRelu", step, alpha=step.option("Alpha", 0.0)),
    "MAX_POOL_2D": partial(layers.pool, "MaxPool"),
    "MEAN": layers.mean,
    "MIRROR_PAD": layers.mirror_pad,
    "PACK": _pack,
    "REDUCE_MAX": partial(layers.reduce, "ReduceMax"),
    "REDUCE_MIN": partial(layers.reduce, "ReduceMin"),
    "RESIZE_BILINEAR": layers.resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": layers.resize_nearest,
    "RSQRT": lambda step: step.result(step.node("Reciprocal", step.helper("Sqrt", step.real()))),
    "SHAPE": lambda step: _cast(step, step.node("Shape", step.stored())),
    "SLICE": _slice,
    "SOFTMAX": _softmax,
    "SPACE_TO_DEPTH": partial(layers.move_blocks, "SpaceToDepth"),
    "SPLIT": partial(_split, source=1, axis_operand=0),
    "SPLIT_V": partial(_split, source=0, axis_operand=2),
    "STRIDED_SLICE": _strided_slice,
    "SUM": partial(layers.reduce, "ReduceSum"),
    "TILE": lambda step: step.result(step.node("Tile", step.real(), step.indices(1))),
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV": layers.transpose_conv,
    "UNPACK": _unpack,
}
