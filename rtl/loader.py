"""The load engine: reads blocks over AXI, into the scratchpad or the descriptor registers."""

from enum import IntEnum
from functools import reduce
from operator import xor
from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.descriptor import PIXEL_AXES
from gridfold.arch.generated import Generated
from gridfold.arch.timing import LOOKAHEAD, SCRATCHPAD_WRITE
from gridfold.rtl.axi import Reader
from gridfold.rtl.dma import Dma, Pitches, beat_layout, block_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import Queue, delay, lanes, register, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.scratchpad import write_layout


class Target(IntEnum):
    A = 0
    B = 1
    DESCRIPTOR = 2


class Loader(wiring.Component):
    """Takes a block a cycle, up to two for each step in the lookahead, and finishes them in order.

    `loaded` pulses when an operand block will be in the scratchpad before the feeder can read it, and
    `fetched` two cycles before a descriptor is in its registers.
    If that one cannot be run, `malformed` pulses before any of its loads can reach the bus.
    """

    i: stream.Interface
    write: Any
    loaded: Signal
    fetched: Signal
    malformed: Signal

    def __init__(self, hw: Generated, layer: LayerRegisters, bus: Reader, probes: Probes) -> None:
        self.hw, self.layer, self.bus, self.probes = hw, layer, bus, probes
        super().__init__(
            {
                "i": In(stream.Signature(block_layout(layer.scratchpad_bits), always_ready=True)),
                "write": Out(write_layout(hw)),
                "loaded": Out(1),
                "fetched": Out(1),
                "malformed": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer, bus = self.hw, self.layer, self.bus
        m.submodules.blocks = blocks = Queue(
            block_layout(layer.scratchpad_bits), 2 * LOOKAHEAD, credited=True
        )
        m.submodules.dma = dma = Dma(
            local_bits=layer.scratchpad_bits,
            beat=beat_layout(layer.scratchpad_bits, hw.bus_bytes, has_ends=False),
            in_flight=hw.reads_in_flight,
            pitches=Pitches(
                memory=[layer[f"a_pitch_{axis}"] for axis in PIXEL_AXES],
                local=[layer[f"a_local_{axis}"] for axis in PIXEL_AXES],
                flat=layer["b_memory_pitch"],
            ),
        )
        m.d.sync += blocks.i.valid.eq(self.i.valid)
        m.d.comb += blocks.i.payload.eq(register(m, self.i.payload, "block"))
        wiring.connect(m, blocks.o, dma.i)
        wiring.connect(m, dma.requests, bus.requests)
        arriving = dma.o.payload
        is_descriptor = wire(m, bus.valid & (arriving.tag == Target.DESCRIPTOR), "is_descriptor")
        m.d.comb += [dma.o.ready.eq(bus.valid), self.fetched.eq(is_descriptor & arriving.ends_block)]
        valid = register(m, bus.valid & ~is_descriptor, "valid", reset=True)
        beat, word = register(m, arriving, "beat"), register(m, bus.data, "word")
        layer.load(m, is_descriptor, arriving.local[hw.bus_bytes.bit_length() - 1 :], word)

        more_bytes = register(m, arriving.last - arriving.first, "more_bytes", shape=range(hw.bus_bytes))
        checksum = Signal(32)
        checked = delay(m, self.fetched, 3, "checked", reset=True)
        is_intact = register(m, checksum == hw.identity, "is_intact")
        m.d.sync += self.malformed.eq(checked & ~(is_intact & layer.is_runnable(m)))
        with m.If(checked):
            m.d.sync += checksum.eq(0)
        with m.If(register(m, is_descriptor, "summing")):
            m.d.sync += checksum.eq(reduce(xor, lanes(word, 32), checksum))
        m.d.comb += [
            self.write.valid.eq(valid),
            self.write.address.eq(register(m, arriving.local + arriving.first, "address")),
            self.write.turn.eq(register(m, -arriving.local, "turn", shape=range(hw.bus_bytes))),
            self.write.more_bytes.eq(more_bytes),
            self.write.data.eq(word),
            self.loaded.eq(delay(m, valid & beat.ends_block, SCRATCHPAD_WRITE - 2, "loaded", reset=True)),
        ]

        size = wire(m, layer.in_elements(more_bytes + 1), "size", range(hw.bus_bytes + 1))
        for tensor, target in (("a", Target.A), ("b", Target.B)):
            elements = Mux(valid & (beat.tag == target), size, 0)
            self.probes.count(m, f"dram_{tensor}_reads", elements)
            self.probes.count(m, f"sram_{tensor}_fills", elements)
        return m
