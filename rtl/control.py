"""The host's view: AXI4-Lite registers, the counters and the interrupt."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.registers import COUNTER_BITS, COUNTER_OFFSETS, IDENTITY, Register, Status
from gridfold.rtl.parts import lanes, register, wire
from gridfold.rtl.probes import Probes


class Control(wiring.Component):
    """A start clears the status and the counters, and is ignored while `busy`.

    Writing 1 to a status bit clears it. Unmapped addresses read as zero.
    """

    start: Signal
    address: Signal
    count: Signal
    irq: Signal
    busy: Signal
    done: Signal
    read_error: Signal
    write_error: Signal
    fabric_error: Signal

    def __init__(self, axil: Any, probes: Probes) -> None:
        self.axil, self.probes = axil, probes
        outputs = {"start": Out(1), "address": Out(32), "count": Out(32), "irq": Out(1)}
        super().__init__(
            outputs | {name: In(1) for name in ("busy", "done", "read_error", "write_error", "fabric_error")}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axil = self.axil
        enabled = Signal()
        events = {
            Status.DONE: self.done,
            Status.READ_ERROR: self.read_error,
            Status.WRITE_ERROR: self.write_error,
            Status.FABRIC_ERROR: self.fabric_error,
        }
        status = Signal(len(Status))
        cleared = Signal.like(status)
        raised = sum(Mux(event, int(bit), 0) for bit, event in events.items())
        m.d.sync += status.eq(Mux(self.start, 0, (status & ~cleared) | raised))
        m.d.comb += self.irq.eq(enabled & (status & int(Status.DONE)).any())

        # Ready is a register, so no path runs from the bus's inputs to its outputs.
        writing = Signal()
        m.d.sync += [writing.eq(axil.awvalid & axil.wvalid & ~writing & ~axil.bvalid), self.start.eq(0)]
        m.d.sync += axil.bvalid.eq(writing | (axil.bvalid & ~axil.bready))
        m.d.comb += [axil.awready.eq(writing), axil.wready.eq(writing)]
        mask = wire(m, Cat(bit.replicate(8) for bit in axil.wstrb), "mask")
        written = wire(m, axil.wdata & mask, "written")
        settings: dict[int, Signal] = {
            Register.INTERRUPT_ENABLE: enabled,
            Register.DESCRIPTOR_ADDRESS: self.address,
            Register.DESCRIPTOR_COUNT: self.count,
        }
        with m.If(writing), m.Switch(axil.awaddr[2:]):
            with m.Case(Register.START >> 2):
                m.d.sync += self.start.eq(written[0] & ~self.busy)
            with m.Case(Register.STATUS >> 2):
                m.d.comb += cleared.eq(written)
            for offset, setting in settings.items():
                with m.Case(offset >> 2):
                    m.d.sync += setting.eq((setting & ~mask) | written)

        readable: dict[int, Value] = {
            Register.IDENTITY: Const(IDENTITY),
            Register.STATUS: status | Mux(self.busy, int(Status.BUSY), 0),
            Register.WAITING: Cat(self.probes.waits.values()),
        }
        readable.update(settings)
        clearing = register(m, self.start, "clearing")
        for name, increment in self.probes.increments.items():
            counter = Signal(COUNTER_BITS, name=name)
            m.d.sync += counter.eq(Mux(clearing, 0, counter + increment))
            readable |= {COUNTER_OFFSETS[name] + 4 * n: word for n, word in enumerate(lanes(counter, 32))}
        m.d.comb += axil.arready.eq(~axil.rvalid)
        m.d.sync += axil.rvalid.eq(Mux(axil.rvalid, ~axil.rready, axil.arvalid))
        with m.If(axil.arvalid & axil.arready):
            m.d.sync += axil.rdata.eq(0)
            with m.Switch(axil.araddr[2:]):
                for offset, value in readable.items():
                    with m.Case(offset >> 2):
                        m.d.sync += axil.rdata.eq(value)
        return m
