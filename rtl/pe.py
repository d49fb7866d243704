"""The processing element, and the column that the array is built from."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from gridfold.rtl.parts import any_of, delay, lanes, register
from gridfold.rtl.shared import Library, Shared


class ProcessingElement(Shared):
    """Registers its operands, then their product, then the sum. It has no handshake: idle `a` is zero.

    `b` moves on every cycle when outputs are stationary, and otherwise is the stationary operand.
    """

    module_name = "gridfold_pe"

    a_in: Signal
    b_in: Signal
    take_b: Signal
    sum_in: Signal
    a: Signal
    b: Signal
    sum: Signal

    def __init__(self) -> None:
        inputs = {"a_in": In(signed(8)), "b_in": In(signed(8)), "take_b": In(1), "sum_in": In(signed(32))}
        super().__init__(inputs | {"a": Out(signed(8)), "b": Out(signed(8)), "sum": Out(signed(32))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.a.eq(register(m, self.a_in, "a_held"))
        m.d.comb += self.b.eq(register(m, Mux(self.take_b, self.b_in, self.b), "b_held"))
        product = register(m, self.a * self.b, "product")
        m.d.comb += self.sum.eq(register(m, self.sum_in + product, "sum_held", shape=signed(32)))
        return m


class Column(Shared):
    """`rows` PEs. Operands and flags pass to the right in one cycle. Latency to `sum`: `timing.COLUMN`.

    Output-stationary: `b` moves down a PE a cycle, `first` restarts a PE's sum, and `last` puts it
    on the column's output. Otherwise sums move down, and a PE takes `b` straight from the top as
    `first` passes it. Either way the next fold can follow at once, with no shadow register.
    """

    module_name = "gridfold_column"
    FLAGS = ("valid", "first", "last")

    output_stationary: Signal
    a_in: Signal
    valid_in: Signal
    first_in: Signal
    last_in: Signal
    b_in: Signal
    b_valid_in: Signal
    a: Signal
    valid: Signal
    first: Signal
    last: Signal
    sum: Signal
    active: Signal

    def __init__(self, rows: int, library: Library, *, output_stationary: bool | None) -> None:
        """`output_stationary` fixes the mode, for a build with no choice of it."""
        self.rows, self.library, self.fixed_mode = rows, library, output_stationary
        ports = {"output_stationary": In(1), "b_in": In(8), "b_valid_in": In(1), "a_in": In(8 * rows)}
        ports |= {f"{flag}_in": In(rows) for flag in self.FLAGS} | {flag: Out(rows) for flag in self.FLAGS}
        super().__init__(ports | {"a": Out(8 * rows), "sum": Out(32), "active": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_os = self.output_stationary if self.fixed_mode is None else Const(self.fixed_mode)
        m.d.sync += [self.valid.eq(self.valid_in), self.first.eq(self.first_in), self.last.eq(self.last_in)]
        restart, drain = register(m, self.first, "restart"), delay(m, self.last, 2, "drain")
        b_valid = Signal(self.rows)
        m.d.sync += b_valid.eq(Cat(self.b_valid_in, b_valid))
        m.d.sync += self.active.eq((self.valid & b_valid).any())

        element = ProcessingElement()
        b_above: Value = self.b_in
        sum_above: Value = Const(0)
        a_lanes, drained = [], []
        for row, a in enumerate(lanes(self.a_in, 8)):
            own_sum = Signal(32, name=f"sum{row}")
            pe = self.library.place(
                m,
                f"pe{row}",
                element,
                a_in=a,
                b_in=Mux(is_os, b_above, self.b_in),
                take_b=is_os | self.first_in[row],
                sum_in=Mux(is_os, Mux(restart[row], 0, own_sum), sum_above),
            )
            m.d.comb += own_sum.eq(pe["sum"])
            a_lanes.append(pe["a"])
            drained.append(Mux(drain[row], own_sum, 0))
            b_above, sum_above = pe["b"].as_unsigned(), own_sum
        m.d.comb += self.a.eq(Cat(a_lanes))
        m.d.comb += self.sum.eq(register(m, Mux(is_os, any_of(drained), sum_above), "sum_held"))
        return m
