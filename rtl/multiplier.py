"""The integer multiplier, in a module of its own so that a DSP block can replace it."""

from amaranth import Module, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from gridfold.rtl.parts import delay, register, wire
from gridfold.rtl.shared import Shared


class Multiplier(Shared):
    """Signed. Latency: `timing.INTEGER_MULTIPLY` + `stages`. The product is 0 without `valid`.

    The operand registers hold still then, and when an operand is 0, which `gated` reports a cycle later.
    """

    valid: Signal
    a: Signal
    b: Signal
    product: Signal
    gated: Signal

    def __init__(self, bits: int, stages: int = 0) -> None:
        self.bits, self.stages, self.module_name = bits, stages, f"gridfold_multiplier_{bits}"
        inputs = {"valid": In(1), "a": In(signed(bits)), "b": In(signed(bits))}
        super().__init__(inputs | {"product": Out(signed(2 * bits)), "gated": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        live = wire(m, self.valid & self.a.any() & self.b.any(), "live")
        a, b = (Signal(signed(self.bits), name=name, reset_less=True) for name in ("a_held", "b_held"))
        with m.If(live):
            m.d.sync += [a.eq(self.a), b.eq(self.b)]
        was_live = delay(m, live, 1 + self.stages, "was_live")
        # A mask simulates without a branch, which zeros among the inputs would make unpredictable.
        product = self.multiply(m, a, b)[: len(self.product)] & was_live.replicate(len(self.product))
        m.d.comb += self.product.eq(register(m, product, "held"))
        m.d.comb += self.gated.eq(register(m, self.valid & ~live, "was_gated"))
        return m

    def multiply(self, m: Module, a: Signal, b: Signal) -> Value:
        """The product of the held operands, `stages` cycles later."""
        return delay(m, a * b, self.stages, "staged")
