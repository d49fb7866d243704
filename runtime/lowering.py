"""From a plan to what the accelerator reads: a descriptor, and tensors laid out in its memory."""

from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.descriptor import (
    DESCRIPTOR_ALIGNMENT,
    DESCRIPTOR_BYTES,
    PIXEL_AXES,
    POSITIONS,
    UNBOUNDED,
    pack,
)
from gridfold.arch.formats import FORMATS
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.arch.shell import FLOWS, LAYOUTS
from gridfold.mapping.generated import shift
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.generated.plan import Plan, reads_filters, shifts
from gridfold.mapping.generated.volume import round_up
from gridfold.mapping.nest import Mapping
from gridfold.runtime.device import MAX_MEMORY_BYTES
from gridfold.runtime.post_fields import post_fields
from gridfold.workload.errors import InputError
from gridfold.workload.numerics import RAW, Numerics
from gridfold.workload.shapes import Gemm, Shape

# The cycle model takes every tensor to start on a beat, however wide the bus.
ALIGNMENT = DESCRIPTOR_ALIGNMENT
_POSITION_LIMIT = 2**31


class Addresses(NamedTuple):
    """Multiples of `ALIGNMENT`. A tensor with strides starts their `offset` further on."""

    a: int
    b: int
    c: int
    parameters: int = 0
    residual: int = 0


def memory_bytes(shape: Shape, hw: Generated, mapping: Mapping) -> int:
    """The memory that running this layer takes. Raises InputError if it is too large to run."""
    return place(to_plan(shape, hw, mapping), DESCRIPTOR_BYTES)[1]


def place(plan: Plan, start: int) -> tuple[Addresses, int]:
    """Addresses for the tensors of a layer that stands alone, from `start` on, and where the last ends."""
    volume = plan.volume
    a = round_up(start, ALIGNMENT)
    b = round_up(a + volume.images * volume.y.size * volume.x.size * plan.a_pitches[2], ALIGNMENT)
    c = round_up(b + prod(_weight_grid(plan)), ALIGNMENT)
    end = c + volume.result_pixels * plan.c_pitches[2]
    if end > MAX_MEMORY_BYTES:
        raise InputError(
            f"the layer's tensors take {end / 2**30:,.1f} GiB, and a run's limit is"
            f" {MAX_MEMORY_BYTES / 2**30:g} GiB; `gridfold map` takes larger layers"
        )
    _require_positions(plan)
    return Addresses(a, b, c), end


def _require_positions(plan: Plan) -> None:
    volume = plan.volume
    pitches = (max(plan.a_pitches[1], plan.local_row), plan.a_pitches[2])
    for window, pitch in zip((volume.y, volume.x), pitches, strict=True):
        reach = max(window.reach(window.outputs, window.kernel), window.pad + window.size)
        if window.padded and reach * pitch >= _POSITION_LIMIT:
            raise InputError(f"a padded image must take less than {_POSITION_LIMIT / 2**30:g} GiB to run")


def input_bytes(shape: Shape, a: NDArray[Any]) -> NDArray[np.uint8]:
    """The input as it lies in memory: once, channels last, with no padding."""
    channels_last = a if isinstance(shape, Gemm) else a.transpose(0, 2, 3, 1)
    return np.ascontiguousarray(channels_last).view(np.uint8).ravel()


def weight_bytes(shape: Shape, plan: Plan, b: NDArray[Any]) -> NDArray[np.uint8]:
    """The weights, block by block. Each is reduction by filters, or the transpose if filters are read."""
    volume, block, trips = plan.volume, plan.block, plan.trips
    kernel = (
        trips["kernel_rows"],
        block.kernel_rows // plan.fold_rows,
        plan.fold_rows,
        trips["kernel_cols"],
        block.kernel_cols,
    )
    weights = (b.T if isinstance(shape, Gemm) else b).reshape(volume.groups, volume.filters, -1, *kernel)
    *blocks, block_bytes = _weight_grid(plan)
    image = np.zeros((*blocks, block_bytes // plan.element), b.dtype)

    def parts(axis: str) -> list[tuple[slice, slice, int]]:
        """The whole blocks along `axis`, then the last: (blocks, elements, size of each)."""
        (whole, last), count = plan.sizes[axis], trips[axis] - 1
        leading = [(slice(count), slice(count * whole), whole)] if count else []
        return [*leading, (slice(count, None), slice(count * whole, None), last)]

    # By filter (2), channel (4), band of kernel rows (6), row in the band (7) and kernel column (9).
    within = (2, 6, 7, 9, 4) if reads_filters(plan.hw, plan.schedule.flow) else (6, 7, 9, 4, 2)
    if isinstance(plan.hw, Mavec) and shifts(plan.hw, plan.schedule.flow):
        weights, within = weights[..., ::-1], (2, 6, 4, 7, 9)
    for (f_blocks, filters, f_size), (c_blocks, channels, c_size) in product(
        parts("filters"), parts("channels")
    ):
        part = weights[:, filters, channels]
        part = part.reshape(volume.groups, part.shape[1] // f_size, f_size, -1, c_size, *kernel)
        target = image[:, f_blocks, :, :, c_blocks, : plan.taps * c_size * f_size]
        target[...] = part.transpose(0, 1, 5, 8, 3, *within).reshape(target.shape)
    return image.view(np.uint8).ravel()


def output_tensor(shape: Shape, hw: Generated, data: NDArray[np.uint8]) -> NDArray[Any]:
    sums = data.view("<f4" if hw.format.is_float else "<i4")
    if isinstance(shape, Gemm):
        return sums.reshape(shape.m, shape.n)
    return np.ascontiguousarray(sums.reshape(shape.n, shape.p, shape.q, shape.k).transpose(0, 3, 1, 2))


def descriptor(plan: Plan, at: Addresses, numerics: Numerics = RAW) -> bytes:
    _require_positions(plan)
    schedule = plan.schedule
    return pack(
        {
            **{f"{axis}_trips": trips for axis, trips in plan.trips.items()},
            **_input_fields(plan, at.a),
            **_weight_fields(plan, at.b),
            **_ring_fields(plan),
            **_pass_fields(plan),
            **_shift_fields(plan),
            **_output_fields(plan, at.c),
            **post_fields(plan, numerics),
            "parameters_start": at.parameters,
            "residual_offset": at.residual - at.c,
            "flow": FLOWS.index(schedule.flow),
            "dtype": list(FORMATS).index(plan.hw.dtype),
            "filters_outer": schedule.filters_outer,
            "hold_a": schedule.hold_a,
            "hold_b": schedule.hold_b,
            "whole_accumulator": plan.whole_accumulator,
            "serial": not schedule.overlap,
            "pause": plan.pauses,
        },
        plan.hw.identity,
    )


_Fields = dict[str, int | list[int] | tuple[int, ...]]


def _weight_grid(plan: Plan) -> list[int]:
    """The blocks along each axis that indexes the weights, and the bytes that each block is given."""
    return [*(plan.trips[axis] for axis in POSITIONS["b"]), round_up(plan.b_block_bytes, plan.hw.bus_bytes)]


def _input_fields(plan: Plan, address: int) -> _Fields:
    image, row, pixel = plan.a_pitches
    widths = [
        filters if plan.volume.depthwise else channels
        for channels in plan.sizes["channels"]
        for filters in plan.sizes["filters"]
    ]
    fields: _Fields = {
        "a_start": address + plan.volume.a.offset * plan.element,
        **{f"a_step_{axis}": plan.a_steps[axis] for axis in POSITIONS["a"]},
        "a_segment": [UNBOUNDED if plan.a_is_contiguous else n * plan.element for n in widths],
        "a_local_images": plan.local_image,
        "a_local_rows": plan.local_row,
        "a_local_cols": UNBOUNDED if plan.a_is_contiguous else plan.local_pixel,
        "a_pitch_images": image,
        "a_pitch_rows": row * plan.y_spacing,
        "a_pitch_cols": pixel * plan.x_spacing,
    }
    for name, window, pitch, local, spacing, extents in (
        ("y", plan.volume.y, row, plan.local_row, plan.y_spacing, plan.y_extents),
        ("x", plan.volume.x, pixel, plan.local_pixel, plan.x_spacing, plan.x_extents),
    ):
        fields |= {
            f"{name}_start": -window.pad * pitch,
            f"local_{name}_start": -window.pad * local,
            f"{name}_limit": window.size * local if window.padded else _POSITION_LIMIT - 1,
            f"{name}_extent": [extent * local for extent in extents],
            f"stride_{name}": window.stride // spacing * local,
        }
        outputs, taps = (plan.sizes[axis][0] for axis in POSITIONS[name])
        moves = ((outputs - window.overlap) * window.stride, taps * window.dilation)
        for axis, inputs in zip(POSITIONS[name], moves, strict=True):
            fields[f"{name}_step_{axis}"] = plan.a_steps[axis]
            # Local positions serve only to find the padding.
            fields[f"local_{name}_step_{axis}"] = inputs * local * window.padded
    tap_step_y = plan.volume.y.dilation // plan.y_spacing * plan.local_row
    tap_step_x = plan.volume.x.dilation // plan.x_spacing * plan.local_pixel
    old_taps = plan.window_taps - shift.new_taps(plan.volume.x, plan.window_taps)
    return fields | {
        "tap_step_y": tap_step_y,
        "run_step_y": tap_step_y * plan.fold_rows,
        "run_step_x": tap_step_x,
        "new_taps_x": tap_step_x * old_taps,
    }


def _weight_fields(plan: Plan, address: int) -> _Fields:
    grid, by_filter = _weight_grid(plan), reads_filters(plan.hw, plan.schedule.flow)
    blocks = [(plan.taps * n, filters) for n in plan.sizes["channels"] for filters in plan.sizes["filters"]]
    strides = plan.volume.setting.b
    return {
        "b_start": address + (strides.offset * plan.element if strides else 0),
        **{
            f"b_step_{axis}": plan.b_steps.get(axis, 0) if strides else prod(grid[index + 1 :])
            for index, axis in enumerate(POSITIONS["b"])
        },
        "b_strided": bool(strides),
        "b_memory_pitch": plan.b_row_pitch,
        "b_bytes": [depth * filters * plan.element for depth, filters in blocks],
        "b_pitch": [
            (depth // plan.stack if by_filter else filters) * plan.element for depth, filters in blocks
        ],
        "b_fold_step": [
            plan.schedule.fold.filters * (depth if by_filter else 1) * plan.element
            for depth, _ in blocks[::2]
        ],
    }


def _ring_fields(plan: Plan) -> _Fields:
    split = plan.schedule.split
    fields: _Fields = {"split": split}
    for (tensor, slots), base in zip(plan.slots(split).items(), (0, split), strict=True):
        size = plan.slot_bytes[tensor]
        fields[f"{tensor}_slots"], fields[f"{tensor}_slot_bytes"] = slots, size
        fields[f"{tensor}_last_slot"] = base + (slots - 1) * size
    return fields


def _pass_fields(plan: Plan) -> _Fields:
    fold, sizes = plan.schedule.fold, plan.sizes
    rows, reads = [rows + plan.stack - 1 for rows in sizes["rows"]], sizes["cols"]
    if plan.schedule.flow == "dw":
        reads = [shift.row_taps(plan.volume.x, plan.window_taps, cols) for cols in reads]
    return {
        **{axis: sizes[axis] for axis in ("images", "cols", "filters")},
        "rows": rows,
        "pixels": [prod(each) for each in product(reads, rows, sizes["images"])],
        "runs_down": plan.runs_down,
        "runs_across": plan.runs_across,
        "run_length": [plan.taps_per_run * channels for channels in plan.sizes["channels"]],
        "fold_pixels": UNBOUNDED if plan.volume.depthwise or plan.stack > 1 else fold.pixels,
        "fold_filters": plan.fold_filters,
        "fold_depth": fold.depth,
        "sum_pitch": plan.sum_pitch,
        "stack_more": plan.stack - 1,
        "stack_pitch": plan.sum_row_pitches[0] * (plan.stack > 1),
        "sum_fold_step": fold.pixels * plan.sum_pitch,
    }


def _shift_fields(plan: Plan) -> _Fields:
    schedule, window, taps = plan.schedule, plan.volume.x, plan.window_taps
    # MAVeC's shift has a column for each tap of a channel. In other runs, channels come one after another.
    channels, taps_past = divmod(schedule.fold.depth, plan.taps_per_run if schedule.flow in LAYOUTS else 1)
    return {
        "chunk_step": channels * plan.element,
        "phase_step": taps_past,
        "channels": plan.sizes["channels"],
        "taps": taps,
        "new_taps": shift.new_taps(window, taps),
        "fold_rows": plan.fold_rows,
        "tap_cycles": shift.tap_cycles(schedule.flow, window, taps, plan.fold_rows),
    }


def _output_fields(plan: Plan, address: int) -> _Fields:
    contiguous, size = plan.c_is_contiguous, plan.result_element
    pitch = (plan.block.filters if plan.volume.setting.post else plan.sum_pitch) * size
    return {
        "c_start": address + plan.volume.c.offset * size,
        **{f"c_step_{axis}": step for axis, step in plan.c_steps.items()},
        **{f"c_pitch_{axis}": size for axis, size in zip(PIXEL_AXES, plan.c_pitches, strict=True)},
        "c_rows": plan.results["rows"],
        "c_extent": [cols * pitch for cols in plan.results["cols"]],
        "c_segment": [UNBOUNDED if contiguous else n * size for n in plan.sizes["filters"]],
        "c_local_cols": UNBOUNDED if contiguous else pitch,
    }
