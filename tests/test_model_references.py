"""Public models, and ONNX's own tests of its operators, on both fabrics."""

import json
import warnings
from functools import cache
from importlib import import_module

import numpy as np
import onnx
import pytest
from model_cases import accelerator, assert_close, cut_at, run_by_layer, with_outputs
from onnx.backend.test.case import node as node_cases
from test_tflite import litert

import gridfold
from gridfold.compiling import compile_model
from gridfold.models import Model
from gridfold.workload.models.load import load_model

__all__ = ["accelerator"]

TFLITE = "tflite/pretrainedResnet_quant.tflite"
QUICK = ("onnx/mnist-8.onnx",)
SLOW = (
    "onnx/ad01_int8_qdq.onnx",
    "onnx/ad01_float.onnx",
    "onnx/kws_dscnn_int8_qdq.onnx",
    "onnx/micro_kws_float.onnx",
    "onnx/micro_kws_qdq.onnx",
    "onnx/micro_kws_qoperator.onnx",
    "onnx/resnet8_float.onnx",
    TFLITE,
)
OPERATORS = (
    *("Conv", "ConvInteger", "QLinearConv", "ConvTranspose"),
    *("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"),
)


@pytest.mark.parametrize("file", [*QUICK, *(pytest.param(file, marks=pytest.mark.slow) for file in SLOW)])
def test_a_public_model_agrees_with_onnxruntime_layer_by_layer(accelerator, shared, file):
    model = load_model(shared / "inputs" / file)
    run_by_layer(accelerator, model, compile_model(Model(model)).input_values({}, seed=0))


@pytest.mark.parametrize("file", [*QUICK, *SLOW])
def test_a_public_model_is_one_list_with_all_its_macs(shared, file):
    program = compile_model(Model(shared / "inputs" / file)).program
    assert sum(bool(stage.jobs) for stage in program.stages) == 1
    work = [each for stage in program.stages for each in stage.work]
    assert not any(each.macs or "Pool" in each.op or "Add" in each.op for each in work)


def test_mnist_gives_its_reference_output(accelerator, shared):
    folder = shared / "inputs/onnx"
    image, expected = (
        onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"mnist-8_{part}_0.pb"))
        for part in ("input", "output")
    )
    (got,) = accelerator.run(folder / "mnist-8.onnx", {"Input3": image}).outputs.values()
    np.testing.assert_allclose(got, expected, rtol=1e-4)


@pytest.mark.slow
def test_a_tflite_model_agrees_with_litert_layer_by_layer(accelerator, shared):
    model, expected = load_model(shared / "inputs" / TFLITE), litert(shared / "inputs" / TFLITE)
    made = [name for node in model.graph.node for name in node.output if name in expected]
    cut, given = cut_at(with_outputs(model, made), {name: expected[name] for name in made})
    result = accelerator.run(cut, given | {each.name: expected[each.name] for each in model.graph.input})
    assert not result.faults and len(made) == 16 and len(result.layers) == 10
    for name in made:
        assert_close(result.outputs[name], expected[name], name)


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2"])
def test_a_model_without_weights_maps_but_does_not_run(cli, shared, name):
    file = f"onnx/shape-only/{name}.onnx"
    macs = json.loads((shared / "inputs/expected.json").read_text())[file]["macs"]
    compiled = compile_model(Model(shared / "inputs" / file))
    assert sum(job.macs for job in compiled.program.jobs) == macs and not compiled.host
    done = cli("run", shared / "inputs" / file)
    assert done.status == 2 and "lacks its weights" in done.err


@pytest.mark.parametrize(
    ("name", "layers"), [("resnet18", 22), ("resnet50", 55), ("mobilenetv2", 53), ("vgg16", 16)]
)
def test_a_built_in_convolutional_network_is_one_list(name, layers):
    compiled = compile_model(Model(name))
    assert [role.list for role in compiled.roles] == [0] * layers
    assert [node.op for node in compiled.host] == ["QuantizeLinear", "DequantizeLinear"]


def test_attention_stays_on_the_accelerator():
    compiled = compile_model(Model("bert-base", seq=128))
    first = compiled.program.stages[0].jobs
    assert [bool(job.shape.setting.b) for job in first] == [False, False, False, True]
    assert all(job.shape.setting.post for job in compiled.program.jobs)
    assert not any(node.macs or node.reason for node in compiled.host)


@cache
def node_tests():
    """Importing a module of cases makes them. Making those of every operator would take seconds."""
    with warnings.catch_warnings(action="ignore"):
        for operator in OPERATORS:
            import_module(f"{node_cases.__name__}.{operator.lower()}")
    return [case for case in node_cases._NodeTestCases if "_expanded" not in case.name]


@pytest.mark.parametrize("operator", OPERATORS)
def test_onnxs_own_node_tests_pass(accelerator, operator):
    cases = [case for case in node_tests() if case.model.graph.node[0].op_type == operator]
    assert cases
    for case in cases:
        ((inputs, (expected,)),) = case.data_sets
        names = [each.name for each in case.model.graph.input]
        result = accelerator.run(case.model, dict(zip(names, inputs, strict=True)))
        (got,) = result.outputs.values()
        np.testing.assert_allclose(
            got, expected, rtol=case.rtol, atol=case.atol, err_msg=case.name, strict=True
        )
        assert not result.faults
        if "transpose_3d" in case.name or "empty" in case.name:
            assert not result.layers and "".join(node.reason for node in result.host)
        else:
            has_alpha = any(each.name == "alpha" for each in case.model.graph.node[0].attribute)
            assert result.layers and (has_alpha or not result.host), case.name


def test_a_float_model_maps_on_model_only_hardware(shared):
    result = gridfold.solve(shared / "inputs/onnx/mnist-8.onnx", "eyeriss-like")
    assert [str(row.layer.shape) for row in result.layers] == [
        "conv:c=1,h=28,w=28,k=8,r=5,s=5,pad=2",
        "conv:c=8,h=14,w=14,k=16,r=5,s=5,pad=2",
        "gemm:1x10x256",
    ]
