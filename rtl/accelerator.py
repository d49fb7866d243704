"""The whole accelerator: the loop over a list of descriptors, and what ends it early."""

from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from gridfold.arch.descriptor import DESCRIPTOR_ALIGNMENT, DESCRIPTOR_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.registers import FAULTS, Status
from gridfold.arch.timing import RESET, WATCHDOG
from gridfold.rtl.axi import Bus, axi_lite_slave, axi_master
from gridfold.rtl.control import Control
from gridfold.rtl.engines import Engines
from gridfold.rtl.guard import Guard
from gridfold.rtl.parts import any_of, delay, register, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.shared import Library


class Accelerator(wiring.Component):
    """Runs each descriptor of a list to its last write response, then fetches the next.

    A fault ends the list: the guard finishes the bursts under way while the engines are reset.
    """

    m_axi: Any
    s_axil: Any
    irq: Signal

    def __init__(self, hw: Generated, library: Library) -> None:
        self.hw, self.library = hw, library
        super().__init__(
            {"m_axi": Out(axi_master(hw.bus_bits)), "s_axil": Out(axi_lite_slave()), "irq": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, bus, probes = self.hw, Bus(self.hw.bus_bits), Probes(self.hw)
        m.submodules.control = control = Control(hw, self.s_axil, probes)
        m.submodules.guard = guard = Guard(hw, self.m_axi, bus, probes)
        engines = Engines(hw, bus, probes, self.library)
        m.domains.engines = ClockDomain()
        m.submodules.engines = DomainRenamer("engines")(engines)
        m.d.comb += [
            ClockSignal("engines").eq(ClockSignal()),
            self.irq.eq(control.irq),
            guard.base.eq(control.window_base),
            guard.last_page.eq(control.window_last),
        ]

        remaining = Signal(32, reset_less=True)
        more = Signal(reset_less=True)
        any_remaining = register(m, remaining != 0, "any_remaining")
        faulted = Signal()
        is_empty = register(m, control.count == 0, "is_empty")
        with m.FSM() as fsm:
            with m.State("idle"), m.If(control.start):
                m.d.sync += [engines.address.eq(control.address), remaining.eq(control.count), more.eq(0)]
                with m.If(is_empty):
                    m.next = "end"
                with m.Else():
                    m.next = "ask"
            with m.State("ask"):
                m.d.comb += engines.fetch.eq(1)
                m.d.sync += [
                    engines.address.eq(engines.address + DESCRIPTOR_BYTES),
                    remaining.eq(remaining - 1),
                    guard.closed.eq(0),
                ]
                m.next = "fetch"
            with m.State("fetch"):
                m.d.sync += more.eq(any_remaining)
                with m.If(guard.halt):
                    m.next = "halt"
                with m.Elif(engines.starts):
                    m.next = "run"
            with m.State("run"):
                with m.If(guard.halt):
                    m.next = "halt"
                with m.Elif(engines.finished & guard.quiet & ~faulted):
                    m.d.sync += guard.closed.eq(1)
                    m.next = "end"
            with m.State("end"):
                with m.If(guard.halt):
                    m.next = "halt"
                with m.Elif(~control.holds & guard.quiet & ~faulted):
                    m.d.comb += [control.layer_ends.eq(more), control.done.eq(~more)]
                    with m.If(more):
                        m.next = "ask"
                    with m.Else():
                        m.next = "idle"
            with m.State("halt"), m.If(guard.quiet & delay(m, guard.detached, RESET, "detached")):
                m.d.sync += guard.halt.eq(0)
                m.next = "resume"
            with m.State("resume"), m.If(~ResetSignal("engines")):
                m.d.comb += control.done.eq(1)
                m.next = "idle"

        # Whatever a senseless descriptor has left in the engines must not meet the next list.
        rests = ResetSignal() | guard.detached | (fsm.ongoing("idle") & ~control.start)
        m.d.comb += ResetSignal("engines").eq(register(m, rests, "engines_reset"))
        busy = wire(m, ~fsm.ongoing("idle"), "busy")
        working = wire(m, busy & ~guard.halt & ~fsm.ongoing("resume"), "working")
        # A layer's time is the same whether or not the host looks at each.
        timed = wire(m, busy & ~(fsm.ongoing("end") & control.holds), "timed")
        misaligned = engines.address[: DESCRIPTOR_ALIGNMENT.bit_length() - 1].any()
        causes = {
            Status.READ_ERROR: guard.read_error,
            Status.WRITE_ERROR: guard.write_error,
            Status.FABRIC_ERROR: engines.fabric_error,
            Status.OUTSIDE_WINDOW: guard.outside,
            Status.BAD_DESCRIPTOR: engines.malformed | register(m, engines.fetch & misaligned, "misaligned"),
            Status.STALLED: _expires(m, ~timed | engines.feeding | guard.awaited),
            Status.ABORTED: control.abort,
        }
        # Only the first cause is reported: the rest may be its consequences.
        raised = wire(m, any_of([Mux(causes[fault] & working, int(fault), 0) for fault in FAULTS]), "raised")
        m.d.comb += faulted.eq(Cat(causes.values()).any() & working)
        with m.If(faulted):
            m.d.sync += [guard.halt.eq(1), guard.closed.eq(1)]
        m.d.comb += [control.faults.eq(raised), control.busy.eq(busy)]
        m.d.comb += [engines.timed.eq(timed), engines.running.eq(fsm.ongoing("run"))]
        probes.count(m, "cycles", timed)
        probes.wait(m, "fetch", fsm.ongoing("fetch"))
        probes.wait(m, "host", busy & ~timed)
        return m


def _expires(m: Module, progress: Value) -> Value:
    """High after `WATCHDOG` cycles without `progress`."""
    waited = Signal(range(2 * WATCHDOG), reset_less=True)
    m.d.sync += waited.eq(Mux(register(m, progress, "progress"), 0, waited + 1))
    return waited[-1]
