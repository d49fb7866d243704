"""All that runs a layer, wired together. A fault resets it, and leaves the registers and the bus alone."""

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.rtl.accumulator import Accumulator
from gridfold.rtl.axi import Bus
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


class Engines(wiring.Component):
    """`fetch` reads the descriptor at `address`, and the layer `starts` by itself. It is `finished` once
    its last beat is sent. Stalls are counted while `timed`, and as drain only while `running`.

    sequencer -> loader -> scratchpad -> array -> accumulator -> store
             \\-> folder -> feeder ----/
    """

    fetch: Signal
    address: Signal
    timed: Signal
    running: Signal
    starts: Signal
    finished: Signal
    feeding: Signal
    malformed: Signal
    fabric_error: Signal

    def __init__(self, hw: Generated, bus: Bus, probes: Probes, library: Library) -> None:
        self.hw, self.bus, self.probes, self.library = hw, bus, probes, library
        outputs = {name: Out(1) for name in ("starts", "finished", "feeding", "malformed", "fabric_error")}
        super().__init__({"fetch": In(1), "address": In(32), "timed": In(1), "running": In(1), **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, library, probes, layer = self.hw, self.library, self.probes, LayerRegisters(self.hw)
        m.submodules.sequencer = sequencer = Sequencer(layer, probes)
        m.submodules.loader = loader = Loader(hw, layer, self.bus.reader, probes)
        m.submodules.scratchpad = scratchpad = Scratchpad(hw, layer, library)
        m.submodules.folder = folder = Folder(hw, layer, probes)
        if isinstance(hw, Mavec):
            feeder, array = MavecFeeder(hw, layer, probes), MavecArray(hw, layer, probes, library)
        else:
            feeder, array = SystolicFeeder(hw, layer, probes), SystolicArray(hw, layer, probes, library)
        m.submodules.feeder, m.submodules.array = feeder, array
        m.submodules.accumulator = accumulator = Accumulator(hw, layer, library)
        m.submodules.store = store = Store(hw, layer, self.bus, probes, library)

        wiring.connect(m, sequencer.steps, folder.i)
        wiring.connect(m, sequencer.stores, store.i)
        wiring.connect(m, folder.o, feeder.i)
        m.d.comb += [
            self.starts.eq(delay(m, loader.fetched, 1 + hw.setup_cycles, "layer_starts", reset=True)),
            self.finished.eq(~sequencer.busy & store.idle),
            self.feeding.eq(feeder.busy | store.drain.valid),
            self.malformed.eq(loader.malformed),
            self.fabric_error.eq(array.fault),
            *(engine.start.eq(self.starts) for engine in (sequencer, folder, store)),
            feeder.is_coming.eq(folder.will_offer),
            sequencer.release.eq(feeder.release),
            folder.loaded.eq(loader.loaded),
            *(engine.stored.eq(store.stored) for engine in (sequencer, folder)),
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

        if isinstance(array, MavecArray):
            m.d.comb += accumulator.present.eq(array.present)

        load = loader.i.payload
        m.d.comb += [loader.i.valid.eq(sequencer.loads.valid | self.fetch), load.eq(sequencer.loads.payload)]
        with m.If(self.fetch):
            m.d.comb += [load.address.eq(self.address), load.local.eq(0), load.flat.eq(1)]
            m.d.comb += [load.width.eq(DESCRIPTOR_BYTES), load.segment.eq(DESCRIPTOR_BYTES)]
            m.d.comb += load.tag.eq(Target.DESCRIPTOR)

        stalled = wire(m, self.timed & ~feeder.busy, "stalled")
        draining = self.running & ~sequencer.busy & folder.idle
        lacking = folder.lacks_operands | folder.lacks_room
        probes.count(m, "stall_load", stalled & folder.lacks_operands & ~folder.lacks_room)
        probes.count(m, "stall_store", stalled & folder.lacks_room)
        probes.count(m, "stall_drain", stalled & draining)
        probes.count(m, "stall_control", stalled & ~lacking & ~draining)
        probes.count(m, "sram_c_reads", accumulator.reads + store.reads)
        probes.count(m, "sram_c_updates", accumulator.updates)
        return m
