"""The address path that loads and stores share: a block becomes segments, bursts and then beats."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.timing import BURST_BEATS
from gridfold.rtl.axi import REQUEST
from gridfold.rtl.parts import Queue, Skid, beyond, loop_counter, smaller, wire

TAG_BITS = 2
# What ends with a piece of a block. Each implies those before it.
ENDS = data.StructLayout({"segment": 1, "row": 1, "image": 1})


def block_layout(local_bits: int) -> data.StructLayout:
    """`images` of `height` by `width` local bytes, each row in pieces of at most `segment` bytes.

    A `flat` block is one row, whose segments lie side by side locally.
    `tag` comes back with each beat.
    """
    sizes = dict.fromkeys(("local", "width", "height", "images", "segment"), local_bits)
    return data.StructLayout({"address": 32, **sizes, "flat": 1, "tag": TAG_BITS})


def beat_layout(local_bits: int, bus_bytes: int, *, has_ends: bool = True) -> data.StructLayout:
    """Bytes `first` to `last` of the beat count, and its byte 0 has the local address `local`."""
    span = {"first": range(bus_bytes), "last": range(bus_bytes)}
    marks = {"ends": ENDS if has_ends else 0, "ends_block": 1, "tag": TAG_BITS}
    return data.StructLayout({"local": local_bits, **span, **marks})


@dataclass(frozen=True)
class Pitches:
    """Distances between a block's images, rows and columns, in memory and locally.

    `flat` is the memory pitch of a flat block's segments. If `dense` is given, only `local[2]` is a pitch:
    while it is high, segments follow each other locally, and otherwise each starts at 0. Dense rows
    are `sparse_rows` apart instead, unless that is 0.
    """

    memory: Sequence[Any]
    local: Sequence[Any]
    flat: Any = 0
    dense: Any = None
    sparse_rows: Any = None


class Gather(wiring.Component):
    """Walks a block's segments. Latency: 2. Throughput: a segment a cycle, with no gap between blocks."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, local_bits: int, pitches: Pitches, beat: data.StructLayout) -> None:
        self.local_bits, self.pitches = local_bits, pitches
        passed_on = {name: beat[name].shape for name in ("local", "ends", "ends_block", "tag")}
        block = block_layout(local_bits)
        segment = data.StructLayout({"address": 32, "more_bytes": local_bits, **passed_on})
        super().__init__({"i": In(stream.Signature(block)), "o": Out(stream.Signature(segment))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        new, pitches, bits = self.i.payload, self.pitches, self.local_bits
        names = ("image", "row", "col")
        busy = Signal()
        block = Signal(block_layout(bits), reset_less=True)
        address = [Signal(32, name=f"{name}_address", reset_less=True) for name in names]
        local = [Signal(bits, name=f"{name}_local", reset_less=True) for name in names]
        # All three loops are at their ends while idle, too.
        ends = [Signal(name=f"last_{name}", init=1) for name in names]
        left = [
            Cat(Signal(bits, name=f"{name}_left", reset_less=True), end)
            for name, end in zip(names, ends, strict=True)
        ]
        restart = [loop_counter(bits, f"{name}_restart") for name in names]
        across, across_memory = Signal(bits, reset_less=True), Signal(32, reset_less=True)
        # One less than the bytes in a row, in what is left of it, and in a segment.
        more_in_row, more_left, more_in_segment = (
            Signal(bits, name=name, reset_less=True)
            for name in ("more_in_row", "more_left", "more_in_segment")
        )
        steps, local_pitches = (1, pitches.local[1], across), (*pitches.local[:2], across)
        memory_pitches = (*pitches.memory[:2], across_memory)
        ends_block = wire(m, Cat(ends).all(), "ends_block")
        new_across = wire(m, Mux(new.flat, new.segment, pitches.local[2]), "new_across", bits)
        sparse = pitches.sparse_rows
        row_pitch = block.width if sparse is None else Mux(sparse.any(), sparse, block.width)

        def begin() -> None:
            m.d.sync += [busy.eq(self.i.valid), block.eq(new), across.eq(new_across)]
            m.d.sync += across_memory.eq(Mux(new.flat, pitches.flat, pitches.memory[2]))
            m.d.sync += [more_in_row.eq(new.width - 1), more_left.eq(new.width - 1)]
            m.d.sync += more_in_segment.eq(new.segment - 1)
            for level, size in enumerate((new.images, new.height, new.width)):
                rest = beyond(size, (*steps[:2], new_across)[level])
                rest = Cat(rest[:-1], rest[-1] | ~self.i.valid | (new.flat & (level < 2)))
                m.d.sync += [left[level].eq(rest), restart[level].eq(rest)]
                m.d.sync += [address[level].eq(new.address), local[level].eq(new.local)]

        def advance(level: int) -> None:
            next_local = local[level] + local_pitches[level]
            if pitches.dense is not None:
                next_local = Mux(pitches.dense, next_local if level == 2 else local[1] + row_pitch, 0)
            m.d.sync += [
                left[level].eq(left[level] - steps[level]),
                more_left.eq(left[2] if level == 2 else more_in_row),
            ]
            for inner in range(level, 3):
                m.d.sync += address[inner].eq(address[level] + memory_pitches[level])
                m.d.sync += local[inner].eq(next_local)
                if inner > level:
                    m.d.sync += left[inner].eq(restart[inner])

        m.submodules.segments = segments = Skid(self.o.payload.shape())
        wiring.connect(m, segments.o, wiring.flipped(self.o))
        segment = segments.i.payload
        m.d.comb += [
            segments.i.valid.eq(busy),
            segment.address.eq(address[2]),
            segment.local.eq(local[2]),
            segment.more_bytes.eq(smaller(more_left, more_in_segment)),
            segment.ends.eq(Cat(1, ends[2], ends[2] & ends[1])),
            segment.ends_block.eq(ends_block),
            segment.tag.eq(block.tag),
        ]
        with m.If(segments.i.ready):
            with m.If(~ends[2]):
                advance(2)
            with m.Elif(~ends[1]):
                advance(1)
            with m.Elif(~ends[0]):
                advance(0)
            with m.Else():
                m.d.comb += self.i.ready.eq(1)
                begin()
        return m


class Dma(wiring.Component):
    """Turns blocks into AXI bursts, and tells what each of their beats carries.

    Throughput: a burst and a beat a cycle, with no gaps. Up to `in_flight` bursts await their beats.
    A beat's record is ready one cycle after its burst is offered.
    Nothing is built for a field to which `beat` gives no width.
    """

    i: stream.Interface
    requests: stream.Interface
    o: stream.Interface

    def __init__(self, *, local_bits: int, beat: data.StructLayout, in_flight: int, pitches: Pitches) -> None:
        self.local_bits, self.beat, self.in_flight, self.pitches = local_bits, beat, in_flight, pitches
        self.bus_bytes = 1 << beat["first"].width
        super().__init__(
            {
                "i": In(stream.Signature(block_layout(local_bits))),
                "requests": Out(stream.Signature(REQUEST)),
                "o": Out(stream.Signature(self.beat)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        burst = data.StructLayout({"beat": self.beat, "more_beats": range(BURST_BEATS)})
        m.submodules.gather = gather = Gather(self.local_bits, self.pitches, self.beat)
        m.submodules.requests = requests = Queue(REQUEST, 4)
        m.submodules.bursts = bursts = Queue(burst, self.in_flight)
        wiring.connect(m, wiring.flipped(self.i), gather.i)
        wiring.connect(m, requests.o, wiring.flipped(self.requests))
        self._cut_bursts(m, gather.o, requests.i, bursts.i)
        self._count_beats(m, bursts.o)
        return m

    def _cut_bursts(self, m: Module, segments: Any, requests: Any, bursts: Any) -> None:
        byte_bits, beat_bits = self.bus_bytes.bit_length() - 1, BURST_BEATS.bit_length() - 1
        busy = Signal()
        beat_number = Signal(32 - byte_bits, reset_less=True)
        segment, burst_bits = segments.payload, byte_bits + beat_bits
        # The segment's last byte, counted from the end of its first burst.
        reach = wire(m, segment.more_bytes + Cat(segment.address[:burst_bits], 1).as_signed(), "reach")
        bursts_left = Signal.like(reach[burst_bits:], name="bursts_left", reset_less=True)
        last_beat = Signal(beat_bits, reset_less=True)
        beat = Signal(self.beat, reset_less=True)
        to_boundary = wire(m, ~beat_number[:beat_bits], "to_boundary")
        ends = wire(m, bursts_left[-1], "ends_segment")
        length = wire(m, Mux(ends, last_beat - beat_number[:beat_bits], to_boundary), "length", beat_bits)
        go = wire(m, busy & requests.ready & bursts.ready, "go")
        m.d.comb += [
            requests.valid.eq(go),
            requests.payload.address.eq(Cat(Const(0, byte_bits), beat_number)),
            requests.payload.more_beats.eq(length),
            bursts.valid.eq(go),
            bursts.payload.more_beats.eq(length),
            bursts.payload.beat.eq(beat),
            bursts.payload.beat.last.eq(Mux(ends, beat.last, self.bus_bytes - 1)),
            bursts.payload.beat.ends_block.eq(beat.ends_block & ends),
            bursts.payload.beat.ends.eq(Mux(ends, beat.ends, 0)),
        ]
        with m.If(~busy | (go & ends)):
            first = segment.address[:byte_bits]
            m.d.comb += segments.ready.eq(1)
            m.d.sync += [
                busy.eq(segments.valid),
                beat_number.eq(segment.address[byte_bits:]),
                bursts_left.eq(reach[burst_bits:]),
                last_beat.eq(reach[byte_bits:]),
                beat.local.eq(segment.local - first),
                beat.first.eq(first),
                beat.last.eq(reach[:byte_bits]),
                beat.ends.eq(segment.ends),
                beat.ends_block.eq(segment.ends_block),
                beat.tag.eq(segment.tag),
            ]
        with m.Elif(go):
            m.d.sync += [
                beat_number.eq(Cat(Const(0, beat_bits), beat_number[beat_bits:] + 1)),
                bursts_left.eq(bursts_left - 1),
                beat.local.eq(beat.local + ((to_boundary + 1) << byte_bits)),
                beat.first.eq(0),
            ]

    def _count_beats(self, m: Module, bursts: Any) -> None:
        burst: Any = Signal(bursts.payload.shape(), reset_less=True)
        ends = Signal(name="ends_burst", reset_less=True)
        out = self.o.payload
        m.d.comb += [
            out.eq(burst.beat),
            out.last.eq(Mux(ends, burst.beat.last, self.bus_bytes - 1)),
            out.ends.eq(Mux(ends, burst.beat.ends, 0)),
            out.ends_block.eq(burst.beat.ends_block & ends),
        ]
        with m.If(~self.o.valid | (self.o.ready & ends)):
            m.d.comb += bursts.ready.eq(1)
            m.d.sync += [self.o.valid.eq(bursts.valid), burst.eq(bursts.payload)]
            m.d.sync += ends.eq(bursts.payload.more_beats == 0)
        with m.Elif(self.o.ready):
            m.d.sync += [
                ends.eq(burst.more_beats == 1),
                burst.more_beats.eq(burst.more_beats - 1),
                burst.beat.local.eq(burst.beat.local + self.bus_bytes),
                burst.beat.first.eq(0),
            ]
