import random
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

from gridfold.golden import ordered
from gridfold.golden.ordered import float64_misses, ordered_sums
from gridfold.tb.verify.shapes import random_shape
from gridfold.workload.shapes import Conv, Gemm

pytestmark = pytest.mark.filterwarnings("error")
DTYPES = (np.float32, np.float16, bfloat16)
KINDS = ("ordinary", "tiny", "huge", "special")
LARGEST = np.finfo(np.float32).max


def operands(rng, shape, dtype, kind):
    generator, info = np.random.default_rng(rng.getrandbits(32)), finfo(dtype)
    # Products near FP32's underflow or overflow, or as near as the format allows.
    scale = {"tiny": max(2.0**-73, float(info.tiny)), "huge": min(2.0**63.5, float(info.max) / 8)}.get(
        kind, 1
    )
    specials = [
        0.0,
        -0.0,
        0.0,
        -0.0,
        np.inf,
        -np.inf,
        np.nan,
        float(info.max),
        float(info.smallest_subnormal),
    ]
    for size in list(shape.tensors.values())[:2]:
        values = generator.standard_normal(size) * scale
        if kind == "special":
            values = np.where(generator.random(size) < 0.1, generator.choice(specials, size), values)
        yield values.astype(dtype)


def reduction_length(shape):
    return shape.macs // int(np.prod(list(shape.tensors.values())[2]))


def random_order(rng, shape):
    def cut(items):
        edges = sorted(rng.sample(range(1, len(items)), rng.randrange(min(len(items), 8))))
        return [items[start:stop] for start, stop in zip([0, *edges], [*edges, None], strict=True)]

    depth = reduction_length(shape)
    return cut(cut(rng.sample(range(depth), depth)))


def factors(shape, a, b, output, index):
    if isinstance(shape, Gemm):
        return a[output[0], index], b[index, output[1]]
    (n, k, p, q), (c, r, s) = output, np.unravel_index(index, b.shape[1:])
    row = p * shape.stride[0] + r * shape.dilation[0] - shape.pad[0]
    column = q * shape.stride[1] + s * shape.dilation[1] - shape.pad[1]
    channel = k // (shape.k // shape.groups) * b.shape[1] + c
    inside = 0 <= row < shape.h and 0 <= column < shape.w
    return a[n, channel, row, column] if inside else 0.0, b[k, c, r, s]


def one_by_one(terms):
    total, *rest = terms
    for term in rest:
        total = total + term
    return total


def scalar_loop(shape, a, b, order):
    def term(output, index):
        x, y = factors(shape, a, b, output, index)
        return np.float32(x) * np.float32(y)

    result = np.empty(list(shape.tensors.values())[2], np.float32)
    with np.errstate(all="ignore"):
        for output in np.ndindex(result.shape):
            result[output] = one_by_one(
                one_by_one(one_by_one(term(output, index) for index in chain) for chain in chains)
                for chains in order
            )
    return result


def canonical_bits(floats):
    return np.where(np.isnan(floats), np.float32(np.nan), floats).view(np.uint32)


@pytest.fixture(params=["whole", "in small blocks"])
def blocking(request, monkeypatch):
    if request.param != "whole":
        for name, size in {"BLOCK_OUTPUTS": 24, "BLOCK_COLUMNS": 7, "BLOCK_OPERANDS": 200}.items():
            monkeypatch.setattr(ordered, name, size)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_both_checks_agree_with_a_scalar_loop(blocking, dtype, kind):
    rng = random.Random(f"{dtype.__name__} {kind}")
    for _ in range(20):
        shape = random_shape(rng, max_macs=4000)
        (a, b), order = operands(rng, shape, dtype, kind), random_order(rng, shape)
        expected, got = scalar_loop(shape, a, b, order), ordered_sums(shape, a, b, order)
        assert got.dtype == np.float32
        assert np.array_equal(canonical_bits(got), canonical_bits(expected)), shape
        assert not float64_misses(shape, a, b, expected).any(), shape


@pytest.mark.parametrize("change", [-1, 1], ids=["dropped", "doubled"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_float64_finds_exactly_the_output_with_a_wrong_term(blocking, dtype, change):
    rng = random.Random(change)
    for _ in range(25):
        shape = random_shape(rng, max_macs=20_000)
        a, b = operands(rng, shape, dtype, "ordinary")
        result = ordered_sums(shape, a, b, random_order(rng, shape))
        output = tuple(map(rng.randrange, result.shape))
        pairs = (factors(shape, a, b, output, index) for index in range(reduction_length(shape)))
        # A term of middling size. There is none in a window that is all padding.
        if terms := sorted((float(x) * float(y) for x, y in pairs if x and y), key=abs):
            result[output] += change * terms[len(terms) // 2]
            assert np.argwhere(float64_misses(shape, a, b, result)).tolist() == [list(output)], shape


def dot(a, b):
    return Gemm(1, 1, len(a)), np.array([a], np.float32), np.array([b], np.float32).T


@pytest.mark.parametrize(
    ("a", "b", "possible"),
    [
        ([1, 2], [3, 4], [11]),
        ([0, 0], [1, 1], [0]),
        ([LARGEST, LARGEST, -LARGEST], [1, 1, 1], [LARGEST, np.inf, -np.inf, np.nan]),
        ([LARGEST, 11], [-2, 1], [-np.inf]),
        ([LARGEST, LARGEST], [2, -2], [np.nan, np.inf, -np.inf, 0, 11]),
        ([np.inf, 11], [1, 1], [np.inf]),
        ([np.inf, LARGEST], [1, -2], [np.inf, np.nan]),
        ([np.inf, np.inf], [1, -1], [np.nan]),
        ([np.inf, 11], [0, 1], [np.nan]),
        ([np.nan, 11], [1, 1], [np.nan]),
    ],
)
def test_float64_allows_infinity_and_nan_only_where_they_can_arise(a, b, possible):
    candidates = np.array([0, 11, LARGEST, np.inf, -np.inf, np.nan], np.float32)
    allowed = [value for value in candidates if not float64_misses(*dot(a, b), value.reshape(1, 1)).item()]
    assert {str(value) for value in allowed} == {str(np.float32(value)) for value in possible}


def test_float64_allows_the_worst_rounding():
    # Each tie rounds down to 1, and each tiny product to 0.
    for a, b, worst in [([1] + [2.0**-24] * 999, [1] * 1000, 1), ([2.0**-75] * 1000, [2.0**-75] * 1000, 0)]:
        result = ordered_sums(*dot(a, b), [[range(1000)]])
        assert result.item() == worst
        assert not float64_misses(*dot(a, b), result).item()


def test_a_sum_starts_from_its_first_product_and_skips_empty_parts():
    assert np.signbit(ordered_sums(*dot([-1, 1], [0, -0.0]), [[], [[], [1], [0]], [[]]]).item())


@pytest.mark.parametrize("order", [[[[0]]], [[[0, 1], [1]]], [[[0, 2]]], []])
def test_an_order_must_hold_each_index_once(order):
    with pytest.raises(ValueError, match="each index"):
        ordered_sums(*dot([1, 2], [3, 4]), order)


def test_windows_are_gathered_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr(ordered, "BLOCK_OPERANDS", 2**17)
    shape = Conv(c=2, h=160, w=160, k=1, r=11, s=11)
    a, b = operands(random.Random(1), shape, np.float32, "ordinary")
    buffer_size = np.getbufsize()
    tracemalloc.start()
    misses = float64_misses(shape, a, b, ordered_sums(shape, a, b, [[range(reduction_length(shape))]]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not misses.any()
    assert peak < shape.macs  # All the windows at once would be four bytes for each.
    assert np.getbufsize() == buffer_size
