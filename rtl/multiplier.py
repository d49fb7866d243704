"""The integer multiplier, in a module of its own so that a DSP block can replace it."""

from amaranth import Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from gridfold.rtl.parts import register
from gridfold.rtl.shared import Shared


class Multiplier(Shared):
    """Signed. Latency: `timing.INTEGER_MULTIPLY`. Without `live` the operand registers hold still,
    and the product is 0.
    """

    live: Signal
    a: Signal
    b: Signal
    product: Signal

    def __init__(self, bits: int) -> None:
        self.bits, self.module_name = bits, f"gridfold_multiplier_{bits}"
        operand = In(signed(bits))
        super().__init__({"live": In(1), "a": operand, "b": operand, "product": Out(signed(2 * bits))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b = (Signal(signed(self.bits), name=name, reset_less=True) for name in ("a_held", "b_held"))
        m.d.sync += [a.eq(Mux(self.live, self.a, a)), b.eq(Mux(self.live, self.b, b))]
        m.d.comb += self.product.eq(register(m, Mux(register(m, self.live, "was_live"), a * b, 0), "held"))
        return m
