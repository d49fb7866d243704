"""What the engines report to the registers: events to count, and what they wait for."""

from typing import Any

from amaranth import Module, Signal

from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.arch.registers import COUNTERS, WAITS


class Probes:
    """Each counter's increment and each wait flag, one cycle after the event.

    The other fabric's counters are not built, and read as zero.
    """

    def __init__(self, hw: Generated) -> None:
        most = max(hw.pes, hw.word_bytes + hw.sum_lanes)
        lacking = ("rf_a", "rf_c") if isinstance(hw, Mavec) else ("tile", "site_m")
        self.increments = {
            name: Signal(range(most + 1), name=f"count_{name}", reset_less=True)
            for name in COUNTERS
            if not name.startswith(lacking)
        }
        self.waits = {name: Signal(name=f"wait_{name}", reset_less=True) for name in WAITS}

    def count(self, m: Module, counter: str, amount: Any) -> None:
        m.d.sync += self.increments[counter].eq(amount)

    def wait(self, m: Module, cause: str, waiting: Any) -> None:
        m.d.sync += self.waits[cause].eq(waiting)
