"""The memory of 32-bit sums: the array adds into one half while the store drains the other."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.timing import RAM_READ, SUM_LAG
from gridfold.rtl.arithmetic import Arithmetic
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, lanes, lanes_between, register, rotate_down, wire
from gridfold.rtl.ram import Ram
from gridfold.rtl.shared import Library, Shared


def target_layout(hw: Generated) -> data.StructLayout:
    """Where a vector of `lanes` sums goes; none in an idle cycle. `fills` marks a block's last."""
    place = {"address": range(hw.accumulator_words), "half": 1, "lanes": range(hw.sum_lanes + 1)}
    return data.StructLayout({**place, "adds": 1, "fills": 1})


def drain_layout(hw: Generated) -> data.StructLayout:
    return data.StructLayout({"valid": 1, "address": range(hw.accumulator_words), "half": 1})


class Lane(Shared):
    """One word of every row. A place is the half in bit 0, and above it the row within that half.

    `new` follows its place by `timing.SUM_LAG` cycles, and so does `drained`.
    """

    module_name = "gridfold_sum_lane"

    is_float: Signal
    writes: Signal
    adds: Signal
    place: Signal
    new: Signal
    drains: Signal
    drain_place: Signal
    drained: Signal

    def __init__(self, hw: Generated, library: Library, place_bits: int) -> None:
        self.hw, self.library = hw, library
        flags = {name: In(1) for name in ("is_float", "writes", "adds", "drains")}
        places = {name: In(place_bits) for name in ("place", "drain_place")}
        super().__init__(flags | places | {"new": In(32), "drained": Out(32)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arithmetic = Arithmetic(m, self.hw, self.is_float)
        reading = delay(m, self.place, SUM_LAG, "reading")
        written = delay(m, reading, self.hw.add_latency, "written")
        writing = delay(m, self.writes, SUM_LAG + self.hw.add_latency, "writing", reset=True)
        total, words = Signal(32), []
        for half in range(2):
            for_sum = self.adds & self.writes & (self.place[0] == half)
            for_drain = self.drains & (self.drain_place[0] == half)
            ram = self.library.place(
                m,
                f"half{half}",
                Ram(width=32, depth=self.hw.accumulator_half_rows),
                read_enable=register(m, for_sum | for_drain, f"enable{half}"),
                read_address=register(m, Mux(for_drain, self.drain_place[1:], self.place[1:]), f"row{half}"),
                write_enable=writing & (written[0] == half),
                write_address=written[1:],
                write_data=total,
            )
            words.append(ram["read_data"])
        old = Mux(delay(m, self.adds, SUM_LAG, "adding"), Mux(reading[0], *words[::-1]), arithmetic.identity)
        m.d.comb += total.eq(arithmetic.add(old, self.new, "adder"))
        m.d.comb += self.drained.eq(Mux(delay(m, self.drain_place[0], SUM_LAG, "drain_half"), *words[::-1]))
        return m


class Accumulator(wiring.Component):
    """Word n lies in lane n modulo the lane count, so consecutive words are one access at any address.

    An input-stationary vector runs across pixels, `sum_pitch` apart. That pitch is one more than a
    multiple of the lane count, so it too meets each lane once: this is the output's transposer.
    A word can be added to again after `Shell.min_pass` cycles. Latency of a drain:
    `timing.ACCUMULATOR_READ`.
    """

    target: Any
    sums: Signal
    filled: Signal
    drain: Any
    drained: Signal
    reads: Signal
    updates: Signal

    def __init__(self, hw: Generated, layer: LayerRegisters, library: Library) -> None:
        self.hw, self.layer, self.library = hw, layer, library
        self.lane_bits = hw.accumulator_lanes.bit_length() - 1
        self.row_bits = (2 * hw.accumulator_half_rows - 1).bit_length()
        super().__init__(
            {
                "target": In(target_layout(hw)),
                "sums": In(32 * hw.sum_lanes),
                "filled": Out(1),
                "drain": In(drain_layout(hw)),
                "drained": Out(32 * hw.drain_lanes),
                "reads": Out(range(hw.sum_lanes + 1)),
                "updates": Out(range(hw.sum_lanes + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, target, count = self.hw, self.target, self.hw.accumulator_lanes
        turn = wire(m, -target.address[: self.lane_bits], "turn", self.lane_bits)
        used = wire(m, lanes_between(0, target.lanes, count), "used")
        chosen = register(m, rotate_down(m, used, turn, 1, "used"), "chosen", reset=True)
        places = self._places(m, target, "sum", self._lane_rows(m, turn))
        drain_places = self._places(m, self.drain, "drain", [Const(0)] * count)
        draining = register(m, self.drain.valid, "draining", reset=True)
        adds = register(m, target.adds, "adds", reset=True)

        padded = Cat(self.sums, Const(0, 32 * (count - hw.sum_lanes)))
        sums = register(m, rotate_down(m, padded, delay(m, turn, SUM_LAG, "turn"), 32, "sums"), "turned_sums")
        is_float = register(m, self.layer.is_float, "is_float")
        lane = Lane(hw, self.library, self.row_bits)
        drained = [
            self.library.place(
                m,
                f"lane{index}",
                lane,
                is_float=is_float,
                writes=chosen[index],
                adds=adds,
                place=places[index],
                new=new,
                drains=draining,
                drain_place=drain_places[index],
            )["drained"]
            for index, new in enumerate(lanes(sums, 32))
        ]

        offset = delay(m, self.drain.address[: self.lane_bits], RAM_READ + 2, "drain_offset")
        m.d.comb += [
            self.drained.eq(
                register(
                    m, rotate_down(m, Cat(drained), offset, 32, "lanes"), "beat", shape=len(self.drained)
                )
            ),
            self.filled.eq(delay(m, target.fills, RAM_READ + 2 + hw.add_latency, "filled", reset=True)),
            self.reads.eq(register(m, Mux(target.adds, target.lanes, 0), "read_lanes")),
            self.updates.eq(target.lanes),
        ]
        return m

    def _lane_rows(self, m: Module, turn: Value) -> list[Value]:
        """How many rows further each lane's word lies, a cycle later, for being that many pixels on."""
        count = self.hw.accumulator_lanes
        if "is" not in self.hw.flows:
            return [Const(0)] * count
        per_pixel = Mux(self.layer.runs("is"), self.layer["sum_pitch"][self.lane_bits :], 0)
        step = register(m, per_pixel, "rows_per_pixel", shape=self.row_bits)
        # A chain of adders: it settles before the layer's first sums have crossed the array.
        rows: list[Value] = [Const(0, self.row_bits)]
        for pixel in range(1, self.hw.sum_lanes):
            rows.append(register(m, rows[-1] + step, f"pixel{pixel}_rows", shape=self.row_bits))
        table = wire(m, Cat(rows), "table", self.row_bits * count)
        turned = register(m, rotate_down(m, table, turn, self.row_bits, "table"), "lane_rows")
        return lanes(turned, self.row_bits)

    def _places(self, m: Module, access: Any, name: str, extra_rows: list[Value]) -> list[Value]:
        """Each lane's place, a cycle later."""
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
