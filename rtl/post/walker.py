"""Turns the beats that the store will write into reads of the accumulator."""

from operator import eq
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.timing import FLOAT_POOL, STORES_AHEAD
from gridfold.rtl.dma import ENDS, beat_layout
from gridfold.rtl.layer import LAST_FLAGS, LayerRegisters
from gridfold.rtl.parts import Queue, Skid, register, wire
from gridfold.rtl.post.side import side_layout
from gridfold.rtl.sequencer import store_layout


def marks_layout(hw: Generated) -> data.StructLayout:
    """A slice's place in a beat whose bytes `first` to `last` count. The last three hold for one read."""
    places = dict.fromkeys(("slice", "first", "last"), range(hw.bus_bytes))
    return data.StructLayout(
        {**places, **dict.fromkeys(("ends_block", "opens", "ends_slice", "ends_beat"), 1)}
    )


def read_layout(hw: Generated) -> data.StructLayout:
    """Lane 0 has the sum at `address`, of the block's filter number `filter`."""
    fields: dict[str, Any] = {"valid": 1, "address": range(hw.accumulator_words), "half": 1}
    fields |= {"filter": range(hw.post_filters), "marks": marks_layout(hw)}
    return data.StructLayout(fields | {"residual": 8 * hw.slice_bytes})


class PostWalker(wiring.Component):
    """A beat is cut into slices of `Shell.post_width` elements, and a slice takes a read for each tap of the
    pool. Throughput: a read a cycle. Each block begins by taking its parameters from `side`, with `loads`.

    `real` follows its read by a cycle, and is low for a tap outside the image.
    """

    blocks: stream.Interface
    beats: stream.Interface
    side: stream.Interface
    loads: Signal
    lacks_side: Signal
    read: Any
    real: Signal

    def __init__(self, hw: Generated, layer: LayerRegisters) -> None:
        self.hw, self.layer = hw, layer
        super().__init__(
            {
                "blocks": In(stream.Signature(store_layout(layer), always_ready=True)),
                "beats": In(stream.Signature(beat_layout(layer.accumulator_bits, hw.bus_bytes))),
                "side": In(stream.Signature(side_layout(hw))),
                "loads": Out(1),
                "lacks_side": Out(1),
                "read": Out(read_layout(hw)),
                "real": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer = self.hw, self.layer
        corner = data.StructLayout({"last": LAST_FLAGS, "pool_y": 32, "pool_x": 32})
        m.submodules.corners = corners = Queue(corner, STORES_AHEAD, credited=True)
        m.d.comb += corners.i.valid.eq(self.blocks.valid)
        m.d.comb += [corners.i.payload[name].eq(self.blocks.payload[name]) for name in corner.members]
        block = corners.o.payload

        slice_bits = hw.post_width.bit_length() - 1

        def slices(beat: Any) -> list[Value]:
            return [layer.in_elements(byte).shift_right(slice_bits) for byte in (beat.first, beat.last)]

        m.submodules.skid = beats = Skid(
            data.StructLayout({"beat": self.beats.payload.shape(), "one_slice": 1})
        )
        m.d.comb += [beats.i.valid.eq(self.beats.valid), self.beats.ready.eq(beats.i.ready)]
        m.d.comb += beats.i.payload.eq(Cat(self.beats.payload, eq(*slices(self.beats.payload))))
        beat = beats.o.payload.beat
        first, last = slices(beat)

        has_parameters, within_beat, has_slice, ends_block, free = (
            Signal(),
            Signal(),
            Signal(),
            Signal(),
            Signal(),
        )
        following, follows_last = Signal(range(hw.bus_bytes), reset_less=True), Signal(reset_less=True)
        index = wire(m, Mux(within_beat, following, first), "slice", range(hw.bus_bytes))
        ends_beat = wire(m, Mux(within_beat, follows_last, beats.o.payload.one_slice), "ends_beat")
        offered = wire(
            m, has_parameters & beats.o.valid & (self.side.valid | ~layer["has_residual"]), "offered"
        )
        between_blocks = wire(m, ~has_parameters & ~has_slice, "between_blocks")
        m.d.comb += [
            beats.o.ready.eq(offered & free & ends_beat),
            self.loads.eq(between_blocks & free & self.side.valid),
            self.lacks_side.eq(beats.o.valid & ~offered & ~self.side.valid),
            self.side.ready.eq(self.loads | (beats.o.ready & layer["has_residual"])),
            corners.o.ready.eq(free & ends_block),
        ]
        with m.If(self.loads):
            m.d.sync += has_parameters.eq(self.side.payload.ends_block)
        with m.If(beats.o.ready & beat.ends_block):
            m.d.sync += has_parameters.eq(0)
        with m.If(offered & free):
            m.d.sync += [
                within_beat.eq(~ends_beat),
                following.eq(index + 1),
                follows_last.eq(index + 1 == last),
            ]

        # The slice that waits for its taps, with its address counted from its window's.
        waiting, ends = Signal(read_layout(hw), reset_less=True), Signal(ENDS)
        added = self.side.payload.data
        residual = layer.by_format(
            lambda each: added >> index.shift_left(slice_bits + 2 + each.bytes.bit_length())
        )
        first_filter = wire(m, layer.in_elements(beat.local) + index.shift_left(slice_bits), "first_filter")
        with m.If(free):
            m.d.sync += [
                has_slice.eq(offered),
                ends.eq(Mux(offered & ends_beat, beat.ends, 0)),
                ends_block.eq(offered & ends_beat & beat.ends_block),
                waiting.filter.eq(first_filter),
                waiting.address.eq(first_filter),
                waiting.half.eq(beat.tag),
                waiting.residual.eq(residual),
                waiting.marks.slice.eq(index),
                waiting.marks.ends_beat.eq(ends_beat),
                *(waiting.marks[name].eq(beat[name]) for name in ("first", "last", "ends_block")),
            ]
        pixel, y, x = self._windows(m, block, between_blocks, free, ends)
        start = Signal(read_layout(hw))
        m.d.comb += [start.eq(waiting), start.valid.eq(has_slice), start.address.eq(pixel + waiting.address)]
        m.d.comb += free.eq(self._taps(m, start, (y, x), layer.size("pool_step_y", block.last)))
        return m

    def _windows(
        self, m: Module, block: Any, restart: Value, moves: Value, ends: Any
    ) -> tuple[Signal, Signal, Signal]:
        """The accumulator address, the row and the column of the waiting slice's window."""
        layer = self.layer
        image, row, pixel = (
            Signal(layer.accumulator_bits, name=f"{name}_address", reset_less=True)
            for name in ("image", "row", "pixel")
        )
        y, x = (Signal(32, name=name, reset_less=True) for name in ("window_y", "window_x"))
        image_step, row_step = (
            register(m, layer.size(f"drain_step_{axis}", block.last), f"{axis}_step")
            for axis in ("images", "rows")
        )
        with m.If(restart):
            m.d.sync += [image.eq(0), row.eq(0), pixel.eq(0), y.eq(block.pool_y), x.eq(block.pool_x)]
        with m.Elif(moves & ends.image):
            m.d.sync += [each.eq(image + image_step) for each in (image, row, pixel)]
            m.d.sync += [y.eq(block.pool_y), x.eq(block.pool_x)]
        with m.Elif(moves & ends.row):
            m.d.sync += [each.eq(row + row_step) for each in (row, pixel)]
            m.d.sync += [y.eq(y + layer["pool_stride_y"]), x.eq(block.pool_x)]
        with m.Elif(moves & ends.segment):
            m.d.sync += [pixel.eq(pixel + layer["drain_step_cols"]), x.eq(x + layer["pool_stride_x"])]
        return pixel, y, x

    def _taps(self, m: Module, start: Any, corner: tuple[Value, Value], step_y: Value) -> Value:
        """Plays the slice `start` for each tap, and returns whether the next is taken."""
        layer, read = self.layer, self.read
        # A window `ends` with this tap, and so it does while there is none.
        busy, ends = Signal(), Signal(init=1)
        opens, last_row, last_col = (
            Signal(name=name, reset_less=True) for name in ("opens", "last_row", "last_col")
        )
        one_row, one_col = (
            register(m, layer[f"pool_more_{axis}s"] == 0, f"one_{axis}") for axis in ("row", "col")
        )
        held = Signal(read_layout(self.hw), reset_less=True)
        rows_left, cols_left = (Signal(8, name=f"{name}_left", reset_less=True) for name in ("rows", "cols"))
        y, x, left_x = (Signal(32, name=name, reset_less=True) for name in ("tap_y", "tap_x", "left_x"))
        row, down = (
            Signal.like(held.address, name=name, reset_less=True) for name in ("tap_row", "tap_step")
        )
        # A float sum takes this long to come round for its next tap.
        pause = Signal(range(FLOAT_POOL if self.hw.has_floats else 1))
        ticks = wire(m, busy & (pause == 0), "ticks")
        free = wire(m, ends & (pause == 0), "free")
        m.d.sync += pause.eq(
            Mux(ticks & ~ends & layer.is_float & ~layer["pool_max"], FLOAT_POOL - 1, pause - (pause != 0))
        )
        with m.If(free):
            m.d.sync += [
                ends.eq(~start.valid | (one_row & one_col)),
                last_row.eq(one_row),
                last_col.eq(one_col),
            ]
            m.d.sync += [
                busy.eq(start.valid),
                opens.eq(1),
                held.eq(start),
                row.eq(start.address),
                down.eq(step_y),
            ]
            m.d.sync += [rows_left.eq(layer["pool_more_rows"]), cols_left.eq(layer["pool_more_cols"])]
            m.d.sync += [y.eq(corner[0]), x.eq(corner[1]), left_x.eq(corner[1])]
        with m.Elif(pause == 0):
            m.d.sync += opens.eq(0)
            with m.If(last_col):
                m.d.sync += [
                    last_row.eq(rows_left == 1),
                    last_col.eq(one_col),
                    ends.eq(one_col & (rows_left == 1)),
                ]
                m.d.sync += [row.eq(row + down), held.address.eq(row + down), y.eq(y + 1), x.eq(left_x)]
                m.d.sync += [rows_left.eq(rows_left - 1), cols_left.eq(layer["pool_more_cols"])]
            with m.Else():
                m.d.sync += [held.address.eq(held.address + layer["sum_pitch"]), x.eq(x + 1)]
                m.d.sync += [cols_left.eq(cols_left - 1), last_col.eq(cols_left == 1)]
                m.d.sync += ends.eq(last_row & (cols_left == 1))
        m.d.comb += [
            read.eq(held),
            read.valid.eq(ticks),
            read.marks.opens.eq(opens),
            read.marks.ends_slice.eq(ticks & ends),
            read.marks.ends_beat.eq(ticks & ends & held.marks.ends_beat),
        ]
        # Unsigned, so a position ahead of the image is past its limit too.
        m.d.comb += self.real.eq(
            register(m, (y < layer["pool_limit_y"]) & (x < layer["pool_limit_x"]), "real")
        )
        return free
