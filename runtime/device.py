"""What the driver needs of an accelerator, simulated or real."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

MAX_MEMORY_BYTES = 2**31


class Device(Protocol):
    """Registers are 32 bits wide, at byte offsets. Memory starts at AXI address 0."""

    def write_registers(self, writes: Sequence[tuple[int, int]]) -> None:
        """Write each (offset, value), in order."""
        ...

    def read_registers(self, offsets: Sequence[int]) -> list[int]: ...

    def write_memory(self, address: int, data: NDArray[np.uint8]) -> None: ...

    def read_memory(self, address: int, size: int) -> NDArray[np.uint8]: ...

    def wait_for_interrupt(self, max_cycles: int, progress: Callable[[int], None] | None = None) -> bool:
        """False if `max_cycles` pass first. `progress` hears the cycles waited so far, now and then."""
        ...
