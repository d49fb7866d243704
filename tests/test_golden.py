import itertools

import numpy as np
import pytest

from gridfold.golden import reference as golden
from gridfold.workload.errors import InputError
from gridfold.workload.setting import Pool, Setting
from gridfold.workload.shapes import Conv, Gemm


def operands(shape, rng):
    return [rng.integers(-128, 128, size, np.int8) for size in list(shape.tensors.values())[:2]]


def random_conv(rng):
    def draw(low, high, count=None):
        values = rng.integers(low, high + 1, count)
        return tuple(values.tolist()) if count else int(values)

    while True:
        groups = draw(1, 3)
        sizes = {"n": draw(1, 2), "c": groups * draw(1, 3), "k": groups * draw(1, 3), "groups": groups}
        sizes |= dict(zip("hwrs", draw(1, 7, 2) + draw(1, 4, 2), strict=True))
        try:
            return Conv(**sizes, stride=draw(1, 3, 2), dilation=draw(1, 3, 2), pad=draw(0, 4, 4))
        except InputError:
            continue


def seven_loops(shape, x, w):
    y = np.zeros(shape.tensors["y"], np.int64)
    for n, k, p, q, c, r, s in itertools.product(*map(range, y.shape + w.shape[1:])):
        row = p * shape.stride[0] + r * shape.dilation[0] - shape.pad[0]
        column = q * shape.stride[1] + s * shape.dilation[1] - shape.pad[1]
        if 0 <= row < shape.h and 0 <= column < shape.w:
            channel = k // (shape.k // shape.groups) * w.shape[1] + c
            y[n, k, p, q] += int(x[n, channel, row, column]) * int(w[k, c, r, s])
    return y


@pytest.mark.parametrize("seed", range(40))
def test_convolution_equals_its_seven_loops(seed):
    rng = np.random.default_rng(seed)
    shape = random_conv(rng)
    x, w = operands(shape, rng)
    np.testing.assert_array_equal(golden.reference(shape, x, w), seven_loops(shape, x, w), strict=True)


def test_gemm_equals_the_integer_product_across_blocks(monkeypatch):
    monkeypatch.setattr(golden, "BLOCK", 8)
    shape = Gemm(17, 9, 31)
    a, b = operands(shape, np.random.default_rng(0))
    np.testing.assert_array_equal(golden.reference(shape, a, b), a.astype(np.int64) @ b, strict=True)


def test_sums_past_32_bits_stay_exact():
    k = 2**18 + 1
    a = np.full((1, k), -127, np.int8)
    assert golden.reference(Gemm(1, 1, k), a, a.T).item() == 127 * 127 * k


def test_padding_takes_no_memory():
    shape = Conv(c=1, h=1, w=1, k=1, r=1, s=1, pad=(10**9,) * 4, stride=(10**9,) * 2)
    three = np.full((1, 1, 1, 1), 3, np.int8)
    assert golden.reference(shape, three, three).ravel().tolist() == [0, 0, 0, 0, 9, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "outputs"), [(3, 3, 0, 4), (3, 2, 1, 7), (1, 4, 0, 4), (2, 3, 1, 5)]
)
def test_needed_macs_are_those_that_a_pool_reads(kernel, stride, pad, outputs):
    pool = Pool(kind="max", kernel=(kernel, 1), stride=(stride, 1), pad=(pad, 0), outputs=(outputs, 1))
    shape = Conv(c=2, h=14, w=1, k=5, r=1, s=1, setting=Setting(post=True, pool=pool))
    read = {window * stride - pad + tap for window in range(outputs) for tap in range(kernel)}
    assert shape.needed_macs == 10 * len(read & set(range(14)))
