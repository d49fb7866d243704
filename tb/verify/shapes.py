"""Seeded random shapes: any at all, those of a family that is known to break accelerators, and settings."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

from gridfold.arch.formats import SUM_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import MOST_STACKED, TILE
from gridfold.arch.timing import BURST_BEATS
from gridfold.workload.errors import InputError
from gridfold.workload.setting import Pool, Setting, Strides, WeightStrides
from gridfold.workload.shapes import Conv, Gemm, Shape

SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 11, 13, 16, 17, 23, 31, 32, 37, 48, 61, 64, 97, 131)


def random_shape(rng: Random, max_macs: int = 300_000) -> Shape:
    def draw() -> Shape:
        if rng.random() >= 0.4:
            return _random_conv(rng)
        m, n, k = rng.choices(SIZES, k=3)
        return Gemm(m, n, k)

    return _within(draw, max_macs)


def _within(draw: Callable[[], Shape], max_macs: int) -> Shape:
    while True:
        with suppress(InputError):  # The kernel did not fit the image.
            if (shape := draw()).macs <= max_macs:
                return shape


def _random_conv(rng: Random) -> Conv:
    def several(choices: tuple[int, ...], count: int) -> Any:
        return tuple(rng.choices(choices, k=count))

    groups = rng.choice((1, 1, 1, 2, 3, 7))
    depthwise = groups > 1 and rng.random() < 0.4
    pointwise = rng.random() < 0.15
    return Conv(
        n=rng.choice((1, 1, 2, 3, 5)),
        c=groups * (1 if depthwise else rng.choice(SIZES[:16])),
        k=groups * (rng.choice((1, 2)) if depthwise else rng.choice(SIZES[:16])),
        h=rng.choice(SIZES[:13]),
        w=rng.choice(SIZES[:13]),
        r=1 if pointwise else rng.choice((1, 2, 3, 3, 4, 5, 7)),
        s=1 if pointwise else rng.choice((1, 2, 3, 3, 4, 6, 7)),
        stride=several((1, 1, 1, 2, 2, 3, 4), 2),
        dilation=several((1, 1, 1, 2, 3), 2),
        pad=several((0, 1, 1, 2, 3, 6), 4) if rng.random() < 0.6 else (0, 0, 0, 0),
        groups=groups,
    )


def _any(rng: Random, hw: Generated, max_macs: int) -> Shape:
    return random_shape(rng, max_macs)


def _depthwise(rng: Random, hw: Generated, max_macs: int) -> Shape:
    channels = rng.choice((2, 2, 3, 4, max(hw.cols, 2), hw.cols + 1))
    return _within(lambda: replace(_random_conv(rng), c=channels, k=channels, groups=channels), max_macs)


def _edge_tiles(rng: Random, hw: Generated, max_macs: int) -> Shape:
    m, n, k = (rng.choice((hw.rows, hw.cols)) * rng.choice((1, 1, 2)) + rng.choice((-1, 1)) for _ in range(3))
    return Gemm(max(m, 1), max(n, 1), max(k, 1))


def _idle_rows(rng: Random, hw: Generated, max_macs: int) -> Shape:
    m, n, k = (rng.randint(1, max(min(hw.rows, hw.cols) - 1, 1)) for _ in range(3))
    return Gemm(m, n, k)


def _few_channels(rng: Random, hw: Generated, max_macs: int) -> Shape:
    most = min(max(hw.cols - 1, 1), 3)
    return _within(
        lambda: replace(_random_conv(rng), c=rng.randint(1, most), k=rng.randint(1, hw.cols), groups=1),
        max_macs,
    )


def _long_padded_rows(rng: Random, hw: Generated, max_macs: int) -> Shape:
    channels = max(hw.bus_bytes // hw.format.bytes + rng.choice((-1, 0, 1)), 1)
    width = BURST_BEATS + 2 + rng.randrange(8)
    pad = (rng.randint(0, 1), rng.randint(1, 2), rng.randint(0, 1), rng.randint(1, 2))
    return Conv(c=channels, h=rng.randint(1, 2), w=width, k=1, r=1, s=rng.randint(1, 3), pad=pad)


def _long_output_rows(rng: Random, hw: Generated, max_macs: int) -> Shape:
    """Wherever they start, the sums fill one whole burst."""
    sums, n = 2 * BURST_BEATS * hw.bus_bytes // SUM_BYTES, rng.randint(1, 2 * hw.cols)
    return Gemm(sums // n + rng.randint(1, 4), n, 1)


def _wide_kernels(rng: Random, hw: Generated, max_macs: int) -> Shape:
    """Up to the longest row of taps that a shift holds, and a little more."""

    def draw() -> Conv:
        taps, channels, rows = rng.randint(TILE // 2, TILE + 2), rng.randint(1, 4), rng.randint(1, 2)
        groups, width = rng.choice((1, 1, 1, channels)), taps + rng.randrange(6)
        return Conv(c=channels, h=2, w=width, k=groups * rng.randint(1, 2), r=rows, s=taps, groups=groups)

    return _within(draw, max_macs)


def _few_filters(rng: Random, hw: Generated, max_macs: int) -> Shape:
    """Tall kernels that step by one row, which MAVeC can stack."""
    is_depthwise = rng.random() < 0.5

    def draw() -> Conv:
        filters, taps, stride = rng.randint(2, hw.rows + 1), rng.randint(1, 4), rng.choice((1, 1, 2))
        rows = rng.choice((2, 2, 3, 3, 4, 6, MOST_STACKED))
        top, left, bottom, right = rng.choices((0, 1, 2), k=4)
        return Conv(
            n=rng.choice((1, 1, 2)),
            c=filters if is_depthwise else rng.randint(1, hw.cols + 1),
            h=max(rows + rng.randint(-2, 4), 1),
            w=taps + stride * rng.randint(1, 3) * hw.sum_turnaround,
            k=filters,
            r=rows,
            s=taps,
            stride=(1, stride),
            pad=(top, left, bottom, right),
            groups=filters if is_depthwise else 1,
        )

    return _within(draw, max_macs)


def _non_square(rng: Random, hw: Generated, max_macs: int) -> Shape:
    def draw() -> Conv:
        (h, w), (r, s), stride = rng.sample(range(2, 10), 2), rng.sample((1, 2, 3), 2), rng.sample((1, 2), 2)
        top, left, bottom, right = rng.sample(range(4), 4)
        sizes: dict[str, Any] = {"stride": tuple(stride), "pad": (top, left, bottom, right)}
        return Conv(c=rng.randint(1, 3), h=h, w=w, k=rng.randint(1, 3), r=r, s=s, **sizes)

    return _within(draw, max_macs)


def _square_weights(rng: Random, hw: Generated, max_macs: int) -> Shape:
    """A transpose too many or too few changes no size here, only the values."""
    side = rng.randint(2, 2 + min(hw.rows, hw.cols))
    return Gemm(rng.choice((1, side)), side, side)


FAMILIES: dict[str, Callable[[Random, Generated, int], Shape]] = {
    "any": _any,
    "depthwise": _depthwise,
    "edge_tiles": _edge_tiles,
    "idle_rows": _idle_rows,
    "few_channels": _few_channels,
    "long_padded_rows": _long_padded_rows,
    "long_output_rows": _long_output_rows,
    "wide_kernels": _wide_kernels,
    "few_filters": _few_filters,
    "non_square": _non_square,
    "square_weights": _square_weights,
}


def as_conv(shape: Shape, batch: int = 1) -> Conv:
    if isinstance(shape, Conv):
        return shape
    return Conv(c=batch * shape.k, h=1, w=shape.m, k=batch * shape.n, r=1, s=1, groups=batch)


def random_fused_shape(rng: Random, max_macs: int = 20_000) -> Conv:
    shape, post = as_conv(random_shape(rng, max_macs), rng.choice((1, 1, 2, 3))), rng.random() < 0.85
    pool = post and rng.random() < 0.45
    residual = post and not pool and rng.random() < 0.5
    return with_setting(rng, shape, post=post, pool=pool, residual=residual, strided=rng.random() < 0.7)


def with_setting(rng: Random, shape: Conv, *, post: bool, pool: bool, residual: bool, strided: bool) -> Conv:
    """`a` and `c` always get strides, which are the dense ones unless `strided`."""
    setting = Setting(post=post, residual=residual, pool=_random_pool(rng, shape) if pool else None)
    images, _, rows, cols = replace(shape, setting=setting).result_size
    groups, channels, filters = shape.groups, shape.c // shape.groups, shape.k // shape.groups
    a = _random_strides(rng, strided, channels, groups=groups, images=images, rows=shape.h, cols=shape.w)
    c = _random_strides(rng, strided, filters, groups=groups, images=images, rows=rows, cols=cols)
    b = None
    if strided and shape.r == shape.s == 1 and rng.random() < 0.8:
        gap, offset = rng.choice((0, 0, 1, 5)), rng.choice((0, 3))
        pitches = (channels + gap, 1) if rng.random() < 0.5 else (1, filters + gap)
        whole = rng.choice((0, (channels + gap) * (filters + gap)))
        b = WeightStrides(groups=whole, filters=pitches[0], channels=pitches[1], offset=offset)
    return replace(shape, setting=replace(setting, a=a, b=b, c=c))


def _random_pool(rng: Random, shape: Conv) -> Pool:
    axes = []
    for size in (shape.p, shape.q):
        kernel = rng.choice((1, 2, 3, 3, 5, min(size, 9)))
        pad, stride = rng.choice((0, rng.randrange(kernel))), rng.choice((1, 2, 2, 3, kernel))
        axes.append((kernel, stride, pad, max(size + pad + rng.randrange(kernel) - kernel, 0) // stride + 1))
    kernel, stride, pad, outputs = zip(*axes, strict=True)
    return Pool(kind=rng.choice(("max", "average")), kernel=kernel, stride=stride, pad=pad, outputs=outputs)


def _random_strides(rng: Random, strided: bool, width: int, **sizes: int) -> Strides:
    """Dense, or with gaps and the axes in any order."""
    axes, gaps = ["groups", "cols", "rows", "images"], [0]
    if strided and rng.random() < 0.6:
        gaps = [0, 0, 1, 7]
        rng.shuffle(axes)
    strides, pitch = {}, width
    for axis in axes:
        strides[axis] = pitch + rng.choice(gaps)
        pitch = strides[axis] * sizes[axis]
    return Strides(**strides, offset=rng.choice(gaps))
