"""Models through the command line and the Python API: sizes, files, hardware, memory and bad input."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from model_cases import FABRICS, INT8, Net, onnxruntime_outputs

import gridfold
from gridfold.arch.hardware import load_hardware
from gridfold.compiling import compile_model
from gridfold.model_runs import ModelRun
from gridfold.models import Model
from gridfold.runtime.graph.memory import shared_addresses
from gridfold.runtime.graph.views import Buffer, View
from gridfold.tb.simulator import Simulator

HW = ("--hw", INT8[0], *(f"--set={key}={value}" for key, value in INT8[1].items()))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def accelerator():
    with gridfold.Accelerator(INT8[0], overrides=INT8[1]) as live:
        yield live


def quantized(seed=0, layers=2, shape=("batch", 3, 6, "width")):
    net = Net(seed)
    x = net.qdq(net.input(net.normal(2, 3, 6, 5), shape), 0.03)
    for _ in range(layers):
        x = net.qdq(net.Conv(x, net.weights(3, 3, 3, 3), net.normal(3), pads=[1, 1, 1, 1]), 0.04)
    net.Softmax(x, axis=1)
    return net


def assert_answer(got, net, images):
    """A step in one layer may grow to a few by the end."""
    (expected,) = onnxruntime_outputs(net.model(), {"x0": images}).values()
    np.testing.assert_allclose(got, expected, atol=0.03, strict=True)


def floats(dtype=np.float32):
    net = Net()
    net.Relu(net.MatMul(net.input(net.normal(2, 9).astype(dtype)), net.normal(9, 4).astype(dtype)))
    return net


def test_a_model_runs_from_file_to_file(cli):
    net = quantized()
    net.nodes[-1].output[0] = "file"
    onnx.save(net.model(), "net.onnx")
    np.save("image.npy", net.feeds["x0"].astype(">f8"))
    done = cli("run", "net.onnx", *HW, "--input", "image.npy", "--output", "out.npz", "--json")
    layers, total = done.json["layers"], done.json["total"]
    assert done.status == 0 and total["correct"] and total["counts_match"]
    assert [layer.get("op", "") for layer in layers] == [
        "QuantizeLinear",
        "",
        "",
        "DequantizeLinear",
        "Softmax",
    ]
    assert (layers[-1]["where"], layers[-1]["bytes"]) == ("host", 2 * 4 * 2 * 3 * 6 * 5)
    assert (total["lists"], total["macs"]) == (1, 2 * 2 * 3 * 6 * 5 * 27)
    assert total["measured"]["cycles"] == sum(layer["measured"]["cycles"] for layer in layers[1:3])
    assert_answer(np.load("out.npz")["file"], net, net.feeds["x0"])

    onnx.save_tensor(onnx.numpy_helper.from_array(net.feeds["x0"]), "image.pb")
    Path("saved.json").write_text(done.out)
    done = cli(
        "run", "net.onnx", *HW, "--input", "x0=image.pb", "--mapping", "saved.json", "--output", "out.npy"
    )
    assert re.search(r"Softmax\d+ +Softmax +host", done.out) and "1 descriptor list." in done.out
    np.testing.assert_array_equal(np.load("out.npy"), np.load("out.npz")["file"])


def test_sizes_are_bound_by_name(cli):
    onnx.save(quantized(layers=1).model(), "net.onnx")
    onnx.save(quantized(layers=1, shape=(1, 3, 6, 5)).model(), "fixed.onnx")

    def size(*arguments):
        shape = cli("map", *arguments, *HW, "--json").json["layers"][1]["shape"]
        return shape["n"], shape["w"]

    assert size("net.onnx", "--dim", "width=7") == (1, 7)
    assert size("net.onnx", "--dim", "width=7", "--batch", 3) == (3, 7)
    assert size("fixed.onnx", "--batch", 3) == (3, 5)


def test_selected_layers_run_on_the_models_own_activations(accelerator):
    net = quantized(layers=3)
    whole = accelerator.run(net.model(), net.feeds)
    name = whole.layers[1].layer.name
    part = accelerator.run(net.model(), net.feeds, layers=name)
    assert [row["name"] for row in part["layers"]] == [name] and not part.faults
    assert_answer(*part.outputs.values(), net, net.feeds["x0"])


def test_the_default_hardware_has_the_models_format():
    mixed = quantized(layers=1, shape=(1, 3, 6, 5))
    mixed.Conv(mixed.nodes[-1].output[0], mixed.normal(2, 3, 1, 1))
    builds = [compile_model(Model(net.model())).hw for net in (floats(), floats(np.float16), mixed)]
    assert [[each.name for each in hw.held_formats] for hw in builds] == [
        ["fp32"],
        ["fp16"],
        ["int8", "fp32"],
    ]


@pytest.mark.parametrize(("dtype", "tolerance"), [("fp16", 0.01), ("bf16", 0.1)])
def test_a_narrower_format_is_announced(dtype, tolerance):
    net, (name, overrides) = floats(), FABRICS["systolic"]
    with gridfold.Accelerator(name, overrides=overrides) as live:
        result = live.run(net.model(), net.feeds, dtype=dtype)
    assert not result.faults and f"rounded to {dtype}" in result.notes[0]
    (expected,) = onnxruntime_outputs(net.model(), net.feeds).values()
    np.testing.assert_allclose(*result.outputs.values(), expected, atol=tolerance, strict=True)


def test_a_quantized_model_runs_in_floats_where_there_is_no_int8():
    net, (name, overrides) = quantized(), FABRICS["mavec"]
    with gridfold.Accelerator(name, overrides=overrides) as live:
        result = live.run(net.model(), net.feeds, dtype="fp32")
    assert [row.role.dtype for row in result.layers] == ["fp32"] * 2 and "dtype=int8" in result.notes[0]
    assert_answer(*result.outputs.values(), net, net.feeds["x0"])


def test_a_float_model_on_int8_hardware_only_maps(cli):
    onnx.save(floats().model(), "net.onnx")
    refused, mapped = cli("run", "net.onnx", *HW), cli("map", "net.onnx", *HW)
    assert (refused.status, mapped.status) == (2, 0)
    assert "gridfold quantize" in refused.err and "gridfold quantize" in mapped.out


def test_a_model_with_nothing_to_accelerate_runs_on_the_host(cli, monkeypatch):
    monkeypatch.setattr("gridfold.accelerator.Simulator", None)
    onnx.save(floats(np.float64).model(), "net.onnx")
    done = cli("run", "net.onnx", "--output", "out.npy")
    assert done.status == 0 and "because the hardware has no float64: MatMul0 (72 MACs)" in done.out
    assert np.load("out.npy").shape == (2, 4)
    assert cli("run", "net.onnx", "--json").json["total"]["host"]["macs"] == 72


def test_a_second_run_reuses_the_weights_until_something_changes():
    nets, written = [quantized(seed) for seed in (0, 1)], []
    hw = load_hardware(*INT8)

    class Board(Simulator):
        def write_memory(self, address, data):
            written.append(address)
            super().write_memory(address, data)

    with Board(hw) as board:
        live = gridfold.Accelerator(hw, device=board)

        def loads(net, images):
            written.clear()
            result = live.run("net.onnx", {"x0": images})
            assert_answer(*result.outputs.values(), net, images)
            return 0 in written

        images = nets[0].feeds["x0"]
        onnx.save(nets[0].model(), "net.onnx")
        assert [loads(nets[0], each) for each in (images, -images, images[:1], images[1:])] == [1, 0, 1, 0]
        live.matmul([[1]], [[2]])
        assert loads(nets[0], images[1:])
        onnx.save(nets[1].model(), "net.onnx")
        assert loads(nets[1], images[1:])
        with pytest.raises(gridfold.InputError, match="smallest part"):
            gridfold.Accelerator(hw, device=board, memory_bytes=1000).run("net.onnx", {"x0": images})


def test_a_deeper_model_takes_no_more_room_for_activations():
    def room(layers):
        net = quantized(layers=layers)
        compiled = compile_model(Model(net.model()), *INT8, given=net.feeds)
        image = ModelRun(compiled, gridfold.solve(compiled)).image
        return image.size - image.constants.size

    assert room(12) == room(2)


def test_buffers_that_are_alive_together_never_overlap():
    rng = np.random.default_rng(0)
    lifetimes = {
        Buffer(np.dtype("f"), rng.integers(1, 999)): sorted(rng.integers(0, 40, 2)) for _ in range(60)
    }
    addresses = shared_addresses(lifetimes)
    for time in range(40):
        alive = [each for each, (first, last) in lifetimes.items() if first <= time <= last]
        bounds = np.ravel(sorted((addresses[each], addresses[each] + each.bytes) for each in alive))
        assert (np.diff(bounds) >= 0).all()
    assert max(addresses.values()) < sum(each.bytes for each in lifetimes) * 0.7


def test_views_follow_numpy():
    rng, data = np.random.default_rng(0), np.arange(360)
    for _ in range(300):
        view, array = View.dense(data.dtype, (360,)), data
        for _ in range(4):
            axes = rng.integers(0, 4, 6)
            shape = [int(np.prod(np.array([2, 2, 2, 3, 3, 5])[axes == axis])) for axis in range(4)]
            if reshaped := view.reshaped(shape):
                order = rng.permutation(4)
                view, array = reshaped.transposed(order), array.reshape(shape).transpose(order)
        np.testing.assert_array_equal(view.over(data), array)


def test_a_long_sum_is_refused_only_if_it_overflows(accelerator):
    net, depth = Net(), 40_000
    x = np.full((1, depth), 255, np.uint8)
    net.MatMulInteger(net.input(x), x.T)
    with pytest.raises(gridfold.InputError, match=r"MatMulInteger0: c\[0, 0\] would be 2,601,000,000"):
        accelerator.run(net.model(), net.feeds)
    assert accelerator.run(net.model(), {"x0": x // 2}).outputs["MatMulInteger0_0"] == 127 * 255 * depth


def test_a_wrong_layer_is_named(accelerator, monkeypatch):
    net, read = quantized(seed=2, layers=1), Simulator.read_memory
    monkeypatch.setattr(Simulator, "read_memory", lambda *arguments: read(*arguments) ^ 1)
    (fault,) = accelerator.run(net.model(), net.feeds).faults
    assert re.match(r"Conv\d+: output mismatch at y\[0, 0, 0, 0\]", fault)


def broken_models():
    def changed(change):
        model = quantized(shape=(2, 3, 6, 5)).model()
        change(model.graph, next(node for node in model.graph.node if node.op_type == "Conv"))
        return model

    def attribute(**keys):
        return changed(
            lambda _, conv: conv.attribute.extend(map(onnx.helper.make_attribute, keys, keys.values()))
        )

    fixed = Net()
    fixed.Reshape(fixed.input(fixed.normal(1, 3, 2)), np.array([1, -1]))
    return {
        "net": quantized().model(),
        "fixed": fixed.model(),
        "dangling": changed(lambda _, conv: conv.input.__setitem__(1, "absent")),
        "cycle": changed(lambda _, conv: conv.input.__setitem__(0, conv.output[0])),
        "custom": changed(lambda graph, _: setattr(graph.node[-1], "op_type", "Frobnicate")),
        "short": changed(lambda graph, _: setattr(graph.initializer[4], "raw_data", b"1")),
        "groups": attribute(group=3),
        "stride": attribute(strides=[0, 1]),
        "dilation": attribute(dilations=[9, 9]),
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("net.onnx", "--dim width=N"),
        ("net.onnx --dim height=3", "has batch, width"),
        ("net.onnx --dim width=0", "width must be at least 1"),
        ("net.onnx --dim width", "NAME=N"),
        ("net.onnx --dim width=5 --seq 3", "no sequence length"),
        ("net.onnx --dim width=5 --phase decode", "language models"),
        ("net.onnx --dim width=5 --layers fc*", "no layer matches 'fc*' among Conv"),
        ("net.onnx --dim width=999999999", "limit is 2 GiB"),
        ("net.onnx --input y=image.npy", "the inputs are x0"),
        ("net.onnx --input image.npy --input x0=image.npy", "twice"),
        ("net.onnx --input image.npy --batch 3", "shape (3, 3, 6, 5); got (2, 3, 6, 5)"),
        ("net.onnx --input flat.npy", "x0 must have"),
        ("net.onnx --input image.npy --output absent/y.npz", "cannot write"),
        ("gemm:1x1x1 --dim width=5", "only a model"),
        ("absent.onnx", "not a file"),
        ("fixed.onnx --batch 2", "fixed to a batch of 1"),
        ("dangling.onnx", "needs absent"),
        ("cycle.onnx", "depends on its own output"),
        ("custom.onnx", "cannot run node Softmax"),
        ("short.onnx", "k4 is damaged"),
        ("groups.onnx", "Conv"),
        ("stride.onnx", "Conv"),
        ("dilation.onnx", "Conv"),
    ],
)
def test_a_bad_model_or_request_is_refused_before_simulating(cli, monkeypatch, arguments, cause):
    monkeypatch.setattr("gridfold.accelerator.Simulator", None)
    for name, model in broken_models().items():
        onnx.save(model, f"{name}.onnx")
    np.save("image.npy", np.ones((2, 3, 6, 5), np.float32))
    np.save("flat.npy", np.ones(5))
    done = cli("run", *arguments.split(), *HW)
    assert done.status == 2 and cause in done.err
