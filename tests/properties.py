# amaranth: UnusedElaboratable=no
"""Properties of the RTL, each on a harness whose inputs the solver chooses.

Asserts on named inner signals are lemmas: they let induction close, and are proved like the rest.
"""

from amaranth import Assert, Assume, Cat, Cover, Fragment, Module, Mux, ResetSignal, Signal, Value
from test_site import Inline

from gridfold.arch.mavec import Mavec
from gridfold.arch.messages import HOP_BITS, TO_THE_EDGE, Opcode, destination
from gridfold.arch.registers import PAGE_BITS
from gridfold.arch.systolic import Systolic
from gridfold.arch.timing import BURST_BEATS
from gridfold.rtl.axi import Bus, axi_master
from gridfold.rtl.dma import Dma, Pitches, beat_layout
from gridfold.rtl.guard import MOST_WRITES, Guard
from gridfold.rtl.mavec.site import MESSAGE, MULTICAST, SiteO, is_any, multiplies
from gridfold.rtl.parts import Queue, Skid, at_least, credits, delay, fires, register
from gridfold.rtl.probes import Probes


class Harness:
    def __init__(self):
        self.m, self.inputs = Module(), []

    def free(self, *values):
        self.inputs += map(Value.cast, values)

    def choice(self, shape=1):
        self.inputs.append(signal := Signal(shape, name=f"choice{len(self.inputs)}"))
        return signal

    def place(self, module):
        """Gives the signals that `module` drives, by name."""
        self.m.submodules.dut = fragment = Fragment.get(module, None)
        driven = (statement._lhs_signals() for each in fragment.statements.values() for statement in each)
        return {signal.name: signal for signals in driven for signal in signals}

    def holds(self, claim, when=1):
        with self.m.If(when):
            self.m.d.comb += Assert(claim, src_loc_at=1)

    def given(self, claim, when=1):
        with self.m.If(when):
            self.m.d.comb += Assume(claim)

    def reaches(self, state):
        """Shows that the assumptions leave something to prove."""
        self.m.d.comb += Cover(state)

    def past(self, value, cycles=1):
        return delay(self.m, Value.cast(value), cycles, "past", reset=True)

    def count(self, most, give, take):
        return credits(self.m, "ghost", 2 * most + 1, give=give, take=take)

    def stands(self, valid, ready, payload):
        return ~self.past(valid & ~ready) | (valid & (Value.cast(payload) == self.past(payload)))


def _in_order(h, part, depth):
    """An entry of the solver's choice leaves, unchanged, after just those that came before it."""
    m, pushes, pops = h.m, fires(part.i), fires(part.o)
    h.free(part.i.valid, part.i.payload, part.o.ready)
    held = h.count(depth, pushes, pops)
    follows, ahead, value = Signal(), Signal.like(held), Signal.like(part.i.payload)
    with m.If(~follows & pushes & h.choice()):
        m.d.sync += [follows.eq(1), ahead.eq(held - pops), value.eq(part.i.payload)]
    with m.Elif(follows & pops):
        m.d.sync += [follows.eq(ahead != 0), ahead.eq(ahead - 1)]
    h.holds(held <= depth)
    h.holds(ahead < held, follows)
    h.holds(held != 0, part.o.valid)
    h.holds(part.o.payload == value, follows & (ahead == 0) & part.o.valid)
    h.holds(part.o.valid, (held != 0) & h.past(held > pops))
    h.holds(h.stands(part.o.valid, part.o.ready, part.o.payload))
    h.reaches(follows & pops & (ahead == 0) & (held > 1))
    return held, follows, ahead, value


def queue(h, depth, credited=False):
    part = Queue(4, depth, credited=credited)
    inside = part.elaborate(None)
    entries = inside.submodules.entries
    (read,), (write,), peek = entries.read_ports, entries.write_ports, entries.read_port(domain="comb")
    inner = h.place(inside)
    held, follows, ahead, value = _in_order(h, part, depth + 1)
    stored = held - part.o.valid
    h.holds(inner["holds_any_surplus"] == stored - 1)
    if credited:
        h.given(held < depth, part.i.valid)
        h.holds(held <= depth)
    else:
        h.holds(part.i.ready, held < depth - 1)
        h.holds(inner["is_full_surplus"] == stored + inner["popped"] - depth)
        h.holds(stored + inner["popped"] <= depth)
    h.holds(write.addr == (read.addr + stored)[: len(read.addr)])
    h.m.d.comb += peek.addr.eq(read.addr + ahead - part.o.valid)
    h.holds(peek.data == value, follows & (ahead >= part.o.valid))


def skid(h):
    inner = h.place(part := Skid(4))
    held, follows, ahead, value = _in_order(h, part, 2)
    h.holds(held == part.o.valid + ~part.i.ready)
    h.holds(part.o.valid, ~part.i.ready)
    h.holds(inner["spare"] == value, follows & (ahead == 1))


def credit_counters(h, least, most):
    """Between their limits, both kinds of counter agree with plain arithmetic."""
    inside, give, take, exact = Module(), h.choice(), h.choice(), Signal(32)
    count = credits(inside, "count", most, give=give, take=take)
    enough = at_least(inside, "enough", least, most, give=give, take=take)
    inner = h.place(inside)
    h.m.d.sync += exact.eq(exact + give - take)
    h.given((exact + give >= take) & (exact + give - take <= most))
    h.holds((count == exact) & (exact <= most) & (enough == (exact >= least)))
    h.holds(inner["enough_surplus"] == exact - least)
    h.reaches(enough)


def _stays_in_its_line(request, bus_bytes):
    """Aligned, and within one line of `BURST_BEATS` beats, which divides 4 KiB."""
    byte_bits, beat_bits = bus_bytes.bit_length() - 1, BURST_BEATS.bit_length() - 1
    first = request.address[byte_bits:][:beat_bits]
    return (request.address[:byte_bits] == 0) & (first + request.more_beats < BURST_BEATS)


def burst_cutter(h, bus_bytes):
    """Whatever the blocks and pitches, each burst is legal, and is recorded once with its own length."""
    pitches = Pitches([h.choice(32) for _ in range(3)], [h.choice(12) for _ in range(3)], h.choice(32))
    part = Dma(local_bits=12, beat=beat_layout(12, bus_bytes), in_flight=8, pitches=pitches)
    inside = part.elaborate(None)
    requests, records = inside.submodules.requests.i, inside.submodules.bursts
    inner = h.place(inside)
    h.free(part.i.valid, part.i.payload, part.requests.ready, part.o.ready)
    # A segment has at least one byte, so its last beat does not come before its first.
    h.holds(inner["last_beat"] >= inner["beat_number"][:4], inner["busy"] & inner["ends_segment"])
    h.holds(_stays_in_its_line(requests.payload, bus_bytes), requests.valid)
    h.holds(fires(requests) == fires(records.i))
    h.holds(requests.payload.more_beats == records.i.payload.more_beats)

    owed = Signal(range(BURST_BEATS + 1))
    h.m.d.sync += owed.eq(Mux(fires(records.o), records.o.payload.more_beats + 1, owed - fires(part.o)))
    h.holds(part.o.valid == (owed != 0))
    h.holds(owed == fires(part.o), fires(records.o))
    left = inner["burst"][-len(records.o.payload.more_beats) :]
    h.holds((owed == left + 1) & (inner["ends_burst"] == (left == 0)), part.o.valid)
    h.reaches(fires(part.o) & (owed > 1))


def guard(h):
    """The AXI rules and the window, whatever the engines ask and whenever they are halted."""
    m, hw = h.m, Systolic(rows=2, cols=2, bus_bits=32)
    axi, bus = axi_master(hw.bus_bits).create(), Bus(hw.bus_bits)
    part = Guard(hw, axi, bus, Probes(hw))
    inside = part.elaborate(None)
    lengths, inner = inside.submodules.lengths, h.place(inside)
    h.free(axi.arready, axi.awready, axi.wready, axi.rvalid, axi.rlast, axi.rid, axi.rdata, axi.rresp)
    h.free(axi.bvalid, axi.bresp, part.closed, part.halt, bus.writes.valid, bus.writes.payload)
    base, last_page = (h.choice(32 - PAGE_BITS) for _ in range(2))
    with m.If(part.quiet & ~inner["ar_goes"] & ~inner["aw_goes"]):
        m.d.sync += [part.base.eq(base), part.last_page.eq(last_page)]
    for requests in (bus.reader.requests, bus.side_reader.requests, bus.write_requests):
        h.free(requests.valid, requests.payload)
        h.given(_stays_in_its_line(requests.payload, hw.bus_bytes), requests.valid)
    # The store's beat stands until it is taken, or until the guard lets the engines be reset.
    h.given(h.stands(bus.writes.valid, bus.writes.ready, bus.writes.payload), ~part.detached)

    for channel in ("ar", "aw"):
        valid, ready, address, length = (getattr(axi, channel + n) for n in ("valid", "ready", "addr", "len"))
        h.holds(h.stands(valid, ready, Cat(address, length, getattr(axi, channel + "id"))))
        h.holds(address[:PAGE_BITS] + (length + 1) * hw.bus_bytes <= 1 << PAGE_BITS, valid)
        h.holds((address[PAGE_BITS:] - part.base)[: 32 - PAGE_BITS] <= part.last_page, valid)
        h.holds(inner[f"{channel}_went"] == (valid & ~h.past(valid & ~ready)))
    h.holds(h.stands(axi.wvalid, axi.wready, Cat(axi.wdata, axi.wstrb, axi.wlast)))
    h.holds(axi.wstrb == 0, part.detached)

    # Each write burst queues its length once, and each length leaves as that many beats, WLAST on the last.
    h.holds(lengths.i.valid == inner["aw_went"])
    h.holds(lengths.i.payload == axi.awlen, lengths.i.valid)
    owed, sends = Signal(range(BURST_BEATS + 1)), axi.wvalid & axi.wready
    m.d.sync += owed.eq(Mux(fires(lengths.o), lengths.o.payload + 1, owed - sends))
    h.holds(owed == sends, fires(lengths.o))
    h.holds((owed != 0) & (axi.wlast == (owed == 1)), axi.wvalid)
    h.holds(axi.wvalid, (owed != 0) & (bus.writes.valid | part.detached))
    h.holds(inner["is_open"] == (owed != 0))
    h.holds((owed == inner["more_beats"] + 1) & (inner["is_last"] == (owed == 1)), owed != 0)

    # The memory answers only what it was asked, and each of the two readers has its limit.
    most_reads, read_ends = 2 * hw.reads_in_flight + 8, axi.rvalid & axi.rlast
    reads = h.count(most_reads, axi.arvalid & axi.arready, read_ends)
    writes = h.count(MOST_WRITES, axi.awvalid & axi.awready, axi.bvalid)
    h.given((reads < most_reads) & (~read_ends | (reads != 0)) & (~axi.bvalid | (writes != 0)))
    h.holds((reads == 0) & (writes == 0) & ~axi.arvalid & ~axi.awvalid, part.quiet)
    h.holds(inner["any_unread_surplus"] + 1 + inner["ar_went"] == reads + axi.arvalid + inner["ends_read"])
    h.holds(inner["any_unanswered_surplus"] + 1 + inner["aw_went"] == writes + axi.awvalid)
    h.holds(inner["many_unanswered_surplus"] == inner["any_unanswered_surplus"] + 2 - MOST_WRITES)
    h.holds(writes + axi.awvalid <= MOST_WRITES)
    h.reaches(sends & axi.wlast & part.detached)


def router(h):
    """Unless the site reports a fault, a message in transit leaves once, whole, by the right link."""
    hw = Mavec(rows=4, cols=4, dtype="int8")
    h.place(site := SiteO(hw, Inline()))
    h.free(site.west, site.north, site.multicast)
    h.given(~ResetSignal())
    h.given(~site.fault)
    west, north, east, south = (MESSAGE(link) for link in (site.west, site.north, site.east, site.south))

    def is_there(message):
        return message.opcode != Opcode.NONE

    def earlier(message, cycles):
        return MESSAGE(delay(h.m, message.as_value(), cycles, "earlier"))

    def in_transit(message):
        return is_there(message) & (message.destination != 0)

    def moved(message, hops):
        return message.as_value() - (hops << len(message.opcode))

    going, turning, crossing = earlier(west, hw.hop), earlier(west, hw.hop + 1), earlier(north, 1)
    right = going.destination[HOP_BITS:]
    goes = in_transit(going) & (right != 0)
    turns = in_transit(turning) & (turning.destination[HOP_BITS:] == 0)
    h.holds(east.as_value() == moved(going, Mux(right == TO_THE_EDGE, 0, destination(right=1))), goes)
    h.holds(south.as_value() == moved(turning, destination(down=1)), turns)
    h.holds(south.as_value() == moved(crossing, destination(down=1)), in_transit(crossing))
    h.holds(~(turns & in_transit(crossing)))

    # Anything else that leaves is the one result of a message that was executed here.
    programs = (Opcode.PROGRAM, Opcode.ROUTE, Opcode.UPDATE, Opcode.MULTIPLY)
    arrived = [is_there(each) & (each.destination == 0) for each in (west, north)]
    adds = Cat(
        here & ~is_any(each.opcode)(*programs) for here, each in zip(arrived, (west, north), strict=True)
    )
    hops = Cat(
        here & (each.opcode == Opcode.MULTIPLY) for here, each in zip(arrived, (west, north), strict=True)
    )
    product = delay(
        h.m, hops.any() | multiplies(MULTICAST(site.multicast).opcode), hw.multiply_latency, "product"
    )
    result = delay(h.m, adds.any() | product, hw.hop, "result")
    h.holds(goes | (result & ~in_transit(going)), is_there(east))
    result_turns = register(h.m, result & ~is_there(east) & ~in_transit(going), "result_turns")
    h.holds(turns | in_transit(crossing) | result_turns, is_there(south))
    h.reaches(turns)
