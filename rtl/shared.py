"""Modules that are emitted once and placed many times, which keeps large builds quick."""

from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, ResetSignal, Shape, Signal, Value
from amaranth.lib import wiring


class Shared(wiring.Component):
    """A component with flat ports, whose `module_name` tells its Verilog from any other in the build."""

    module_name: str


class Library:
    """Collects the shared modules that a design places."""

    def __init__(self) -> None:
        self.modules: dict[str, Shared] = {}

    def place(self, m: Module, name: str, module: Shared, **inputs: Any) -> dict[str, Signal]:
        """Add an instance of `module` to `m`, with `inputs` on its input ports, and return its outputs."""
        self.modules.setdefault(module.module_name, module)
        ports: list[Any] = [("i", "clk", ClockSignal()), ("i", "rst", ResetSignal())]
        outputs = {}
        for port, member in module.signature.members.items():
            if member.flow == wiring.In:
                ports.append(("i", port, _fitted(inputs[port], Shape.cast(member.shape).width)))
            else:
                outputs[port] = Signal(member.shape, name=f"{name}_{port}")
                ports.append(("o", port, outputs[port]))
        m.submodules[name] = Instance(module.module_name, *ports)
        return outputs


def _fitted(value: Any, width: int) -> Value:
    """As an assignment would fit it. A signal for each port would cost Verilator time in every instance."""
    value = Value.cast(value)
    if len(value) >= width:
        return value[:width]
    return Cat(value, (value[-1] if value.shape().signed else Const(0)).replicate(width - len(value)))
