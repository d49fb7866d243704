"""Small pieces that every engine uses: pipeline registers, rotators, queues and credits."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from gridfold.arch.shell import ceil_pow2


def register(m: Module, value: Any, name: str, *, shape: Any = None, reset: bool = False) -> Any:
    """`value`, one cycle later. Only what says that data is valid needs `reset`, and not even that
    if it is a cycle behind state that has one: a reset lasts `timing.RESET` cycles.
    """
    held = Signal(value.shape() if shape is None else shape, name=name, reset_less=not reset)
    m.d.sync += held.eq(value)
    return held


def delay(m: Module, value: Any, cycles: int, name: str, *, reset: bool = False) -> Any:
    """With `reset`, the stages are one register: those are narrow, and simulate faster together."""
    if reset and cycles > 1:
        width = len(Value.cast(value))
        stages = Signal(width * cycles, name=f"{name}_stages")
        m.d.sync += stages.eq(Cat(stages[width:], value))
        return wire(m, stages[:width], f"{name}_{cycles}", value.shape())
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


def staged_total(m: Module, values: Sequence[Value], name: str) -> Value:
    """The sum, a cycle later for each factor of three in the number of `values`."""
    while len(values) > 1:
        groups = range(0, len(values), 3)
        values = [register(m, total(values[n : n + 3]), f"{name}_{len(groups)}_{n}") for n in groups]
    return values[0]


def count_ones(m: Module, flags: Value, name: str) -> Value:
    """Neighbouring counts are added all at once, in one word: the adder tree, but quick to simulate.

    Each level takes a cycle.
    """
    width, span = len(flags), 1
    counts = wire(m, flags, f"{name}_flags")
    while span < width:
        low_halves = sum(1 << bit for bit in range(width) if bit // span % 2 == 0)
        pairs = (counts & low_halves) + (counts.shift_right(span) & low_halves)
        span *= 2
        counts = register(m, pairs, f"{name}_by_{span}", shape=width)
    return counts[: width.bit_length()]


def fires(port: Any) -> Value:
    return port.valid & port.ready


def credits(m: Module, name: str, most: int, *, give: Any, take: Any) -> Signal:
    count = Signal(range(most + 1), name=name)
    m.d.sync += count.eq(count + give - take)
    return count


def at_least(m: Module, name: str, least: int, most: int, *, give: Value, take: Value) -> Signal:
    """Whether `give` has pulsed `least` times more than `take`. That is a sign bit, and so comes early."""
    surplus = Signal(range(-least, most - least + 1), name=f"{name}_surplus", init=-least)
    m.d.sync += surplus.eq(Mux(take, Mux(give, surplus, surplus - 1), Mux(give, surplus + 1, surplus)))
    return wire(m, ~surplus[-1], name)


def beyond(size: Value, step: Any) -> Value:
    """What is left of `size` after `step`, less one: negative if that step is the last.

    Loops count down from this, so that their ends are sign bits and need no comparison.
    """
    bits = len(size) + 1
    step = Cat(step, Const(0, bits)) if isinstance(step, Value) else Const(step, bits)
    return (size + ~step[:bits])[:bits].as_signed()


def loop_counter(bits: int, name: str) -> Signal:
    """Holds what `beyond` gives for a size of `bits`."""
    return Signal(signed(bits + 1), name=name, reset_less=True)


class Queue(wiring.Component):
    """A FIFO of `depth` entries and an output register. Latency: `timing.QUEUE`. Throughput: one a cycle.

    One that is `credited` has a sender who counts its room, and so is always ready.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, layout: Any, depth: int, *, credited: bool = False) -> None:
        self.depth, self.credited = depth, credited
        entering = stream.Signature(layout, always_ready=credited)
        super().__init__({"i": In(entering), "o": Out(stream.Signature(layout))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        entry = Value.cast(self.i.payload)
        m.submodules.entries = entries = Memory(shape=len(entry), depth=ceil_pow2(self.depth), init=[])
        write, read = entries.write_port(), entries.read_port(domain="comb")
        pops = Signal()
        holds_any = at_least(m, "holds_any", 1, self.depth, give=write.en, take=pops)
        if not self.credited:
            popped = register(m, pops, "popped", reset=True)
            m.d.comb += self.i.ready.eq(
                ~at_least(m, "is_full", self.depth, self.depth, give=write.en, take=popped)
            )
        head = Signal(len(entry), reset_less=True)
        m.d.comb += [write.en.eq(self.i.valid if self.credited else fires(self.i)), write.data.eq(entry)]
        m.d.comb += [pops.eq(holds_any & (self.o.ready | ~self.o.valid)), self.o.payload.eq(head)]
        m.d.sync += self.o.valid.eq(holds_any | (self.o.valid & ~self.o.ready))
        with m.If(write.en):
            m.d.sync += write.addr.eq(write.addr + 1)
        with m.If(pops):
            m.d.sync += [head.eq(read.data), read.addr.eq(read.addr + 1)]
        return m


class Skid(wiring.Component):
    """Registers a stream in both directions. Latency: 1. Throughput: one entry a cycle."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, layout: Any) -> None:
        super().__init__({"i": In(stream.Signature(layout)), "o": Out(stream.Signature(layout))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        entry, has_spare = Value.cast(self.i.payload), Signal()
        head, spare = (Signal(len(entry), name=name, reset_less=True) for name in ("head", "spare"))
        m.d.comb += [self.i.ready.eq(~has_spare), self.o.payload.eq(head)]
        with m.If(~has_spare):
            m.d.sync += spare.eq(entry)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [self.o.valid.eq(has_spare | self.i.valid), has_spare.eq(0)]
            m.d.sync += head.eq(Mux(has_spare, spare, entry))
        with m.Elif(self.i.valid):
            m.d.sync += has_spare.eq(1)
        return m
