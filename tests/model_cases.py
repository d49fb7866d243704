"""Writes small ONNX models, and compares a run with onnxruntime layer by layer."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import gridfold

SMALL = {"scratchpad_kib": 2, "accumulator_kib": 1}
EVERY_FORMAT = {
    "scratchpad_kib": 4,
    "accumulator_kib": 1,
    "formats": ["int8", "fp16", "bf16", "fp32"],
    "dtype": "int8",
}
# Builds that the hardware's own tests make.
INT8 = ("systolic-4x4", SMALL)
FABRICS = {
    "systolic": ("systolic-5x3", EVERY_FORMAT),
    "mavec": ("mavec-4x4", EVERY_FORMAT | {"bus_bits": 64}),
}


@pytest.fixture(scope="module", params=FABRICS)
def accelerator(request):
    name, overrides = FABRICS[request.param]
    with gridfold.Accelerator(name, overrides=overrides) as live:
        yield live


class Net:
    """`net.Conv(x, w, pads=...)` adds a node and gives its output's name. Arrays become initializers."""

    def __init__(self, seed=0, opset=21):
        self.rng, self.opset = np.random.default_rng(seed), opset
        self.nodes, self.inputs, self.constants, self.feeds = [], [], [], {}

    def normal(self, *shape, scale=1.0):
        return (self.rng.standard_normal(shape) * scale).astype(np.float32)

    def bytes(self, *shape, dtype=np.int8):
        return self.rng.integers(0, 256, shape).astype(dtype)

    def input(self, values, shape=None):
        name, kind = f"x{len(self.inputs)}", helper.np_dtype_to_tensor_dtype(values.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape or values.shape))
        self.feeds[name] = values
        return name

    def constant(self, values):
        if isinstance(values, str):
            return values
        array = np.float32(values) if isinstance(values, float) else values
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"k{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            name = f"{op}{len(self.nodes)}"
            names = [f"{name}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(op, [*map(self.constant, inputs)], names, name, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def qdq(self, value, scale, zero=0, dtype=np.int8):
        zero = np.array(zero, dtype)
        return self.DequantizeLinear(self.QuantizeLinear(value, scale, zero), scale, zero)

    def weights(self, *shape, axis=0):
        """Quantized for each index along `axis`, and such that a layer keeps its input's size."""
        scale = self.rng.uniform(0.7, 1.3, shape[axis]) / 74 / np.sqrt(np.prod(shape) / shape[axis])
        zero = np.zeros(shape[axis], np.int8)
        return self.DequantizeLinear(self.bytes(*shape), scale.astype(np.float32), zero, axis=axis)

    def model(self, *outputs):
        outputs = [onnx.ValueInfoProto(name=name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "net", self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def onnxruntime_outputs(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds), strict=True))


def assert_close(got, expected, name=""):
    """Bytes within one step, other integers exactly, and floats within 1e-4 of their range."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), name
    spread = np.ptp(expected) or abs(expected).max() if expected.size else 0
    allowed = 1e-4 * spread if got.dtype.kind == "f" else got.itemsize == 1
    assert abs(got.astype(float) - expected).max(initial=0) <= allowed, name


def with_outputs(model, names):
    shown = onnx.ModelProto()
    shown.CopyFrom(model)
    known = {each.name for each in model.graph.output}
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in known)
    return shown


def cut_at(model, values):
    """A model whose nodes read `values` from new inputs, and those inputs."""
    cut, given = with_outputs(model, values), {f"{name} given": each for name, each in values.items()}
    for node in cut.graph.node:
        node.input[:] = [f"{name} given" if name in values else name for name in node.input]
    for name, each in given.items():
        kind = helper.np_dtype_to_tensor_dtype(each.dtype)
        cut.graph.input.append(helper.make_tensor_value_info(name, kind, each.shape))
    return cut, given


def layer_outputs(model, result):
    """The model's own names for the values that the accelerator's layers give."""
    outputs = {node.name or node.output[0]: node.output[0] for node in model.graph.node}
    return list(dict.fromkeys(outputs[row.role.nodes[-1]] for row in result.layers if row.role.nodes))


def run_by_layer(accelerator, model, feeds, **options):
    """Runs the model, and checks each layer, and the rest, against onnxruntime on the same inputs."""
    result = accelerator.run(model, feeds, **options)
    names = layer_outputs(model, result)
    again = accelerator.run(with_outputs(model, names), feeds, mapping=result, dtype=options.get("dtype"))
    assert not result.faults and not again.faults
    for name, values in result.outputs.items():
        np.testing.assert_array_equal(values, again.outputs[name], strict=True)

    cut, given = cut_at(model, {name: again.outputs[name] for name in names})
    for name, expected in onnxruntime_outputs(cut, feeds | given).items():
        assert_close(again.outputs[name], expected, name)
    return result


def host_ops(result):
    """Less those that only convert between floats and integers."""
    return [node.op for node in result.host if node.op not in ("QuantizeLinear", "DequantizeLinear")]
