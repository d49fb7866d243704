"""Seeded random legal mappings onto generated hardware."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from gridfold.arch.generated import Generated
from gridfold.arch.shell import DEPTHWISE, Flow
from gridfold.mapping.generated.notation import to_mapping
from gridfold.mapping.generated.plan import Block, Fold, Plan, Schedule, flows_for, largest_fold, most_taps
from gridfold.mapping.generated.volume import Volume, round_up
from gridfold.mapping.nest import Mapping
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Gemm, Shape

MOST_TRIES = 20_000


def random_mapping(rng: Random, shape: Shape, hw: Generated, flows: Sequence[Flow] | None = None) -> Mapping:
    return to_mapping(shape, random_plan(rng, shape, hw, flows))


def random_plan(rng: Random, shape: Shape, hw: Generated, flows: Sequence[Flow] | None = None) -> Plan:
    able = flows_for(shape, hw)
    weighted: list[Flow] = [flow for flow in able for _ in range(4 if flow in DEPTHWISE else 1)]
    for _ in range(MOST_TRIES):
        flow: Flow = rng.choice(flows or weighted)
        volume = Volume.of(shape, depthwise=flow in DEPTHWISE)
        block = Block(*(_random_extent(rng, axis, volume.sizes[axis]) for axis in Block._fields))
        block = block._replace(
            rows=volume.y.unpooled(max(volume.y.pooled(block.rows), 1)),
            cols=volume.x.unpooled(max(volume.x.pooled(block.cols), 1)),
        )
        largest = largest_fold(hw, flow, block.kernel_rows, block.kernel_cols)
        if not largest.depth or block.kernel_cols > most_taps(hw, flow):
            continue
        fold = Fold(*(most if rng.random() < 0.8 else rng.randint(1, most) for most in largest))
        if flow in DEPTHWISE:
            fold = fold._replace(depth=largest.depth)
        if flow == "reserved":
            fold = fold._replace(depth=round_up(fold.depth, block.kernel_rows * block.kernel_cols))
        streamed = {"os": "depth", "is": "filters"}.get(flow, "pixels")
        fold = fold._replace(**{streamed: getattr(largest, streamed)})
        filters_outer, hold_a, hold_b = (rng.random() < 0.5 for _ in range(3))
        split = hw.bank_bytes * rng.randrange(1, hw.banks)
        schedule = Schedule(
            flow,
            block,
            fold,
            filters_outer,
            hold_a and not volume.depthwise,
            hold_b,
            split,
            rng.random() < 0.85,
        )
        if isinstance(shape, Gemm):
            schedule = replace(schedule, block=_in_whole_folds(shape, schedule, streamed))
        plan = Plan(volume, hw, schedule)
        if not plan.misfit():
            return plan
    raise InputError(f"found no mapping of {shape} onto {hw.name} in {MOST_TRIES:,} tries")


def _random_extent(rng: Random, axis: str, size: int) -> int:
    if axis.startswith("kernel"):
        return rng.choice([size, size, *(n for n in range(1, size + 1) if size % n == 0)])
    return rng.choice((size, rng.randint(1, size), rng.randint(1, size), rng.randint(1, min(size, 8))))


def _in_whole_folds(shape: Gemm, schedule: Schedule, streamed: str) -> Block:
    """A GEMM's block is its spatial split times its trips at rf."""
    sizes = {}
    for axis, name, whole in (
        ("cols", "pixels", shape.m),
        ("filters", "filters", shape.n),
        ("channels", "depth", shape.k),
    ):
        size, fold = getattr(schedule.block, axis), getattr(schedule.fold, name)
        is_kept = name == streamed or size < fold or size == whole
        sizes[axis] = size if is_kept else size // fold * fold
    return schedule.block._replace(**sizes)
