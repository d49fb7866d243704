"""Converted TFLite files, run by onnxruntime, against LiteRT's reference kernels."""

from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_files import Tensor, constant, flatbuffer, operator

from gridfold import InputError
from gridfold.workload.models.load import load_model
from gridfold.workload.models.tflite_operators import OPERATORS

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
IMAGE = (2, 7, 6, 4)
FORMATS = ("int8", "uint8", "float32")


def litert(path, batch=None):
    """Runs random inputs, and gives every tensor by name, and the names of the inputs."""
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    if batch:
        (given,) = interpreter.get_input_details()
        interpreter.resize_tensor_input(given["index"], [batch, *given["shape"][1:]], strict=True)
    interpreter.allocate_tensors()
    rng = np.random.default_rng(0)
    for given in interpreter.get_input_details():
        interpreter.set_tensor(given["index"], random(rng, given["shape"], np.dtype(given["dtype"]).name))
    interpreter.invoke()
    details = [tensor for tensor in interpreter.get_tensor_details() if tensor["name"]]
    values = {}
    for tensor in details:
        with suppress(ValueError):  # Scratch tensors hold nothing.
            values[tensor["name"]] = interpreter.get_tensor(tensor["index"])
    return values


def random(rng, shape, dtype):
    if dtype.startswith("float"):
        return rng.normal(0, 2, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min + 1, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def compare(model, expected):
    """Each output is within one step, on the same inputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    results = session.run(None, {given.name: expected[given.name] for given in model.graph.input})
    for output, got in zip(model.graph.output, results, strict=True):
        want = expected[output.name]
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert len(np.unique(want)) > 1
        step = 1 if got.itemsize == 1 else 1e-5 * np.abs(want).max()
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=0, atol=step)


def cases(dtype):
    """(the formats in which LiteRT has a kernel, an operator)."""
    rng = np.random.default_rng(1)

    def x(*shape, scale=0.05, zero=-9):
        if dtype == "float32":
            return Tensor(shape or IMAGE, dtype)
        return Tensor(shape or IMAGE, dtype, scale, zero + 128 * (dtype == "uint8"))

    def y(*shape):
        return x(*shape, scale=0.08, zero=5)

    def learnt(*shape, axis=0):
        """Weights and a bias."""
        filters, data = shape[axis], random(rng, shape, dtype)
        if dtype == "float32":
            return [constant(data / 10, dtype), constant(random(rng, filters, dtype), dtype)]
        scale = 0.008 / (prod(shape) / filters) ** 0.5
        scale *= rng.uniform(1, 2, filters) if dtype == "int8" else 1
        bias = replace(constant(rng.integers(-3000, 3000, filters)), scale=0.05 * scale)
        return [Tensor(shape, dtype, scale, 120 * (dtype == "uint8"), data, axis), bias]

    def window(padding, h=1, w=1, **more):
        return {"padding": padding, "strideH": h, "strideW": w, **more}

    every, signed, real = FORMATS, ("int8", "float32"), ("float32",)
    act, op = "fusedActivationFunction", operator
    for shape, weights, fields in [
        ((2, 4, 3, 5), (5, 3, 3, 4), window(SAME, 2, 2, **{act: RELU})),
        ((2, 7, 2, 5), (5, 2, 1, 4), window(SAME, 1, 3, dilationHFactor=3, **{act: RELU6})),
        ((2, 3, 2, 5), (5, 3, 3, 4), window(VALID, 2, 1, dilationWFactor=2, **{act: RELU_N1_TO_1})),
        ((2, 7, 6, 6), (6, 3, 3, 2), window(SAME)),
    ]:
        yield every, op("CONV_2D", [x(), *learnt(*weights)], y(*shape), "Conv2D", **fields)
    for multiplier in (1, 2):
        inputs, fields = (
            [x(), *learnt(1, 3, 2, 4 * multiplier, axis=3)],
            window(SAME, 2, depthMultiplier=multiplier),
        )
        yield every, op("DEPTHWISE_CONV_2D", inputs, y(2, 4, 6, 4 * multiplier), "DepthwiseConv2D", **fields)
    for sides, kernel, fields in [
        ((14, 12), (3, 4), window(SAME, 2, 2, **{act: RELU})),
        ((13, 18), (3, 2), window(SAME, 2, 3)),
        ((16, 8), (3, 3), window(VALID, 2, 1)),
    ]:
        (weights, bias), shape = learnt(3, *kernel, 4), (2, *sides, 3)
        yield (
            every,
            op("TRANSPOSE_CONV", [constant(shape), weights, x(), bias], y(*shape), "TransposeConv", **fields),
        )
    yield every, op("FULLY_CONNECTED", [x(), *learnt(9, 168)], y(2, 9), "FullyConnected", **{act: RELU})
    yield every, op("FULLY_CONNECTED", [x(3, 8), learnt(9, 8)[0], None], y(3, 9), "FullyConnected")
    yield (
        every,
        op("FULLY_CONNECTED", [x(), *learnt(9, 4)], y(2, 7, 6, 9), "FullyConnected", keepNumDims=True),
    )
    yield signed, op("BATCH_MATMUL", [x(), x(7, 4, 3, scale=0.004)], y(2, 7, 6, 3), "BatchMatMul")
    yield (
        signed,
        op("BATCH_MATMUL", [x(), x(3, 6, scale=0.004)], y(2, 7, 4, 3), "BatchMatMul", adjX=True, adjY=True),
    )
    for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        for shape, padding in (((2, 4, 3, 4), SAME), ((2, 3, 2, 4), VALID)):
            fields = window(padding, 2, 2, filterHeight=2, filterWidth=3, **{act: RELU6})
            yield every, op(kind, [x()], x(*shape), "Pool2D", **fields)
    for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"):
        for axes, shape in (([1, 2], (2, 4)), ([-2, 1], (2, 1, 1, 4)), (-1, (2, 7, 6))):
            out = x(*shape, scale={"MEAN": 0.03, "SUM": 0.4}.get(kind, 0.05))
            yield signed, op(kind, [x(), constant(axes)], out, "Reducer", keepDims=len(shape) == 4)
    for kind in ("ADD", "SUB", "MUL"):
        yield every, op(kind, [x(), x(6, 1, scale=0.02)], y(), kind.title(), **{act: RELU})
    yield every, op("ADD", [x(), learnt(1, 4)[0]], y(), "Add")
    yield real, op("DIV", [x(), x(4)], y(), "Div")
    yield real, op("POW", [x(), constant(3, "float32")], y())
    yield signed, op("SQUARED_DIFFERENCE", [x(), x(4)], x(scale=0.5))
    yield signed, op("PRELU", [x(), x(1, 1, 4, scale=0.004)], y())
    for kind in ("MAXIMUM", "MINIMUM"):
        yield every, op(kind, [x(), x(4)], x())
    for kind in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"):
        yield every, op(kind, [x()], y())
    for kind in ("ABS", "ELU", "EXP"):
        yield signed, op(kind, [x()], y())
    for kind in ("NEG", "SQUARE"):
        yield real, op(kind, [x()], y())
    for kind in ("LOG", "SQRT", "RSQRT"):
        yield real, op(kind, [constant([0.5, 2, 9], "float32")], y(3))
    yield every, op("LEAKY_RELU", [x()], y(), "LeakyRelu", alpha=0.3)
    for approximate in (False, True):
        yield every, op("GELU", [x()], y(), "Gelu", approximate=approximate)
    yield every, op("LOGISTIC", [x()], x(scale=1 / 256, zero=-128))
    yield every, op("TANH", [x()], x(scale=1 / 128, zero=0))
    yield every, op("L2_NORMALIZATION", [x()], x(scale=1 / 128, zero=0), "L2Norm")
    yield every, op("LOG_SOFTMAX", [x()], x(scale=1 / 16, zero=127))
    for beta in (1.0, 0.5):
        yield every, op("SOFTMAX", [x()], x(scale=1 / 256, zero=-128), "Softmax", beta=beta)
    yield every, op("QUANTIZE", [x()], Tensor(IMAGE, "int8", 0.04, 3))
    yield FORMATS[:2], op("DEQUANTIZE", [x()], Tensor(IMAGE, "float32"))
    yield every, op("CAST", [x()], Tensor(IMAGE, "int32"))
    yield every, op("SHAPE", [x()], Tensor((4,), "int32"), "Shape", outType=2)
    for kind in ("ARG_MAX", "ARG_MIN"):
        yield (
            every,
            op(
                kind,
                [x(), constant(-1)],
                Tensor(IMAGE[:3], "int32"),
                kind.title().replace("_", ""),
                outputType=2,
            ),
        )
    yield every, op("RESHAPE", [x(), constant([-1, 8])], x(42, 8))
    yield every, op("RESHAPE", [x()], x(42, 8), "Reshape", newShape=[42, 8])
    yield every, op("SQUEEZE", [x(3, 1, 5)], x(3, 5), "Squeeze", squeezeDims=[1])
    yield every, op("EXPAND_DIMS", [x(3, 5), constant(1)], x(3, 1, 5))
    yield every, op("TRANSPOSE", [x(), constant([2, 0, 3, 1])], x(6, 2, 4, 7))
    widths = constant([[0, 0], [1, 2], [3, 0], [0, 1]])
    yield every, op("PAD", [x(), widths], x(2, 10, 9, 5))
    yield every, op("PADV2", [x(), widths, x(1)], x(2, 10, 9, 5))
    for mode in (0, 1):
        yield every, op("MIRROR_PAD", [x(), widths], x(2, 10, 9, 5), "MirrorPad", mode=mode)
    yield every, op("CONCATENATION", [x(), x(2, 7, 6, 1)], x(2, 7, 6, 5), "Concatenation", axis=-1)
    yield every, op("PACK", [x(3, 5), x(3, 5)], x(3, 2, 5), "Pack", valuesCount=2, axis=1)
    yield every, op("UNPACK", [x(3, 2, 5)], [x(3, 5), x(3, 5)], "Unpack", num=2, axis=1)
    yield every, op("SPLIT", [constant(2), x()], [x(2, 7, 3, 4), x(2, 7, 3, 4)], "Split", numSplits=2)
    parts = [x(2, 7, 6, 1), x(2, 7, 6, 3)]
    yield every, op("SPLIT_V", [x(), constant([1, -1]), constant(-1)], parts, "SplitV", numSplits=2)
    yield every, op("SLICE", [x(), constant([0, 2, 1, 0]), constant([1, -1, 3, 4])], x(1, 5, 3, 4))
    bounds = [constant(row) for row in ([-1, 9, 1, 2], [0, 2, 0, 0], [1, -2, 2, -1])]
    masks = {"beginMask": 2, "endMask": 12, "shrinkAxisMask": 1}
    yield every, op("STRIDED_SLICE", [x(), *bounds], x(2, 3, 3), "StridedSlice", **masks)
    yield every, op("GATHER", [x(), constant([[5, 0]])], x(2, 1, 2, 6, 4), "Gather", axis=1)
    yield every, op("TILE", [x(3, 5), constant([2, 3])], x(6, 15))
    yield every, op("DEPTH_TO_SPACE", [x(1, 2, 3, 8)], x(1, 4, 6, 2), "DepthToSpace", blockSize=2)
    yield every, op("SPACE_TO_DEPTH", [x(1, 4, 6, 2)], x(1, 2, 3, 8), "SpaceToDepth", blockSize=2)
    for kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        for fields in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
            for sides in ((14, 11), (13, 3)):
                options = kind.title().replace("_", "")
                yield every, op(kind, [x(), constant(sides)], x(2, *sides, 4), options, **fields)


CASES = [
    pytest.param(step, id=f"{step[0]}-{dtype}-{index}")
    for dtype in FORMATS
    for index, (formats, step) in enumerate(cases(dtype))
    if dtype in formats
]


@pytest.fixture
def saved(tmp_path):
    def save(*operators):
        (path := tmp_path / "model.tflite").write_bytes(flatbuffer(*operators))
        return path

    return save


@pytest.mark.parametrize("step", CASES)
def test_an_operator_equals_the_reference_kernel(saved, step):
    path = saved(step)
    compare(load_model(path), litert(path))


def test_every_operator_has_a_case_and_is_in_the_manual(checkout):
    assert {case.values[0][0] for case in CASES} == OPERATORS.keys()
    manual = (checkout / "docs/networks.md").read_text().replace(",", " ").split()
    assert OPERATORS.keys() <= set(manual)


def test_each_layer_of_a_trained_network_equals_the_reference_kernel(shared):
    path = shared / "inputs/tflite/pretrainedResnet_quant.tflite"
    model, expected = onnx.shape_inference.infer_shapes(load_model(path)), litert(path, batch=3)
    extractor, known = onnx.utils.Extractor(model), [model.graph.input[0].name]
    for name in [node.output[0] for node in model.graph.node if node.output[0] in expected]:
        compare(extractor.extract_model(known, [name]), expected)
        known.append(name)
    assert len(known) == 17


def test_weights_stored_as_float16_are_constants(saved):
    halves = constant(np.random.default_rng(0).normal(size=(3, 2, 2, 4)), "float16")
    weights, bias = Tensor(halves.shape, "float32"), constant([1, 2, 3], "float32")
    x, y = Tensor(IMAGE, "float32"), Tensor((2, 7, 6, 3), "float32")
    path = saved(
        operator("DEQUANTIZE", [halves], weights),
        operator("CONV_2D", [x, weights, bias], y, "Conv2D", strideH=1, strideW=1),
    )
    model = load_model(path)
    assert [node.op_type for node in model.graph.node] == ["Transpose", "Conv", "Transpose"]
    compare(model, litert(path))


def test_a_shape_computed_in_the_model_follows_the_batch(saved):
    x, y = Tensor((1, 3, 4), "int8", 0.1, any_batch=True), Tensor((1, 12), "int8", 0.1, any_batch=True)
    shape, batch, flat = (Tensor(sizes, "int32") for sizes in ((3,), (), (2,)))
    path = saved(
        operator("SHAPE", [x], shape, "Shape", outType=2),
        operator(
            "STRIDED_SLICE", [shape, *map(constant, ([0], [1], [1]))], batch, "StridedSlice", shrinkAxisMask=1
        ),
        operator("PACK", [batch, constant(12)], flat, "Pack", valuesCount=2),
        operator("RESHAPE", [x, flat], y),
    )
    compare(load_model(path), litert(path, batch=5))


FLOATS = [Tensor((1, 4), "float32"), Tensor((1, 2), "float32")]
INT8_WEIGHTS = Tensor((2, 4), "int8", 0.1, data=np.ones((2, 4), np.int8))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (operator("LSTM", FLOATS[:1], FLOATS[1]), "does not read the operator LSTM"),
        (operator("edgetpu-custom-op", FLOATS[:1], FLOATS[1]), r"edgetpu-custom-op \(custom\)"),
        (operator("RELU", [Tensor((4,), "int16", 0.1)], Tensor((4,), "int16", 0.1)), "'t0' is int16"),
        (operator("FULLY_CONNECTED", [FLOATS[0], INT8_WEIGHTS], FLOATS[1]), "dynamic-range quantization"),
        (operator("TRANSPOSE", [FLOATS[0], Tensor((2,), "int32")], FLOATS[1]), "needs a constant for 't1'"),
        (operator("RELU", FLOATS[:1], FLOATS[1]), "do not fit together"),
    ],
)
def test_what_is_not_read_is_named(saved, step, message):
    with pytest.raises(InputError, match=message):
        load_model(saved(step))


def test_a_damaged_file_loads_or_is_refused(tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "damaged.tflite", 0
    for case in CASES[:: len(CASES) // 40]:
        whole = np.frombuffer(flatbuffer(case.values[0]), np.uint8)
        for _ in range(10):
            data = whole.copy()
            data[rng.integers(8, len(data), 2)] = rng.integers(0, 256, 2)
            path.write_bytes(data[: len(data) if rng.random() < 0.8 else rng.integers(len(data))].tobytes())
            try:
                load_model(path)
            except InputError:
                refused += 1
    assert refused > 100
