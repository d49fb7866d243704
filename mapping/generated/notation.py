"""Between a `Mapping`, as users read and write it, and the plan that the hardware runs."""

from math import prod

from gridfold.arch.generated import Generated
from gridfold.arch.mavec import MOST_STACKED, Mavec
from gridfold.arch.shell import DATAFLOWS, DEPTHWISE, FEEDS, FLOWS, LAYOUTS, STACKED, Flow
from gridfold.mapping.generated.plan import (
    Block,
    Fold,
    Plan,
    Schedule,
    flows_for,
    largest_fold,
    most_taps,
    shifts,
)
from gridfold.mapping.generated.volume import Volume, ceil_div
from gridfold.mapping.nest import REUSE_AXIS, TENSORS, Loop, Mapping, Tensor, visits
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Gemm, Shape

STATIONARY: dict[Flow, Tensor] = {**dict.fromkeys(FLOWS, "b"), "os": "c", "is": "a"}
_AXES = ("m", "n", "k")
_LEVELS = ("dram", "sram", "spatial", "rf")


def to_mapping(shape: Shape, plan: Plan) -> Mapping:
    schedule, block = plan.schedule, plan.block
    trips, flow, is_mavec = _trips(plan), schedule.flow, isinstance(plan.hw, Mavec)
    order = ["n", "m", "k"] if schedule.filters_outer else ["m", "n", "k"]
    held: list[Tensor] = [
        t for t, holds in zip(TENSORS, (schedule.hold_a, schedule.hold_b), strict=False) if holds
    ]
    # The walking axis at DRAM is the outermost loop across which something stays on chip.
    cut = min((order.index(REUSE_AXIS[tensor]) + 1 for tensor in held), default=3)

    def level(axes: list[str]) -> list[Loop]:
        return [(axis, 1) for axis in order if axis not in axes] + [(axis, trips[axis]) for axis in axes]

    extents, streamed = _extents(block), REUSE_AXIS[STATIONARY[schedule.flow]]
    spatial = {axis: min(fold, extents[axis]) for axis, fold in zip(_AXES, schedule.fold, strict=True)}
    spatial[streamed] = 1
    within = [(axis, ceil_div(extents[axis], spatial[axis])) for axis in sorted(_AXES, key=streamed.__eq__)]
    return Mapping(
        loops={"dram": level(order[:cut]), "sram": level(order[cut:]), "spatial": spatial, "rf": within},
        keep={"sram": [*held, "c"], "rf": [STATIONARY[schedule.flow]]},
        dataflow=flow if flow in DATAFLOWS and not is_mavec else None,
        layout=(flow if flow in LAYOUTS else "packed") if is_mavec else None,
        feed=flow if flow in FEEDS and is_mavec else None,
        split_bytes={"a": schedule.split, "b": plan.hw.scratchpad_bytes - schedule.split},
        overlap=schedule.overlap,
        block=None if isinstance(shape, Gemm) else block._asdict(),
    )


def to_plan(shape: Shape, hw: Generated, mapping: Mapping) -> Plan:
    """Raises InputError, naming the rule, if `hw` cannot run `mapping`."""
    volume, flow = Volume.of(shape, depthwise=mapping.flow in DEPTHWISE), mapping.flow
    _require(not (mapping.dataflow and mapping.layout), "it may have a dataflow or a layout, not both")
    choices, chosen = LAYOUTS if isinstance(hw, Mavec) else hw.flows, getattr(mapping, hw.flow_key)
    _require(chosen in choices, f"{hw.flow_key} must be one of {', '.join(choices)}; got {chosen}")
    _require(not mapping.feed or mapping.layout == "packed", "only the packed layout has a feed")
    assert flow is not None
    _require(flow in flows_for(shape, hw), f"{flow} cannot run this layer")
    _require(set(mapping.loops) <= set(_LEVELS), f"the levels are {', '.join(_LEVELS)}")
    _require(set(mapping.keep) <= {"sram", "rf"}, "only sram and rf keep tensors")
    loops = {level: mapping.temporal(level) for level in ("dram", "sram", "rf")}
    for level, axes in (
        *((level, [axis for axis, _ in nest]) for level, nest in loops.items()),
        ("spatial", mapping.spatial),
    ):
        _require(
            sorted(axes) == sorted(set(axes) & set(_AXES)), f"loops.{level} may name m, n and k, once each"
        )
    spatial = {axis: mapping.spatial.get(axis, 1) for axis in _AXES}
    extents = {axis: spatial[axis] * dict(loops["rf"]).get(axis, 1) for axis in _AXES}

    outer = [(axis, trips) for axis, trips in loops["dram"] + loops["sram"] if trips > 1]
    order = [axis for axis, _ in outer]
    _require(len(set(order)) == len(order), "an axis may have trips at dram or at sram, not at both")
    kept = mapping.keep.get("sram", [])
    _require(
        "c" in kept and "k" not in order[:-1], "sums stay on chip: sram keeps c, and k is inside m and n"
    )
    stationary = STATIONARY[flow]
    _require(mapping.keep.get("rf") == [stationary], f'with {flow}, keep.rf is ["{stationary}"]')

    def holds(tensor: Tensor) -> bool:
        axis = REUSE_AXIS[tensor]
        return axis in order and visits(loops["dram"] if tensor in kept else outer, axis) == 1

    block = _block(shape, volume, mapping, extents)
    schedule = Schedule(
        flow=flow,
        block=block,
        fold=_fold(hw, flow, block, spatial),
        filters_outer=order[:2] == ["n", "m"],
        hold_a=holds("a") and not volume.depthwise,
        hold_b=holds("b"),
        split=_split(hw, mapping),
        overlap=mapping.overlap is not False,
    )
    plan = Plan(volume, hw, schedule)
    for axis, needed in _trips(plan).items():
        given = dict(outer).get(axis, 1)
        _require(given == needed, f"blocks of this size cover {axis} in {needed} trips, not {given}")
    misfit = plan.misfit()
    _require(misfit is None, str(misfit))
    return plan


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise InputError(f"illegal mapping: {rule}")


def _trips(plan: Plan) -> dict[str, int]:
    return {"m": plan.pixel_trips, "n": plan.trips["filters"], "k": plan.depth_trips}


def _extents(block: Block) -> dict[str, int]:
    return {"m": prod(block[:3]), "n": block.filters, "k": prod(block[4:])}


def _block(shape: Shape, volume: Volume, mapping: Mapping, extents: dict[str, int]) -> Block:
    if isinstance(shape, Gemm):
        _require(mapping.block is None, "only a convolution has a block; spatial and rf size a GEMM's")
        m, n, k = (min(extents[axis], getattr(shape, axis)) for axis in _AXES)
        return Block(images=1, rows=1, cols=m, filters=n, kernel_rows=1, kernel_cols=1, channels=k)
    given = mapping.block or {}
    _require(set(given) == set(Block._fields), f"a convolution needs a block of {', '.join(Block._fields)}")
    for axis, size in given.items():
        whole = volume.sizes[axis]
        _require(size <= whole, f"block.{axis} is {size}, and the layer has {whole}")
        _require(whole % size == 0 or not axis.startswith("kernel"), f"block.{axis} must divide {whole}")
    for axis, window in (("rows", volume.y), ("cols", volume.x)):
        holds_windows = given[axis] >= window.pool and given[axis] == window.unpooled(
            window.pooled(given[axis])
        )
        _require(holds_windows, f"block.{axis} must cover whole windows of the pool")
    block = Block(**given)
    for axis, size in _extents(block).items():
        split = mapping.spatial.get(axis, 1)
        folds = ceil_div(size, split)
        _require(extents[axis] == folds * split, f"this block takes {folds} trips of {axis} at rf")
    return block


def _fold(hw: Generated, flow: Flow, block: Block, spatial: dict[str, int]) -> Fold:
    widest = most_taps(hw, flow)
    _require(block.kernel_cols <= widest, f"block.kernel_cols is at most {widest}, the reach of the shift")
    if flow in DEPTHWISE and shifts(hw, flow):
        _require(spatial["k"] == block.kernel_cols, f"with {flow}, spatial k is block.kernel_cols")
    if flow in STACKED:
        most = min(hw.rows, MOST_STACKED)
        _require(1 < block.kernel_rows <= most, f"with {flow}, block.kernel_rows is from 2 to {most}")
    if flow == "reserved":
        taps, columns = block.kernel_rows * block.kernel_cols, block.kernel_rows * (block.kernel_cols + 1)
        _require(
            columns <= hw.cols, f"a channel of this block takes {columns} columns, and there are {hw.cols}"
        )
        _require(
            spatial["k"] % taps == 0, f"with layout reserved, spatial k is whole channels of {taps} taps"
        )
    streamed, sizes = REUSE_AXIS[STATIONARY[flow]], []
    for axis, largest in zip(
        _AXES, largest_fold(hw, flow, block.kernel_rows, block.kernel_cols), strict=True
    ):
        most = 1 if axis == streamed else largest
        _require(spatial[axis] <= most, f"with {flow}, spatial {axis} is at most {most}")
        sizes.append(largest if axis == streamed else spatial[axis])
    return Fold(*sizes)


def _split(hw: Generated, mapping: Mapping) -> int:
    split = mapping.split_bytes or {}
    _require(
        len(split) == 2 and sum(split.values()) == hw.scratchpad_bytes and split["a"] % hw.bank_bytes == 0,
        f"split_bytes must share {hw.scratchpad_bytes} between a and b, "
        f"giving a a multiple of {hw.bank_bytes}",
    )
    return split["a"]
