"""Walks a compiled model with its tensors on the host, and leaves each job's result to the caller."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.generated import Generated
from gridfold.runtime.device import Device
from gridfold.runtime.driver import Driver
from gridfold.runtime.graph.memory import Image
from gridfold.runtime.graph.program import Job
from gridfold.runtime.graph.runner import Runner
from gridfold.runtime.graph.views import Buffer
from gridfold.runtime.staging import Operands
from gridfold.workload.shapes import Gemm

Compute = Callable[[Job, Operands], NDArray[Any]]
# Hears of a list that has ended: its jobs, what a device would have been sent for it, and all live buffers.
ListEnded = Callable[[list[Job], list[tuple[int, NDArray[np.uint8]]], Mapping[Buffer, NDArray[Any]]], None]


class _WriteLog(list[tuple[int, NDArray[np.uint8]]]):
    def write_memory(self, address: int, data: NDArray[np.uint8]) -> None:
        self.append((address, data))


class JobRunner(Runner):
    def __init__(
        self, hw: Generated, image: Image, compute: Compute, list_ended: ListEnded | None = None
    ) -> None:
        self._compute, self._list_ended, self._writes = compute, list_ended, _WriteLog()
        super().__init__(Driver(cast(Device, self._writes), hw), image, [0] * len(image.plans))

    def outputs(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        # While jobs are watched, results are taken from the host's copies and not read from the device.
        return self.run(inputs, watch=lambda _: None)

    def _run_list(
        self,
        jobs: list[Job],
        values: Mapping[str, Any],
        seen: dict[Buffer, NDArray[Any]],
        watch: Any,
        progress: Any,
    ) -> None:
        for job in jobs:
            a, residual = (
                view and job.image_tensor(view.over(seen[view.buffer])) for view in (job.a, job.residual)
            )
            b = job.weight_tensor(values[job.weights.name].ravel() if job.weights else seen[job.b.buffer])
            assert a is not None
            c, buffer = self._compute(job, Operands(a, b, residual, job.numerics_for(values))), job.c.buffer
            target = job.c.over(seen.setdefault(buffer, np.zeros(buffer.elements, buffer.dtype)))
            target[...] = (c.T if isinstance(job.shape, Gemm) else c).reshape(target.shape)
        if self._list_ended:
            self._list_ended(jobs, list(self._writes), seen)
        self._writes.clear()
