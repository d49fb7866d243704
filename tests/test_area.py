import json
from pathlib import Path

import pytest

from gridfold.arch import area_fit
from gridfold.arch.area import area_mm2, priced
from gridfold.arch.hardware import load_hardware

COUNTS = [json.loads(line) for line in (Path(__file__).parent / "data/yosys_counts.jsonl").open()]


def test_the_stated_error_is_that_on_the_builds_held_out():
    errors = [
        abs(area_mm2(load_hardware(row["hw"], row["keys"])) / priced(row["transistors"], row["ram_bits"]) - 1)
        for row in COUNTS
        if row["held_out"]
    ]
    assert len(errors) == area_fit.HELD_OUT
    assert sum(errors) / len(errors) == pytest.approx(area_fit.MEAN_ERROR, abs=0.001)
    assert max(errors) <= area_fit.WORST_ERROR


@pytest.mark.parametrize("hw", ["systolic-8x8", "mavec-8x8"])
@pytest.mark.parametrize(
    ("key", "less", "more"),
    [
        ("rows", 8, 12),
        ("cols", 8, 12),
        ("scratchpad_kib", 64, 65),
        ("accumulator_kib", 16, 32),
        ("bus_bits", 64, 128),
        ("dtype", "int8", "fp32"),
    ],
)
def test_more_hardware_takes_more_area(hw, key, less, more):
    assert area_mm2(load_hardware(hw, {key: less})) < area_mm2(load_hardware(hw, {key: more}))


def test_model_only_hardware_pays_for_each_instance_of_a_level():
    small, large = (area_mm2(load_hardware("eyeriss-like", {"rf.words": words})) for words in (100, 101))
    assert large - small == pytest.approx(priced(0, 256 * 8))
