"""Stands between the engines and the AXI master port, and keeps the bus's rules whatever they do."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.registers import PAGE_BITS
from gridfold.arch.timing import BEATS_AHEAD, BURST_BEATS
from gridfold.rtl.axi import INCR_BURST, NORMAL_MEMORY, Bus
from gridfold.rtl.parts import Queue, at_least, register, wire
from gridfold.rtl.probes import Probes

# The most write bursts that may await their response.
MOST_WRITES = 2048


class Guard(wiring.Component):
    """Moves each burst into the window, and drops one that lies outside it. Latency: 1 to an address.

    The loader reads with ID 0, and the post-ops, which go first, with ID 1.
    While `closed`, it takes no request. With `halt` too, `detached` tells when the engines may be reset, and
    it ends the bursts that it has begun, writing no byte. `quiet` means that the bus owes and is owed
    nothing, and `awaited` that the next move is the memory's.
    """

    base: Signal
    last_page: Signal
    closed: Signal
    halt: Signal
    detached: Signal
    quiet: Signal
    awaited: Signal
    read_error: Signal
    write_error: Signal
    outside: Signal

    def __init__(self, hw: Generated, axi: Any, bus: Bus, probes: Probes) -> None:
        self.hw, self.axi, self.bus, self.probes = hw, axi, bus, probes
        outputs = {
            name: Out(1) for name in ("detached", "quiet", "awaited", "read_error", "write_error", "outside")
        }
        page = In(32 - PAGE_BITS)
        super().__init__({"base": page, "last_page": page, "closed": In(1), "halt": In(1), **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi, bus = self.axi, self.bus
        readers = (bus.reader, bus.side_reader)
        is_side = bus.side_reader.requests.valid
        request: Any = Signal(bus.reader.requests.payload.shape())
        m.d.comb += request.eq(Mux(is_side, *(each.requests.payload for each in readers[::-1])))
        takes_read, reads, read_strays = self._address(
            m, "ar", is_side | bus.reader.requests.valid, request, is_side
        )
        m.d.comb += [
            bus.side_reader.requests.ready.eq(takes_read),
            bus.reader.requests.ready.eq(takes_read & ~is_side),
        ]
        # Every reader has room for what it asked for.
        m.d.comb += axi.rready.eq(1)
        word = register(m, axi.rdata, "word")
        for number, reader in enumerate(readers):
            m.d.sync += reader.valid.eq(axi.rvalid & (axi.rid == number))
            m.d.comb += reader.data.eq(word)
        ends_read = register(m, axi.rvalid & axi.rlast, "ends_read", reset=True)
        any_unread = at_least(m, "any_unread", 1, 4 * self.hw.reads_in_flight, give=reads, take=ends_read)

        # The store asks for fewer bursts than this ahead of their data.
        m.submodules.lengths = lengths = Queue(range(BURST_BEATS), 2 * BEATS_AHEAD, credited=True)
        has_room = Signal()
        writes = bus.write_requests
        takes_write, began, write_strays = self._address(m, "aw", writes.valid & has_room, writes.payload)
        any_unanswered, many_unanswered = (
            at_least(m, f"{name}_unanswered", least, MOST_WRITES, give=began, take=axi.bvalid)
            for name, least in (("any", 1), ("many", MOST_WRITES - 1))
        )
        m.d.comb += [
            has_room.eq(~many_unanswered),
            writes.ready.eq(takes_write & has_room),
            lengths.i.valid.eq(began),
            lengths.i.payload.eq(axi.awlen),
            axi.bready.eq(1),
            self.quiet.eq(~Cat(reads, any_unread, began, any_unanswered).any()),
        ]
        is_open = self._write_data(m, lengths.o)
        m.d.sync += self.awaited.eq(any_unread | axi.wvalid | (any_unanswered & ~is_open))

        m.d.sync += [
            self.read_error.eq(axi.rvalid & axi.rresp[1]),
            self.write_error.eq(axi.bvalid & axi.bresp[1]),
            self.outside.eq(read_strays | write_strays),
        ]
        self.probes.count(m, "read_beats", axi.rvalid)
        self.probes.count(m, "write_beats", axi.wvalid & axi.wready)
        for cause, waits in {
            "read_address": axi.arvalid & ~axi.arready,
            "read_data": any_unread & ~axi.rvalid,
            "write_address": axi.awvalid & ~axi.awready,
            "write_data": axi.wvalid & ~axi.wready,
            "write_response": any_unanswered,
        }.items():
            self.probes.wait(m, cause, waits)
        return m

    def _address(
        self, m: Module, channel: str, valid: Value, request: Any, number: Value | None = None
    ) -> tuple[Value, Value, Value]:
        """Whether a request would be taken, whether one just went to the bus, and whether one is dropped."""
        port = {name: getattr(self.axi, channel + name) for name in ("valid", "ready", "addr", "len", "id")}
        free = wire(m, ~port["valid"] | port["ready"], f"{channel}_free")
        # After a dropped burst, no other may go: it would be given the dropped one's data.
        takes = wire(m, free & ~self.closed & ~self.outside, f"{channel}_takes")
        page = request.address[PAGE_BITS:]
        strays = wire(m, valid & takes & (page > self.last_page), f"{channel}_strays")
        goes = wire(m, valid & takes & ~strays, f"{channel}_goes")
        with m.If(free):
            m.d.sync += port["valid"].eq(goes)
        with m.If(valid & takes):
            m.d.sync += port["addr"].eq(Cat(request.address[:PAGE_BITS], page + self.base))
            m.d.sync += port["len"].eq(request.more_beats)
            if number is not None:
                m.d.sync += port["id"].eq(number)
        fixed = {"size": self.hw.bus_bytes.bit_length() - 1, "burst": INCR_BURST, "cache": NORMAL_MEMORY}
        m.d.comb += [getattr(self.axi, channel + name).eq(value) for name, value in fixed.items()]
        return takes, register(m, goes, f"{channel}_went", reset=True), strays

    def _write_data(self, m: Module, lengths: Any) -> Value:
        """Data goes only for a burst that is in the window, and never waits for that burst's AWREADY.

        Gives whether a burst is owed data.
        """
        axi, writes = self.axi, self.bus.writes
        is_open, is_last = Signal(name="is_open"), Signal(name="is_last", reset_less=True)
        more_beats = Signal(range(BURST_BEATS), reset_less=True)
        # A beat on offer must stand until it is taken, be it the store's or an empty one.
        stands = axi.wvalid & ~axi.wready
        with m.If(~stands):
            m.d.sync += self.detached.eq(self.halt)
        m.d.comb += [
            axi.wvalid.eq(is_open & (writes.valid | self.detached)),
            axi.wlast.eq(axi.wvalid & is_last),
            writes.ready.eq(is_open & axi.wready),
        ]
        with m.If(~is_open | (axi.wlast & axi.wready)):
            m.d.comb += lengths.ready.eq(1)
            m.d.sync += [
                is_open.eq(lengths.valid),
                more_beats.eq(lengths.payload),
                is_last.eq(lengths.payload == 0),
            ]
        with m.Elif(axi.wvalid & axi.wready):
            m.d.sync += [more_beats.eq(more_beats - 1), is_last.eq(more_beats == 1)]
        with m.If(writes.valid & ~self.detached):
            m.d.comb += [axi.wdata.eq(writes.payload.data), axi.wstrb.eq(writes.payload.strobes)]
        return is_open
