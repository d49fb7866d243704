"""Reads what the post-ops need beside the sums: each block's parameters, and then its residual."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.post import PARAMETER_BYTES
from gridfold.arch.timing import BURST_BEATS, STORES_AHEAD
from gridfold.rtl.axi import Reader
from gridfold.rtl.dma import Dma, beat_layout, block_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import Queue, fires, register, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.sequencer import output_pitches, store_layout


def side_layout(hw: Generated) -> data.StructLayout:
    return data.StructLayout({"data": hw.bus_bits, "ends_block": 1})


class SideReader(wiring.Component):
    """A residual lies as the output does, so its beats match the store's one for one.

    It asks only for what its queue has room for, and so never holds up the loader's data.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, hw: Generated, layer: LayerRegisters, bus: Reader, probes: Probes) -> None:
        self.hw, self.layer, self.bus, self.probes = hw, layer, bus, probes
        blocks = stream.Signature(store_layout(layer), always_ready=True)
        super().__init__({"i": In(blocks), "o": Out(stream.Signature(side_layout(hw)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer, bus, depth = self.hw, self.layer, self.bus, self.hw.reads_in_flight
        m.submodules.blocks = blocks = Queue(store_layout(layer), STORES_AHEAD, credited=True)
        m.submodules.beats = beats = Queue(side_layout(hw), depth, credited=True)
        m.submodules.dma = dma = Dma(
            local_bits=layer.accumulator_bits,
            beat=beat_layout(0, hw.bus_bytes, has_ends=False),
            in_flight=depth,
            pitches=output_pitches(layer),
        )
        wiring.connect(m, beats.o, wiring.flipped(self.o))

        is_residual = Signal()
        head, block = blocks.o.payload, Signal(block_layout(layer.accumulator_bits), reset_less=True)
        m.d.comb += [blocks.i.valid.eq(self.i.valid), blocks.i.payload.eq(self.i.payload)]
        m.d.comb += dma.i.payload.eq(block)
        with m.If(dma.i.valid):
            m.d.sync += dma.i.valid.eq(~dma.i.ready)
        with m.Elif(blocks.o.valid):
            m.d.comb += blocks.o.ready.eq(is_residual | ~layer["has_residual"])
            m.d.sync += [dma.i.valid.eq(1), is_residual.eq(layer["has_residual"] & ~is_residual)]
            m.d.sync += [block.eq(head.block), block.tag.eq(is_residual)]
            with m.If(is_residual):
                m.d.sync += block.address.eq(head.block.address + layer["residual_offset"])
            with m.Else():
                size = layer.size("filters", head.last).shift_left(PARAMETER_BYTES.bit_length() - 1)
                m.d.sync += [block.address.eq(head.parameters), block.flat.eq(1)]
                m.d.sync += [block.width.eq(size), block.segment.eq(size)]

        # The queue's room for beats not yet asked for, less the longest burst.
        spare = Signal(range(-BURST_BEATS, depth), init=depth - BURST_BEATS)
        freed = register(m, fires(self.o), "freed", reset=True)
        after_asking = spare + Cat(~bus.requests.payload.more_beats, 1).as_signed() + freed
        m.d.sync += spare.eq(Mux(fires(bus.requests), after_asking, spare + freed))
        has_room = wire(m, ~spare[-1], "has_room")
        m.d.comb += [
            bus.requests.valid.eq(dma.requests.valid & has_room),
            bus.requests.payload.eq(dma.requests.payload),
            dma.requests.ready.eq(bus.requests.ready & has_room),
            dma.o.ready.eq(bus.valid),
            beats.i.valid.eq(bus.valid),
            beats.i.payload.data.eq(bus.data),
            beats.i.payload.ends_block.eq(dma.o.payload.ends_block),
        ]
        beat, counts = register(m, dma.o.payload, "beat"), register(m, bus.valid, "counts", reset=True)
        elements = layer.in_elements(beat.last - beat.first + 1)
        self.probes.count(m, "dram_c_reads", Mux(counts & beat.tag[0], elements, 0))
        return m
