"""Runs layers on a device, and reads back what its counters measured."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.registers import ACCESSES, COUNTER_OFFSETS, STALLS, WAITS, Register, Status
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
        at = lowering.place(plan, DESCRIPTOR_BYTES)
        self.device.write_memory(0, np.frombuffer(lowering.descriptor(plan, at), np.uint8))
        self.device.write_memory(at.a, lowering.input_bytes(shape, a))
        self.device.write_memory(at.b, lowering.weight_bytes(shape, plan, b))
        self.device.write_memory(at.c, np.full(at.end - at.c, _UNWRITTEN, np.uint8))
        cost = self.run_descriptors(0, 1, expected_cycles=expected_cycles, progress=progress)
        return lowering.output_tensor(shape, self.hw, self.device.read_memory(at.c, at.end - at.c)), cost

    def run_descriptors(
        self, address: int, count: int, *, expected_cycles: int, progress: Callable[[int], None] | None = None
    ) -> Cost:
        """Run a list that is already in memory. Raises CheckError on a hang or a bus error."""
        self.device.write_registers(
            [
                (Register.DESCRIPTOR_ADDRESS, address),
                (Register.DESCRIPTOR_COUNT, count),
                (Register.INTERRUPT_ENABLE, 1),
                (Register.START, 1),
            ]
        )
        patience = PATIENCE_FACTOR * expected_cycles + PATIENCE_CYCLES
        finished = self.device.wait_for_interrupt(patience, progress)
        halves = [offset + half for offset in COUNTER_OFFSETS.values() for half in (0, 4)]
        status, waiting, *words = self.device.read_registers([Register.STATUS, Register.WAITING, *halves])
        if not finished:
            causes = [cause for bit, cause in enumerate(WAITS.values()) if waiting >> bit & 1]
            raise CheckError(
                f"timeout: no interrupt after {patience:,} cycles, where {expected_cycles:,} were expected; "
                + ("; ".join(causes) or "no engine is waiting")
            )
        self.device.write_registers([(Register.STATUS, status)])
        for error, access in ((Status.READ_ERROR, "read"), (Status.WRITE_ERROR, "write")):
            if status & error:
                raise CheckError(f"the memory answered a {access} with an error")
        if status & Status.FABRIC_ERROR:
            raise CheckError("a message in the fabric was malformed, collided with another or left the array")
        counters = {name: words[2 * n] | words[2 * n + 1] << 32 for n, name in enumerate(COUNTER_OFFSETS)}
        return cost_of(
            self.hw,
            counters["macs"],
            {access: counters["_".join(access)] for access in ACCESSES if access[0] in self.hw.byte_pj},
            Totals(*(counters[name] for name in Totals._fields)),
            {cause: counters[f"stall_{cause}"] for cause in STALLS},
            counters["gated_macs"],
        )
