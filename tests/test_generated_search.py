"""The search over generated hardware: its bounds, its optimum, and its rivals measured in RTL."""

import copy
import json
import random
from itertools import product
from math import inf

import numpy as np
import pytest
from msgspec.structs import asdict, replace

from gridfold.arch.hardware import load_hardware
from gridfold.arch.shell import LAYOUTS
from gridfold.mapping.cost import OBJECTIVES, score
from gridfold.mapping.generated.plan import flows_for
from gridfold.mapping.nest import Mapping
from gridfold.mapping.problem import Goal, space_of
from gridfold.mapping.solve import evaluate, solve
from gridfold.runtime.driver import Driver
from gridfold.tb.simulator import Simulator
from gridfold.tb.verify.mappings import random_mapping
from gridfold.tb.verify.shapes import FAMILIES, random_fused_shape, random_shape
from gridfold.tb.verify.values import random_operands
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Conv, Gemm

BUILDS = [
    ("systolic-4x4", {"scratchpad_kib": 2, "accumulator_kib": 1}),
    ("systolic-7x3", {"scratchpad_kib": 3, "accumulator_kib": 3, "bus_bits": 256, "memory_latency": 100}),
    ("systolic-1x2", {"scratchpad_kib": 1, "accumulator_kib": 1, "bus_bits": 32, "memory_latency": 1}),
    ("systolic-16x16", {}),
    ("systolic-5x3", {"scratchpad_kib": 4, "accumulator_kib": 1, "dtype": "fp16"}),
    ("mavec-4x12", {"scratchpad_kib": 4, "accumulator_kib": 1, "bus_bits": 64}),
    ("mavec-8x20", {"dtype": "int8"}),
]


def random_problem(seed, max_macs):
    rng = random.Random(seed)
    hw = load_hardware(*BUILDS[seed % len(BUILDS)])
    goal = Goal(
        objective=rng.choice(OBJECTIVES),
        layout=rng.choice((*LAYOUTS, None, None)) if hw.fabric == "mavec" else None,
        overlap=rng.random() < 0.8,
    )
    shape = (random_fused_shape if seed // len(BUILDS) % 2 else random_shape)(rng, max_macs)
    if seed % 10 == 0:
        shape = FAMILIES["depthwise"](rng, hw, max_macs)
    if hw.fabric == "mavec" and seed % 3 == 0:
        shape, goal = FAMILIES["few_filters"](rng, hw, max_macs), replace(goal, layout=None)
    while not flows_for(shape, hw):
        shape = random_fused_shape(rng, max_macs)
    return rng, shape, hw, goal


def all_points(space):
    lo, hi = space.roots()
    boxes = zip(lo.T.tolist(), hi.T.tolist(), strict=True)
    return [
        point for box in boxes for point in product(*(range(a, b + 1) for a, b in zip(*box, strict=True)))
    ]


@pytest.mark.parametrize("seed", range(140))
def test_no_bound_exceeds_a_point_in_its_box(seed):
    rng, shape, hw, goal = random_problem(seed, 30_000)
    space = space_of(shape, hw, goal)
    roots = list(zip(*(corner.T.tolist() for corner in space.roots()), strict=True))
    points, boxes = [], []
    for low, high in rng.choices(roots, k=60):
        point = [rng.randint(a, b) for a, b in zip(low, high, strict=True)]
        around = [list(map(rng.randint, low, point)), list(map(rng.randint, point, high))]
        points += [tuple(point)] * 2
        boxes += [[point, point], around]
    bounds = space.bound(*np.array(boxes).transpose(1, 2, 0)).values
    for point, bound in zip(points, bounds, strict=True):
        assert bound <= space.exact(point, inf) * (1 + 1e-12), (shape, point)


@pytest.mark.parametrize("seed", range(42))
def test_the_optimum_equals_brute_force(seed):
    _, shape, hw, goal = random_problem(seed, 200)
    space = space_of(shape, hw, goal)
    solution = solve(shape, hw, **asdict(goal))
    assert solution.optimal
    assert space.value(solution.cost) == pytest.approx(
        min(space.exact(p, inf) for p in all_points(space)), 1e-11
    )


RIVAL_LAYERS = [
    Gemm(64, 64, 64),
    Gemm(197, 40, 96),
    Gemm(1, 200, 300),
    Gemm(300, 7, 19),
    Gemm(33, 130, 2),
    Conv(c=16, h=14, w=14, k=32, r=3, s=3, pad=(1, 1, 1, 1)),
    Conv(c=3, h=32, w=32, k=16, r=7, s=7, stride=(2, 2), pad=(3, 3, 3, 3)),
    Conv(n=2, c=24, h=9, w=11, k=20, r=3, s=1, dilation=(2, 1)),
    Conv(c=8, h=12, w=12, k=8, r=3, s=3, pad=(1, 1, 1, 1), groups=8),
    Conv(c=48, h=14, w=14, k=40, r=1, s=1, stride=(2, 2)),
]


@pytest.mark.parametrize("layer", range(len(RIVAL_LAYERS)))
def test_no_rival_beats_the_solver_in_rtl(layer):
    shape, objective, rng = RIVAL_LAYERS[layer], OBJECTIVES[layer % 3], random.Random(layer)
    hw = load_hardware(*BUILDS[0 if layer % 2 else 3])
    best = solve(shape, hw, objective=objective).mapping
    space = space_of(shape, hw, Goal(objective=objective))
    points = np.array(all_points(space)).T
    promising = points.T[space.bound(points, points.copy()).values.argsort()[:60]].tolist()
    ranked = sorted((space.exact(tuple(point), inf), tuple(point)) for point in promising)
    nearest = [
        mapping for value, point in ranked if value < inf and (mapping := space.mapping(point)) != best
    ]
    # The best of many random mappings, most of which lie outside the space that is searched.
    drawn = [random_mapping(rng, shape, hw) for _ in range(100)]
    drawn.sort(key=lambda mapping: space.value(evaluate(shape, hw, mapping)))
    rivals = nearest[:15] + drawn[:15]
    assert len(rivals) == 30

    operands = random_operands(rng, shape)
    with Simulator(hw) as device:
        own, *others = (
            Driver(device, hw).run(shape, mapping, *operands, expected_cycles=10**7)[1]
            for mapping in (best, *rivals)
        )
    allowed = 0.96 * score(objective, own.energy_pj, own.cycles)
    for rival, cost in zip(rivals, others, strict=True):
        assert score(objective, cost.energy_pj, cost.cycles) >= allowed, rival


def test_a_huge_layer_maps():
    solution = solve(Gemm(262_144, 4096, 4096), load_hardware("systolic-16x16"))
    assert solution.optimal
    assert 0.95 < 262_144 * 4096 * 4096 / 256 / solution.cost.cycles <= 1


def test_a_padded_kernel_past_the_limits_is_refused():
    hw = load_hardware("systolic-16x16")
    with pytest.raises(InputError, match="may have 16,384 taps; got 1,000,000"):
        solve(Conv(c=3, h=2000, w=2000, k=3, r=1000, s=1000, pad=(500,) * 4), hw)
    with pytest.raises(InputError, match="may span 4,096; got 10,001"):
        solve(Conv(c=3, h=9, w=9, k=3, r=3, s=3, pad=(5000,) * 4, dilation=(5000, 1)), hw)


LEGAL = {
    "loops": {
        "dram": [["m", 2], ["n", 4]],
        "sram": [["k", 2]],
        "spatial": {"n": 16, "k": 16},
        "rf": [["k", 2], ["m", 32]],
    },
    "keep": {"sram": ["a", "c"], "rf": ["b"]},
    "dataflow": "ws",
    "split_bytes": {"a": 32768, "b": 229376},
}


def cost_with(*edits, **overrides):
    mapping = copy.deepcopy(LEGAL)
    for path, value in edits:
        *parents, key = path.split(".")
        (mapping[parents[0]] if parents else mapping)[key] = value
    return evaluate(Gemm(64, 64, 64), load_hardware("systolic-16x16", overrides), Mapping.from_json(mapping))


def test_keeping_an_operand_saves_its_reloads():
    def reads(cost):
        return [cost.counts["dram"][tensor]["reads"] // (64 * 64) for tensor in "ab"]

    assert reads(cost_with()) == [1, 2]
    assert reads(cost_with(("keep.sram", ["c"]))) == [4, 2]
    all_inside = ("loops.dram", []), ("loops.sram", [["m", 2], ["n", 4], ["k", 2]])
    assert reads(cost_with(*all_inside, ("keep.sram", ["a", "b", "c"]))) == [1, 1]


def test_the_manuals_mapping_is_the_solvers(checkout):
    text = (checkout / "docs/mapping-generated.md").read_text(encoding="utf-8")
    mapping = Mapping.from_json(json.loads(text.split("```json")[1].split("```")[0]))
    shape, hw = Gemm(197, 768, 768), load_hardware("systolic-16x16")
    assert evaluate(shape, hw, mapping) == solve(shape, hw).cost


def test_energies_can_be_overridden():
    free = dict.fromkeys(("dram_pj", "scratchpad_pj", "accumulator_pj", "register_pj"), 0)
    assert cost_with(**free, mac_pj=2).energy_pj == 2 * 64**3


@pytest.mark.parametrize(
    ("path", "value", "rule"),
    [
        ("dataflow", None, "dataflow must be one of"),
        ("loops.dram", [["m", 2], ["n", 3]], "cover n in 4 trips, not 3"),
        ("loops.dram", [["m", 2], ["n", 4], ["x", 1]], "may name m, n and k"),
        ("loops.dram", [["m", 2], ["n", 4], ["k", 2]], "not at both"),
        ("loops.spatial", {"n": 32, "k": 16}, "spatial n is at most 16"),
        ("loops.spatial", {"m": 2, "n": 16, "k": 16}, "spatial m is at most 1"),
        ("keep.sram", ["a"], "sums stay on chip"),
        ("keep.rf", ["a"], "keep.rf"),
        ("split_bytes", {"a": 100, "b": 262044}, "multiple of 32768"),
        ("block", {"rows": 1}, "only a convolution"),
    ],
)
def test_an_illegal_mapping_names_its_rule(path, value, rule):
    with pytest.raises(InputError, match=rule):
        cost_with((path, value))


def test_a_mapping_too_large_names_the_buffer():
    with pytest.raises(InputError, match="512 sums, and the accumulator holds 256"):
        cost_with(accumulator_kib=1)
    with pytest.raises(InputError, match="a needs 2,048 bytes of scratchpad, and the split gives it 1,024"):
        cost_with(("split_bytes", {"a": 1024, "b": 7168}), scratchpad_kib=8)
