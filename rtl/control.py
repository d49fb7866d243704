"""The host's view: AXI4-Lite registers, the counters and the interrupt."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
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
from gridfold.rtl.parts import lanes, register, wire
from gridfold.rtl.probes import Probes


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
        done, layer_ends = ended = register(m, ending, "ended", reset=True)
        busy = wire(m, self.start | self.busy | ending[0] | done, "still_busy")
        status, cleared, enabled = (
            Signal(len(Status), name=name) for name in ("status", "cleared", "enabled")
        )
        ignored = Signal()
        events = {Status.DONE: done, Status.LAYER_DONE: layer_ends, Status.START_IGNORED: ignored}
        raised = self.faults | sum(Mux(event, int(bit), 0) for bit, event in events.items())
        m.d.sync += status.eq(Mux(self.start, 0, (status & ~cleared) | raised))
        m.d.comb += self.irq.eq((status & enabled).any())
        m.d.comb += self.holds.eq((status & enabled & int(Status.LAYER_DONE)).any())

        # Ready is a register, so no path runs from the bus's inputs to its outputs.
        writing = Signal()
        m.d.sync += writing.eq(axil.awvalid & axil.wvalid & ~writing & ~axil.bvalid)
        m.d.sync += [self.start.eq(0), self.abort.eq(0)]
        m.d.sync += axil.bvalid.eq(writing | (axil.bvalid & ~axil.bready))
        m.d.comb += [axil.awready.eq(writing), axil.wready.eq(writing)]
        mask = wire(m, Cat(bit.replicate(8) for bit in axil.wstrb), "mask")
        written = wire(m, axil.wdata & mask, "written")
        settings: dict[int, Signal] = {
            Register.DESCRIPTOR_ADDRESS: self.address,
            Register.DESCRIPTOR_COUNT: self.count,
        }
        with m.If(writing), m.Switch(axil.awaddr[2:]):
            with m.Case(Register.START >> 2):
                m.d.sync += self.start.eq(written[0] & ~busy)
                m.d.comb += ignored.eq(written[0] & busy)
            with m.Case(Register.ABORT >> 2):
                m.d.sync += self.abort.eq(written[0])
            with m.Case(Register.STATUS >> 2):
                m.d.comb += cleared.eq(written)
            with m.Case(Register.INTERRUPT_ENABLE >> 2):
                m.d.sync += enabled.eq(((enabled & ~mask) | written) & int(Status.DONE | Status.LAYER_DONE))
            for offset, setting in settings.items():
                with m.Case(offset >> 2):
                    m.d.sync += setting.eq((setting & ~mask) | written)
            for offset, page in (
                (Register.WINDOW_BASE, self.window_base),
                (Register.WINDOW_LAST, self.window_last),
            ):
                with m.Case(offset >> 2), m.If(~busy):
                    m.d.sync += page.eq((page & ~mask[PAGE_BITS:]) | written[PAGE_BITS:])

        # What the engines waited for outlasts the fault that resets them.
        waiting = Signal(len(self.probes.waits))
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
        readable.update(settings)
        clearing = register(m, self.start, "clearing")
        for name, increment in self.probes.increments.items():
            counter, shown = Signal(COUNTER_BITS, name=name), Signal(COUNTER_BITS, name=f"{name}_shown")
            m.d.sync += counter.eq(Mux(clearing, 0, counter + increment))
            with m.If(ended.any() | clearing):
                m.d.sync += shown.eq(Mux(clearing, 0, counter))
            readable |= {COUNTER_OFFSETS[name] + 4 * n: word for n, word in enumerate(lanes(shown, 32))}
        m.d.comb += axil.arready.eq(~axil.rvalid)
        m.d.sync += axil.rvalid.eq(Mux(axil.rvalid, ~axil.rready, axil.arvalid))
        with m.If(axil.arvalid & axil.arready):
            m.d.sync += axil.rdata.eq(0)
            with m.Switch(axil.araddr[2:]):
                for offset, value in readable.items():
                    with m.Case(offset >> 2):
                        m.d.sync += axil.rdata.eq(value)
        return m
