"""The store engine: drains finished blocks from the accumulator and writes them over AXI."""

from dataclasses import replace
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.formats import SUM_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.arch.timing import ACCUMULATOR_READ, BEATS_AHEAD, STORES_AHEAD
from gridfold.rtl.accumulator import drain_layout
from gridfold.rtl.axi import Bus
from gridfold.rtl.dma import Dma, beat_layout, block_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import (
    Queue,
    at_least,
    delay,
    fires,
    keep_lanes,
    lanes_between,
    larger,
    register,
    smaller,
    wire,
)
from gridfold.rtl.post.side import SideReader
from gridfold.rtl.post.unit import PostUnit
from gridfold.rtl.post.walker import PostWalker
from gridfold.rtl.probes import Probes
from gridfold.rtl.sequencer import output_pitches, store_layout
from gridfold.rtl.shared import Library


class Store(wiring.Component):
    """Starts on the next block at each `filled`, and pulses `stored` when its last beat has left.

    Raw sums go at a beat a cycle, with no gap between blocks. Otherwise they pass the post-ops.
    `idle` means that every block has been sent.
    """

    start: Signal
    i: stream.Interface
    filled: Signal
    drain: Any
    drained: Signal
    reads: Signal
    stored: Signal
    idle: Signal

    def __init__(
        self, hw: Generated, layer: LayerRegisters, bus: Bus, probes: Probes, library: Library
    ) -> None:
        self.hw, self.layer, self.bus, self.probes, self.library = hw, layer, bus, probes, library
        span = dict.fromkeys(("first", "last"), range(hw.bus_bytes))
        self.marks = data.StructLayout({**span, "ends_block": 1})
        super().__init__(
            {
                "start": In(1),
                "i": In(stream.Signature(store_layout(layer), always_ready=True)),
                "filled": In(1),
                "drain": Out(drain_layout(hw)),
                "drained": In(32 * hw.drain_lanes),
                "reads": Out(range(hw.drain_lanes + 1)),
                "stored": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer, writes = self.hw, self.layer, self.bus.writes
        m.submodules.blocks = blocks = Queue(
            block_layout(layer.accumulator_bits), STORES_AHEAD, credited=True
        )
        stack_bytes = layer["stack_pitch"] * SUM_BYTES
        m.submodules.dma = dma = Dma(
            local_bits=layer.accumulator_bits,
            beat=beat_layout(layer.accumulator_bits, hw.bus_bytes),
            in_flight=8,
            pitches=replace(
                output_pitches(layer), sparse_rows=stack_bytes if isinstance(hw, Mavec) else None
            ),
        )
        wiring.connect(m, dma.requests, self.bus.write_requests)
        half = Signal(reset_less=True)
        begins = wire(m, fires(dma.i), "begins")
        any_full = at_least(m, "any_full", 1, 2, give=self.filled, take=begins)
        m.d.sync += half.eq(~self.start & (half ^ begins))
        m.d.comb += [
            blocks.i.valid.eq(self.i.valid),
            blocks.i.payload.eq(self.i.payload.block),
            blocks.o.ready.eq(begins),
            dma.i.valid.eq(blocks.o.valid & any_full),
            dma.i.payload.eq(blocks.o.payload),
            dma.i.payload.tag.eq(half),
        ]

        beat = data.StructLayout({"write": writes.payload.shape(), "ends_block": 1})
        m.submodules.beats = beats = Queue(beat, BEATS_AHEAD, credited=True)
        sends = wire(m, fires(writes), "sends")
        sent = register(m, sends, "sent", reset=True)
        has_room = ~at_least(m, "is_ahead", BEATS_AHEAD, BEATS_AHEAD, give=fires(dma.o), take=sent)
        # The marks of the beat that enters the queue in the next cycle.
        coming, is_coming = Signal(self.marks), Signal()
        word = Signal(hw.bus_bits)
        self._raw(m, dma.o, has_room, is_coming, coming, word)
        self._post(m, dma.o, has_room, is_coming, coming, word)

        strobes = register(m, lanes_between(coming.first, coming.last + 1, hw.bus_bytes), "strobes")
        size = register(m, coming.last - coming.first + 1, "size", shape=range(hw.bus_bytes + 1))
        m.d.sync += [beats.i.valid.eq(is_coming), self.stored.eq(sends & beats.o.payload.ends_block)]
        m.d.comb += [
            beats.i.payload.write.data.eq(keep_lanes(word, strobes, 8)),
            beats.i.payload.write.strobes.eq(strobes),
            beats.i.payload.ends_block.eq(register(m, coming.ends_block, "ends_block")),
            writes.valid.eq(beats.o.valid),
            writes.payload.eq(beats.o.payload.write),
            beats.o.ready.eq(writes.ready),
            self.idle.eq(~at_least(m, "any_unstored", 1, STORES_AHEAD, give=self.i.valid, take=self.stored)),
        ]
        elements = Mux(layer["post"], layer.in_elements(size), _in_sums(size))
        self.probes.count(m, "dram_c_updates", Mux(beats.i.valid, elements, 0))
        self.probes.wait(m, "sums", blocks.o.valid & ~any_full)
        return m

    def _raw(
        self, m: Module, places: Any, has_room: Value, is_coming: Signal, coming: Any, word: Signal
    ) -> None:
        place, marks = places.payload, Signal(self.marks)
        reading = wire(m, places.valid & has_room & ~self.layer["post"], "reading")
        m.d.comb += [marks[name].eq(place[name]) for name in self.marks.members]
        was_reading, was = register(m, reading, "was_reading", reset=True), register(m, marks, "was")
        m.d.sync += self.reads.eq(Mux(was_reading, _in_sums(was.last - was.first + 1), 0))
        m.d.comb += [
            places.ready.eq(has_room),
            self.drain.valid.eq(reading),
            self.drain.address.eq(_in_sums(place.local)),
            self.drain.half.eq(place.tag),
            is_coming.eq(delay(m, was_reading, ACCUMULATOR_READ - 2, "reading", reset=True)),
            coming.eq(delay(m, was, ACCUMULATOR_READ - 2, "marks")),
            word.eq(self.drained),
        ]

    def _post(
        self, m: Module, places: Any, has_room: Value, is_coming: Signal, coming: Any, word: Signal
    ) -> None:
        """Overrides what `_raw` drives, in a layer with post-ops."""
        hw, layer = self.hw, self.layer
        m.submodules.side_reader = side = SideReader(hw, layer, self.bus.side_reader, self.probes)
        m.submodules.walker = walker = PostWalker(hw, layer)
        m.submodules.post_unit = unit = PostUnit(hw, layer, self.library)
        wiring.connect(m, side.o, walker.side)
        for blocks in (side.i, walker.blocks):
            m.d.comb += [blocks.valid.eq(self.i.valid & layer["post"]), blocks.payload.eq(self.i.payload)]
        read, side_beat = walker.read, register(m, side.o.payload, "side_beat")
        m.d.comb += [
            walker.beats.valid.eq(places.valid & has_room & layer["post"]),
            walker.beats.payload.eq(places.payload),
            unit.loads.eq(register(m, walker.loads, "loads", reset=True)),
            unit.side.eq(side_beat.data),
            unit.side_ends.eq(side_beat.ends_block),
            unit.read.eq(read),
            unit.real.eq(walker.real),
            unit.sums.eq(self.drained),
        ]
        low = read.marks.slice * hw.post_width
        first, last = (layer.in_elements(read.marks[name]) for name in ("first", "last"))
        first = register(m, larger(first, low), "first_read")
        last = register(m, smaller(last, low + hw.post_width - 1), "last_read")
        has_read = register(m, read.valid, "has_read", reset=True)
        with m.If(layer["post"]):
            m.d.sync += self.reads.eq(Mux(has_read, last - first + 1, 0))
            m.d.comb += [self.drain[name].eq(read[name]) for name in ("valid", "address", "half")]
            m.d.comb += [coming[name].eq(unit.marks[name]) for name in self.marks.members]
            m.d.comb += [places.ready.eq(has_room & walker.beats.ready), is_coming.eq(unit.marks.ends_beat)]
            m.d.comb += word.eq(unit.beat)
        self.probes.wait(m, "side", walker.lacks_side)


def _in_sums(size: Value) -> Value:
    return size.shift_right(SUM_BYTES.bit_length() - 1)
