"""The store engine: drains finished blocks from the accumulator and writes them over AXI."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.descriptor import PIXEL_AXES
from gridfold.arch.generated import Generated
from gridfold.arch.timing import ACCUMULATOR_READ, LOOKAHEAD
from gridfold.rtl.accumulator import drain_layout
from gridfold.rtl.dma import Dma, Pitches, block_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import Queue, credits, delay, fires, keep_lanes, lanes_between, wire
from gridfold.rtl.probes import Probes

# Enough beats under way to cover the accumulator's latency.
_BEATS_AHEAD = 16


class Store(wiring.Component):
    """Starts on the next block at each `filled`, and pulses `stored` when its last beat has left.

    Throughput: a beat a cycle, with no gap between blocks. Write data never waits for AWREADY of its
    own burst. `idle` means that every block has been written and acknowledged.
    """

    start: Signal
    i: stream.Interface
    filled: Signal
    drain: Any
    drained: Signal
    reads: Signal
    stored: Signal
    idle: Signal
    error: Signal

    def __init__(self, hw: Generated, layer: LayerRegisters, axi: Any, probes: Probes) -> None:
        self.hw, self.layer, self.axi, self.probes = hw, layer, axi, probes
        super().__init__(
            {
                "start": In(1),
                "i": In(stream.Signature(block_layout(layer.accumulator_bits), always_ready=True)),
                "filled": In(1),
                "drain": Out(drain_layout(hw)),
                "drained": In(hw.bus_bits),
                "reads": Out(range(hw.bus_bytes // 4 + 1)),
                "stored": Out(1),
                "idle": Out(1),
                "error": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer, axi = self.hw, self.layer, self.axi
        # The lookahead's steps, and the two blocks in the accumulator.
        most_blocks = LOOKAHEAD + 2
        m.submodules.blocks = blocks = Queue(block_layout(layer.accumulator_bits), most_blocks)
        m.submodules.dma = dma = Dma(
            local_bits=layer.accumulator_bits,
            bus_bytes=hw.bus_bytes,
            in_flight=8,
            pitches=Pitches(
                memory=[layer[f"c_pitch_{axis}"] for axis in PIXEL_AXES],
                local=[1, 1, layer["c_local_cols"]],
                dense=True,
            ),
        )
        dma.drive(m, axi, "aw")
        half = Signal()
        begins = wire(m, fires(dma.i), "begins")
        full = credits(m, "full", 2, give=self.filled, take=begins)
        m.d.sync += half.eq(~self.start & (half ^ begins))
        m.d.comb += [
            blocks.i.valid.eq(self.i.valid),
            blocks.i.payload.eq(self.i.payload),
            blocks.o.ready.eq(begins),
            dma.i.valid.eq(blocks.o.valid & (full != 0)),
            dma.i.payload.eq(blocks.o.payload),
            dma.i.payload.tag.eq(half),
        ]

        words = hw.bus_bytes // 4
        marks = data.StructLayout({"words": words, "ends_burst": 1, "ends_block": 1})
        m.submodules.beats = beats = Queue(
            data.StructLayout({"marks": marks, "data": hw.bus_bits}), _BEATS_AHEAD
        )
        reading, sends = wire(m, fires(dma.o), "reading"), wire(m, fires(beats.o), "sends")
        ahead = credits(m, "ahead", _BEATS_AHEAD, give=reading, take=sends)
        beat, read = dma.o.payload, Signal(marks)
        first, after = beat.first[2:], wire(m, beat.last[2:] + 1, "after", range(words + 1))
        m.d.comb += [
            dma.o.ready.eq(ahead != _BEATS_AHEAD),
            self.drain.valid.eq(reading),
            self.drain.address.eq(beat.local[2:]),
            self.drain.half.eq(beat.tag),
            self.reads.eq(Mux(reading, after - first, 0)),
            read.words.eq(lanes_between(first, after, words)),
            read.ends_burst.eq(beat.ends_burst),
            read.ends_block.eq(beat.ends_block),
        ]
        arriving, out = delay(m, read, ACCUMULATOR_READ, "marks"), beats.o.payload
        m.d.comb += [
            beats.i.valid.eq(delay(m, reading, ACCUMULATOR_READ, "reading", reset=True)),
            beats.i.payload.marks.eq(arriving),
            beats.i.payload.data.eq(keep_lanes(self.drained, arriving.words, 32)),
            axi.wvalid.eq(beats.o.valid),
            axi.wdata.eq(out.data),
            axi.wstrb.eq(Cat(word.replicate(4) for word in out.marks.words)),
            axi.wlast.eq(out.marks.ends_burst),
            beats.o.ready.eq(axi.wready),
            axi.bready.eq(1),
        ]
        m.d.sync += [self.stored.eq(sends & out.marks.ends_block), self.error.eq(axi.bvalid & axi.bresp[1])]

        unstored = credits(m, "unstored", most_blocks, give=self.i.valid, take=self.stored)
        unanswered = credits(m, "unanswered", 2**32 - 1, give=sends & axi.wlast, take=axi.bvalid)
        m.d.comb += self.idle.eq((unstored == 0) & (unanswered == 0))

        self.probes.count(m, "write_beats", sends)
        self.probes.count(m, "dram_c_updates", Mux(sends, sum(out.marks.words), 0))
        self.probes.wait(m, "sums", blocks.o.valid & (full == 0))
        self.probes.wait(m, "write_address", axi.awvalid & ~axi.awready)
        self.probes.wait(m, "write_data", axi.wvalid & ~axi.wready)
        self.probes.wait(m, "write_response", unanswered != 0)
        return m
