"""The layer descriptor: the fields that tell the accelerator how to run one layer of any size.

A layer is cut into blocks along eight axes, and a step runs one block. Only an axis's last block can
be short, so a size is a table, indexed by one is-last bit for each axis in the field's `by`.
"Local" offsets are bytes within a block's slot on chip.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from operator import xor
from struct import iter_unpack
from typing import Literal

from gridfold.arch.formats import FORMATS
from gridfold.arch.shell import FLOWS

PIXEL_AXES = ("images", "rows", "cols")
REDUCTION_AXES = ("kernel_rows", "kernel_cols", "channels")
AXES = ("groups", *PIXEL_AXES, "filters", *REDUCTION_AXES)

# Each position is its `_start` plus, for every axis listed here, the block's index times a `_step`.
POSITIONS: dict[str, tuple[str, ...]] = {
    "a": ("groups", "images", "filters", "channels"),
    "y": ("rows", "kernel_rows"),
    "x": ("cols", "kernel_cols"),
    "local_y": ("rows", "kernel_rows"),
    "local_x": ("cols", "kernel_cols"),
    "b": ("groups", "filters", *REDUCTION_AXES),
    "c": ("groups", *PIXEL_AXES, "filters"),
    "parameters": ("groups", "filters"),
    "pool_y": ("rows",),
    "pool_x": ("cols",),
}
_POSITION_NAMES = {
    "a": "the input's address",
    "y": "the byte offset of the input row",
    "x": "the byte offset of the input column",
    "local_y": "the input row, times the local row pitch",
    "local_x": "the input column, times the local pixel pitch",
    "b": "the weights' address",
    "c": "the output's address",
    "parameters": "the address of the post-ops' parameters",
    "pool_y": "the row of sums at which the pool's first window starts",
    "pool_x": "the column of sums at which the pool's first window starts",
}

# As a step or a segment: no limit. It stays all ones in a narrower register.
UNBOUNDED = 2**32 - 1

# What bounds a field's value, and so how many of its bits a build keeps.
Kind = Literal["flag", "choice", "byte", "word", "scratchpad", "accumulator"]
_STORED_BITS: dict[Kind, int] = {
    "flag": 1,
    "choice": 4,
    "byte": 8,
    "word": 32,
    "scratchpad": 32,
    "accumulator": 32,
}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    doc: str
    by: tuple[str, ...] = ()

    @property
    def bits(self) -> int:
        return _STORED_BITS[self.kind]

    @property
    def entries(self) -> int:
        return 1 << len(self.by)


def _ring(tensor: str) -> list[Field]:
    return [
        Field(f"{tensor}_slots", "scratchpad", f"Blocks that {tensor}'s ring holds"),
        Field(f"{tensor}_slot_bytes", "scratchpad", "Size of a slot, in whole scratchpad words"),
        Field(f"{tensor}_last_slot", "scratchpad", "Scratchpad address of the last slot"),
    ]


FIELDS: tuple[Field, ...] = (
    *(Field(f"{axis}_trips", "word", f"Blocks along {axis}") for axis in AXES),
    *(Field(f"{name}_start", "word", f"First value of {doc}") for name, doc in _POSITION_NAMES.items()),
    *(
        Field(f"{name}_step_{axis}", "word", f"What a block of {axis} adds to {_POSITION_NAMES[name]}")
        for name, axes in POSITIONS.items()
        for axis in axes
    ),
    Field("y_limit", "word", "Value of local_y at which the bottom padding starts"),
    Field("x_limit", "word", "Value of local_x at which the right padding starts"),
    Field("y_extent", "scratchpad", "Local height of an input block", by=("rows",)),
    Field("x_extent", "scratchpad", "Local width of an input block", by=("cols",)),
    Field(
        "a_segment", "scratchpad", "Most bytes of the input that are contiguous", by=("filters", "channels")
    ),
    *(Field(f"a_local_{axis}", "scratchpad", f"Local pitch of input {axis}") for axis in PIXEL_AXES),
    *(Field(f"a_pitch_{axis}", "word", f"Memory pitch of input {axis}") for axis in PIXEL_AXES),
    Field("b_bytes", "scratchpad", "Size of a weight block", by=("filters", "channels")),
    Field("b_pitch", "scratchpad", "Local pitch of a weight block's rows", by=("filters", "channels")),
    Field("b_memory_pitch", "word", "Memory pitch of those rows, with `b_strided`"),
    Field("split", "scratchpad", "Scratchpad address, at a bank's start, where a's ring ends and b's begins"),
    *_ring("a"),
    *_ring("b"),
    *(Field(axis, "accumulator", f"The {axis} of windows in a block", by=(axis,)) for axis in PIXEL_AXES),
    Field("pixels", "accumulator", "All those windows; for systolic dw, their reads", by=PIXEL_AXES),
    Field("filters", "accumulator", "Filters in a block", by=("filters",)),
    Field("runs_down", "scratchpad", "Runs down a block's kernel"),
    Field("runs_across", "scratchpad", "Runs across it"),
    Field(
        "run_length",
        "scratchpad",
        "Elements in a run: reduction that passes cut into chunks",
        by=("channels",),
    ),
    Field("run_step_y", "scratchpad", "Local distance between runs, down"),
    Field("run_step_x", "scratchpad", "Local distance between kernel columns"),
    Field("stride_y", "scratchpad", "Local distance between the windows of two output rows"),
    Field("stride_x", "scratchpad", "Local distance between the windows of two output columns"),
    Field("fold_pixels", "accumulator", "Most pixels in a pass"),
    Field("fold_filters", "accumulator", "Most filters in a pass"),
    Field("fold_depth", "scratchpad", "Most reduction in a pass"),
    Field("chunk_step", "scratchpad", "Local distance between chunks, less what their phase carries"),
    Field("b_fold_step", "scratchpad", "Local distance between folds of filters", by=("channels",)),
    Field("channels", "scratchpad", "MAVeC: channels in a block", by=("channels",)),
    Field("taps", "scratchpad", "MAVeC and dw: kernel columns in a block"),
    Field("new_taps", "scratchpad", "MAVeC and dw: taps that are new to a window after a shift"),
    Field("new_taps_x", "scratchpad", "MAVeC: local offset of the first of those"),
    Field("fold_rows", "scratchpad", "MAVeC: kernel rows in a fold"),
    Field("tap_step_y", "scratchpad", "MAVeC: local distance between those rows"),
    Field("tap_cycles", "scratchpad", "MAVeC: cycles for a tap, at least `fold_rows`"),
    Field("phase_step", "scratchpad", "MAVeC: taps by which a chunk ends past a whole channel"),
    Field("sum_pitch", "accumulator", "Accumulator words between pixels"),
    Field("stack_pitch", "accumulator", "MAVeC: accumulator words between rows if stacked, and otherwise 0"),
    Field("sum_fold_step", "accumulator", "Accumulator words between folds of pixels"),
    Field("c_rows", "accumulator", "Rows of a block after the pool", by=("rows",)),
    Field("c_extent", "accumulator", "Local bytes in an output row of a block", by=("cols",)),
    Field("c_segment", "accumulator", "Most bytes of the output that are contiguous", by=("filters",)),
    Field("c_local_cols", "accumulator", "Local pitch of output cols"),
    *(Field(f"c_pitch_{axis}", "word", f"Memory pitch of output {axis}") for axis in PIXEL_AXES),
    Field("residual_offset", "word", "From the output's address to the residual's"),
    Field("drain_step_images", "accumulator", "Accumulator words between images", by=("rows", "cols")),
    Field("drain_step_rows", "accumulator", "Accumulator words between rows of pool windows", by=("cols",)),
    Field("drain_step_cols", "accumulator", "Accumulator words between pool windows"),
    Field("pool_step_y", "accumulator", "Accumulator words between a pool window's rows", by=("cols",)),
    *(Field(f"pool_stride_{axis}", "word", f"The pool's stride along {axis}") for axis in "yx"),
    *(Field(f"pool_limit_{axis}", "word", f"Value of pool_{axis} at which padding starts") for axis in "yx"),
    *(
        Field(f"{clip}_{end}", "word", f"The {end} bound of the {which} clip: an integer, or FP32")
        for clip, which in (("clip", "first"), ("final", "last"))
        for end in ("low", "high")
    ),
    Field("gain", "word", "Multiplies the clipped or pooled sum: digits, or FP32"),
    Field("residual_gain", "word", "Digits that multiply an integer residual"),
    Field("gain_shift", "byte", "One less than the shift that follows the integer gains"),
    *(Field(f"{name}_zero", "byte", f"Zero point of {name}") for name in ("a", "b", "c", "residual")),
    *(Field(f"pool_more_{axis}", "byte", f"A pool window's {axis}, less one") for axis in ("rows", "cols")),
    Field("stack_more", "choice", "MAVeC: the kernel rows that are stacked, less one"),
    Field("flow", "choice", "From 0: " + ", ".join(FLOWS)),
    Field("dtype", "choice", "From 0: " + ", ".join(FORMATS)),
    Field("filters_outer", "flag", "The filter loop is outside the pixel loops"),
    Field("hold_a", "flag", "Input blocks stay on chip across the filter loop"),
    Field("hold_b", "flag", "Weight blocks stay on chip across the pixel loops"),
    Field("whole_accumulator", "flag", "An output block takes both halves of the accumulator"),
    Field("serial", "flag", "A fold starts only after the last MAC of the one before"),
    Field("pause", "flag", "Each step waits for its sums to leave the array"),
    Field("b_strided", "flag", "A weight block's rows lie apart in memory"),
    *(Field(f"{name}_signed", "flag", f"{name} is int8, not uint8") for name in ("a", "b", "residual")),
    Field("post", "flag", "Sums pass the post-ops"),
    Field("has_residual", "flag", "The post-ops add a residual"),
    Field("pool_max", "flag", "The pool takes the maximum, not the sum"),
)

_BIT_ENDS = tuple(accumulate(field.bits * field.entries for field in FIELDS))
BIT_OFFSETS = dict(zip((field.name for field in FIELDS), (0, *_BIT_ENDS), strict=False))
# The widest bus's beat.
DESCRIPTOR_ALIGNMENT = 128
# The last word is a checksum: with it, all the words XOR to the build's identity.
DESCRIPTOR_BYTES = -(-(_BIT_ENDS[-1] // 8 + 5) // DESCRIPTOR_ALIGNMENT) * DESCRIPTOR_ALIGNMENT
# With a 0 in one of these, a layer would not end.
NEVER_ZERO = (*(f"{axis}_trips" for axis in AXES), "fold_pixels", "fold_filters", "fold_depth")


def pack(values: Mapping[str, int | Sequence[int]], identity: int) -> bytes:
    """The descriptor as it lies in memory, little-endian. Negative values are in two's complement."""
    packed = 0
    for field in FIELDS:
        value = values[field.name]
        table = [value] if isinstance(value, int) else value
        for index, entry in zip(range(field.entries), table, strict=True):
            packed |= (entry % (1 << field.bits)) << (BIT_OFFSETS[field.name] + index * field.bits)
    body = packed.to_bytes(DESCRIPTOR_BYTES - 4, "little")
    return body + reduce(xor, (word for (word,) in iter_unpack("<I", body)), identity).to_bytes(4, "little")
