"""The arithmetic of the post-ops, for one sum a cycle. `workload.numerics.Post` defines it."""

from typing import Any, ClassVar

from amaranth import Cat, Const, EnableInserter, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from gridfold.arch.formats import FLOAT_IDENTITY, INTEGER_BITS
from gridfold.arch.post import GAIN_BITS, SCALE_BITS, SHIFT_BITS
from gridfold.arch.shell import Shell
from gridfold.arch.timing import INTEGER_MULTIPLY
from gridfold.rtl import floats
from gridfold.rtl.multiplier import Multiplier
from gridfold.rtl.parts import delay, lanes, larger, register, wire
from gridfold.rtl.shared import Library, Shared


class PostLane(Shared):
    """Latency: `timing.POST_OPS`. It stands still without `enable`.

    `real` (the sum is not a pool's padding) and `first` (it opens a window) follow their sum by `POOL_AT`
    cycles, and the residual, as an operand, by `RESIDUAL_AT`. The result is that of the window so far.
    """

    POOL_AT: ClassVar[int]
    RESIDUAL_AT: ClassVar[int]

    enable: Signal
    sum: Signal
    parameters: Signal
    real: Signal
    first: Signal
    residual: Signal
    pool_max: Signal
    result: Signal

    def __init__(self, inputs: dict[str, Any], result_bits: int) -> None:
        inputs = dict.fromkeys(("enable", "real", "first", "pool_max"), 1) | {"sum": 32} | inputs
        super().__init__({name: In(shape) for name, shape in inputs.items()} | {"result": Out(result_bits)})

    def elaborate(self, platform: object) -> Any:
        m = Module()
        m.d.comb += self.result.eq(self.compute(m))
        return EnableInserter(self.enable)(m)

    def compute(self, m: Module) -> Value:
        raise NotImplementedError


class IntegerLane(PostLane):
    """`parameters` are the bias, the scale and its shift less one. Six 18-bit multipliers do it all."""

    module_name = "gridfold_integer_post_lane"
    POOL_AT, RESIDUAL_AT = 8, 10

    clip_low: Signal
    clip_high: Signal
    gain: Signal
    residual_gain: Signal
    gain_shift: Signal
    final_low: Signal
    final_high: Signal
    c_zero: Signal

    def __init__(self, library: Library) -> None:
        self.library = library
        small = ("residual", "clip_low", "clip_high", "final_low", "final_high")
        inputs: dict[str, Any] = dict.fromkeys(small, signed(INTEGER_BITS))
        inputs |= {"gain": GAIN_BITS, "residual_gain": GAIN_BITS, "gain_shift": SHIFT_BITS, "c_zero": 8}
        super().__init__(inputs | {"parameters": 32 + SCALE_BITS + SHIFT_BITS}, 8)

    def compute(self, m: Module) -> Value:
        def multiply(name: str, a: Value, b: Value) -> Value:
            unit = Multiplier(GAIN_BITS + 1)
            return self.library.place(m, name, unit, valid=1, a=a, b=b)["product"]

        biased = register(m, self.sum + self.parameters[:32], "biased", shape=32)
        scale = register(m, self.parameters[32 : 32 + SCALE_BITS], "scale")
        low, middle_a, middle_b, high = (
            multiply(f"scale_{i}{j}", part, digits)
            for i, part in enumerate((biased[:GAIN_BITS], biased[GAIN_BITS:].as_signed()))
            for j, digits in enumerate((scale[:GAIN_BITS], scale[GAIN_BITS:]))
        )
        width = signed(32 + SCALE_BITS)
        outer = register(m, Cat(low[: 2 * GAIN_BITS], high), "outer", shape=width)
        middle = register(m, middle_a + middle_b, "middle")
        scaled = register(m, outer + middle.shift_left(GAIN_BITS), "scaled", shape=width)
        shift = delay(m, self.parameters[-SHIFT_BITS:], INTEGER_MULTIPLY + 3, "shift")
        x = _clipped(_rounded(m, scaled, shift, "scaled"), self.clip_low, self.clip_high)
        x = register(
            m, Mux(self.real, x, Mux(self.pool_max, self.clip_low, 0)), "x", shape=signed(INTEGER_BITS)
        )

        pooled = Signal(signed(GAIN_BITS + 1), reset_less=True)
        so_far = Mux(self.pool_max, larger(pooled[:INTEGER_BITS].as_signed(), x), pooled + x)
        m.d.sync += pooled.eq(Mux(register(m, self.first, "opens"), x, so_far))
        gained = multiply("gained", pooled, self.gain) + multiply("added", self.residual, self.residual_gain)
        y = _rounded(m, register(m, gained, "total"), self.gain_shift, "total")
        y = register(m, _clipped(y, self.final_low, self.final_high), "y", shape=8)
        return register(m, y + self.c_zero, "coded", shape=8)


def _rounded(m: Module, value: Value, shift: Value, name: str) -> Value:
    """`value` over 2 ** (`shift` + 1), to nearest even, 3 cycles later. It saturates past any clip."""
    kept = INTEGER_BITS + 1
    by_bytes = wire(m, shift[3:].shift_left(3), f"{name}_bytes")
    coarse = register(m, value >> by_bytes, f"{name}_coarse")
    lost = register(m, (value & ~(Const(-1, len(value)) << by_bytes)[: len(value)]).any(), f"{name}_lost")
    bits = register(m, shift[:3], f"{name}_bits")
    fine = wire(m, coarse[: kept + 7] >> bits, f"{name}_fine")
    halves = register(m, fine[:kept].as_signed(), f"{name}_halves")
    sticky = register(m, lost | (coarse[:8] & ~(Const(255) << bits)[:8]).any(), f"{name}_sticky")
    # The bits that `fine` puts past what is kept must all repeat the sign.
    strays = wire(m, (coarse[:] ^ coarse[-1].replicate(len(coarse)))[kept - 1 :], f"{name}_strays")
    fits = ~register(
        m, Cat((strays[:8] >> bits).any(), *(part.any() for part in lanes(strays[8:], 12))), f"{name}_spills"
    ).any()
    extreme = Mux(register(m, coarse[-1], f"{name}_negative"), -(2 ** (kept - 2)), 2 ** (kept - 2))
    nearest = halves.shift_right(1) + (halves[0] & (sticky | halves[1]))
    return register(m, Mux(fits, nearest, extreme), f"{name}_rounded", shape=signed(kept))


def _clipped(value: Value, low: Value, high: Value) -> Value:
    return Mux(value < low, low, Mux(value > high, high, value))


class FloatLane(PostLane):
    """`parameters` is the bias. An average's taps must come exactly `timing.FLOAT_POOL` cycles apart."""

    module_name = "gridfold_float_post_lane"
    POOL_AT, RESIDUAL_AT = 5, 6

    clip_low: Signal
    clip_high: Signal
    gain: Signal
    final_low: Signal
    final_high: Signal
    is_fp16: Signal
    is_bf16: Signal

    def __init__(self, hw: Shell) -> None:
        self.held = [each.name for each in hw.held_formats]
        words = ("parameters", "residual", "clip_low", "clip_high", "gain", "final_low", "final_high")
        super().__init__(dict.fromkeys(words, 32) | {"is_fp16": 1, "is_bf16": 1}, 32)

    def compute(self, m: Module) -> Value:
        def clip(value: Value, low: Value, high: Value, name: str) -> Value:
            raised = register(m, floats.float_maximum(m, value, low), f"{name}_raised")
            lowered = floats.float_maximum(m, raised ^ FLOAT_IDENTITY, high ^ FLOAT_IDENTITY)
            return register(m, lowered ^ FLOAT_IDENTITY, name)

        m.submodules.biaser = bias = floats.FloatAdder()
        m.submodules.combine = combine = floats.FloatAdder()
        m.submodules.scaler = gain = floats.FloatMultiplier()
        m.d.comb += [bias.a.eq(self.sum), bias.b.eq(self.parameters)]
        neutral = FLOAT_IDENTITY | Mux(self.pool_max, floats.INFINITY, 0)
        x = register(
            m, Mux(self.real, clip(bias.sum, self.clip_low, self.clip_high, "clipped"), neutral), "x"
        )

        opens, left = register(m, self.first, "opens"), Signal(32, reset_less=True)
        m.d.sync += left.eq(Mux(self.pool_max & ~opens, floats.float_maximum(m, left, x), x))
        right = register(m, Mux(self.pool_max | opens, self.residual, combine.sum), "right")
        m.d.comb += [combine.a.eq(left), combine.b.eq(right)]
        m.d.comb += [gain.valid.eq(1), gain.a.eq(combine.sum), gain.b.eq(self.gain)]
        y = clip(gain.product, self.final_low, self.final_high, "y")

        narrow = register(m, y, "wide")
        if "fp16" in self.held:
            narrow = Mux(self.is_fp16, floats.narrow_fp16(m, y), narrow)
        if "bf16" in self.held:
            narrow = Mux(self.is_bf16, floats.narrow_bf16(m, y), narrow)
        return register(m, narrow, "narrow")
