"""Small pieces that every engine uses: pipeline registers, rotators, queues and credits."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out


def register(m: Module, value: Any, name: str, *, shape: Any = None, reset: bool = False) -> Any:
    """`value`, one cycle later. Only what says that data is valid needs `reset`."""
    held = Signal(value.shape() if shape is None else shape, name=name, reset_less=not reset)
    m.d.sync += held.eq(value)
    return held


def delay(m: Module, value: Any, cycles: int, name: str, *, reset: bool = False) -> Any:
    for stage in range(cycles):
        value = register(m, value, f"{name}_{stage + 1}", reset=reset)
    return value


def wire(m: Module, value: Any, name: str, shape: Any = None) -> Any:
    """`value` under a name, cut to `shape`, and built once however often it is used."""
    named = Signal(value.shape() if shape is None else shape, name=name)
    m.d.comb += named.eq(value)
    return named


def smaller(a: Any, b: Any) -> Value:
    return Mux(a < b, a, b)


def larger(a: Any, b: Any) -> Value:
    return Mux(a > b, a, b)


def lanes(vector: Value, width: int) -> list[Value]:
    return [vector[start : start + width] for start in range(0, len(vector), width)]


def rotate_down(m: Module, vector: Value, amount: Value, lane_bits: int, name: str) -> Value:
    """Lane `amount` of `vector` comes to lane 0. Stages, since Amaranth takes quadratic time over a shift."""
    for bit in reversed(range(len(amount))):
        vector = wire(
            m, Mux(amount[bit], vector.rotate_right(lane_bits << bit), vector), f"{name}_by_{1 << bit}"
        )
    return vector


def lanes_between(low: Any, high: Any, count: int) -> Value:
    """A mask of `count` bits, set from `low` up to but not including `high`."""
    ones = Const(-1, Shape(count))
    return ((ones << low) & ~(ones << high))[:count]


def keep_lanes(vector: Value, mask: Value, lane_bits: int) -> Value:
    return Cat(Mux(mask[index], lane, 0) for index, lane in enumerate(lanes(vector, lane_bits)))


def any_of(values: Sequence[Value]) -> Value:
    """The bitwise OR of `values`, as a balanced tree."""
    half = len(values) // 2
    return any_of(values[:half]) | any_of(values[half:]) if half else values[0]


def total(values: Sequence[Value]) -> Value:
    half = len(values) // 2
    return total(values[:half]) + total(values[half:]) if half else values[0]


def count_ones(m: Module, flags: Value, name: str) -> Value:
    """Neighbouring counts are added all at once, in one word: the adder tree, but quick to simulate."""
    width, span = len(flags), 1
    counts = wire(m, flags, f"{name}_flags")
    while span < width:
        low_halves = sum(1 << bit for bit in range(width) if bit // span % 2 == 0)
        pairs = (counts & low_halves) + (counts.shift_right(span) & low_halves)
        span *= 2
        counts = wire(m, pairs, f"{name}_by_{span}", width)
    return counts[: width.bit_length()]


def fires(port: Any) -> Value:
    return port.valid & port.ready


def credits(m: Module, name: str, most: int, *, give: Any, take: Any) -> Signal:
    count = Signal(range(most + 1), name=name)
    m.d.sync += count.eq(count + give - take)
    return count


class Queue(wiring.Component):
    """A FIFO of `layout`. Latency: `timing.QUEUE`. Throughput: one entry a cycle."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, layout: Any, depth: int) -> None:
        self.depth = depth
        super().__init__({"i": In(stream.Signature(layout)), "o": Out(stream.Signature(layout))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        entry, head = Value.cast(self.i.payload), Value.cast(self.o.payload)
        # One more than `depth`, as the output register counts: the memory stays a power of two.
        m.submodules.fifo = fifo = SyncFIFOBuffered(width=len(entry), depth=self.depth + 1)
        m.d.comb += [fifo.w_data.eq(entry), fifo.w_en.eq(self.i.valid), self.i.ready.eq(fifo.w_rdy)]
        m.d.comb += [head.eq(fifo.r_data), self.o.valid.eq(fifo.r_rdy), fifo.r_en.eq(self.o.ready)]
        return m
