"""Modules that are emitted once and placed many times, which keeps large builds quick."""

from typing import Any

from amaranth import ClockSignal, Instance, Module, ResetSignal, Signal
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
            signal = Signal(member.shape, name=f"{name}_{port}")
            if member.flow == wiring.In:
                m.d.comb += signal.eq(inputs[port])
            else:
                outputs[port] = signal
            ports.append(("i" if member.flow == wiring.In else "o", port, signal))
        m.submodules[name] = Instance(module.module_name, *ports)
        return outputs
