"""The processing element, and the column that the array is built from."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from gridfold.arch.systolic import Systolic
from gridfold.rtl.arithmetic import Arithmetic
from gridfold.rtl.parts import any_of, count_ones, delay, lanes, register, wire
from gridfold.rtl.shared import Library, Shared


class ProcessingElement(Shared):
    """Multiplies, then adds `sum_in`. It has no handshake, since nothing in the array ever stalls.

    `b` moves on every cycle when outputs are stationary, and otherwise is the stationary operand.
    """

    module_name = "gridfold_pe"

    is_float: Signal
    valid: Signal
    a: Signal
    b_in: Signal
    take_b: Signal
    sum_in: Signal
    b: Signal
    sum: Signal
    gated: Signal

    def __init__(self, hw: Systolic, library: Library) -> None:
        self.hw, self.library = hw, library
        operand = hw.operand_bits
        inputs = {"is_float": 1, "valid": 1, "a": operand, "b_in": operand, "take_b": 1, "sum_in": 32}
        outputs = {"b": Out(operand), "sum": Out(32), "gated": Out(1)}
        super().__init__({name: In(bits) for name, bits in inputs.items()} | outputs)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arithmetic = Arithmetic(m, self.hw, self.is_float)
        b = wire(m, Mux(self.take_b, self.b_in, self.b), "b_now")
        product, gated = arithmetic.multiply(self.library, self.valid, self.a, b)
        m.d.comb += [self.b.eq(register(m, b, "b_kept")), self.gated.eq(gated)]
        total = arithmetic.add(self.sum_in, product, "adder")
        m.d.comb += self.sum.eq(total[: self.hw.column_sum_bits].as_signed())
        return m


class Column(Shared):
    """A PE for each row. Operands and flags pass to the right in one cycle.

    Output-stationary: `b` moves down a PE a cycle, `first` restarts a PE's sum, and `last` puts it
    on the column's output. Otherwise sums move down, and a PE takes `b` straight from the top as
    `first` passes it. Either way the next fold can follow at once, with no shadow register.
    Depthwise: the top rows all take `a_own`, so the column is a FIR filter along an image row.
    """

    module_name = "gridfold_column"
    FLAGS = ("valid", "first", "last")

    is_float: Signal
    output_stationary: Signal
    depthwise: Signal
    a_own: Signal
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
    gated: Signal

    def __init__(self, hw: Systolic, library: Library) -> None:
        self.hw, self.library = hw, library
        rows, operand = hw.rows, hw.operand_bits
        ports = {name: In(1) for name in ("is_float", "output_stationary", "depthwise", "b_valid_in")}
        ports |= {
            "b_in": In(operand),
            "a_own": In(operand),
            "a_in": In(operand * rows),
            "a": Out(operand * rows),
        }
        ports |= {f"{flag}_in": In(rows) for flag in self.FLAGS} | {flag: Out(rows) for flag in self.FLAGS}
        super().__init__(ports | {"sum": Out(32), "active": Out(1), "gated": Out(range(rows + 1))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, arithmetic = self.hw, Arithmetic(m, self.hw, self.is_float)
        is_os = self.output_stationary if "os" in hw.flows and len(hw.flows) > 1 else Const("os" in hw.flows)
        # What a reset leaves of these runs out of the array ahead of the next wave, and meets no `b_valid`.
        for name in ("a", *self.FLAGS):
            m.d.comb += getattr(self, name).eq(register(m, getattr(self, f"{name}_in"), f"{name}_passing"))
        restart = delay(m, self.first, hw.multiply_latency - 1, "restart")
        drain = delay(m, self.last, hw.multiply_latency, "drain")
        b_valid = Signal(hw.rows)
        m.d.sync += b_valid.eq(Cat(self.b_valid_in, b_valid))
        working = wire(m, self.valid_in & Cat(self.b_valid_in, b_valid), "working", hw.rows)
        m.d.sync += self.active.eq(working.any())

        element = ProcessingElement(hw, self.library)
        b_above: Value = self.b_in
        sums = [Signal(32, name=f"sum{row}") for row in range(hw.rows)]
        gated = []
        for row, a in enumerate(lanes(self.a_in, hw.operand_bits)):
            sum_above = sums[row - hw.add_latency] if row >= hw.add_latency else arithmetic.identity
            pe = self.library.place(
                m,
                f"pe{row}",
                element,
                is_float=self.is_float,
                valid=working[row],
                a=Mux(self.depthwise, self.a_own, a) if "dw" in hw.flows and row < hw.depthwise_taps else a,
                b_in=Mux(is_os, b_above, self.b_in),
                take_b=is_os | self.first_in[row],
                sum_in=Mux(is_os, Mux(restart[row], 0, sums[row]), sum_above),
            )
            m.d.comb += sums[row].eq(pe["sum"])
            gated.append(pe["gated"])
            b_above = pe["b"]
        m.d.sync += self.gated.eq(count_ones(m, Cat(gated), "gated"))

        # The last rows end one interleaved sum each. They are added up in the order of those rows.
        ends = sums[-hw.chains :]
        total: Value = delay(m, ends[0], hw.chains - 1, "chain0")
        for chain, end in enumerate(ends[1:], 1):
            late = delay(m, end, hw.chains - 1 - chain + (chain - 1) * hw.add_latency, f"chain{chain}")
            total = arithmetic.add(total, late, f"join{chain}")
        drained = any_of([Mux(flag, each, 0) for flag, each in zip(drain, sums, strict=True)])
        m.d.comb += self.sum.eq(register(m, Mux(is_os, drained, total), "sum_held"))
        return m
