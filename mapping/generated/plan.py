"""A schedule of blocks, and the geometry that follows from it in memory and on chip."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

from gridfold.arch.descriptor import PIXEL_AXES, REDUCTION_AXES
from gridfold.arch.formats import SUM_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import MOST_STACKED, Mavec
from gridfold.arch.shell import DEPTHWISE, LAYOUTS, STACKED, Flow
from gridfold.mapping.generated import shift
from gridfold.mapping.generated.volume import MAX_BORDER_STEPS, Volume, ceil_div, is_depthwise, round_up
from gridfold.workload.shapes import MAX_EXTENT, Shape


class Block(NamedTuple):
    images: int
    rows: int
    cols: int
    filters: int
    kernel_rows: int
    kernel_cols: int
    channels: int


class Fold(NamedTuple):
    """The most that one pass through the array takes of a block."""

    pixels: int
    filters: int
    depth: int


@dataclass(frozen=True)
class Schedule:
    """Loops run over groups, pixels and filters (or filters and pixels), and the reduction, in blocks.

    A held operand is loaded once and stays on chip across the loops that reuse it; the other kind
    streams through, block by block. Scratchpad bytes below `split` are a's.
    """

    flow: Flow
    block: Block
    fold: Fold
    filters_outer: bool
    hold_a: bool
    hold_b: bool
    split: int
    overlap: bool


def flows_for(shape: Shape, hw: Generated) -> tuple[Flow, ...]:
    """Those of the build that can run this layer."""
    b, volume = shape.setting.b, Volume.of(shape)

    def runs(flow: Flow) -> bool:
        if flow in STACKED and not _stacks(volume, hw):
            return False
        if flow in DEPTHWISE:
            return is_depthwise(shape)
        return not b or (
            b.channels == 1 or volume.channels == 1
            if reads_filters(hw, flow)
            else b.filters == 1 or volume.filters == 1
        )

    return tuple(flow for flow in hw.flows if runs(flow))


def _stacks(volume: Volume, hw: Generated) -> bool:
    """Each input row must meet every kernel row in turn, and take long enough for its sums to come round."""
    y = volume.y
    has_stack = any(y.kernel % rows == 0 for rows in range(2, min(hw.rows, MOST_STACKED) + 1))
    return has_stack and y.stride == y.dilation == 1 and volume.x.outputs >= hw.sum_turnaround


def stack_of(flow: Flow, kernel_rows: int) -> int:
    """The kernel rows that one pass takes on different rows of the array."""
    return kernel_rows if flow in STACKED else 1


def reads_filters(hw: Generated, flow: Flow) -> bool:
    """Whether a read of the weights is along one filter, rather than across the filters."""
    return isinstance(hw, Mavec) or flow == "is"


def result_bytes(hw: Generated, post: bool) -> int:
    return hw.format.bytes if post else SUM_BYTES


def largest_fold(hw: Generated, flow: Flow, kernel_rows: int, kernel_cols: int) -> Fold:
    """The axis that streams through the array is bounded only by the accumulator.

    The depth is 0 if the flow cannot take a block of this kernel.
    """
    streamed, rows = hw.accumulator_words, hw.rows // stack_of(flow, kernel_rows)
    if flow in STACKED and not 1 < kernel_rows <= min(hw.rows, MOST_STACKED):
        return Fold(streamed, 1, 0)
    if isinstance(hw, Mavec) and flow in DEPTHWISE:
        taps = kernel_cols if flow in STACKED else 1
        return Fold(streamed, min(rows, hw.cols // taps), taps)
    if isinstance(hw, Mavec):
        whole_channels = hw.cols // (kernel_rows * (kernel_cols + 1))
        return Fold(
            streamed, rows, whole_channels * kernel_rows * kernel_cols if flow == "reserved" else hw.cols
        )
    return {
        "os": Fold(hw.rows, hw.cols, hw.os_chunk),
        "ws": Fold(streamed, hw.cols, hw.rows),
        "is": Fold(hw.cols, streamed, hw.rows),
        "dw": Fold(streamed, hw.cols, kernel_cols),
    }[flow]


def sum_pitch(hw: Generated, flow: Flow, filters: Any) -> Any:
    """Accumulator words for each pixel. Input-stationary sums cross the pixels, and must not share a lane."""
    return round_up(filters - 1, hw.accumulator_lanes) + 1 if flow == "is" else filters


def shifts(hw: Generated, flow: Flow) -> bool:
    """Whether a window reads only the taps that the one before did not have."""
    return flow in (*LAYOUTS, "stacked_dw") if isinstance(hw, Mavec) else flow == "dw"


def most_taps(hw: Generated, flow: Flow) -> int:
    """The most kernel columns in a block."""
    if not shifts(hw, flow):
        return MAX_EXTENT
    return hw.shift_taps if isinstance(hw, Mavec) else hw.depthwise_taps


def packs_taps(volume: Volume, kernel_cols: int, channels: Any, spacing: Any) -> Any:
    """Whether the taps of a kernel row lie side by side on chip, so that one pass can take several."""
    side_by_side = (spacing == volume.x.dilation) & (not volume.depthwise)
    return (channels == volume.channels) & (side_by_side | (kernel_cols == 1))


class Plan:
    """Tables of two have the size in a whole block and in an axis's last block."""

    def __init__(self, volume: Volume, hw: Generated, schedule: Schedule) -> None:
        self.volume, self.hw, self.schedule = volume, hw, schedule
        block = self.block = schedule.block
        whole = {"groups": 1, **block._asdict()}
        overlaps = {"rows": volume.y.overlap, "cols": volume.x.overlap}
        self.trips: dict[str, int] = {}
        self.sizes: dict[str, tuple[int, int]] = {}
        for axis, size in volume.sizes.items():
            overlap = overlaps.get(axis, 0)
            trips = self.trips[axis] = ceil_div(size - overlap, whole[axis] - overlap)
            self.sizes[axis] = (whole[axis], size - (trips - 1) * (whole[axis] - overlap))
        self.pixel_trips = prod(self.trips[axis] for axis in PIXEL_AXES)
        self.depth_trips = prod(self.trips[axis] for axis in REDUCTION_AXES)

        self.y_spacing = volume.y.spacing(block.rows, block.kernel_rows)
        self.x_spacing = volume.x.spacing(block.cols, block.kernel_cols)
        self.y_extents = [volume.y.extent(n, block.kernel_rows, self.y_spacing) for n in self.sizes["rows"]]
        self.x_extents = [volume.x.extent(n, block.kernel_cols, self.x_spacing) for n in self.sizes["cols"]]
        self.element = hw.format.bytes
        self.result_element = result_bytes(hw, volume.setting.post)
        # The axis along which an input pixel's elements lie.
        self.input_axis = "filters" if volume.depthwise else "channels"
        self.local_pixel = whole[self.input_axis] * self.element
        self.local_row = self.x_extents[0] * self.local_pixel
        self.local_image = self.y_extents[0] * self.local_row
        self.taps = block.kernel_rows * block.kernel_cols
        self.b_block_bytes = self.taps * block.channels * block.filters * self.element
        self.slot_bytes = {
            "a": round_up(block.images * self.local_image, hw.word_bytes),
            "b": round_up(self.b_block_bytes, hw.word_bytes),
        }

        # Passes cut the block's reduction into runs, some taps of all its channels, and those into chunks.
        self.fold_rows: int = 1
        if schedule.flow in LAYOUTS:
            self.fold_rows = shift.fold_rows(schedule.flow, *block[4:], schedule.fold.depth)
        shifting = shifts(hw, schedule.flow)
        # The kernel columns that the shift keeps in step.
        self.window_taps = block.kernel_cols if shifting else 1
        packed = shifting or packs_taps(volume, block.kernel_cols, block.channels, self.x_spacing)
        self.runs_across = 1 if packed else block.kernel_cols
        self.taps_per_run = self.fold_rows * block.kernel_cols // self.runs_across
        self.fold_filters = min(schedule.fold.filters, block.filters)
        self.stack = stack_of(schedule.flow, block.kernel_rows)
        self.runs_down = block.kernel_rows // (self.fold_rows * self.stack)
        self.sum_pitch: int = sum_pitch(hw, schedule.flow, block.filters)
        self.sum_row_pitches = [cols * self.sum_pitch for cols in self.sizes["cols"]]
        if self.stack > 1:
            # So that the sums of one cycle, a fold of filters in each of several rows, never share a lane.
            group = self.fold_filters
            padded = round_up(self.sum_row_pitches[0] + group, hw.accumulator_lanes) - group
            self.sum_row_pitches = [padded, padded]
        self.sum_words = block.images * block.rows * self.sum_row_pitches[0]

    @cached_property
    def a_pitches(self) -> tuple[int, int, int]:
        """Bytes between images, rows and columns of the input in memory."""
        a = self.volume.a
        return a.images * self.element, a.rows * self.element, a.cols * self.element

    @cached_property
    def c_pitches(self) -> tuple[int, int, int]:
        c, size = self.volume.c, self.result_element
        return c.images * size, c.rows * size, c.cols * size

    @cached_property
    def results(self) -> dict[str, tuple[int, int]]:
        """`sizes` along the pixel axes, after the pool."""
        pooled = {"images": int, "rows": self.volume.y.pooled, "cols": self.volume.x.pooled}
        return {axis: (pool(self.sizes[axis][0]), pool(self.sizes[axis][1])) for axis, pool in pooled.items()}

    @cached_property
    def a_steps(self) -> dict[str, int]:
        """How far a block along each axis moves the input's address."""
        volume, block = self.volume, self.block
        image, row, pixel = self.a_pitches
        return {
            "groups": volume.a.groups * self.element,
            "images": block.images * image,
            "rows": (block.rows - volume.y.overlap) * volume.y.stride * row,
            "cols": (block.cols - volume.x.overlap) * volume.x.stride * pixel,
            "kernel_rows": block.kernel_rows * volume.y.dilation * row,
            "kernel_cols": block.kernel_cols * volume.x.dilation * pixel,
            "filters": 0,
            "channels": 0,
            self.input_axis: self.local_pixel,
        }

    @cached_property
    def b_steps(self) -> dict[str, int]:
        """The same for weights that have strides. Others start on a beat, block by block."""
        b, block = self.volume.setting.b, self.block
        steps = (
            {
                "groups": b.groups,
                "filters": block.filters * b.filters,
                "channels": block.channels * b.channels,
            }
            if b
            else {}
        )
        return {axis: step * self.element for axis, step in steps.items()}

    @property
    def b_row_pitch(self) -> int:
        b = self.volume.setting.b
        if not b:
            return 0
        return self.element * (b.filters if reads_filters(self.hw, self.schedule.flow) else b.channels)

    @cached_property
    def c_steps(self) -> dict[str, int]:
        steps = {
            axis: self.results[axis][0] * pitch
            for axis, pitch in zip(PIXEL_AXES, self.c_pitches, strict=True)
        }
        return steps | {
            "groups": self.volume.c.groups * self.result_element,
            "filters": self.block.filters * self.result_element,
        }

    @property
    def a_is_contiguous(self) -> bool:
        """Whether a row of an input block is one piece of memory."""
        return (
            self.local_pixel == self.a_pitches[2] and self.trips[self.input_axis] == 1 and self.x_spacing == 1
        )

    @property
    def c_is_contiguous(self) -> bool:
        volume = self.volume
        return (
            self.sum_pitch == self.block.filters == volume.filters == volume.c.cols
            and not volume.setting.post
        )

    @property
    def whole_accumulator(self) -> bool:
        return 2 * self.sum_words > self.hw.accumulator_words

    @property
    def pauses(self) -> bool:
        """Whether a short last block of channels could end before the sums ahead of it have drained."""
        whole, last = self.sizes["channels"]
        return self.schedule.flow == "os" and last < whole and last * self.taps < self.schedule.fold.depth

    @cached_property
    def resident(self) -> dict[str, int]:
        """How many blocks of each operand must be on chip at once."""
        schedule = self.schedule
        a_set = self.depth_trips * (self.pixel_trips if schedule.filters_outer else 1)
        b_set = self.depth_trips * (1 if schedule.filters_outer else self.trips["filters"])
        return {"a": a_set if schedule.hold_a else 1, "b": b_set if schedule.hold_b else 1}

    def blocks(self, axis: str) -> list[tuple[int, int]]:
        """The (size, count) of the blocks along `axis`."""
        (whole, last), trips = self.sizes[axis], self.trips[axis]
        return [(whole, trips)] if whole == last else [(whole, trips - 1), (last, 1)]

    @cached_property
    def pixel_blocks(self) -> list[tuple[int, int, int]]:
        """The kinds of block along the pixel axes: (rows in all its images, columns, count)."""
        kinds = product(*(self.blocks(axis) for axis in PIXEL_AXES))
        return [(images * rows, cols, i * j * k) for (images, i), (rows, j), (cols, k) in kinds]

    @property
    def pixels(self) -> int:
        """Those computed: a pool's overlapping windows repeat some."""
        return sum(rows * cols * count for rows, cols, count in self.pixel_blocks)

    @property
    def streamed(self) -> int:
        """The windows that pass each fold. A stacked fold takes a block's input rows, with their halo."""
        return sum((rows + self.stack - 1) * cols * count for rows, cols, count in self.pixel_blocks)

    @property
    def macs(self) -> int:
        return self.volume.groups * self.streamed * self.volume.filters * self.volume.depth

    def slots(self, split: int) -> dict[str, int]:
        shares = {"a": split, "b": self.hw.scratchpad_bytes - split}
        return {tensor: share // self.slot_bytes[tensor] for tensor, share in shares.items()}

    def misfit(self) -> str | None:
        """The capacity or limit that this plan exceeds, if any."""
        if self.sum_words > self.hw.accumulator_words:
            room = self.hw.accumulator_words
            return f"a block has {self.sum_words:,} sums, and the accumulator holds {room:,}"
        if self.volume.setting.post and self.block.filters > self.hw.post_filters:
            return f"a block has {self.block.filters:,} filters, and the post-ops take {self.hw.post_filters}"
        if self.stack > 1 and (self.block.images > 1 or self.sizes["cols"][1] < self.hw.sum_turnaround):
            return f"every stacked block must have one image, and at least {self.hw.sum_turnaround} cols"
        y, x, block = self.volume.y, self.volume.x, self.block
        steps = y.border_steps(block.rows, block.kernel_rows) * x.border_steps(block.cols, block.kernel_cols)
        if steps > MAX_BORDER_STEPS:
            return f"its blocks meet the padding in {steps:,} ways, and the limit is {MAX_BORDER_STEPS:,}"
        split = self.schedule.split
        for tensor, share in (("a", split), ("b", self.hw.scratchpad_bytes - split)):
            if (needed := self.resident[tensor] * self.slot_bytes[tensor]) > share:
                return f"{tensor} needs {needed:,} bytes of scratchpad, and the split gives it {share:,}"
        return None
