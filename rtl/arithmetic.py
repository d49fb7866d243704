"""Multiplying and adding in whichever of a build's formats the layer has."""

from typing import Any

from amaranth import Const, Module, Mux, Value

from gridfold.arch.formats import FLOAT_IDENTITY, INTEGER_BITS
from gridfold.arch.shell import Shell
from gridfold.arch.timing import INTEGER_MULTIPLY
from gridfold.rtl.floats import FloatAdder, FloatMultiplier, float_maximum
from gridfold.rtl.multiplier import Multiplier
from gridfold.rtl.parts import delay, larger, wire
from gridfold.rtl.shared import Library


class Arithmetic:
    """Operands are 9-bit integers or FP32, and sums int32 or FP32. Integers keep any floats' latencies."""

    def __init__(self, m: Module, hw: Shell, is_float: Value) -> None:
        self.m, self.hw, self.is_float = m, hw, is_float
        self.has_integers = not hw.held_formats[0].is_float

    def _choose(self, integer: Any, floating: Any) -> Any:
        """Each argument builds its circuit when called, so a build pays only for what it holds."""
        if not self.hw.has_floats:
            return integer()
        return Mux(self.is_float, floating(), integer()) if self.has_integers else floating()

    @property
    def identity(self) -> Value:
        """The sum of nothing."""
        return self._choose(lambda: Const(0, 32), lambda: Const(FLOAT_IDENTITY, 32))

    def multiply(self, library: Library, valid: Value, a: Value, b: Value) -> tuple[Value, Value]:
        """The product, or the identity without `valid`; and, after one cycle, whether a zero gated it."""
        m, gated = self.m, []

        def integer() -> Value:
            wanted = valid & ~self.is_float if self.hw.has_floats else valid
            multiplier = Multiplier(INTEGER_BITS, self.hw.multiplier_stages)
            unit = library.place(m, "integer_multiplier", multiplier, valid=wanted, a=a, b=b)
            gated.append(unit["gated"])
            late = delay(
                m, unit["product"], self.hw.multiply_latency - INTEGER_MULTIPLY - multiplier.stages, "product"
            )
            return wire(m, late, "integer_product", 32)

        def floating() -> Value:
            m.submodules.multiplier = unit = FloatMultiplier()
            wanted = valid & self.is_float if self.has_integers else valid
            m.d.comb += [unit.valid.eq(wanted), unit.a.eq(a), unit.b.eq(b)]
            gated.append(unit.gated)
            return unit.product

        return self._choose(integer, floating), gated[0] | gated[-1]

    def add(self, a: Value, b: Value, name: str) -> Value:
        m = self.m

        def floating() -> Value:
            m.submodules[name] = unit = FloatAdder()
            m.d.comb += [unit.a.eq(a), unit.b.eq(b)]
            return unit.sum

        return self._choose(lambda: delay(m, (a + b)[:32], self.hw.add_latency, f"{name}_sum"), floating)

    def negate(self, value: Value) -> Value:
        return self._choose(lambda: (-value)[:32], lambda: value ^ FLOAT_IDENTITY)

    def maximum(self, a: Value, b: Value) -> Value:
        return self._choose(
            lambda: larger(a.as_signed(), b.as_signed())[:32], lambda: float_maximum(self.m, a, b)
        )
