"""The store engine: drains finished blocks from the accumulator and writes them over AXI."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.formats import SUM_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.timing import ACCUMULATOR_READ, BEATS_AHEAD, STORES_AHEAD
from gridfold.rtl.accumulator import drain_layout
from gridfold.rtl.axi import Bus
from gridfold.rtl.dma import Dma, block_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import Queue, credits, delay, fires, keep_lanes, lanes_between, larger, smaller, wire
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
        m.submodules.blocks = blocks = Queue(block_layout(layer.accumulator_bits), STORES_AHEAD)
        m.submodules.dma = dma = Dma(
            local_bits=layer.accumulator_bits,
            bus_bytes=hw.bus_bytes,
            in_flight=8,
            pitches=output_pitches(layer),
        )
        wiring.connect(m, dma.requests, self.bus.write_requests)
        half = Signal()
        begins = wire(m, fires(dma.i), "begins")
        full = credits(m, "full", 2, give=self.filled, take=begins)
        m.d.sync += half.eq(~self.start & (half ^ begins))
        m.d.comb += [
            blocks.i.valid.eq(self.i.valid),
            blocks.i.payload.eq(self.i.payload.block),
            blocks.o.ready.eq(begins),
            dma.i.valid.eq(blocks.o.valid & (full != 0)),
            dma.i.payload.eq(blocks.o.payload),
            dma.i.payload.tag.eq(half),
        ]

        m.submodules.beats = beats = Queue(
            data.StructLayout({"marks": self.marks, "data": hw.bus_bits}), BEATS_AHEAD
        )
        sends = wire(m, fires(writes), "sends")
        ahead = credits(m, "ahead", BEATS_AHEAD, give=fires(dma.o), take=sends)
        offered = wire(m, dma.o.valid & (ahead != BEATS_AHEAD), "offered")
        self._raw(m, dma.o, offered & ~layer["post"], beats.i)
        self._post(m, dma.o, offered & layer["post"], beats.i)

        out = beats.o.payload
        strobes = wire(m, lanes_between(out.marks.first, out.marks.last + 1, hw.bus_bytes), "strobes")
        m.d.comb += [
            writes.valid.eq(beats.o.valid),
            writes.payload.data.eq(keep_lanes(out.data, strobes, 8)),
            writes.payload.strobes.eq(strobes),
            beats.o.ready.eq(writes.ready),
        ]
        m.d.sync += self.stored.eq(sends & out.marks.ends_block)
        m.d.comb += self.idle.eq(
            credits(m, "unstored", STORES_AHEAD, give=self.i.valid, take=self.stored) == 0
        )

        size = wire(m, out.marks.last - out.marks.first + 1, "size", range(hw.bus_bytes + 1))
        elements = Mux(layer["post"], layer.in_elements(size), _in_sums(size))
        self.probes.count(m, "dram_c_updates", Mux(sends, elements, 0))
        self.probes.wait(m, "sums", blocks.o.valid & (full == 0))
        return m

    def _raw(self, m: Module, places: Any, reading: Value, beats: Any) -> None:
        place, marks = places.payload, Signal(self.marks)
        m.d.comb += [marks[name].eq(place[name]) for name in self.marks.members]
        m.d.comb += [
            places.ready.eq(reading),
            self.drain.valid.eq(reading),
            self.drain.address.eq(_in_sums(place.local)),
            self.drain.half.eq(place.tag),
            self.reads.eq(Mux(reading, _in_sums(place.last - place.first + 1), 0)),
            beats.valid.eq(delay(m, reading, ACCUMULATOR_READ, "reading", reset=True)),
            beats.payload.marks.eq(delay(m, marks, ACCUMULATOR_READ, "marks")),
            beats.payload.data.eq(self.drained),
        ]

    def _post(self, m: Module, places: Any, offered: Value, beats: Any) -> None:
        """Overrides what `_raw` drives, in a layer with post-ops."""
        hw, layer = self.hw, self.layer
        m.submodules.side_reader = side = SideReader(hw, layer, self.bus.side_reader, self.probes)
        m.submodules.walker = walker = PostWalker(hw, layer)
        m.submodules.post_unit = unit = PostUnit(hw, layer, self.library)
        wiring.connect(m, side.o, walker.side)
        for blocks in (side.i, walker.blocks):
            m.d.comb += [blocks.valid.eq(self.i.valid & layer["post"]), blocks.payload.eq(self.i.payload)]
        read = walker.read
        m.d.comb += [
            walker.beats.valid.eq(offered),
            walker.beats.payload.eq(places.payload),
            unit.loads.eq(walker.loads),
            unit.side.eq(side.o.payload.data),
            unit.side_ends.eq(side.o.payload.ends_block),
            unit.read.eq(read),
            unit.real.eq(walker.real),
            unit.sums.eq(self.drained),
        ]
        low = read.marks.slice * hw.post_width
        first, last = (layer.in_elements(read.marks[name]) for name in ("first", "last"))
        count = smaller(last, low + hw.post_width - 1) - larger(first, low) + 1
        with m.If(layer["post"]):
            m.d.comb += [self.drain[name].eq(read[name]) for name in ("valid", "address", "half")]
            m.d.comb += [beats.payload.marks[name].eq(unit.marks[name]) for name in self.marks.members]
            m.d.comb += [places.ready.eq(walker.beats.ready), self.reads.eq(Mux(read.valid, count, 0))]
            m.d.comb += [beats.valid.eq(unit.valid), beats.payload.data.eq(unit.beat)]
        self.probes.wait(m, "side", offered & ~side.o.valid & ~walker.beats.ready)


def _in_sums(size: Value) -> Value:
    return size.shift_right(SUM_BYTES.bit_length() - 1)
