"""IEEE 754 binary32 arithmetic: round to nearest even, with subnormals, infinities and NaN.

Both operators end in `_round`. On the way there a number is a significand and a `scale`: what the
exponent field would be, less one, if the significand's top bit were set. Each shifts it once, to normalize.

An array simulates thousands of these every cycle, so they are written for Verilator as well. It
skips the arm of a `Mux` that is not taken, unless another expression shares it, so rare cases sit in
arms of their own. Choices that follow the data are `smaller`, `larger` or a `Mux` with a zero arm,
which compile without a branch.
"""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.rtl.parts import delay, larger, register, smaller, wire

FRACTION = 23
BIAS = 127
TOP_EXPONENT = 255
INFINITY = TOP_EXPONENT << FRACTION
QUIET_NAN = INFINITY | 1 << (FRACTION - 1)
FP16_FRACTION = 10
FP16_BIAS = 15
# Guard, round and sticky: enough for a sum to round as if it were exact.
EXTRA_BITS = 3
# What `_round` takes: a significand, then a guard and a sticky bit.
DIGITS = FRACTION + 3
SCALE_BITS = 9
# Synthesis drops the unused bits of a scale that is held this wide. Verilator would hold a narrower
# one in 16 bits, and x86 decodes 16-bit constants so slowly that it costs up to a fifth of the time.
WORD = 32
# Scales above any finite product's, which overflow however far they are normalized.
INFINITE_SCALE = 2**SCALE_BITS - 2
NAN_SCALE = 2**SCALE_BITS - 1


class FloatMultiplier(wiring.Component):
    """`a` × `b`, or -0.0 without `valid`. Latency: `FLOAT_MULTIPLY`, and 1 to `gated`. One result a cycle.

    `operands` are the registers that the significands are multiplied from. They hold still without
    `valid`, and when `a` or `b` is zero, which `gated` reports.
    """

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
        a, b, (a_held, b_held) = self.a, self.b, self.operands
        has_zero = wire(m, (_significand(a) == 0) | (_significand(b) == 0), "has_zero")
        live = wire(m, self.valid & ~has_zero, "live")
        m.d.comb += self.gated.eq(register(m, self.valid & has_zero, "was_gated"))
        m.d.sync += a_held.eq(Mux(live, _significand(a), a_held))
        m.d.sync += b_held.eq(Mux(live, _significand(b), b_held))
        exact = register(m, a_held * b_held, "exact")

        special = Mux(self.valid, Mux(has_zero | _is_nan(a) | _is_nan(b), NAN_SCALE, INFINITE_SCALE), 0)
        finite = Mux(live, (_weight(a) + _weight(b) - BIAS)[: SCALE_BITS + 1], 0)
        scale = wire(m, Mux(_is_special(a) | _is_special(b), special, finite), "scale", WORD)
        scale = delay(m, scale, 2, "scale")
        sign = delay(m, ~self.valid | (a ^ b)[31], 2, "sign")

        not_negative = scale < 2**SCALE_BITS
        # Only two subnormals leave the upper half empty, and their scale is negative.
        zeros = _leading_zeros(m, exact[FRACTION:], usual=2)
        room = wire(m, Mux(not_negative, scale, 0), "room", WORD)
        shift = wire(m, smaller(zeros, room), "shift", 8)
        # From the longest shift up, so that one shift down also makes up for a negative scale.
        most = FRACTION + 1
        distance = Mux(not_negative, most - shift, smaller((most - scale)[: SCALE_BITS + 1], 63))
        distance = register(m, distance, "distance", shape=6)
        fresh = register(m, Mux(delay(m, live, 2, "live"), exact, 0), "fresh")
        digits = _shift_down(fresh.shift_left(DIGITS - most), distance)[:DIGITS]
        m.d.comb += self.product.eq(_round(m, sign, room, shift, digits))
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
        # Ranked by magnitude and then positive first, the leader has the sum's sign even if that is 0.
        leader = wire(m, larger(Cat(~a[31], a[:31]), Cat(~b[31], b[:31])), "leader")
        small = wire(m, (a ^ b ^ leader[1:])[:31], "small")
        distance = wire(m, smaller((_weight(leader[1:]) - _weight(small))[:8], 31), "distance", 5)
        aligned = register(m, _shift_down(_significand(small).shift_left(EXTRA_BITS), distance), "aligned")
        subtract = register(m, (a ^ b)[31], "subtract")
        leader = register(m, leader, "leader_held")

        sign, large = ~leader[0], leader[1:]
        base = _significand(large).shift_left(EXTRA_BITS)
        width = len(base) + 1
        total = wire(m, _with_carry(base, aligned ^ subtract.replicate(width), subtract), "total", width)
        special = Mux(_is_nan(large) | (total == 0), NAN_SCALE, INFINITE_SCALE)
        scale = wire(m, Mux(_is_special(large), special, _weight(large)), "scale", WORD)
        shift = wire(m, smaller(_leading_zeros(m, total, usual=8), scale), "shift", 8)
        normalized = register(m, total, "raw_total") << register(m, shift[:5], "raw_distance")
        digits = _shift_down(wire(m, normalized, "normalized", width), Const(width - DIGITS))[:DIGITS]
        m.d.comb += self.sum.eq(_round(m, sign, scale, shift, digits))
        return m


def widen_bf16(m: Module, half: Value) -> Value:
    return wire(m, Cat(Const(0, 16), half[:16]), "widened")


def widen_fp16(m: Module, half: Value) -> Value:
    """Exact: fp16's subnormals are normal in FP32."""
    fraction, exponent, rebias = half[:FP16_FRACTION], half[FP16_FRACTION:15], BIAS - FP16_BIAS
    zeros = wire(m, _leading_zeros(m, fraction, usual=4), "fp16_zeros", 4)
    subnormal = Cat(Const(0, 1), (fraction << zeros)[: FP16_FRACTION - 1], (rebias - zeros)[:8])
    normal = Cat(fraction, Mux(exponent.all(), TOP_EXPONENT, exponent + rebias)[:8])
    magnitude = Mux(exponent == 0, Mux(fraction == 0, 0, subnormal), normal)
    return wire(m, Cat(Const(0, FRACTION - FP16_FRACTION), magnitude, half[15]), "widened")


def narrow_bf16(m: Module, x: Value) -> Value:
    """The nearest bf16, a cycle later. A NaN must be quiet, and is taken to carry no low bits."""
    return register(m, (x + 0x7FFF + x[16])[16:32], "bf16")


def narrow_fp16(m: Module, x: Value) -> Value:
    """The nearest fp16, a cycle later."""
    rebias, spare, infinity = BIAS - FP16_BIAS, FRACTION - FP16_FRACTION, 31 << FP16_FRACTION
    exponent = _exponent(x)
    distance = wire(m, smaller((rebias + 1 - _weight(x))[:8], 31), "fp16_distance", 5)
    normal = Cat(x[:FRACTION], (exponent - rebias)[:5])
    digits = register(
        m, Mux(exponent > rebias, normal, _shift_down(_significand(x), distance)), "fp16_digits"
    )
    rounded = (digits + (digits[spare] + (2 ** (spare - 1) - 1)))[spare : spare + 15]
    is_huge, is_nan = register(m, exponent > rebias + 30, "fp16_huge"), register(m, _is_nan(x), "fp16_nan")
    magnitude = Mux(is_huge, infinity | is_nan.shift_left(FP16_FRACTION - 1), rounded)
    return Cat(magnitude[:15], register(m, x[31], "fp16_sign"))


def float_maximum(m: Module, a: Value, b: Value) -> Value:
    """IEEE 754-2019 `maximum`: NaN if either is, and +0 over -0."""
    # Floats rank as their bits do, but backwards once either is negative.
    b_wins = (a.as_unsigned() < b.as_unsigned()) ^ (a[31] | b[31])
    return wire(m, Mux(_is_nan(a) | _is_nan(b), QUIET_NAN, Mux(b_wins, b, a)), "maximum", 32)


def _exponent(x: Value) -> Value:
    return x[FRACTION:31]


def _weight(x: Value) -> Value:
    """The exponent field, but a subnormal's digits weigh as much as those of the least normal numbers."""
    return _exponent(x) | (_exponent(x) == 0)


def _significand(x: Value) -> Value:
    return Cat(x[:FRACTION], _exponent(x) != 0)


def _with_carry(a: Value, b: Value, carry: Value) -> Value:
    """The sum of all three, in one carry chain."""
    return (Cat(1, a) + Cat(carry, b))[1:]


def _is_special(x: Value) -> Value:
    return _exponent(x) == TOP_EXPONENT


def _is_nan(x: Value) -> Value:
    return _is_special(x) & (x[:FRACTION] != 0)


def _leading_zeros(m: Module, value: Value, *, usual: int) -> Value:
    """For 0, enough to use up any finite sum's scale.

    The top `usual` bits simulate as one table, and the rest as a chain of branches.
    """
    top, few = value[-usual:], Signal(range(usual), name="few_zeros")
    with m.Switch(top):
        for count in range(1, usual):
            with m.Case(("0" * count + "1").ljust(usual, "-")):
                m.d.comb += few.eq(count)
    many: Value = Const(TOP_EXPONENT)
    for count in reversed(range(usual, len(value))):
        many = Mux(value[-1 - count], count, many)
    return Mux(top != 0, few, many)


def _shift_down(value: Value, distance: Value) -> Value:
    """The lowest bit is sticky: it is also set if any set bit is shifted out."""
    kept = (Const(-1, len(value)) << distance)[: len(value)]
    return (value >> distance) | ((value & ~kept) != 0)


def _round(m: Module, sign: Value, scale: Value, shift: Value, digits: Value) -> Value:
    """The nearest float, two cycles later. `digits` come a cycle after the rest, normalized by `shift`.

    Normalizing stops at scale 0, which leaves a subnormal.
    """
    sign, scale = register(m, sign, "raw_sign"), register(m, scale, "raw_scale", shape=WORD)
    exponent = wire(m, (scale - register(m, shift, "raw_shift"))[:SCALE_BITS], "exponent", WORD)
    digits = wire(m, digits, "digits")
    # Ties go to even. The leading one, and any carry from rounding, add themselves to the exponent field.
    rounds_up = digits[1] & ((digits & 0b101) != 0)
    rounded = Cat(digits[2:-1], exponent[:8]) + (digits[-1].shift_left(FRACTION) | rounds_up)
    overflowed = Mux(scale == NAN_SCALE, QUIET_NAN, INFINITY)
    return register(m, Cat(Mux(exponent < TOP_EXPONENT - 1, rounded[:31], overflowed), sign), "result")
