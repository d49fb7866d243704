import json
import random
import re

import pytest

import gridfold
from gridfold.tb.verify.shapes import random_shape
from gridfold.workload.errors import InputError
from gridfold.workload.load import load_workload
from gridfold.workload.shapes import Conv, Gemm

SHAPE = """\
  shape:
    dimensions: [N, C, K, R, S, P, Q]
    coefficients: [{name: Hstride, default: 1}, {name: Wstride, default: 1}, {name: Hdilation, default: 2}]
    data-spaces:
    - {name: Weights, projection: [[[K]], [[C]], [[R]], [[S]]]}
    - {name: Inputs, projection: [[[N]], [[C]], [[R, Hdilation], [P, Hstride]], [[S], [Q, Wstride]]]}
    - {name: Outputs, projection: [[[N]], [[K]], [[P]], [[Q]]], read-write: true}
"""
INSTANCE = "  instance: {N: 2, C: 5, K: 7, R: 3, S: 2, P: 4, Q: 10, Hstride: 3}\n"
PROBLEM = "problem:\n" + SHAPE + INSTANCE
CONV = Conv(n=2, c=5, h=14, w=11, k=7, r=3, s=2, stride=(3, 1), dilation=(2, 1))


@pytest.fixture
def read(tmp_path):
    def load(text):
        (path := tmp_path / "layer.yaml").write_bytes(text.encode())
        return load_workload(path)

    return load


def einsum(a, b, out, **sizes):
    spaces = [{"name": name, "projection": ranks} for name, ranks in zip("ABZ", (a, b, out), strict=True)]
    spaces[2]["read_write"] = True
    shape = {"dimensions": list(sizes), "data_spaces": spaces}
    return json.dumps({"problem": {"shape": shape, "instance": sizes}}, indent=1)


@pytest.mark.parametrize(
    "text",
    [
        PROBLEM,
        "\ufeff---\r\n# A title {{ of sorts }}\r\n" + PROBLEM.replace("\n", " \t\r\n"),
        PROBLEM.replace("-spaces", "_spaces").replace("-write: true", "_write: True"),
        PROBLEM.upper(),
        PROBLEM.replace("Hstride: 3", "HStride: '3'").replace("Q: 10", "Q: 010").replace("K: 7", "K: 7.0"),
        "problem:\n" + SHAPE + INSTANCE.replace("instance:", "<<:"),
    ],
)
def test_a_problem_reads_the_same_however_it_was_saved(read, text):
    workload = read(text)
    assert ([layer.shape for layer in workload.layers], workload.notes) == ([CONV], ())


@pytest.mark.parametrize(
    ("text", "shape", "count"),
    [
        (einsum([*"IL"], [*"LJ"], [*"IJ"], I=2, J=3, L=4), Gemm(2, 3, 4), 1),
        (einsum([*"XYIL"], [*"XLJ"], [*"XYIJ"], X=6, Y=5, I=2, J=3, L=4), Gemm(10, 3, 4), 6),
        (einsum([*"IL"], [*"L"], [*"I"], I=2, L=4, U=1), Gemm(2, 1, 4), 1),
        (
            einsum([[["G", 2], ["C"]], ["T", "X"]], [*"GCT"], [*"GX"], G=3, C=2, T=4, X=5),
            Conv(c=6, h=1, w=8, k=3, r=1, s=4, groups=3),
            1,
        ),
        (
            "problem: {shape: cnn-layer, R: 3, S: 3, P: 4, Q: 4, C: 2, K: 8, N: 1}",
            Conv(c=2, h=6, w=6, k=8, r=3, s=3),
            1,
        ),
    ],
)
def test_the_projections_decide_the_layer(read, text, shape, count):
    (layer,) = read(text).layers
    assert (layer.shape, layer.count) == (shape, count)


def test_an_export_to_timeloop_reads_back(tmp_path):
    rng = random.Random(1)
    for case in range(12):
        shape = random_shape(rng)
        gridfold.solve(shape, "gemmini-like", export_timeloop=tmp_path / str(case), time_limit=0)
        (layer,) = load_workload(tmp_path / str(case)).layers
        assert (layer.count * layer.shape.macs, layer.shape.result_size) == (shape.macs, shape.result_size)


def test_a_folder_is_a_network_whose_layers_share_a_base(tmp_path):
    (tmp_path / "base.yaml").write_text(PROBLEM.replace("problem:", "ignore: &base"))
    (folder := tmp_path / "net").mkdir()
    for name, filters in (("layer10", 9), ("layer2", 8)):
        (folder / f"{name}.yaml").write_text(
            "{{include_text('../base.yaml')}}\n"
            f"problem:\n  <<<: *base\n  instance: {{K: {filters}, HSTRIDE: 5}}\n"
        )
    found = [(row.name, row.shape.k, row.shape.c, row.shape.stride) for row in load_workload(folder).layers]
    assert found == [("layer2", 8, 5, (5, 1)), ("layer10", 9, 5, (5, 1))]


def test_what_is_not_modelled_is_named(read):
    text = PROBLEM.replace("N: 2", "Hpad: 1, densities: {Weights: 0.5}") + "mapping: [1]\n"
    notes = "\n".join(read(text).notes)
    for noted in ("N not given", "Hpad not used", "`densities` is not modelled", "`mapping` is not modelled"):
        assert noted in notes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be a table"),
        ("problem:\n" + SHAPE, "a shape with no instance"),
        (PROBLEM.replace("problem", "problm"), "is problm meant"),
        (PROBLEM.replace("instance", "instanse"), "did you mean instance?"),
        (PROBLEM.replace("Hstride: 3", "Hstrid: 3"), "did you mean Hstride?"),
        (PROBLEM.replace("read-write", "read-wite"), "did you mean read_write?"),
        (PROBLEM.replace("[Q, Wstride]", "[Q, Wstrid]"), "did you mean Wstride?"),
        (PROBLEM.replace("K: 7", "M: 7"), "gives M, but the dimensions are"),
        (PROBLEM.replace("K: 7", "K: 7, k: 8"), "line 9: k is given twice"),
        (PROBLEM.replace("K: 7", "K: 0"), "K must be a positive whole number"),
        (PROBLEM.replace("K: 7", "K: 1,024"), "`024`"),
        (PROBLEM.replace("K: 7", "K:7"), "K:7"),
        (PROBLEM.replace("  instance", "\tinstance"), "line 9 is not valid YAML"),
        (PROBLEM.replace(", read-write: true", ""), "has 3 and 0"),
        (PROBLEM.replace("K: 7", "K: {{ 3 + 4 }}"), "line 9 holds a template"),
        ("{{include_text('notes.txt')}}\n" + PROBLEM, "only YAML files"),
        ("{{include_text('layer.yaml')}}\n" + PROBLEM, "holds a template"),
        (f"{PROBLEM}---\n{PROBLEM}", "2 YAML documents"),
        ("problem: &loop [*loop]", "not valid YAML"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)), "the limit"),
        (einsum([*"IL"], [*"J"], [*"IJ"], I=2, J=3, L=4), "dimension L indexes fewer"),
        (einsum([["X", "T"]], [*"X"], [["X", "T"]], X=2, T=3), "unlike a GEMM's"),
        (
            einsum([[*"AX"], [*"BY"], [*"CZ"]], [*"ABC"], [*"XYZ"], **dict.fromkeys("ABCXYZ", 2)),
            "along 3 dimensions",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_problems_name_the_cause(read, text, cause):
    with pytest.raises(InputError, match=r"layer\.yaml: .*" + re.escape(cause)):
        read(text)


def test_published_problems(shared):
    expected = json.loads((shared / "inputs/expected.json").read_text())
    problems = {name: facts for name, facts in expected.items() if name.startswith("timeloop/")}
    assert problems
    for name, facts in problems.items():
        if "error" in facts:
            with pytest.raises(InputError, match=facts["error"]):
                load_workload(shared / "inputs" / name)
        else:
            (layer,) = load_workload(shared / "inputs" / name).layers
            assert layer.shape.macs == facts["macs"], name
            assert "stride" not in facts or set(layer.shape.stride) == {facts["stride"]}
