"""The systolic fabric: columns of PEs, with the edges that skew or transpose their operands."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from gridfold.arch.shell import DATAFLOWS
from gridfold.arch.systolic import Systolic
from gridfold.arch.timing import SUM_LAG
from gridfold.rtl.accumulator import target_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, lanes, register, staged_total, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.shared import Library
from gridfold.rtl.systolic.pe import Column

# A delay this long costs less as a memory than as registers.
RING_CYCLES = 16


def wave_layout(hw: Systolic) -> data.StructLayout:
    """One diagonal front of `rows` by `cols` MACs; none in an idle cycle.

    `first` marks a fold's first wave, `last` an output-stationary fold's last, `begins` a pass's first.
    """
    sizes = {"rows": range(hw.rows + 1), "cols": range(hw.cols + 1)}
    return data.StructLayout({**sizes, "first": 1, "last": 1, "begins": 1})


class Edge(wiring.Component):
    """Spreads vectors over `count` lanes, each a cycle behind the one before. Latency: 1 to lane 0.

    Normally lane n gets element n of every vector. To `transpose`, lane n takes the whole vector that
    comes with `turns[n]`, and plays its first `depth` elements in turn. A `depth` of 0 leaves that out.
    """

    transpose: Signal
    turns: Signal
    i: Signal
    o: Signal

    def __init__(self, *, count: int, depth: int, bits: int, vector_lanes: int) -> None:
        self.count, self.depth, self.bits = count, depth, bits
        super().__init__(
            {"transpose": In(1), "turns": In(count), "i": In(bits * vector_lanes), "o": Out(bits * count)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits = self.bits
        skewed = lanes(wire(m, Mux(self.transpose, 0, self.i), "skewed"), bits)
        heads = []
        for index in range(self.count):
            # What a transpose has left in a lane would mix with what enters it.
            lane = Signal(bits * max(index + 1, self.depth), name=f"lane{index}", reset_less=not self.depth)
            below, met, above = (
                lane[bits:][: bits * index],
                lane[bits:][bits * index :][:bits],
                lane[bits * (index + 2) :],
            )
            m.d.sync += lane.eq(Cat(below, met | skewed[index], above))
            if self.depth:
                with m.If(self.transpose & self.turns[index]):
                    m.d.sync += lane.eq(self.i[: bits * self.depth])
            heads.append(lane[:bits])
        m.d.comb += self.o.eq(Cat(heads))
        return m


class SystolicArray(wiring.Component):
    """Takes a vector of each operand and a wave every cycle, and never stalls.

    | Dataflow | Left edge     | Top edge      |
    | os       | a, transposed | b             |
    | ws       | a             | b, stays      |
    | is       | b             | a, transposed, stays |
    | dw       | a, to the columns | b, stays  |

    Latency to `sums`: `Systolic.fabric_latency`. `target_out` leads its sums by `timing.SUM_LAG`.
    """

    a: Signal
    b: Signal
    cue: Any
    target: Any
    target_out: Any
    sums: Signal
    fault: Signal

    def __init__(self, hw: Systolic, layer: LayerRegisters, probes: Probes, library: Library) -> None:
        self.hw, self.layer, self.probes, self.library = hw, layer, probes, library
        super().__init__(
            {
                "a": In(hw.operand_bits * hw.vector_lanes),
                "b": In(hw.operand_bits * hw.vector_lanes),
                "cue": In(wave_layout(hw)),
                "target": In(target_layout(hw)),
                "target_out": Out(target_layout(hw)),
                "sums": Out(32 * hw.cols),
                "fault": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw = self.hw
        is_os, is_ws, is_is, is_dw = (register(m, self.layer.runs(flow), f"is_{flow}") for flow in DATAFLOWS)
        waves = [self.cue]
        for age in range(max(hw.rows, hw.cols) - 1):
            waves.append(register(m, waves[-1], f"wave_{age + 1}", reset=True))

        def edge(name: str, count: int, depth: int, transpose: Value, vector: Value) -> Signal:
            m.submodules[name] = part = Edge(
                count=count, depth=depth, bits=hw.operand_bits, vector_lanes=hw.vector_lanes
            )
            # A pass's vector n arrives n cycles after it begins, if the pass has that many.
            turns = Cat(
                wave.begins & (wave[name] > index) for index, wave in enumerate(waves[: getattr(hw, name)])
            )
            m.d.comb += [part.transpose.eq(transpose), part.turns.eq(turns), part.i.eq(vector)]
            return part.o

        has_os, has_is = "os" in hw.flows, "is" in hw.flows
        # The left edge's skew is also the one that depthwise columns need.
        skewed = max(hw.rows, hw.cols) if "dw" in hw.flows else hw.rows
        left = edge("rows", skewed, hw.os_chunk if has_os else 0, is_os, Mux(is_is, self.b, self.a))
        top = edge("cols", hw.cols, hw.rows if has_is else 0, is_is, Mux(is_is, self.a, self.b))
        ahead = waves[: hw.rows]
        valid = wire(m, Cat(wave.rows > row for row, wave in enumerate(ahead)), "rows_used")
        passing: dict[str, Any] = {
            "a": left[: hw.operand_bits * hw.rows],
            "valid": register(m, valid, "valid"),
            "first": register(m, valid & Cat(wave.first for wave in ahead), "first"),
            "last": register(m, valid & Cat(wave.last for wave in ahead), "last"),
        }
        cols_used = Cat(wave.cols > col for col, wave in enumerate(waves[: hw.cols]))
        cols_used = register(m, cols_used, "cols_used", reset=True)

        column = Column(hw, self.library)
        is_float = register(m, self.layer.is_float, "is_float")
        sums, active, gated = [], [], []
        for col in range(hw.cols):
            outputs = self.library.place(
                m,
                f"column{col}",
                column,
                output_stationary=is_os,
                depthwise=is_dw,
                is_float=is_float,
                a_own=left.word_select(col, hw.operand_bits) if col < skewed else 0,
                b_in=lanes(top, hw.operand_bits)[col],
                b_valid_in=cols_used[col],
                **{f"{name}_in": value for name, value in passing.items()},
            )
            passing = {name: outputs[name] for name in passing}
            sums.append(self._deskew(m, outputs["sum"], hw.cols - 1 - col, f"deskew{col}"))
            active.append(outputs["active"])
            gated.append(outputs["gated"])
        m.d.comb += self.sums.eq(Cat(sums))

        soonest, latest = hw.fabric_latency("os"), hw.fabric_latency("ws")
        early = delay(m, self.target, soonest - SUM_LAG, "target", reset=True)
        # Zero while unused, or a change of dataflow would replay the last layer's targets.
        entering = wire(m, Mux(is_os, 0, early.as_value()), "late_target", target_layout(hw))
        late = delay(m, entering, latest - soonest, "late_target", reset=True)
        m.d.comb += self.target_out.eq(Mux(is_os, early.as_value(), late.as_value()))

        # Shifts and adds, to leave the multiplier blocks to the PEs.
        wave = self.cue
        macs = staged_total(m, [Mux(bit, wave.rows << n, 0) for n, bit in enumerate(wave.cols)], "macs")
        self.probes.count(m, "macs", macs)
        self.probes.count(m, "gated_macs", staged_total(m, gated, "gated"))
        self.probes.count(m, "compute_cycles", Cat(active).any())
        # Every MAC reads the stationary register. A sum's first MAC does not, but its drain does.
        users = {"rf_a_reads": is_is, "rf_b_reads": is_ws | is_dw, "rf_c_reads": is_os, "rf_c_updates": is_os}
        for counter, in_use in users.items():
            self.probes.count(m, counter, Mux(in_use, macs, 0))
        return m

    @staticmethod
    def _deskew(m: Module, value: Signal, cycles: int, name: str) -> Value:
        """One wide register rather than `cycles` narrow ones, or for a long wait a ring in a small memory."""
        if not cycles:
            return value
        if cycles >= RING_CYCLES:
            m.submodules[name] = ring = Memory(shape=len(value), depth=cycles, init=[])
            write, read = ring.write_port(), ring.read_port()
            m.d.comb += [
                write.en.eq(1),
                write.data.eq(value),
                write.addr.eq(register(m, read.addr, f"{name}_freed")),
            ]
            m.d.sync += read.addr.eq(Mux(read.addr == cycles - 1, 0, read.addr + 1))
            return read.data
        line = Signal(len(value) * cycles, name=name, reset_less=True)
        m.d.sync += line.eq(Cat(line[len(value) :], value))
        return line[: len(value)]
