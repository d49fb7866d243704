"""The user's own multiplier."""

import gc

import numpy as np
import pytest

import gridfold
from gridfold import pe
from gridfold.golden.inexact import OPERANDS

SMALL = {"scratchpad_kib": 2, "accumulator_kib": 1, "dtype": "int8", "bus_bits": 32}
SET = [f"--set={key}={value}" for key, value in SMALL.items()]
# Its operands cannot trade places unnoticed.
LOPSIDED = """
from amaranth import Module, signed
from amaranth.lib.wiring import Component, In, Out

class Lopsided(Component):
    latency, energy_pj = 0, 0.1
    model = staticmethod(lambda a, b: a * b + a)
    a: In(signed(9))
    b: In(signed(9))
    product: Out(signed(18))

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.product.eq(self.model(self.a, self.b))
        return m
"""


@pytest.fixture(scope="module")
def example(checkout):
    return checkout / "examples/truncated_multiplier.py"


def test_the_example_is_close_and_unbiased(example):
    products = pe.load(f"{example}:Truncated").products
    errors = products - np.outer(OPERANDS, OPERANDS)
    assert 0 < abs(errors).max() < 40
    assert abs(errors.mean()) < 0.5


@pytest.mark.parametrize("hw", ["systolic-2x2", "mavec-4x4"])
def test_every_flow_equals_the_model_and_reports_its_error(tmp_path, hw):
    (file := tmp_path / "lopsided.py").write_text(LOPSIDED)
    runs = [("gemm:9x7x23", {}), ("conv:c=3,h=5,w=6,k=4,r=3,s=2,pad=1", {})]
    if hw.startswith("systolic"):
        runs = [(workload, {"dataflow": flow}) for workload, _ in runs for flow in ("os", "ws", "is")]
    with gridfold.Accelerator(hw, overrides=SMALL, pe=f"{file}:Lopsided") as accelerator:
        for workload, options in [*runs, ("conv:c=3,h=5,w=6,k=3,r=2,s=2,groups=3", {})]:
            result = accelerator.run(workload, **options)
            assert not result.faults
            assert result.measured.cycles == result.predicted.cycles
            error = result["layers"][0]["arithmetic_error"]
            assert 0 < error["rms"] < error["exact_rms"] / 10


def test_the_example_passes_and_a_model_that_differs_from_it_fails(cli, example, tmp_path):
    assert cli("run", "gemm:9x9x9", "--hw", "systolic-2x2", *SET, "--pe", f"{example}:Truncated").status == 0
    (file := tmp_path / "wrong.py").write_text(example.read_text().replace("+ MEAN_LOSS", "+ MEAN_LOSS + 1"))
    run = cli("run", "gemm:4x4x4", "--hw", "systolic-2x2", *SET, "--pe", f"{file}:Truncated")
    assert run.status == 1
    assert "output mismatch" in run.err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class Truncated", "class Other", "defines no Truncated"),
        ("latency = 1", "latency = 9", "multiplier_stages"),
        ("energy_pj = ", "energy = ", "energy_pj"),
        ("import Any", "import", "SyntaxError"),
        ("+ MEAN_LOSS", "* 0.5", "integers"),
        ('"b": In(signed(9))', '"b": In(8)', "port b"),
        ("return m", "raise KeyError('no')", "KeyError"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(cli, example, tmp_path, recwarn, old, new, cause):
    (file := tmp_path / "bad.py").write_text(example.read_text().replace(old, new))
    run = cli("run", "gemm:4x4x4", "--hw", "systolic-2x2", *SET, "--pe", f"{file}:Truncated")
    assert run.status == 2
    assert cause in run.err
    gc.collect()
    assert not recwarn


def test_a_sweep_prices_it_and_confirms_with_it(example):
    keys = {"vary": {"dram_pj": [100]}, "overrides": SMALL, "jobs": 1}
    (exact,) = gridfold.sweep("gemm:9x9x9", "systolic-2x2", **keys).points
    (own,) = gridfold.sweep("gemm:9x9x9", "systolic-2x2", **keys, confirm=1, pe=f"{example}:Truncated").points
    assert own.cycles == own.measured.cycles == exact.cycles + 1
    assert own.energy_pj == pytest.approx(exact.energy_pj - 9**3 * 0.025)
    assert not own.measured.faults
    assert 0 < own.measured.arithmetic_error < 0.01


def test_neither_a_description_nor_a_float_build_takes_it(cli, example):
    assert cli("map", "gemm:4x4x4", "--set", f"pe={example}:Truncated").status == 2
    assert "has floats" in cli("run", "gemm:4x4x4", "--hw", "mavec-4x4", "--pe", f"{example}:Truncated").err
