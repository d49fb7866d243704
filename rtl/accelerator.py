"""The whole accelerator: the engines wired together, and the loop over a list of descriptors."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.rtl.accumulator import Accumulator
from gridfold.rtl.axi import axi_lite_slave, axi_master
from gridfold.rtl.control import Control
from gridfold.rtl.folder import Folder
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.loader import Loader, Target
from gridfold.rtl.mavec.array import MavecArray
from gridfold.rtl.mavec.feeder import MavecFeeder
from gridfold.rtl.parts import delay, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.scratchpad import Scratchpad
from gridfold.rtl.sequencer import Sequencer
from gridfold.rtl.shared import Library
from gridfold.rtl.store import Store
from gridfold.rtl.systolic.array import SystolicArray
from gridfold.rtl.systolic.feeder import SystolicFeeder


class Accelerator(wiring.Component):
    """Runs each descriptor of a list to its last write response, then fetches the next.

    sequencer -> loader -> scratchpad -> array -> accumulator -> store
             \\-> folder -> feeder ----/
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
        hw, library = self.hw, self.library
        layer, probes = LayerRegisters(hw), Probes(hw)
        m.submodules.control = control = Control(self.s_axil, probes)
        m.submodules.sequencer = sequencer = Sequencer(layer, probes)
        m.submodules.loader = loader = Loader(hw, layer, self.m_axi, probes)
        m.submodules.scratchpad = scratchpad = Scratchpad(hw, layer, library)
        m.submodules.folder = folder = Folder(hw, layer, probes)
        if isinstance(hw, Mavec):
            feeder, array = MavecFeeder(hw, layer, probes), MavecArray(hw, layer, probes, library)
        else:
            feeder, array = SystolicFeeder(hw, layer, probes), SystolicArray(hw, layer, probes, library)
        m.submodules.feeder, m.submodules.array = feeder, array
        m.submodules.accumulator = accumulator = Accumulator(hw, layer, library)
        m.submodules.store = store = Store(hw, layer, self.m_axi, probes)

        layer_starts = delay(m, loader.fetched, 1 + hw.setup_cycles, "layer_starts", reset=True)
        wiring.connect(m, sequencer.steps, folder.i)
        wiring.connect(m, sequencer.stores, store.i)
        wiring.connect(m, folder.o, feeder.i)
        m.d.comb += [
            self.irq.eq(control.irq),
            control.read_error.eq(loader.error),
            control.write_error.eq(store.error),
            control.fabric_error.eq(array.fault),
            *(engine.start.eq(layer_starts) for engine in (sequencer, folder, store)),
            sequencer.release.eq(feeder.release),
            folder.loaded.eq(loader.loaded),
            folder.stored.eq(store.stored),
            scratchpad.write.eq(loader.write),
            scratchpad.read_a.eq(feeder.read_a),
            scratchpad.read_b.eq(feeder.read_b),
            array.a.eq(scratchpad.a),
            array.b.eq(scratchpad.b),
            array.cue.eq(feeder.cue),
            array.target.eq(feeder.target),
            accumulator.target.eq(array.target_out),
            accumulator.sums.eq(array.sums),
            accumulator.drain.eq(store.drain),
            store.filled.eq(accumulator.filled),
            store.drained.eq(accumulator.drained),
        ]

        address, remaining = Signal(32, reset_less=True), Signal(32, reset_less=True)
        load = loader.i.payload
        m.d.comb += [loader.i.valid.eq(sequencer.loads.valid), load.eq(sequencer.loads.payload)]
        with m.FSM() as fsm:
            with m.State("idle"), m.If(control.start):
                m.d.sync += [address.eq(control.address), remaining.eq(control.count)]
                m.next = "next"
            with m.State("next"):
                with m.If(remaining == 0):
                    m.d.comb += control.done.eq(1)
                    m.next = "idle"
                with m.Else():
                    m.d.comb += [loader.i.valid.eq(1), load.address.eq(address), load.local.eq(0)]
                    m.d.comb += [
                        load.width.eq(DESCRIPTOR_BYTES),
                        load.flat.eq(1),
                        load.tag.eq(Target.DESCRIPTOR),
                    ]
                    m.d.sync += [address.eq(address + DESCRIPTOR_BYTES), remaining.eq(remaining - 1)]
                    m.next = "fetch"
            with m.State("fetch"), m.If(layer_starts):
                m.next = "run"
            with m.State("run"), m.If(~sequencer.busy & store.idle):
                m.next = "next"
        busy = wire(m, ~fsm.ongoing("idle"), "busy")
        m.d.comb += control.busy.eq(busy)

        stalled = wire(m, busy & ~feeder.busy, "stalled")
        draining = fsm.ongoing("run") & ~sequencer.busy & folder.idle
        lacking = folder.lacks_operands | folder.lacks_room
        probes.count(m, "cycles", busy)
        probes.count(m, "stall_load", stalled & folder.lacks_operands & ~folder.lacks_room)
        probes.count(m, "stall_store", stalled & folder.lacks_room)
        probes.count(m, "stall_drain", stalled & draining)
        probes.count(m, "stall_control", stalled & ~lacking & ~draining)
        probes.count(m, "sram_c_reads", accumulator.reads + store.reads)
        probes.count(m, "sram_c_updates", accumulator.updates)
        probes.wait(m, "fetch", fsm.ongoing("fetch"))
        return m
