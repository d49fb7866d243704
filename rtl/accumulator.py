"""The memory of 32-bit sums: the array adds into one half while the store drains the other."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.systolic import Systolic, ceil_pow2
from gridfold.arch.timing import RAM_READ, SUM_LAG
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, lanes, lanes_between, register, rotate_down, wire
from gridfold.rtl.ram import Ram
from gridfold.rtl.shared import Library


def target_layout(hw: Systolic) -> data.StructLayout:
    """Where a vector of `lanes` sums goes; none in an idle cycle. `fills` marks a block's last."""
    place = {"address": range(hw.accumulator_words), "half": 1, "lanes": range(hw.cols + 1)}
    return data.StructLayout({**place, "adds": 1, "fills": 1})


def drain_layout(hw: Systolic) -> data.StructLayout:
    return data.StructLayout({"valid": 1, "address": range(hw.accumulator_words), "half": 1})


class Accumulator(wiring.Component):
    """Word n lies in lane n modulo the lane count, so consecutive words are one access at any address.

    An input-stationary vector runs across pixels, `sum_pitch` apart. That pitch is one more than a
    multiple of the lane count, so it too meets each lane once: this is the output's transposer.
    A word can be added to again after `timing.MIN_PASS` cycles. Latency of a drain:
    `timing.ACCUMULATOR_READ`.
    """

    target: Any
    sums: Signal
    filled: Signal
    drain: Any
    drained: Signal
    reads: Signal
    updates: Signal

    def __init__(self, hw: Systolic, layer: LayerRegisters, library: Library) -> None:
        self.hw, self.layer, self.library = hw, layer, library
        self.lane_bits = hw.accumulator_lanes.bit_length() - 1
        self.row_bits = (2 * hw.accumulator_half_rows - 1).bit_length()
        super().__init__(
            {
                "target": In(target_layout(hw)),
                "sums": In(32 * hw.cols),
                "filled": Out(1),
                "drain": In(drain_layout(hw)),
                "drained": Out(hw.bus_bits),
                "reads": Out(range(hw.cols + 1)),
                "updates": Out(range(hw.cols + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, target, count = self.hw, self.target, self.hw.accumulator_lanes
        turn = wire(m, -target.address[: self.lane_bits], "turn", self.lane_bits)
        used = wire(m, lanes_between(0, target.lanes, count), "used")
        chosen = register(m, rotate_down(used, turn, 1), "chosen", reset=True)
        places = self._places(m, target, "sum", self._lane_rows(m, turn))
        drain_places = self._places(m, self.drain, "drain", [Const(0)] * count)
        draining = register(m, self.drain.valid, "draining", reset=True)
        adds = register(m, target.adds, "adds", reset=True)

        padded = Cat(self.sums, Const(0, 32 * (count - hw.cols)))
        sums = register(m, rotate_down(padded, delay(m, turn, SUM_LAG, "turn"), 32), "turned_sums")
        adding = delay(m, adds, RAM_READ + 1, "adding")
        writing = delay(m, chosen, RAM_READ + 2, "writing", reset=True)
        ram = Ram(width=32, depth=hw.accumulator_half_rows)
        drained = []
        for lane, new in enumerate(lanes(sums, 32)):
            name = f"lane{lane}"
            reading = delay(m, places[lane], RAM_READ + 1, f"{name}_place")
            written = register(m, reading, f"{name}_written")
            total = Signal(32, name=f"{name}_total", reset_less=True)
            words = []
            for half in range(2):
                for_sum = adds & chosen[lane] & (places[lane][0] == half)
                for_drain = draining & (drain_places[lane][0] == half)
                row = Mux(for_drain, drain_places[lane][1:], places[lane][1:])
                outputs = self.library.place(
                    m,
                    f"{name}_half{half}",
                    ram,
                    read_enable=register(m, for_sum | for_drain, f"{name}_enable{half}"),
                    read_address=register(m, row, f"{name}_row{half}"),
                    write_enable=writing[lane] & (written[0] == half),
                    write_address=written[1:],
                    write_data=total,
                )
                words.append(outputs["read_data"])
            m.d.sync += total.eq(Mux(adding, Mux(reading[0], words[1], words[0]), 0) + new)
            drain_half = delay(m, drain_places[lane][0], RAM_READ + 1, f"{name}_drain_half")
            drained.append(Mux(drain_half, words[1], words[0]))

        offset = delay(m, self.drain.address[: self.lane_bits], RAM_READ + 2, "drain_offset")
        all_lanes = wire(m, Cat(drained), "all_lanes")
        m.d.comb += [
            self.drained.eq(register(m, rotate_down(all_lanes, offset, 32), "beat", shape=hw.bus_bits)),
            self.filled.eq(delay(m, target.fills, RAM_READ + 3, "filled", reset=True)),
            self.reads.eq(Mux(target.adds, target.lanes, 0)),
            self.updates.eq(target.lanes),
        ]
        return m

    def _lane_rows(self, m: Module, turn: Value) -> list[Value]:
        """How many rows further each lane's word lies, a cycle later, for being that many pixels on."""
        count = self.hw.accumulator_lanes
        if "is" not in self.hw.dataflows:
            return [Const(0)] * count
        per_pixel = Mux(self.layer.runs("is"), self.layer["sum_pitch"][self.lane_bits :], 0)
        step = register(m, per_pixel, "rows_per_pixel", shape=self.row_bits)
        # A chain of adders: it settles before the layer's first sums have crossed the array.
        rows: list[Value] = [Const(0, self.row_bits)]
        for pixel in range(1, self.hw.cols):
            rows.append(register(m, rows[-1] + step, f"pixel{pixel}_rows", shape=self.row_bits))
        width = ceil_pow2(self.row_bits)
        table = wire(
            m, Cat(Cat(row, Const(0, width - self.row_bits)) for row in rows), "table", width * count
        )
        turned = register(m, rotate_down(table, turn, width), "lane_rows")
        return [lane[: self.row_bits] for lane in lanes(turned, width)]

    def _places(self, m: Module, access: Any, name: str, extra_rows: list[Value]) -> list[Value]:
        """For each lane, a cycle later: the half in bit 0, and above it the row within that half."""
        count = self.hw.accumulator_lanes
        first_row = register(m, access.address[self.lane_bits :], f"{name}_row")
        wrapped = register(m, lanes_between(0, access.address[: self.lane_bits], count), f"{name}_wrapped")
        half = register(m, access.half, f"{name}_half")
        places = []
        for lane, extra in enumerate(extra_rows):
            row = wire(m, first_row + wrapped[lane] + extra, f"{name}{lane}_row", self.row_bits)
            # A block that takes both halves alternates its rows between them.
            place = Mux(self.layer["whole_accumulator"], row, Cat(half, row))
            places.append(wire(m, place, f"{name}{lane}_place", self.row_bits))
        return places
