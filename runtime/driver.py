"""Runs layers on a device, and reads back what its counters measured."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.registers import ACCESSES, COUNTER_OFFSETS, FAULTS, STALLS, WAITS, Register, Status
from gridfold.mapping.cost import Cost
from gridfold.mapping.generated.model import cost_of
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.generated.walk import Totals
from gridfold.mapping.nest import Mapping
from gridfold.runtime import lowering
from gridfold.runtime.device import Device
from gridfold.workload.errors import CheckError
from gridfold.workload.shapes import Shape

# A job has hung once it takes this many times its expected cycles, and this many more.
PATIENCE_FACTOR = 2
PATIENCE_CYCLES = 10_000
# Fills the output beforehand, so that a missing write cannot pass for an earlier run's result.
_UNWRITTEN = 0xA5


class Listed(NamedTuple):
    """A layer of a descriptor list. `hw` has the format that it runs in."""

    hw: Generated
    shape: Shape
    expected_cycles: int


class Driver:
    def __init__(self, device: Device, hw: Generated) -> None:
        self.device, self.hw = device, hw

    def run(
        self,
        shape: Shape,
        mapping: Mapping,
        a: NDArray[Any],
        b: NDArray[Any],
        *,
        expected_cycles: int,
        progress: Callable[[int], None] | None = None,
    ) -> tuple[NDArray[Any], Cost]:
        """One layer's result and measured cost. Tensors are in the layouts of `shape.tensors`,
        and the operands in the format `hw.dtype`.
        """
        plan = to_plan(shape, self.hw, mapping)
        at, end = lowering.place(plan, DESCRIPTOR_BYTES)
        self.device.write_memory(0, np.frombuffer(lowering.descriptor(plan, at), np.uint8))
        self.device.write_memory(at.a, lowering.input_bytes(shape, a))
        self.device.write_memory(at.b, lowering.weight_bytes(shape, plan, b))
        self.device.write_memory(at.c, np.full(end - at.c, _UNWRITTEN, np.uint8))
        (cost,) = self.run_list(0, [Listed(self.hw, shape, expected_cycles)], progress=progress)
        return lowering.output_tensor(shape, self.hw, self.device.read_memory(at.c, end - at.c)), cost

    def run_list(
        self,
        address: int,
        layers: Sequence[Listed],
        finished: Callable[[int, Cost], None] | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> list[Cost]:
        """Runs a list that is already in memory, and gives each layer's cost. Raises CheckError on a fault.

        `finished` hears of a layer while the next one runs. `progress` hears the list's cycles so far.
        """
        self.device.write_registers(
            [
                (Register.DESCRIPTOR_ADDRESS, address),
                (Register.DESCRIPTOR_COUNT, len(layers)),
                (Register.INTERRUPT_ENABLE, Status.DONE | Status.LAYER_DONE),
                (Register.START, 1),
            ]
        )
        costs, before = [], dict.fromkeys(COUNTER_OFFSETS, 0)
        for index, layer in enumerate(layers):
            gone = before["cycles"]
            status = self._wait(layer.expected_cycles, progress and (lambda n, gone=gone: progress(gone + n)))
            totals = self.counters()
            costs.append(_cost(layer, {name: totals[name] - before[name] for name in totals}))
            before = totals
            # The next layer cannot end before the status is cleared, so this one's output stands till then.
            if finished:
                finished(index, costs[-1])
            self.device.write_registers([(Register.STATUS, status)])
        return costs

    def counters(self) -> dict[str, int]:
        words = self.device.read_registers(
            [offset + half for offset in COUNTER_OFFSETS.values() for half in (0, 4)]
        )
        return {name: words[2 * n] | words[2 * n + 1] << 32 for n, name in enumerate(COUNTER_OFFSETS)}

    def _wait(self, expected_cycles: int, progress: Callable[[int], None] | None) -> int:
        """The status at the next interrupt."""
        patience = PATIENCE_FACTOR * expected_cycles + PATIENCE_CYCLES
        interrupted = self.device.wait_for_interrupt(patience, progress)
        status, waiting = self.device.read_registers([Register.STATUS, Register.WAITING])
        waits = "; ".join(cause for bit, cause in enumerate(WAITS.values()) if waiting >> bit & 1)
        if not interrupted:
            raise CheckError(
                f"timeout: no interrupt after {patience:,} cycles, where {expected_cycles:,} were expected; "
                + (waits or "no engine is waiting")
            )
        if faults := [cause for fault, cause in FAULTS.items() if status & fault]:
            self.device.write_registers([(Register.STATUS, status)])
            raise CheckError("; ".join(faults) + f" ({waits})" * bool(status & Status.STALLED))
        return status


def _cost(layer: Listed, counters: dict[str, int]) -> Cost:
    return cost_of(
        layer.hw,
        layer.shape.setting.post,
        counters["macs"],
        {access: counters["_".join(access)] for access in ACCESSES if access[0] in layer.hw.byte_pj},
        Totals(*(counters[name] for name in Totals._fields)),
        {cause: counters[f"stall_{cause}"] for cause in STALLS},
        counters["gated_macs"],
    )
