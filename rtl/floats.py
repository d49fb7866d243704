"""IEEE 754 binary32 arithmetic: round to nearest even, with subnormals, infinities and NaN."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.rtl.parts import delay, register, smaller, wire

FRACTION = 23
BIAS = 127
TOP_EXPONENT = 255
INFINITY = TOP_EXPONENT << FRACTION
QUIET_NAN = INFINITY | 1 << (FRACTION - 1)
# Guard, round and sticky: enough for a sum to round as if it were exact.
EXTRA_BITS = 3


class FloatMultiplier(wiring.Component):
    """`a` × `b`, or -0.0 without `valid`. Latency: `FLOAT_MULTIPLY`, and 1 to `gated`. One result a cycle."""

    valid: Signal
    a: Signal
    b: Signal
    product: Signal
    gated: Signal

    def __init__(self) -> None:
        self.operands = [Signal(FRACTION + 1, name=name, reset_less=True) for name in ("a_held", "b_held")]
        super().__init__({"valid": In(1), "a": In(32), "b": In(32), "product": Out(32), "gated": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b = self.a, self.b
        has_zero = wire(m, (a[:31] == 0) | (b[:31] == 0), "has_zero")
        live = wire(m, self.valid & ~has_zero, "live")
        m.d.comb += self.gated.eq(register(m, self.valid & has_zero, "was_gated"))
        a_held, b_held = self.operands
        m.d.sync += a_held.eq(Mux(live, _significand(a), a_held))
        m.d.sync += b_held.eq(Mux(live, _significand(b), b_held))
        exact = register(m, a_held * b_held, "exact")

        special = self.valid & (_is_special(a) | _is_special(b))
        nan = has_zero | _is_nan(a) | _is_nan(b)
        sign = ~self.valid | (a[31] ^ b[31])
        exponent = wire(m, Mux(live, _exponent(a) + _exponent(b) - BIAS, 0), "scale", signed(10))
        exponent, sign, special, nan, live = (
            delay(m, value, 2, f"tag{i}") for i, value in enumerate((exponent, sign, special, nan, live))
        )
        tiny = exponent < 0
        denormalized = _shift_right_sticky(m, exact, (-exponent)[:8])
        significand = Mux(live, Mux(tiny, denormalized, exact), 0)
        zeros = _leading_zeros(exact[FRACTION:])
        result = _round(m, sign, Mux(tiny, 0, exponent[:9]), significand, zeros, special, nan)
        m.d.comb += self.product.eq(result)
        return m


class FloatAdder(wiring.Component):
    """`a` + `b`. Latency: `FLOAT_ADD`. One result a cycle."""

    a: Signal
    b: Signal
    sum: Signal

    def __init__(self) -> None:
        super().__init__({"a": In(32), "b": In(32), "sum": Out(32)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b = self.a, self.b
        # Of equal magnitudes the positive leads, so that the sum always has the leader's sign.
        swap = Cat(~a[31], a[:31]) < Cat(~b[31], b[:31])
        large, small = wire(m, Mux(swap, b, a), "large"), wire(m, Mux(swap, a, b), "small")
        distance = (_exponent(large) - _exponent(small))[:8]
        aligned = _shift_right_sticky(m, _significand(small).shift_left(EXTRA_BITS), distance)
        aligned, subtract = register(m, aligned, "aligned"), register(m, a[31] ^ b[31], "subtract")
        large = register(m, large, "leader")

        base = _significand(large).shift_left(EXTRA_BITS)
        total = wire(m, Mux(subtract, base - aligned, base + aligned), "total", len(base) + 1)
        nan = _is_nan(large) | (total == 0)
        result = _round(m, large[31], _exponent(large), total, _leading_zeros(total), _is_special(large), nan)
        m.d.comb += self.sum.eq(result)
        return m


def widen_bf16(m: Module, half: Value) -> Value:
    return Cat(Const(0, 16), half[:16])


def widen_fp16(m: Module, half: Value) -> Value:
    fraction, exponent = half[:10], half[10:15]
    zeros = wire(m, _leading_zeros(fraction), "fp16_zeros", 4)
    subnormal = Mux(fraction == 0, 0, Cat(Const(0, 1), (fraction << zeros)[:9], (BIAS - 15 - zeros)[:8]))
    normal = Cat(fraction, Mux(exponent.all(), TOP_EXPONENT, exponent + (BIAS - 15))[:8])
    return wire(m, Cat(Const(0, FRACTION - 10), Mux(exponent == 0, subnormal, normal), half[15]), "widened")


def float_maximum(m: Module, a: Value, b: Value) -> Value:
    """IEEE 754-2019 `maximum`: NaN if either is, and +0 over -0."""
    b_wins = (a.as_unsigned() < b.as_unsigned()) ^ (a[31] | b[31])
    return wire(m, Mux(_is_nan(a) | _is_nan(b), QUIET_NAN, Mux(b_wins, b, a)), "maximum", 32)


def _is_special(x: Value) -> Value:
    return x[FRACTION:31] == TOP_EXPONENT


def _is_nan(x: Value) -> Value:
    return x[:31] > INFINITY


def _significand(x: Value) -> Value:
    return Cat(x[:FRACTION], x[FRACTION:31] != 0)


def _exponent(x: Value) -> Value:
    return x[FRACTION:31] | (x[FRACTION:31] == 0)


def _leading_zeros(value: Value) -> Value:
    count: Value = Const(TOP_EXPONENT)
    for index in range(len(value)):
        count = Mux(value[index], len(value) - 1 - index, count)
    return count


def _shift_right_sticky(m: Module, value: Value, distance: Value) -> Value:
    amount = wire(m, smaller(distance, 31), "amount", 5)
    lost = value & ~(Const(-1, len(value)) << amount)[: len(value)]
    return (value >> amount) | (lost != 0)


def _round(m: Module, *fields: Any) -> Value:
    sign, exponent, significand, zeros, special, nan = (
        register(m, value, f"unrounded{i}") for i, value in enumerate(fields)
    )
    width = len(significand)
    spare = width - FRACTION - 1
    shift = wire(m, smaller(zeros, exponent), "shift", 8)
    normalized = wire(m, significand << shift[:5], "normalized", width)
    rounded = (normalized + normalized[spare] + ((1 << spare - 1) - 1))[spare:]
    magnitude = wire(m, (exponent - shift)[:9].shift_left(FRACTION) + rounded, "magnitude")
    finite = Mux(magnitude >= INFINITY, INFINITY, magnitude)
    return register(m, Cat(Mux(special, Mux(nan, QUIET_NAN, INFINITY), finite)[:31], sign), "result")
