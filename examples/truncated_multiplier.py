"""An approximate multiplier: `gridfold run gemm:64x64x64 --pe examples/truncated_multiplier.py:Truncated`."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

# Partial products lose their bits below this column, and a constant makes up for the mean of what is lost.
DROPPED = 4
MEAN_LOSS = 12


class Truncated(wiring.Component):
    """Adds a row of partial products for each bit of `b`, the sign's with a negative weight."""

    latency = 1
    # The exact multiplier's 0.2 pJ, for the 71 of 81 partial-product bits that are left.
    energy_pj = 0.175

    def __init__(self) -> None:
        super().__init__({"a": In(signed(9)), "b": In(signed(9)), "product": Out(signed(18))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        rows = [Mux(bit, self.a.shift_left(n), 0).shift_right(DROPPED) for n, bit in enumerate(self.b)]
        total = Signal(signed(18 - DROPPED), reset_less=True)
        m.d.sync += total.eq(sum(rows[:-1]) - rows[-1])
        m.d.comb += self.product.eq(total.shift_left(DROPPED) | MEAN_LOSS)
        return m

    @staticmethod
    def model(a: Any, b: Any) -> Any:
        """The same on numpy arrays."""
        rows = [((b >> n & 1) * a << n) >> DROPPED for n in range(9)]
        return (sum(rows[:-1]) - rows[-1] << DROPPED) + MEAN_LOSS
