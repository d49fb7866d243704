"""The MAVeC fabric as the shell sees it: vectors in, sums out."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.mavec import HOLD, MESSAGE_BITS, MULTICAST_BITS, TILE, Mavec
from gridfold.arch.messages import HOP_BITS, Opcode
from gridfold.arch.shell import ceil_pow2
from gridfold.arch.timing import SUM_LAG
from gridfold.rtl.accumulator import target_layout
from gridfold.rtl.arithmetic import Arithmetic
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.mavec.feeder import cue_layout
from gridfold.rtl.mavec.hierarchy import LEVELS, Grid, hold
from gridfold.rtl.mavec.ports import Ports
from gridfold.rtl.mavec.site import MESSAGE
from gridfold.rtl.parts import Queue, delay, lanes, register
from gridfold.rtl.probes import Probes
from gridfold.rtl.shared import Library


class MavecArray(wiring.Component):
    """Each window that is multicast comes back as a message from the east edge of every programmed row.

    Latency to `sums`: `Mavec.fabric_latency`. `target_out`, and the rows that are `present`, lead their sums
    by `timing.SUM_LAG`.
    """

    a: Signal
    b: Signal
    cue: Any
    target: Any
    target_out: Any
    sums: Signal
    present: Signal
    fault: Signal

    def __init__(self, hw: Mavec, layer: LayerRegisters, probes: Probes, library: Library) -> None:
        self.hw, self.layer, self.probes, self.library = hw, layer, probes, library
        vector, target = In(hw.operand_bits * hw.cols), target_layout(hw)
        inputs = {"a": vector, "b": vector, "cue": In(cue_layout(hw)), "target": In(target)}
        results = {"target_out": Out(target), "present": Out(hw.rows), "sums": Out(32 * hw.rows)}
        super().__init__(inputs | results | {"fault": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer, library = self.hw, self.layer, self.library
        is_float = register(m, layer.is_float, "is_float")
        m.submodules.ports = ports = Ports(hw, layer)
        m.d.comb += [ports.a.eq(self.a), ports.b.eq(self.b), ports.cue.eq(self.cue)]

        programs, multicasts = [], []
        bands = zip(
            lanes(ports.programs, MESSAGE_BITS * TILE),
            lanes(ports.multicasts, MULTICAST_BITS * TILE),
            strict=True,
        )
        for band, (program, multicast) in enumerate(bands):
            program = hold(m, library, f"programs{band}", program, 0)
            # Multicasts have spent a cycle of their lead in the shift.
            multicast = hold(m, library, f"multicasts{band}", multicast, hw.lead - 1)
            both = Cat(program, multicast)
            for tile in range(band):
                both = hold(m, library, f"band{band}_past{tile}", both, hw.skew(TILE) - HOLD)
            programs.append(both[: len(program)])
            multicasts.append(both[len(program) :])

        # With reserved columns, a row's running sum starts here, a cycle behind its first group's.
        starting = self.cue.fires & layer.runs("reserved")
        starts = hold(m, library, "starts", starting, hw.to_first_site + hw.multiply_latency - HOLD - 1)
        start = Signal(MESSAGE)
        m.d.sync += [
            start.opcode.eq(Mux(starts, Opcode.ADD, Opcode.NONE)),
            start.destination.eq(layer["taps"] << HOP_BITS),
            start.value.eq(Arithmetic(m, hw, is_float).identity),
        ]
        grid = Grid(hw, library, len(LEVELS) - 1, hw.rows, hw.cols)
        core = library.place(
            m,
            "core",
            grid,
            is_float=is_float,
            west=start,
            programs=Cat(programs),
            multicasts=Cat(multicasts),
        )

        results = [MESSAGE(link) for link in lanes(core["east"], MESSAGE_BITS)]
        m.submodules.targets = targets = Queue(
            target_layout(hw), ceil_pow2(hw.fabric_latency("reserved")), credited=True
        )
        m.d.comb += [
            targets.i.valid.eq(self.target.lanes != 0),
            targets.i.payload.eq(self.target),
            self.present.eq(Cat(result.opcode != Opcode.NONE for result in results)),
            targets.o.ready.eq(self.present[0]),
            self.target_out.eq(Mux(targets.o.ready, targets.o.payload.as_value(), 0)),
            self.sums.eq(delay(m, Cat(result.value for result in results), SUM_LAG, "sums")),
        ]
        m.d.sync += self.fault.eq(core["fault"] | (targets.o.ready & ~targets.o.valid))

        for counter in grid.counters:
            self.probes.count(m, counter, core[counter])
        self.probes.count(m, "compute_cycles", core["macs"] != 0)
        self.probes.count(m, "rf_b_reads", core["macs"])
        return m
