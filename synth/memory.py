"""The board's memory: block RAM behind AXI, with the timing of the simulated memory."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.timing import BURST_BEATS, QUEUE, RAM_READ
from gridfold.rtl.axi import axi_master
from gridfold.rtl.parts import Queue, at_least, delay, fires, lanes, register, wire
from gridfold.synth.bridge import ACCESS

# As deep as one block RAM goes, so that no multiplexer follows its slow output.
_BANK_ROWS = 16384
# Registers on the way to RAMs that lie all over the chip: one to choose the user, one to fan out.
_TO_RAM = 2
# And two on the way back.
_READ = _TO_RAM + RAM_READ + 2
_BURST = QUEUE + 1
LEAST_LATENCY = _BURST + _READ
_WRITES_IN_FLIGHT = 32
_DECERR = 0b11


class Beats(wiring.Component):
    """Takes the bursts of the address channel `ar` or `aw`, and names each beat. Latency: `_BURST`."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, *, rows: int, id_bits: int, in_flight: int) -> None:
        self.in_flight = in_flight
        shared = {"row": range(rows), "outside": 1, "id": id_bits, "last": 1}
        self.burst = data.StructLayout(shared | {"more_beats": range(BURST_BEATS)})
        super().__init__({"i": In(stream.Signature(self.burst)), "o": Out(stream.Signature(self.burst))})

    def listen(self, m: Module, axi: Any, channel: str, bus_bytes: int) -> None:
        new = self.i.payload
        row, length = (
            getattr(axi, f"{channel}addr")[bus_bytes.bit_length() - 1 :],
            getattr(axi, f"{channel}len"),
        )
        m.d.comb += [
            self.i.valid.eq(getattr(axi, f"{channel}valid")),
            getattr(axi, f"{channel}ready").eq(self.i.ready),
            new.row.eq(row),
            new.outside.eq(row[len(new.row) :].any()),
            new.id.eq(getattr(axi, f"{channel}id")),
            new.last.eq(length == 0),
            new.more_beats.eq(length),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bursts = bursts = Queue(self.burst, self.in_flight)
        wiring.connect(m, wiring.flipped(self.i), bursts.i)
        beat = self.o.payload
        with m.If(~self.o.valid | (self.o.ready & beat.last)):
            m.d.comb += bursts.o.ready.eq(1)
            m.d.sync += [self.o.valid.eq(bursts.o.valid), beat.eq(bursts.o.payload)]
        with m.Elif(self.o.ready):
            m.d.sync += [beat.row.eq(beat.row + 1), beat.more_beats.eq(beat.more_beats - 1)]
            m.d.sync += beat.last.eq(beat.more_beats == 1)
        return m


class BoardMemory(wiring.Component):
    """Answers after `hw.memory_latency` cycles, with a beat a cycle that reads have before writes.

    So the counters on a board equal those in simulation. `size` is a power of two, and what lies past it
    gives DECERR. The `host` gets the cycles that AXI leaves. RREADY and BREADY must be tied high.
    """

    axi: Any
    host: Any

    def __init__(self, hw: Generated, size: int) -> None:
        self.hw, self.rows = hw, size // hw.bus_bytes
        super().__init__({"axi": In(axi_master(hw.bus_bits)), "host": In(ACCESS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, axi, host = self.hw, self.axi, self.host
        m.submodules.reads = reads = Beats(
            rows=self.rows, id_bits=len(axi.arid), in_flight=hw.reads_in_flight
        )
        m.submodules.writes = writes = Beats(
            rows=self.rows, id_bits=len(axi.awid), in_flight=_WRITES_IN_FLIGHT
        )
        reads.listen(m, axi, "ar", hw.bus_bytes)
        writes.listen(m, axi, "aw", hw.bus_bytes)
        read, write = reads.o.payload, writes.o.payload

        falls_due = delay(m, fires(reads.i), hw.memory_latency - _READ - 1, "falls_due", reset=True)
        reading = reads.o.ready
        is_due = at_least(m, "is_due", 1, hw.reads_in_flight + 2, give=falls_due, take=reading & read.last)
        m.d.comb += reading.eq(is_due)

        taking = wire(m, axi.wvalid & axi.wready, "taking")
        is_open = at_least(
            m, "is_open", 1, _WRITES_IN_FLIGHT + 2, give=fires(writes.i), take=taking & axi.wlast
        )
        writing = delay(m, taking, _BURST - 1, "writing", reset=True)
        strobes, word = (delay(m, each, _BURST - 1, each.name) for each in (axi.wstrb, axi.wdata))
        m.d.comb += [axi.wready.eq(is_open & ~axi.rvalid), writes.o.ready.eq(writing)]
        response = Cat(writing & write.last, write.outside, write.id)
        response = delay(m, response, hw.memory_latency - _BURST + 1, "response", reset=True)
        m.d.comb += [axi.bvalid.eq(response[0]), axi.bresp.eq(Mux(response[1], _DECERR, 0))]
        m.d.comb += axi.bid.eq(response[2:])

        waiting = Signal()
        served = wire(m, waiting & ~writing & ~is_due, "served")
        m.d.sync += waiting.eq(host.start | (waiting & ~served))
        byte_bits, words = hw.bus_bytes.bit_length() - 1, hw.bus_bits // 32
        place = register(m, host.address, "host_address")
        host_row, host_lane = place[byte_bits:], place[2:byte_bits]
        host_strobes = Cat((host.writes & (host_lane == lane)).replicate(4) for lane in range(words))
        host_strobes = register(m, host_strobes, "host_strobes")
        host_word = register(m, host.data, "host_word")
        contents = self._ram(
            m,
            read_row=Mux(is_due, read.row, host_row),
            write_row=Mux(writing, write.row, host_row),
            strobes=Mux(writing, Mux(write.outside, 0, strobes), Mux(served, host_strobes, 0)),
            word=Mux(writing, word, host_word.replicate(words)),
        )
        m.d.sync += host.done.eq(delay(m, served, _READ, "served", reset=True))
        m.d.sync += host.answer.eq(Array(lanes(contents, 32))[host_lane])

        outside, last, number = (delay(m, read[name], _READ, name) for name in ("outside", "last", "id"))
        m.d.comb += [axi.rvalid.eq(delay(m, reading, _READ, "reading", reset=True)), axi.rdata.eq(contents)]
        m.d.comb += [axi.rid.eq(number), axi.rlast.eq(last), axi.rresp.eq(Mux(outside, _DECERR, 0))]
        return m

    def _ram(self, m: Module, *, read_row: Value, write_row: Value, strobes: Value, word: Value) -> Value:
        """What `read_row` holds, after `_READ` cycles."""
        depth = min(self.rows, _BANK_ROWS)
        row_bits, bank_bits = (self.rows - 1).bit_length(), (depth - 1).bit_length()
        read_row = register(m, read_row, "read_row", shape=row_bits)
        write_row = register(m, write_row, "write_row", shape=row_bits)
        strobes, word = register(m, strobes, "strobes"), delay(m, word, _TO_RAM, "word")
        read_at, write_at = register(m, read_row, "read_at"), register(m, write_row, "write_at")
        banks = []
        for index in range(self.rows // depth):
            m.submodules[f"bank{index}"] = bank = Memory(shape=self.hw.bus_bits, depth=depth, init=[])
            read, write = bank.read_port(), bank.write_port(granularity=8)
            enables = register(m, Mux(write_row[bank_bits:] == index, strobes, 0), f"bank{index}_enables")
            m.d.comb += [read.addr.eq(read_at), write.addr.eq(write_at)]
            m.d.comb += [write.en.eq(enables), write.data.eq(word)]
            banks.append(delay(m, read.data, RAM_READ - 1, f"bank{index}_word"))
        chosen = delay(m, read_at[bank_bits:], RAM_READ, "chosen") if len(banks) > 1 else 0
        return delay(m, Value.cast(Array(banks)[chosen]), 2, "contents")
