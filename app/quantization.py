"""Makes an int8 model from a float one with onnxruntime's static quantizer, and measures what that loses."""

import io
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto
from onnxruntime import quantization

from gridfold.paths import require_writable
from gridfold.quantization_plan import (
    FOLLOWERS,
    PRODUCTS,
    chosen_nodes,
    join_biases,
    make_room_for_sums,
    normalize,
    weights_with_one_scale,
)
from gridfold.samples import Feed, Samples, feeds
from gridfold.workload.errors import InputError
from gridfold.workload.models.files import absent_tensors, weight_file
from gridfold.workload.models.load import ModelSource, load_model

PER_CHANNEL_OPSET, ITS_IR_VERSION = 13, 7
INTEGER_OPERATORS = re.compile("[Qq]uantize|QLinear|QGemm|Integer|NBits")


@dataclass(frozen=True)
class OutputError:
    """How one output of the int8 model differs from the float model's, over all samples."""

    name: str
    relative: float  # The norm of the difference, over the norm of the float values.
    largest: float
    same_top_class: float | None  # A share of the rows, for an output that is a matrix.


@dataclass(frozen=True)
class Quantized:
    path: Path
    runs: int
    layers: int
    outputs: tuple[OutputError, ...]


def quantize(
    model: ModelSource, samples: Samples, output: str | Path, *, operands_only: bool = False
) -> Quantized:
    """Writes `model` to `output` in int8 (QDQ, weights per channel), with the ranges that `samples` reach.

    `samples` is an array, a .npy or .npz file, a folder of .npy files, or those by input name.
    With `operands_only`, the products' results and all that follows them stay in float.
    """
    path = Path(output)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"the output must end in .onnx; got {path}")
    if isinstance(model, str | Path) and path.exists() and Path(model).exists() and path.samefile(model):
        raise InputError(f"{path} is the float model itself; choose another output")
    require_writable(path)
    original = _float_model(model)
    runs = feeds(original, samples)
    # Beside the output, so that the finished file takes its place in one step.
    with tempfile.TemporaryDirectory(prefix=".gridfold-", dir=path.resolve().parent) as folder, _quietly():
        given, prepared, made = (Path(folder, f"{name}.onnx") for name in ("given", "prepared", "int8"))
        with _blaming("run the float model on the samples"):
            onnx.save(original, given)
            expected = _evaluate(given, runs)
        if broken := [
            name for name, values in expected.items() if not all(np.isfinite(v).all() for v in values)
        ]:
            raise InputError(f"the float model's output {broken[0]} is not finite on these samples")
        with _blaming("quantize the model"):
            quantization.quant_pre_process(given, prepared, skip_symbolic_shape=True)
            layers = _quantize(prepared, made, runs, operands_only)
            got = _evaluate(made, runs)
        made.replace(path.resolve())
    # An output whose size depends on the values, such as a detector's list of boxes, may not compare.
    names = [
        name for name in got if [run.shape for run in got[name]] == [run.shape for run in expected[name]]
    ]
    return Quantized(
        path, len(runs), layers, tuple(_error(name, expected[name], got[name]) for name in names)
    )


def _float_model(source: ModelSource) -> ModelProto:
    """A copy, in an opset that can quantize by channel, whose only inputs are those without a value."""
    model = ModelProto()
    model.CopyFrom(load_model(source, dtype="fp32"))
    if absent := absent_tensors(model):
        file = weight_file(absent[0], Path(source if isinstance(source, str | Path) else ""))
        raise InputError(f"the model's weights are missing: {absent[0].name!r} should be in {file}")
    if found := [node.op_type for node in model.graph.node if INTEGER_OPERATORS.search(node.op_type)]:
        raise InputError(f"the model is quantized already: it has a {found[0]} node")
    if any(ops.domain in ("", "ai.onnx") and ops.version < PER_CHANNEL_OPSET for ops in model.opset_import):
        with _blaming(f"take this model, which does not convert to opset {PER_CHANNEL_OPSET}"):
            model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    model.ir_version = max(model.ir_version, ITS_IR_VERSION)
    constants = {tensor.name for tensor in model.graph.initializer}
    for index in reversed(range(len(model.graph.input))):
        if model.graph.input[index].name in constants:
            del model.graph.input[index]
    return model


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, runs: Sequence[Feed]) -> None:
        self._runs = iter(runs)

    def get_next(self) -> Any:
        return next(self._runs, None)


def _quantize(source: Path, target: Path, runs: Sequence[Feed], operands_only: bool) -> int:
    """Returns the number of products."""
    model = onnx.load(source)
    normalize(model.graph)
    nodes = model.graph.node
    if not (layers := sum(node.op_type in PRODUCTS for node in nodes)):
        raise InputError(f"the model has nothing to quantize: no {', '.join(sorted(PRODUCTS))} node")
    per_tensor = weights_with_one_scale(model.graph)
    onnx.save(model, source)
    quantization.quantize_static(
        source,
        target,
        _Reader(runs),
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=sorted(PRODUCTS if operands_only else PRODUCTS | FOLLOWERS),
        nodes_to_quantize=chosen_nodes(nodes),
        per_channel=True,
        activation_type=quantization.QuantType.QInt8,
        weight_type=quantization.QuantType.QInt8,
        extra_options={
            "TensorQuantOverrides": {name: [{"symmetric": True}] for name in per_tensor},
            "OpTypesToExcludeOutputQuantization": sorted(PRODUCTS) if operands_only else [],
        },
    )
    quantized = onnx.load(target)
    join_biases(quantized.graph, model.graph)
    make_room_for_sums(quantized.graph)
    onnx.save(quantized, target)
    return layers


def _evaluate(path: Path, runs: Sequence[Feed]) -> dict[str, list[NDArray[Any]]]:
    """Node by node as written, since fused integer kernels saturate on some processors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [
        value.name
        for value in session.get_outputs()
        if value.type.startswith("tensor(") and "string" not in value.type
    ]
    results = [session.run(names, run) for run in runs]
    return {name: [np.asarray(result[index]) for result in results] for index, name in enumerate(names)}


def _error(name: str, expected: Sequence[NDArray[Any]], got: Sequence[NDArray[Any]]) -> OutputError:
    pairs = list(zip(expected, got, strict=True))
    want, have = (np.concatenate([run.ravel() for run in runs], dtype=np.float64) for runs in (expected, got))
    same = None
    if expected[0].ndim == 2 and expected[0].shape[1] > 1:
        same = float(np.concatenate([a.argmax(1) == b.argmax(1) for a, b in pairs]).mean())
    relative = np.linalg.norm(have - want) / (np.linalg.norm(want) or 1)
    return OutputError(name, float(relative), float(np.abs(have - want).max(initial=0)), same)


@contextmanager
def _blaming(action: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # onnxruntime's errors have no common base.
        raise InputError(f"onnxruntime cannot {action}: {' '.join(str(error).split())[:600]}") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """The quantizer prints, and logs to the root logger, which it would set up if that had no handler."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeHandler(handler)
