import logging
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import gridfold
from gridfold import InputError, quantize
from gridfold.workload.models.writer import Writer

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(12, 3, 8, 8)).astype(np.float32)


def model_of(inputs, output_shape, build):
    writer, rng = Writer("test"), np.random.default_rng(1)
    for name, shape in inputs.items():
        writer.input(name, np.float32, shape)
    build(writer, lambda *shape: writer.constant("w", rng.normal(0, 0.2, shape), np.float32))
    writer.graph.node[-1].output[0] = "y"
    writer.output("y", np.float32, output_shape)
    for node in writer.graph.node:
        node.name = ""
    return writer.model


def classifier(batch="batch"):
    def build(w, learnt):
        variance = w.constant("variance", [0.5, 1, 2, 4], np.float32)
        x = w.node("Conv", "conv", "x", learnt(4, 3, 3, 3))
        x = w.node("BatchNormalization", "norm", x, variance, learnt(4), learnt(4), variance)
        x = w.node("Flatten", "flat", w.node("Relu", "relu", x))
        w.node("Gemm", "fc", x, learnt(144, 5), learnt(1, 5))

    return model_of({"x": [batch, 3, 8, 8]}, [batch, 5], build)


def attention():
    def build(w, learnt):
        score = w.node(
            "MatMul", "score", w.node("MatMul", "q", "x", learnt(6, 6)), w.node("Transpose", "k", "x")
        )
        w.node("MatMul", "context", w.node("Softmax", "softmax", w.node("Add", "masked", score, "mask")), "x")

    return model_of({"x": [4, 6], "mask": [4, 4]}, [4, 6], build)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(classifier(), "float.onnx")
    np.save("x.npy", IMAGES)


def test_the_command_writes_qdq_and_reports_the_true_error(cli):
    before, handlers = Path("float.onnx").read_bytes(), logging.getLogger().handlers[:]
    done = cli("quantize", "float.onnx", "--samples", "x.npy", "-o", "int8.onnx", "--json")
    assert (done.status, done.err, done.json["runs"], done.json["layers"]) == (0, "", 12, 2)
    assert (Path("float.onnx").read_bytes(), logging.getLogger().handlers) == (before, handlers)
    assert sorted(path.name for path in Path().iterdir()) == ["float.onnx", "int8.onnx", "x.npy"]

    graph = onnx.load("int8.onnx").graph
    makers, constants = {node.output[0]: node for node in graph.node}, {t.name: t for t in graph.initializer}
    layers = [node for node in graph.node if "uantizeLinear" not in node.op_type]
    assert [node.op_type for node in layers] == ["Conv", "Flatten", "Gemm"]
    for node, channels in ((layers[0], 4), (layers[2], 5)):
        weights, scale = (constants[name] for name in makers[node.input[1]].input[:2])
        assert (weights.data_type, scale.dims) == (onnx.TensorProto.INT8, [channels])

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    want, got = (
        onnxruntime.InferenceSession(file, options).run(None, {"x": IMAGES})[0]
        for file in ("float.onnx", "int8.onnx")
    )
    (error,) = done.json["outputs"]
    assert error["relative"] == pytest.approx(np.linalg.norm(got - want) / np.linalg.norm(want), rel=0.01)
    assert error["same_top_class"] == np.mean(got.argmax(1) == want.argmax(1))
    assert 0 < error["relative"] < 0.03
    assert (
        "y: differs from float by"
        in cli("quantize", "float.onnx", "--samples", "x.npy", "-o", "int8.onnx").out
    )


def test_every_form_of_samples_gives_one_model(cli):
    np.savez("x.npz", IMAGES)
    np.save("a=b.npy", np.asfortranarray(IMAGES[:, None], ">f8"))
    Path("each").mkdir()
    Path("each/._0.npy").write_text("a resource fork")
    for index, image in enumerate(IMAGES):
        np.save(f"each/{index}.npy", image)
    expected = quantize(classifier(), IMAGES, "int8.onnx").path.read_bytes()
    for samples in ("x=x.npy", "x.npz", "a=b.npy", "each"):
        assert cli("quantize", "float.onnx", "--samples", samples, "-o", "again.onnx").status == 0
        assert Path("again.onnx").read_bytes() == expected


def test_a_fixed_batch_takes_that_many_samples_a_run():
    assert quantize(classifier(4), IMAGES, "int8.onnx").runs == 3
    with pytest.raises(InputError, match=r"shape \(5, 3, 8, 8\)"):
        quantize(classifier(5), IMAGES, "int8.onnx")


def test_operands_only_rounds_nothing_but_what_the_products_take(cli):
    assert (
        cli("quantize", "float.onnx", "--samples", "x.npy", "-o", "int8.onnx", "--operands-only").status == 0
    )
    kinds = [node.op_type for node in onnx.load("int8.onnx").graph.node if node.op_type != "DequantizeLinear"]
    assert kinds == ["QuantizeLinear", "Conv", "Relu", "Flatten", "QuantizeLinear", "Gemm"]


def test_a_matmul_is_rounded_only_after_its_bias():
    def build(w, learnt):
        w.node("Add", "biased", learnt(5), w.node("MatMul", "linear", "x", learnt(8, 5)))

    model = model_of({"x": ["batch", 3, "rows", 8]}, None, build)
    assert quantize(model, IMAGES, "int8.onnx").outputs[0].relative < 0.02
    onnx.checker.check_model("int8.onnx")
    kinds = [node.op_type for node in onnx.load("int8.onnx").graph.node if node.op_type != "DequantizeLinear"]
    assert kinds == ["QuantizeLinear", "MatMul", "Add", "QuantizeLinear"]


def test_a_pooling_written_as_a_mean_stays_on_the_accelerator():
    def build(w, learnt):
        x = w.node("Conv", "conv", "x", learnt(4, 3, 1, 1))
        x = w.node("ReduceMean", "mean", x, w.constant("axes", [-1, -2], np.int64))
        w.node("Gemm", "fc", w.node("Flatten", "flat", x), learnt(4, 5))

    path = quantize(model_of({"x": [1, 3, 8, 8]}, [1, 5], build), IMAGES, "int8.onnx").path
    layers = gridfold.solve(path, "systolic-16x16").to_json()["layers"]
    assert re.fullmatch("h?a{2,}h?", "".join(layer["where"][0] for layer in layers)), layers


def test_the_bias_of_a_dead_channel_leaves_room_for_its_sums():
    def build(w, _):
        weights = np.random.default_rng(2).normal(0, 0.2, (3, 3, 3, 3)) * np.reshape(
            [1, 1e-7, 1], (3, 1, 1, 1)
        )
        bias = w.constant("bias", [0.1, -2, 0.3], np.float32)
        w.node("Conv", "conv", "x", w.constant("weights", weights, np.float32), bias)

    assert (
        quantize(model_of({"x": [1, 3, 8, 8]}, None, build), IMAGES, "int8.onnx").outputs[0].relative < 0.02
    )
    (bias,) = (
        tensor for tensor in onnx.load("int8.onnx").graph.initializer if tensor.name == "bias_quantized"
    )
    assert -(2**30) <= onnx.numpy_helper.to_array(bias)[1] < -(2**29)


def test_an_attention_mask_stays_in_float():
    samples = {"x": RNG.normal(size=(9, 4, 6)), "mask": np.triu(np.full((9, 4, 4), -1e30), 1)}
    assert quantize(attention(), samples, "int8.onnx").outputs[0].relative < 0.03
    with pytest.raises(InputError, match="9 of x, 2 of mask"):
        quantize(attention(), samples | {"mask": samples["mask"][:2]}, "int8.onnx")
    with pytest.raises(InputError, match="must hold the inputs x, mask"):
        quantize(attention(), samples["x"], "int8.onnx")


@pytest.mark.parametrize(
    "build",
    [
        lambda w, learnt: w.node("ConvTranspose", "up", "x", learnt(3, 2, 2, 2), learnt(6), group=3),
        lambda w, learnt: w.node("MatMul", "batched", "x", learnt(3, 8, 5)),
        lambda w, learnt: w.node("MatMul", "vector", "x", learnt(8)),
        lambda w, learnt: w.node("MatMul", "left", learnt(5, 8), "x"),
        lambda w, learnt: w.node("Gemm", "fc", w.node("Flatten", "flat", "x"), learnt(192, 5), learnt(1)),
    ],
)
def test_weights_without_a_channel_axis_get_one_scale(build):
    assert (
        quantize(model_of({"x": [1, 3, 8, 8]}, None, build), IMAGES, "int8.onnx").outputs[0].relative < 0.03
    )
    graph = onnx.load("int8.onnx").graph
    assert all(tensor.dims in ([], [1]) for tensor in graph.initializer if tensor.name.endswith("scale"))


def test_an_old_model_with_constants_among_its_inputs_is_quantized(shared):
    digit = onnx.numpy_helper.to_array(onnx.load_tensor(shared / "inputs/onnx/mnist-8_input_0.pb"))
    (error,) = quantize(shared / "inputs/onnx/mnist-8.onnx", digit, "int8.onnx").outputs
    assert error.relative < 0.03
    assert error.same_top_class == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("float.onnx --samples x.npy -o float.onnx", "the float model itself"),
        ("float.onnx --samples x.npy -o link.onnx", "the float model itself"),
        ("float.onnx --samples x.npy -o x.npy", "must end in .onnx"),
        ("float.onnx --samples x.npy -o absent/out.onnx", "cannot write"),
        ("float.onnx --samples last.npy -o old.onnx", "(any, 3, 8, 8), and its samples"),
        ("float.onnx --samples nan.npy -o old.onnx", "not finite float32"),
        ("float.onnx --samples none.npy -o old.onnx", "are empty"),
        ("float.onnx --samples absent.npz -o old.onnx", "not a file"),
        ("float.onnx --samples cut.npz -o old.onnx", "not a .npz file"),
        ("float.onnx --samples z=x.npy -o old.onnx", "must hold the inputs x; they hold z"),
        ("float.onnx --samples x.npy --samples x.npy -o old.onnx", "once for each input"),
        ("x.npy --samples x.npy -o old.onnx", "is not a model"),
        ("done.onnx --samples x.npy -o old.onnx", "quantized already"),
        ("relu.onnx --samples x.npy -o old.onnx", "nothing to quantize"),
        ("odd.onnx --samples x.npy -o old.onnx", "cannot run the float model"),
        ("bare.onnx --samples x.npy -o old.onnx", "should be in bare.data"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(cli, command, message):
    Path("link.onnx").symlink_to("float.onnx")
    Path("old.onnx").write_text("an earlier result")
    Path("cut.npz").write_bytes(b"PK\3\4")
    for name, array in (
        ("last", IMAGES.transpose(0, 2, 3, 1)),
        ("nan", IMAGES * np.nan),
        ("none", IMAGES[:0]),
    ):
        np.save(name, array)
    for name, op in (("relu", "Relu"), ("odd", "Unheard"), ("done", "MatMulInteger")):
        onnx.save(
            model_of({"x": [1, 3, 8, 8]}, None, lambda w, _, op=op: w.node(op, op, "x")), f"{name}.onnx"
        )
    onnx.save(classifier(), "bare.onnx", save_as_external_data=True, location="bare.data")
    Path("bare.data").unlink()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = cli("quantize", *command.split(), "--json")
    assert done.status == 2
    assert message in done.json["error"]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
