import json
import random
import subprocess
import sys

import pytest
from modelled_cases import random_conv, random_gemm, random_hardware

from gridfold.arch.hardware import load_hardware
from gridfold.mapping import certificate
from gridfold.mapping.check import check
from gridfold.mapping.cost import OBJECTIVES
from gridfold.mapping.nest import Mapping
from gridfold.mapping.problem import Goal
from gridfold.mapping.solve import evaluate, solve
from gridfold.workload.errors import CheckError, InputError
from gridfold.workload.shapes import Conv, Gemm, Layer

GEMM = Gemm(197, 389, 769)
CONV = Conv(c=32, h=28, w=28, k=48, r=3, s=3, pad=(1, 1, 1, 1))


def certify(shape, hw, time_limit=60, **goal):
    hw = load_hardware(hw) if isinstance(hw, str) else hw
    solution = solve(shape, hw, certify=True, time_limit=time_limit, **goal)
    return json.loads(certificate.encode(hw, Goal(**goal), [(Layer("layer", shape), solution)]))


def verify(document):
    return check(certificate.decode(json.dumps(document)))


@pytest.fixture(params=["eyeriss-like", "systolic-8x8"])
def document(request):
    return certify(GEMM, request.param)


def leaves(tree):
    return [(g, i) for g, nodes in enumerate(tree) for i, node in enumerate(nodes) if isinstance(node, float)]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("shape", [GEMM, CONV], ids=str)
@pytest.mark.parametrize(
    ("hw", "goal"),
    [
        ("eyeriss-like", {}),
        ("tpuv1-like", {"divisors_only": True}),
        ("systolic-16x16", {}),
        ("systolic-4x8", {"dataflow": "os", "overlap": False}),
    ],
)
def test_a_true_certificate_holds(hw, goal, shape, objective):
    (verified,) = verify(certify(shape, hw, objective=objective, **goal))
    assert (verified.shape, verified.gap) == (shape, 0)


@pytest.mark.parametrize("seed", range(10))
def test_certificates_hold_on_random_hardware(seed):
    rng = random.Random(seed)
    shape = random_gemm(rng, 200) if seed % 2 else random_conv(rng, 9, axes=5)
    hw = random_hardware(rng, pes=(4, 12, 64), room=(20, 2000))
    assert verify(certify(shape, hw, objective=rng.choice(OBJECTIVES)))[0].gap == 0


def test_a_stopped_search_certifies_its_gap_and_no_other():
    document = certify(CONV, "eyeriss-like", time_limit=0)
    (proof,) = document["layers"]
    gap = proof["gap"]
    assert verify(document)[0].gap == gap > 0
    for change, message in [
        ({"gap": gap / 2}, "not excluded"),
        ({"gap": gap * 1.01}, "which no leaf's bound gives"),
        ({"gap": gap, "optimal": True}, "does not go with"),
        ({"gap": 0.0, "optimal": True}, "not excluded"),
    ]:
        proof |= change
        with pytest.raises(CheckError, match=message):
            verify(document)


def test_an_altered_bound_fails(document):
    tree = document["layers"][0]["tree"]
    for generation, box in random.Random(0).sample(leaves(tree), 3):
        true = tree[generation][box]
        for false in (true * 1.000001, true * 0.999999, None):
            tree[generation][box] = false
            with pytest.raises(CheckError, match=rf"the bound tree\[{generation}\]\[{box}\] is stated as"):
                verify(document)
        tree[generation][box] = true


@pytest.mark.parametrize(
    "damage",
    [
        lambda tree: tree.pop(),
        lambda tree: tree.clear(),
        lambda tree: tree[0].pop(),
        lambda tree: tree[-1].pop(0),
        lambda tree: tree[1].append(None),
        lambda tree: next(node for node in tree[0] if isinstance(node, list)).clear(),
        lambda tree: next(node for node in tree[0] if isinstance(node, list)).insert(0, 10**30),
    ],
)
def test_an_uncovered_space_fails(document, damage):
    damage(document["layers"][0]["tree"])
    with pytest.raises(CheckError, match="tree"):
        verify(document)


def test_an_altered_cost_fails(document):
    cost = document["layers"][0]["cost"]
    for table, key in [(cost, "cycles"), (cost, "energy_pj"), (cost["counts"]["dram"]["a"], "reads")]:
        true, table[key] = table[key], table[key] + 1
        with pytest.raises(CheckError, match=f"{key} is stated as"):
            verify(document)
        table[key] = true


def test_an_altered_mapping_fails(document):
    document["layers"][0]["mapping"]["loops"]["dram"][0][1] += 1
    with pytest.raises(CheckError, match="mapping"):
        verify(document)


def with_mapping_of(document, other):
    proof = document["layers"][0]
    proof["mapping"] = other["layers"][0]["mapping"]
    hw = load_hardware(document["hw"].get("name", "systolic-8x8"))
    proof["cost"] = evaluate(GEMM, hw, Mapping.from_json(proof["mapping"])).to_json()
    return document


@pytest.mark.parametrize(
    ("hw", "restriction"), [("eyeriss-like", {"divisors_only": True}), ("systolic-8x8", {"dataflow": "is"})]
)
def test_another_mapping_with_its_true_cost_fails(hw, restriction):
    with pytest.raises(CheckError, match="not excluded"):
        verify(with_mapping_of(certify(GEMM, hw), certify(GEMM, hw, **restriction)))
    with pytest.raises(CheckError, match="outside the space"):
        verify(with_mapping_of(certify(GEMM, hw, **restriction), certify(GEMM, hw)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a certificate"),
        ("[]", "not a certificate"),
        ('{"format": 1}', "missing"),
        ('{"format": 9}', "format 9"),
    ],
)
def test_another_file_is_bad_input(text, message):
    with pytest.raises(InputError, match=message):
        certificate.decode(text)


def test_the_checker_does_not_load_the_search(document, tmp_path):
    (path := tmp_path / "certificate.json").write_text(json.dumps(document))
    program = (
        "import sys, gridfold.cli; assert not gridfold.cli.main(['check', sys.argv[1]]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert "gridfold.mapping.check" in loaded
    assert "gridfold.mapping.search" not in loaded
