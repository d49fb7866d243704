"""The solver's optima on model-only hardware, against exhaustive searches."""

import json
import random
from itertools import islice
from pathlib import Path

import pytest
from modelled_cases import divides_evenly, every_mapping, random_conv, random_gemm, random_hardware

from gridfold.arch.hardware import load_hardware
from gridfold.mapping.cost import OBJECTIVES, score
from gridfold.mapping.solve import evaluate, solve
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import MAX_EXTENT, Conv, Gemm

ROWS = [json.loads(line) for line in (Path(__file__).parent / "data/llm_prefill_optima.jsonl").open()]


def edp(solution):
    assert solution.optimal
    return solution.cost.energy_pj * solution.cost.cycles


@pytest.mark.parametrize("preset", sorted({row["hw"] for row in ROWS}))
def test_the_llm_table(preset):
    hw, rows = load_hardware(preset), [row for row in ROWS if row["hw"] == preset]
    assert len(rows) == 48
    for row in rows:
        shape, reference = Gemm(**row["shape"]), row["energy_pj"] * row["cycles"]
        even = solve(shape, hw, divisors_only=True)
        assert divides_evenly(shape, even.mapping)
        assert edp(even) == pytest.approx(reference, rel=1e-12)
        assert edp(solve(shape, hw)) <= reference * (1 + 1e-12)


def test_primes_map_as_well_as_the_next_power_of_two():
    hw = load_hardware("gemmini-like")
    assert edp(solve(Gemm(1009, 1013, 1019), hw)) < edp(solve(Gemm(1024, 1024, 1024), hw, divisors_only=True))


def listable_case(rng, kind, most):
    while True:
        shape = random_gemm(rng, 7) if kind == "gemm" else random_conv(rng, 5, axes=rng.randint(3, 4))
        hw = random_hardware(rng, room=(3, 24), restrict_keeps=rng.choice([0.2, 0.8]))
        mappings = list(islice(every_mapping(shape, hw), most + 1))
        if most // 8 < len(mappings) <= most:
            return shape, hw, mappings


def check_against_brute_force(shape, hw, mappings):
    legal = []
    for mapping in mappings:
        try:
            legal.append((evaluate(shape, hw, mapping), divides_evenly(shape, mapping)))
        except InputError:
            continue
    if not legal:
        with pytest.raises(InputError, match="no legal mapping"):
            solve(shape, hw)
        return
    for divisors_only in (False, True):
        costs = [cost for cost, even in legal if even or not divisors_only]
        for objective in OBJECTIVES:
            best = solve(shape, hw, objective=objective, divisors_only=divisors_only)
            found, *values = (score(objective, cost.energy_pj, cost.cycles) for cost in [best.cost, *costs])
            assert best.optimal
            assert found == pytest.approx(min(values), rel=1e-11), (shape, hw, objective, divisors_only)
            assert divides_evenly(shape, best.mapping) or not divisors_only
            ties = [cost for cost, value in zip(costs, values, strict=True) if value <= found * (1 + 1e-14)]
            assert edp(best) <= min(cost.energy_pj * cost.cycles for cost in ties) * (1 + 1e-11)


@pytest.mark.parametrize("kind", ["gemm", "conv"])
@pytest.mark.parametrize("seed", range(20))
def test_the_optimum_equals_that_of_brute_force(kind, seed):
    check_against_brute_force(*listable_case(random.Random(seed), kind, most=4000))


def test_a_pointwise_convolution_costs_what_its_gemm_does():
    hw, conv = load_hardware("eyeriss-like"), Conv(n=2, c=96, h=28, w=28, k=160, r=1, s=1)
    as_gemm = solve(Gemm(2 * 28 * 28, 160, 96), hw, divisors_only=True)
    assert edp(solve(conv, hw, divisors_only=True)) == pytest.approx(edp(as_gemm), rel=1e-12)


def test_the_longest_axis_maps():
    best = solve(Gemm(MAX_EXTENT, 3, 5), load_hardware("eyeriss-like"))
    assert best.optimal
    assert best.cost.counts["dram"]["a"]["reads"] == MAX_EXTENT * 5


def test_a_stopped_search_gives_a_legal_mapping_and_a_true_gap():
    shape, hw = Conv(c=64, h=56, w=56, k=64, r=3, s=3), load_hardware("eyeriss-like")
    stopped = solve(shape, hw, time_limit=0)
    value = stopped.cost.energy_pj * stopped.cost.cycles
    assert not stopped.optimal
    assert 0 < value * (1 - stopped.gap) <= edp(solve(shape, hw)) <= value


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"rf.must_keep": ["a", "b", "c"]}, "rf needs 3 words to keep a, b, c, 2 more than its 1"),
        ({"dram.words": 100}, "dram needs 192 words to keep a, b, c, 92 more than its 100"),
    ],
)
def test_no_legal_mapping_names_the_constraint_and_the_shortfall(overrides, message):
    with pytest.raises(InputError, match=f"no legal mapping of gemm:8x8x8 onto gemmini-like: .*{message}"):
        solve(Gemm(8, 8, 8), load_hardware("gemmini-like", overrides))
