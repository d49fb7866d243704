"""The built-in networks, against figures that were worked out apart from them."""

import json
from itertools import groupby
from math import prod
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from gridfold import InputError
from gridfold.workload.load import load_workload
from gridfold.workload.models.files import absent_tensors
from gridfold.workload.models.load import BUILT_IN, load_model
from gridfold.workload.shapes import Gemm, Layer


def test_prefill_has_the_layers_of_the_llm_table():
    rows = [json.loads(line) for line in (Path(__file__).parent / "data/llm_prefill_optima.jsonl").open()]
    for (_, model, seq), case in groupby(rows, lambda row: (row["hw"], row["model"], row["seq"])):
        layers = tuple(Layer(row["gemm"], Gemm(**row["shape"]), row["count"]) for row in case)
        assert load_workload(model, seq=seq).layers == layers


def test_decode_uses_each_weight_once_a_sequence():
    layers = {
        row.name: row for row in load_workload("llama-3.2-1b", seq=4096, phase="decode", batch=3).layers
    }
    score, context = layers.pop("score"), layers.pop("context")
    assert (score.shape, context.shape) == (Gemm(1, 4096, 64), Gemm(1, 64, 4096))
    assert score.count == context.count == 3 * 16 * 32
    # The model has 1,235,814,400 parameters, of which 33 norms take 2,048 each.
    assert sum(row.count * row.shape.macs for row in layers.values()) == 3 * (1_235_814_400 - 33 * 2048)


def node_macs(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    return {
        node.name: prod(shapes[node.output[0]])
        * (shapes[node.input[0]][-1] if node.op_type == "MatMul" else prod(shapes[node.input[1]][1:]))
        for node in graph.node
        if node.op_type in ("Conv", "Gemm", "MatMul")
    }


def evaluate(model, names=()):
    """The model's output and the named tensors, for a normally distributed input."""
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    (given,) = session.get_inputs()
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    return session.run(
        None, {given.name: np.random.default_rng(7).standard_normal(given.shape).astype(dtype)}
    )


def encoder_macs(tokens):
    return 12 * tokens * (12 * 768**2 + 2 * tokens * 768)


@pytest.mark.parametrize(
    ("name", "macs", "convolutions", "parameters"),
    [
        # torchvision's parameter counts, less one for each batch norm channel, whose pair folds into a bias.
        ("resnet18", 1_814_073_344, 20, 11_689_512 - 4_800),
        ("resnet50", 4_089_184_256, 53, 25_557_032 - 26_560),
        ("vgg16", 15_470_264_320, 13, 138_357_544),
        ("mobilenetv2", 300_774_272, 52, 3_504_872 - 17_056),
        ("bert-base", encoder_macs(128), 0, 85_054_464),
        ("vit-base", encoder_macs(197) + 196 * 768**2 + 768_000, 1, 86_567_656),
    ],
)
@pytest.mark.parametrize("dtype", ["int8", "fp32"])
def test_a_network_has_its_published_size(name, dtype, macs, convolutions, parameters):
    model = load_model(name, dtype=dtype, weights=False)
    assert sum(node_macs(model).values()) == macs
    assert sum(prod(tensor.dims) for tensor in absent_tensors(model)) == parameters
    assert [node.op_type for node in model.graph.node if node.name.startswith("conv")] == [
        "Conv"
    ] * convolutions
    assert model.ByteSize() < 2**21


def test_batch_and_seq_size_a_network():
    assert sum(
        node_macs(load_model("BERT-base", batch=3, seq=17, weights=False)).values()
    ) == 3 * encoder_macs(17)
    for name in BUILT_IN:
        one, two = (node_macs(load_model(name, batch=batch, weights=False)) for batch in (None, 2))
        assert two == {layer: 2 * macs for layer, macs in one.items()}


@pytest.mark.parametrize(("name", "sizes"), [*((name, {}) for name in BUILT_IN), ("bert-base", {"seq": 8})])
def test_activations_neither_die_nor_saturate(name, sizes):
    model = load_model(name, seed=3, **sizes)
    names = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    for tensor, levels in zip(names, evaluate(model, names)[1:], strict=True):
        assert levels.std() > 8, tensor
        assert np.mean(levels == 127) < 0.02, tensor
        assert np.mean(levels == -128) < 0.6, tensor  # These include a ReLU's zeros.


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("resnet18", {}), ("mobilenetv2", {}), pytest.param("bert-base", {"seq": 8}, marks=pytest.mark.slow)],
)
def test_the_number_formats_hold_one_network(name, sizes):
    models = {dtype: load_model(name, dtype=dtype, **sizes) for dtype in ("int8", "fp16", "fp32")}
    onnx.checker.check_model(models["int8"], full_check=True)
    int8, fp16, fp32 = (evaluate(model)[0] for model in models.values())
    assert fp16.dtype == np.float16
    assert np.linalg.norm(fp16 - fp32) < 0.02 * np.linalg.norm(fp32)
    assert np.linalg.norm(int8 - fp32) < 0.25 * np.linalg.norm(fp32)


def test_the_seed_changes_the_weights_and_nothing_else():
    first, again, other = (load_model("mobilenetv2", seed=seed) for seed in (1, 1, 2))
    bare = load_model("mobilenetv2", weights=False)
    assert first == again
    assert first.graph.node == bare.graph.node
    for mine, others, without in zip(
        *(model.graph.initializer for model in (first, other, bare)), strict=True
    ):
        assert mine != others if without.data_location else mine == others == without


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"batch": 0}, "batch must be between 1 and"),
        ({"seq": 8}, "not to resnet18"),
        ({"seed": -1}, "seed must be 0 or more"),
        ({"dtype": "int4"}, "comes in int8"),
    ],
)
def test_bad_sizes_are_refused(sizes, message):
    with pytest.raises(InputError, match=message):
        load_model("resnet18", **sizes)
