"""Seeded random layers, and random legal mappings of them onto generated hardware."""

from dataclasses import replace

import ml_dtypes
import numpy as np

from gridfold.arch.formats import FORMATS
from gridfold.golden.ordered import ordered_sums
from gridfold.golden.reference import reference
from gridfold.mapping.generated.notation import to_mapping, to_plan
from gridfold.mapping.generated.order import summation_order
from gridfold.mapping.generated.plan import Block, Fold, Plan, Schedule, flows_for, largest_fold
from gridfold.mapping.generated.volume import Volume, round_up
from gridfold.tensors import numpy_type
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Conv, Gemm

SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 11, 13, 16, 17, 23, 31, 32, 37, 48, 61, 64, 97, 131)


def random_shape(rng, max_macs=300_000):
    while True:
        try:
            shape = Gemm(*rng.choices(SIZES, k=3)) if rng.random() < 0.4 else _random_conv(rng)
        except InputError:  # The kernel did not fit the image.
            continue
        if shape.macs <= max_macs:
            return shape


def _random_conv(rng):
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
        stride=tuple(rng.choices((1, 1, 1, 2, 2, 3, 4), k=2)),
        dilation=tuple(rng.choices((1, 1, 1, 2, 3), k=2)),
        pad=tuple(rng.choices((0, 1, 1, 2, 3, 6), k=4)) if rng.random() < 0.6 else (0, 0, 0, 0),
        groups=groups,
    )


def random_mapping(rng, shape, hw, flows=None):
    able = flows_for(shape, hw)
    while True:
        flow = rng.choice(flows or (*able, *["dw"] * 3 * ("dw" in able)))
        volume = Volume.of(shape, depthwise=flow == "dw")
        block = Block(*(_random_extent(rng, axis, volume.sizes[axis]) for axis in Block._fields))
        block = block._replace(
            rows=volume.y.unpooled(max(volume.y.pooled(block.rows), 1)),
            cols=volume.x.unpooled(max(volume.x.pooled(block.cols), 1)),
        )
        largest = largest_fold(hw, flow, block.kernel_rows, block.kernel_cols)
        if not largest.depth:  # The kernel is too large for reserved columns, or for a depthwise column.
            continue
        fold = Fold(*(most if rng.random() < 0.8 else rng.randint(1, most) for most in largest))
        if flow == "dw":
            fold = fold._replace(depth=largest.depth)
        if flow == "reserved":
            fold = fold._replace(depth=round_up(fold.depth, block.kernel_rows * block.kernel_cols))
        streamed = {"os": "depth", "is": "filters"}.get(flow, "pixels")
        fold = fold._replace(**{streamed: getattr(largest, streamed)})
        flags = [rng.random() < 0.5 for _ in range(3)]
        flags[1] &= flow != "dw"
        split = hw.bank_bytes * rng.randrange(1, hw.banks)
        schedule = Schedule(flow, block, fold, *flags, split, overlap=rng.random() < 0.85)
        if isinstance(shape, Gemm):
            schedule = replace(schedule, block=_in_whole_folds(shape, schedule, streamed))
        plan = Plan(volume, hw, schedule)
        if not plan.misfit():
            return to_mapping(shape, plan)


def _random_extent(rng, axis, size):
    if axis.startswith("kernel"):
        return rng.choice([size, size, *(n for n in range(1, size + 1) if size % n == 0)])
    return rng.choice((size, rng.randint(1, size), rng.randint(1, size), rng.randint(1, min(size, 8))))


def _in_whole_folds(shape, schedule, streamed):
    """A GEMM's block is its spatial split times its trips at rf."""
    sizes = {}
    for axis, name, whole in (
        ("cols", "pixels", shape.m),
        ("filters", "filters", shape.n),
        ("channels", "depth", shape.k),
    ):
        size, fold = getattr(schedule.block, axis), getattr(schedule.fold, name)
        sizes[axis] = (
            size if name == streamed or size in range(fold) or size == whole else size // fold * fold
        )
    return schedule.block._replace(**sizes)


def random_operands(rng, shape, dtype="int8"):
    """A third of the inputs are zero. Some floats have subnormals, infinities and NaN among them."""
    generator = np.random.default_rng(rng.getrandbits(32))
    sizes = list(shape.tensors.values())[:2]
    if dtype == "int8":
        a, b = (generator.integers(-128, 128, size, np.int8) for size in sizes)
    else:
        kind = numpy_type(FORMATS[dtype])
        a, b = (generator.standard_normal(size).astype(kind) for size in sizes)
        limits = ml_dtypes.finfo(kind)
        for tensor in (a, b) if rng.random() < 0.3 else ():
            for odd in (-0.0, np.inf, np.nan, limits.smallest_subnormal, -limits.max):
                tensor.flat[rng.randrange(tensor.size)] = odd
    a[generator.random(a.shape) < 1 / 3] = 0
    return a, b


def expected_output(shape, hw, mapping, a, b):
    if hw.format.is_float:
        return ordered_sums(shape, a, b, summation_order(to_plan(shape, hw, mapping)))
    return reference(shape, a, b)
