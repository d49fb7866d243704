import subprocess
from pathlib import Path

import numpy as np
import pytest
from amaranth import Module
from amaranth.back import verilog
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from ml_dtypes import bfloat16, finfo

from gridfold.arch.formats import FLOAT_ADD, FLOAT_IDENTITY, FLOAT_MULTIPLY
from gridfold.rtl.floats import FloatAdder, FloatMultiplier, float_maximum, widen_bf16, widen_fp16
from gridfold.tb.verilate import executable

PAIRS = 1_000_000
HALVES = {"fp16": (np.float16, widen_fp16), "bf16": (bfloat16, widen_bf16)}
TYPES = {"fp32": np.float32} | {name: dtype for name, (dtype, _) in HALVES.items()}
INPUTS = ("valid", "a", "b")
# Each output, and the rising edges that its inputs must see. The bench looks after one at least.
EDGES = {"sum": FLOAT_ADD, "maximum": 1, "gated": 1}
EDGES |= {f"{name}_product": FLOAT_MULTIPLY for name in TYPES} | {f"{name}_widened": 1 for name in HALVES}


class Operators(wiring.Component):
    """Every operator, on the same operands."""

    inputs: In(data.StructLayout(dict.fromkeys(INPUTS, 32)))
    outputs: Out(data.StructLayout(dict.fromkeys(EDGES, 32)))

    def elaborate(self, platform):
        m = Module()
        a, b, outputs = self.inputs.a, self.inputs.b, self.outputs
        m.submodules.adder = adder = FloatAdder()
        m.d.comb += [adder.a.eq(a), adder.b.eq(b), outputs.sum.eq(adder.sum)]
        m.d.comb += outputs.maximum.eq(float_maximum(m, a, b))
        for name in TYPES:
            m.submodules[name] = multiplier = FloatMultiplier()
            x, y = (HALVES[name][1](m, word[:16]) if name in HALVES else word for word in (a, b))
            m.d.comb += [multiplier.valid.eq(self.inputs.valid), multiplier.a.eq(x), multiplier.b.eq(y)]
            m.d.comb += outputs[f"{name}_product"].eq(multiplier.product)
            m.d.comb += (
                outputs[f"{name}_widened"].eq(x) if name in HALVES else outputs.gated.eq(multiplier.gated)
            )
        return m


@pytest.fixture(scope="module")
def stream():
    """Runs operands through Verilator, one pair a cycle, and reads each output at exactly its latency."""
    files = {
        "operators.v": verilog.convert(Operators(), name="operators", emit_src=False),
        "bench.cpp": Path(__file__).with_name("floats_bench.cpp").read_text(encoding="utf-8"),
    }
    program = executable(files, "operators")

    def run(a, b, valid=1):
        records = np.zeros((len(a) + max(EDGES.values()), len(INPUTS)), np.uint32)
        records[: len(a)] = np.column_stack(np.broadcast_arrays(valid, bits(a), bits(b)))
        done = subprocess.run([program], input=records.tobytes(), capture_output=True, check=True)
        columns = np.frombuffer(done.stdout, np.uint32).reshape(len(records), len(EDGES)).T
        return {
            name: column[EDGES[name] - 1 :][: len(a)] for name, column in zip(EDGES, columns, strict=True)
        }

    return run


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def bits(floats):
    return floats.view(f"u{floats.itemsize}")


def assemble(dtype, sign, exponent, fraction):
    info = finfo(dtype)
    return ((sign << info.nexp | exponent) << info.nmant | fraction).astype(f"u{info.bits // 8}").view(dtype)


def corner_pairs(dtype):
    """Both signs of: the ends and the middle of the exponents, with fractions at their ends and middle."""
    info = finfo(dtype)
    top, half = 2**info.nexp - 1, 2 ** (info.nmant - 1)
    bias = top // 2
    offsets = (0, 1, 2, *range(info.nmant - 1, info.nmant + 5), bias // 2, bias // 2 + 1)
    exponents = {base + way * offset for base in (0, bias, top) for way in (1, -1) for offset in offsets}
    fractions = (0, 1, 2, 3, half - 1, half, half + 1, 2 * half - 2, 2 * half - 1)
    fields = np.meshgrid([0, 1], sorted(exponents & set(range(top + 1))), fractions)
    corners = assemble(dtype, *fields).ravel()
    return np.repeat(corners, len(corners)), np.tile(corners, len(corners))


def random_pairs(dtype, count=PAIRS):
    """Uniform bits would hardly ever cancel or tie, so the second operand is drawn to suit the first."""
    rng, info = np.random.default_rng(754), finfo(dtype)
    top, ones = 2**info.nexp - 1, 2**info.nmant - 1

    def below(limit):
        return rng.integers(0, limit, count)

    def one_of(*choices):
        return np.choose(below(len(choices)), choices)

    def fraction():
        dense, cut = below(ones + 1), below(info.nmant + 1)
        return one_of(dense, dense >> cut, dense >> cut << cut, dense | ones >> cut, 1 << cut & ones)

    a_exponent, a_fraction = one_of(below(top + 1), below(top + 1), 0, below(4), top - below(4)), fraction()
    near, within_reach = below(3) - 1, below(2 * info.nmant + 9) - info.nmant - 4
    product_underflows = top // 2 - a_exponent - below(info.nmant + 5) + 2
    product_overflows = top // 2 + top - a_exponent + near - 1
    exponents = (a_exponent + near, a_exponent + within_reach, product_underflows, product_overflows)
    b_exponent = one_of(below(top + 1), a_exponent, *exponents).clip(0, top)
    b_fraction = one_of(fraction(), fraction(), a_fraction ^ below(ones + 1) >> below(info.nmant + 1))
    a, b = (
        assemble(dtype, below(2), a_exponent, a_fraction),
        assemble(dtype, below(2), b_exponent, b_fraction),
    )
    swapped = below(2) == 1
    return np.where(swapped, b, a), np.where(swapped, a, b)


def assert_same(got, expected, *operands, quiet=True):
    """Bit for bit, but any NaN will do for a NaN, so long as it is `quiet`."""
    is_nan = got & 0x7FC0_0000 == 0x7FC0_0000 if quiet else np.isnan(got.view(np.float32))
    wrong = np.flatnonzero(np.where(np.isnan(expected), ~is_nan, got != bits(expected)))
    shown = [[hex(bits(column)[index]) for column in (*operands, got, expected)] for index in wrong[:5]]
    assert not shown, f"{len(wrong)} differ; the rows are operands, result, expected"


both_sets = pytest.mark.parametrize("pairs", [corner_pairs, random_pairs])


@both_sets
@pytest.mark.parametrize("name", TYPES)
def test_multiply(stream, name, pairs):
    a, b = pairs(TYPES[name])
    assert_same(stream(a, b)[f"{name}_product"], a.astype(np.float32) * b.astype(np.float32), a, b)


@both_sets
def test_add(stream, pairs):
    a, b = pairs(np.float32)
    assert_same(stream(a, b)["sum"], a + b, a, b)


@both_sets
def test_maximum(stream, pairs):
    a, b = pairs(np.float32)
    # numpy leaves the sign of max(-0, +0) to the processor.
    expected = np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))
    assert_same(stream(a, b)["maximum"], expected, a, b)


@pytest.mark.parametrize("name", HALVES)
def test_widening_every_pattern(stream, name):
    halves = np.arange(2**16, dtype=np.uint16).view(TYPES[name])
    assert_same(stream(halves, halves)[f"{name}_widened"], halves.astype(np.float32), halves, quiet=False)


@pytest.mark.parametrize("operation", [np.add, np.multiply])
def test_random_pairs_make_the_hard_cases_common(operation):
    a, b = random_pairs(np.float32)
    result, wide = operation(a, b), operation(a, b, dtype=np.float64)
    neighbour = np.nextafter(result, np.where(wide > result, np.inf, -np.inf).astype(np.float32))
    cases = {
        "tie": np.isfinite(result) & (wide - result == neighbour - wide),
        "subnormal": (result != 0) & (abs(result) < finfo(np.float32).tiny),
        "overflow": np.isinf(result) & np.isfinite(wide),
    }
    if operation is np.add:
        cases["cancellation"] = abs(wide) < abs(a) / 256
    else:
        cases["underflow"] = (result == 0) & (wide != 0)
    assert not {name: found.sum() for name, found in cases.items() if found.sum() < 2000}


def test_idle_cycles_give_the_identity_and_zeros_are_gated(stream):
    a, b = corner_pairs(np.float32)
    rng = np.random.default_rng(1)
    # Shuffled, so that the operand registers hold every kind of stale value.
    a, b, valid = rng.permutation(a), rng.permutation(b), rng.random(len(a)) < 0.7
    got = stream(a, b, valid)
    assert_same(got["fp32_product"], np.where(valid, a * b, np.uint32(FLOAT_IDENTITY).view(np.float32)), a, b)
    assert np.array_equal(got["gated"], valid & ((a == 0) | (b == 0)))


def test_the_one_multiplier_reads_registers_that_hold_still_when_gated():
    multiplier = FloatMultiplier()
    assert verilog.convert(FloatMultiplier(), emit_src=False, strip_internal_attrs=True).count(" * ") == 1

    async def bench(context):
        async def operands_after(valid, a, b):
            context.set(multiplier.valid, valid)
            context.set(multiplier.a, int(bits(np.float32(a))))
            context.set(multiplier.b, int(bits(np.float32(b))))
            await context.tick()
            return [context.get(held) for held in multiplier.operands]

        loaded = await operands_after(1, 1.5, 1.25)
        assert loaded == [0xC0_0000, 0xA0_0000]
        for still in [(1, 0.0, 7), (1, 7, -0.0), (1, -0.0, np.inf), (1, np.nan, 0.0), (0, 7, 7)]:
            assert await operands_after(*still) == loaded
        assert await operands_after(1, 7, -1) == [0xE0_0000, 0x80_0000]

    simulator = Simulator(multiplier)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
