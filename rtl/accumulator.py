"""The memory of 32-bit sums: the array adds into one half while the store drains the other."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.arch.shell import STACKED
from gridfold.arch.timing import RAM_READ, SUM_LAG
from gridfold.rtl.arithmetic import Arithmetic
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import count_ones, delay, lanes, lanes_between, register, rotate_down, wire
from gridfold.rtl.ram import Ram
from gridfold.rtl.shared import Library, Shared


def target_layout(hw: Generated) -> data.StructLayout:
    """Where a vector of `lanes` sums goes; none in an idle cycle. `fills` marks a block's last.

    MAVeC leaves out the lanes below `low`.
    """
    place = {"address": range(hw.accumulator_words), "half": 1, "lanes": range(hw.sum_lanes + 1)}
    if isinstance(hw, Mavec):
        place["low"] = place["lanes"]
    return data.StructLayout({**place, "adds": 1, "fills": 1})


def drain_layout(hw: Generated) -> data.StructLayout:
    return data.StructLayout({"valid": 1, "address": range(hw.accumulator_words), "half": 1})


class Lane(Shared):
    """An adder, and the `ways` words of every row that it serves, one at a time.

    A place is the half in bit 0, and above it the row within that half. Each way has its own, and a bit of
    `writes`. `new` follows its place by `timing.SUM_LAG` cycles, and so does `drained`.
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

    def __init__(self, hw: Generated, library: Library, place_bits: int, ways: int) -> None:
        self.hw, self.library, self.ways = hw, library, ways
        flags = {name: In(1) for name in ("is_float", "adds", "drains")} | {"writes": In(ways)}
        places = {name: In(place_bits * ways) for name in ("place", "drain_place")}
        super().__init__(flags | places | {"new": In(32), "drained": Out(32 * ways)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arithmetic, total = Arithmetic(m, self.hw, self.is_float), Signal(32)
        olds = [self._way(m, way, total) for way in range(self.ways)]
        old = olds[0]
        for way in range(1, self.ways):
            old = Mux(delay(m, self.writes[way], SUM_LAG, f"way{way}_in_use"), olds[way], old)
        old = Mux(delay(m, self.adds, SUM_LAG, "adding"), old, arithmetic.identity)
        m.d.comb += total.eq(arithmetic.add(old, self.new, "adder"))
        return m

    def _way(self, m: Module, way: int, total: Value) -> Value:
        """Its two RAMs, and the word that `new` is to be added to."""
        name, writes, bits = f"way{way}", self.writes[way], len(self.place) // self.ways
        place, drain_place = (lanes(each, bits)[way] for each in (self.place, self.drain_place))
        reading = delay(m, place, SUM_LAG, f"{name}_reading")
        written = delay(m, reading, self.hw.add_latency, f"{name}_written")
        writing = delay(m, writes, SUM_LAG + self.hw.add_latency, f"{name}_writing")
        words = []
        for half in range(2):
            for_sum = self.adds & writes & (place[0] == half)
            for_drain = self.drains & (drain_place[0] == half)
            ram = self.library.place(
                m,
                f"{name}_half{half}",
                Ram(width=32, depth=self.hw.accumulator_half_rows),
                read_enable=register(m, for_sum | for_drain, f"{name}_enable{half}"),
                read_address=register(m, Mux(for_drain, drain_place[1:], place[1:]), f"{name}_row{half}"),
                write_enable=writing & (written[0] == half),
                write_address=written[1:],
                write_data=total,
            )
            words.append(ram["read_data"])
        drain_half = delay(m, drain_place[0], SUM_LAG, f"{name}_drain_half")
        m.d.comb += lanes(self.drained, 32)[way].eq(Mux(drain_half, *words[::-1]))
        return Mux(reading[0], *words[::-1])


class Accumulator(wiring.Component):
    """Word n lies in lane n modulo the lane count, so consecutive words are one access at any address.

    An input-stationary vector runs across pixels, `sum_pitch` apart. That pitch is one more than a
    multiple of the lane count, so it too meets each lane once: this is the output's transposer.
    A stacked vector does the same with groups of `fold_filters`, each `stack_pitch` before the last.
    A word can be added to again after `Shell.sum_turnaround` cycles. Latency of a drain:
    `timing.ACCUMULATOR_READ`.
    """

    target: Any
    present: Signal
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
                **({"present": In(hw.rows)} if isinstance(hw, Mavec) else {}),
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
        used, adds = self._stacked_lanes(m, turn) if isinstance(hw, Mavec) else self._leading_lanes(m)
        chosen = register(m, rotate_down(m, used, turn, 1, "used"), "chosen")
        places = self._places(m, target, "sum", self._lane_rows(m, turn))
        drain_places = self._places(m, self.drain, "drain", [])
        draining = register(m, self.drain.valid, "draining")

        # A drain may be wider than the array. Lanes that are this far apart then share their adder.
        adders = hw.sum_adders
        padded = Cat(self.sums, Const(0, 32 * (adders - hw.sum_lanes)))
        turn = delay(m, turn[: adders.bit_length() - 1], SUM_LAG, "turn")
        sums = register(m, rotate_down(m, padded, turn, 32, "sums"), "turned_sums")
        is_float = register(m, self.layer.is_float, "is_float")
        lane = Lane(hw, self.library, self.row_bits, count // adders)
        words = [
            self.library.place(
                m,
                f"lane{index}",
                lane,
                is_float=is_float,
                writes=chosen[index::adders],
                adds=adds[index],
                place=Cat(places[index::adders]),
                new=new,
                drains=draining,
                drain_place=Cat(drain_places[index::adders]),
            )["drained"]
            for index, new in enumerate(lanes(sums, 32))
        ]
        drained = [lanes(words[index % adders], 32)[index // adders] for index in range(count)]

        offset = delay(m, self.drain.address[: self.lane_bits], RAM_READ + 2, "drain_offset")
        m.d.comb += [
            self.drained.eq(
                register(
                    m, rotate_down(m, Cat(drained), offset, 32, "lanes"), "beat", shape=len(self.drained)
                )
            ),
            self.filled.eq(delay(m, target.fills, RAM_READ + 2 + hw.add_latency, "filled", reset=True)),
        ]
        return m

    def _leading_lanes(self, m: Module) -> tuple[Value, Value]:
        """The vector's lanes in use, and a cycle later the adders that take an old sum."""
        target = self.target
        m.d.sync += self.reads.eq(Mux(target.adds, target.lanes, 0))
        m.d.comb += self.updates.eq(target.lanes)
        used = wire(m, lanes_between(0, target.lanes, self.hw.accumulator_lanes), "used")
        return used, register(m, target.adds, "adds").replicate(self.hw.sum_adders)

    def _stacked_lanes(self, m: Module, turn: Value) -> tuple[Value, Value]:
        """The same where only the first group of lanes can open its sums."""
        hw, target = self.hw, self.target
        used = self.present & lanes_between(target.low, target.lanes, hw.rows)
        used = wire(m, used, "used", hw.accumulator_lanes)
        opening = lanes_between(0, Mux(target.adds, 0, self._group), hw.sum_adders)
        adding = wire(m, used & ~opening, "adding", hw.sum_adders)
        m.d.comb += self.updates.eq(count_ones(m, used[: hw.rows], "updates"))
        m.d.comb += self.reads.eq(count_ones(m, adding[: hw.rows], "reads"))
        return used, register(
            m, rotate_down(m, adding, turn[: hw.sum_adders.bit_length() - 1], 1, "adding"), "adds"
        )

    @property
    def _group(self) -> Value:
        return self.layer["fold_filters"][: self.hw.sum_lanes.bit_length()]

    def _lane_rows(self, m: Module, turn: Value) -> list[Value]:
        """For each lane, a cycle later: the rows from where its word would lie in an unbroken vector."""
        layer, count = self.layer, self.hw.accumulator_lanes
        # These settle before the layer's first sums have crossed the array.
        if isinstance(self.hw, Mavec):
            per_piece = Mux(layer.runs(*STACKED), ~layer["stack_pitch"][self.lane_bits :], 0)
            starts = Signal(self.hw.sum_lanes, name="starts_piece", reset_less=True)
            m.d.sync += starts.eq(starts << self._group | 1)
        elif "is" in self.hw.flows:
            per_piece, starts = Mux(layer.runs("is"), layer["sum_pitch"][self.lane_bits :], 0), None
        else:
            return []
        step = register(m, per_piece, "rows_per_piece", shape=self.row_bits)
        rows: list[Value] = [Const(0, self.row_bits)]
        for lane in range(1, self.hw.sum_lanes):
            added = step if starts is None else Mux(starts[lane], step, 0)
            rows.append(register(m, rows[-1] + added, f"lane{lane}_rows", shape=self.row_bits))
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
        for lane in range(count):
            # A vector that starts in any lane has not wrapped round by the last.
            terms = [*wrapped[: count - 1][lane : lane + 1], *extra_rows[lane : lane + 1]]
            row = wire(m, sum(terms, first_row), f"{name}{lane}_row", self.row_bits)
            # A block that takes both halves alternates its rows between them.
            place = Mux(self.layer["whole_accumulator"], row, Cat(half, row))
            places.append(wire(m, place, f"{name}{lane}_place", self.row_bits))
        return places
