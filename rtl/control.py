"""The host's view: AXI4-Lite registers, the counters and the interrupt."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.registers import (
    COUNTER_BITS,
    COUNTER_OFFSETS,
    FAULTS,
    IDENTITY,
    PAGE_BITS,
    Register,
    Status,
)
from gridfold.rtl.parts import any_of, delay, lanes, register, wire
from gridfold.rtl.probes import Probes

# Of a byte offset: eight registers.
_GROUP_BITS = 5


class Control(wiring.Component):
    """`arch.registers` describes each register. Unmapped addresses read as zero.

    `holds` is high while the host has yet to look at the last layer that ended.
    """

    start: Signal
    abort: Signal
    address: Signal
    count: Signal
    window_base: Signal
    window_last: Signal
    holds: Signal
    irq: Signal
    busy: Signal
    layer_ends: Signal
    done: Signal
    faults: Signal

    def __init__(self, hw: Generated, axil: Any, probes: Probes) -> None:
        self.hw, self.axil, self.probes = hw, axil, probes
        page = 32 - PAGE_BITS
        ports = {name: Out(1) for name in ("start", "abort", "holds", "irq")}
        ports |= {
            "address": Out(32),
            "count": Out(32),
            "window_base": Out(page),
            "window_last": Out(page, init=2**page - 1),
        }
        ports |= {name: In(1) for name in ("busy", "layer_ends", "done")}
        super().__init__(ports | {"faults": In(len(Status))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axil = self.axil
        # An event takes two cycles to reach its counter.
        ending = register(m, Cat(self.done, self.layer_ends), "ending", reset=True)
        done, layer_ends = register(m, ending, "ended", reset=True)
        busy = wire(m, self.start | self.busy | ending[0] | done, "still_busy")
        status, cleared, enabled = (
            Signal(len(Status), name=name) for name in ("status", "cleared", "enabled")
        )
        ignored = Signal()
        events = {Status.DONE: done, Status.LAYER_DONE: layer_ends, Status.START_IGNORED: ignored}
        raised = self.faults | any_of([Mux(event, int(bit), 0) for bit, event in events.items()])
        m.d.sync += status.eq(Mux(self.start, 0, (status & ~cleared) | raised))
        m.d.comb += self.irq.eq((status & enabled).any())
        m.d.comb += self.holds.eq((status & enabled & int(Status.LAYER_DONE)).any())

        # Ready is a register, so no path runs from the bus's inputs to its outputs.
        writing = Signal()
        will_write = wire(m, axil.awvalid & axil.wvalid & ~writing & ~axil.bvalid, "will_write")
        m.d.sync += [writing.eq(will_write), self.start.eq(0), self.abort.eq(0)]
        writes = {
            each: register(
                m, will_write & (axil.awaddr[2:] == each >> 2), f"writes_{each.name.lower()}", reset=True
            )
            for each in Register
        }
        m.d.sync += axil.bvalid.eq(writing | (axil.bvalid & ~axil.bready))
        m.d.comb += [axil.awready.eq(writing), axil.wready.eq(writing)]
        mask = wire(m, Cat(bit.replicate(8) for bit in axil.wstrb), "mask")
        written = wire(m, axil.wdata & mask, "written")
        settings = {
            Register.DESCRIPTOR_ADDRESS: self.address,
            Register.DESCRIPTOR_COUNT: self.count,
        }
        with m.If(writes[Register.START]):
            m.d.sync += self.start.eq(written[0] & ~busy)
            m.d.comb += ignored.eq(written[0] & busy)
        with m.If(writes[Register.ABORT]):
            m.d.sync += self.abort.eq(written[0])
        with m.If(writes[Register.STATUS]):
            m.d.comb += cleared.eq(written)
        with m.If(writes[Register.INTERRUPT_ENABLE]):
            m.d.sync += enabled.eq(((enabled & ~mask) | written) & int(Status.DONE | Status.LAYER_DONE))
        for offset, setting in settings.items():
            with m.If(writes[offset]):
                m.d.sync += setting.eq((setting & ~mask) | written)
        for offset, page in (
            (Register.WINDOW_BASE, self.window_base),
            (Register.WINDOW_LAST, self.window_last),
        ):
            with m.If(writes[offset] & ~busy):
                m.d.sync += page.eq((page & ~mask[PAGE_BITS:]) | written[PAGE_BITS:])

        # What the engines waited for outlasts the fault that resets them.
        waiting = Signal(len(self.probes.waits), reset_less=True)
        with m.If(~(status & int(sum(FAULTS))).any()):
            m.d.sync += waiting.eq(Cat(self.probes.waits.values()))
        readable: dict[int, Value] = {
            Register.IDENTITY: Const(IDENTITY),
            Register.BUILD: Const(self.hw.identity),
            Register.STATUS: status | Mux(busy, int(Status.BUSY), 0),
            Register.INTERRUPT_ENABLE: enabled,
            Register.WAITING: waiting,
            Register.WINDOW_BASE: Cat(Const(0, PAGE_BITS), self.window_base),
            Register.WINDOW_LAST: Cat(Const(-1, PAGE_BITS), self.window_last),
        }
        readable.update(settings.items())
        clearing = register(m, self.start | ResetSignal(), "clearing")
        showing = register(m, ending.any() | clearing, "showing")
        for name, increment in self.probes.increments.items():
            counter, shown = (
                Signal(COUNTER_BITS, name=name + role, reset_less=True) for role in ("", "_shown")
            )
            m.d.sync += counter.eq(Mux(clearing, 0, counter + increment))
            with m.If(showing):
                m.d.sync += shown.eq(counter)
            readable |= {COUNTER_OFFSETS[name] + 4 * n: word for n, word in enumerate(lanes(shown, 32))}
        self._answer_reads(m, readable)
        return m

    def _answer_reads(self, m: Module, readable: dict[int, Value]) -> None:
        """Takes a word from each group of registers, and then one of those."""
        axil, address, is_open = (
            self.axil,
            Signal.like(self.axil.araddr, name="read_address", reset_less=True),
            Signal(),
        )
        asks = wire(m, axil.arvalid & ~is_open, "asks")
        with m.If(asks):
            m.d.sync += address.eq(axil.araddr)
        m.d.comb += axil.arready.eq(~is_open)
        m.d.sync += is_open.eq(asks | (is_open & ~(axil.rvalid & axil.rready)))
        found = []
        for group in sorted({offset >> _GROUP_BITS for offset in readable}):
            words = Array(readable.get((group << _GROUP_BITS) + n, 0) for n in range(0, 1 << _GROUP_BITS, 4))
            word = register(m, Value.cast(words[address[2:_GROUP_BITS]]), f"group{group}")
            found.append(Mux(register(m, address[_GROUP_BITS:] == group, f"is_group{group}"), word, 0))
        with m.If(delay(m, asks, 2, "asked", reset=True)):
            m.d.sync += [axil.rvalid.eq(1), axil.rdata.eq(any_of(found))]
        with m.Elif(axil.rready):
            m.d.sync += axil.rvalid.eq(0)
