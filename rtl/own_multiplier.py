"""The PEs' multiplier, with the user's arithmetic between its registers."""

from typing import Any

from amaranth import Module, Signal, Value

from gridfold.arch.formats import INTEGER_BITS
from gridfold.rtl.multiplier import Multiplier


class OwnMultiplier(Multiplier):
    """`core` has the ports `a`, `b` and `product`, and takes `stages` cycles."""

    def __init__(self, core: Any, stages: int) -> None:
        super().__init__(INTEGER_BITS, stages)
        self.core = core
        for port in ("a", "b", "product"):
            if core.signature.members.get(port) != (wanted := self.signature.members[port]):
                raise ValueError(f"its port {port} must be {wanted}")

    def multiply(self, m: Module, a: Signal, b: Signal) -> Value:
        m.submodules.core = self.core
        m.d.comb += [self.core.a.eq(a), self.core.b.eq(b)]
        return self.core.product
