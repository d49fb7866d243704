"""Runs a compiled model on a device."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.mapping.cost import Cost
from gridfold.runtime.driver import Driver, Listed
from gridfold.runtime.graph.memory import Image, laid_out
from gridfold.runtime.graph.program import Job, Stage
from gridfold.runtime.graph.views import Buffer
from gridfold.workload.numerics import Numerics


class Finished(NamedTuple):
    """What a job was given and what it left in memory, laid out as its `shape.tensors` says."""

    job: Job
    a: NDArray[Any]
    b: NDArray[Any]
    residual: NDArray[Any] | None
    numerics: Numerics
    c: NDArray[Any]
    cost: Cost


Watch = Callable[[Finished], None]


class Runner:
    """Writes the constants at once. Nothing else may write to the device's memory between its runs.

    `cycles` are those that each job should take.
    """

    def __init__(self, driver: Driver, image: Image, cycles: Sequence[int]) -> None:
        self.driver, self.image, self.program = driver, image, image.program
        self._cycles = dict(zip(image.plans, cycles, strict=True))
        self._descriptors = {job: index * DESCRIPTOR_BYTES for index, job in enumerate(image.plans)}
        driver.device.write_memory(0, image.constants)

    def run(
        self,
        inputs: Mapping[str, NDArray[Any]],
        watch: Watch | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> dict[str, Any]:
        """The model's outputs. `watch` sees each job as it ends, and `progress` the cycles of all lists."""
        graph, stages = self.program.graph, self.program.stages
        values: dict[str, Any] = {**graph.constants, **inputs}
        # What the device holds, as far as it has been seen: the operands of the jobs to come.
        seen = {each.view.buffer: laid_out(each, values[each.name]) for each in self.program.constants}
        last_uses: dict[str | Buffer, int] = {}
        for index, stage in enumerate(stages):
            names = [*(name for node in stage.nodes for name in node.reads), *stage.late_reads]
            last_uses |= dict.fromkeys(
                [*names, *(view.buffer for job in stage.jobs for view in job.reads)], index
            )
        last_uses |= dict.fromkeys(graph.outputs, len(stages))
        done = 0
        for index, stage in enumerate(stages):
            for node in stage.nodes:
                values |= graph.run(node, values)
            if stage.jobs:
                self._upload(stage, values, seen)
                self._run_list(stage.jobs, values, seen, watch, progress and _counting_from(done, progress))
                done += sum(self._cycles[job] for job in stage.jobs)
            for name, view in stage.downloads:
                data = seen[view.buffer] if watch else self._read(view.buffer, 0, view.buffer.elements)
                values[name] = view.over(data).astype(graph.dtypes[name], order="C")
            values = {name: value for name, value in values.items() if last_uses.get(name, 0) > index}
            seen = {buffer: data for buffer, data in seen.items() if last_uses.get(buffer, 0) > index}
        return {name: values[name] for name in graph.outputs}

    def _upload(self, stage: Stage, values: Mapping[str, Any], seen: dict[Buffer, NDArray[Any]]) -> None:
        image, graph, write = self.image, self.program.graph, self.driver.device.write_memory
        for name in stage.late_reads:
            graph.require_shape(name, values[name])
        for upload in stage.uploads:
            data = seen[upload.view.buffer] = laid_out(upload, values[upload.name])
            write(image.addresses[upload.view.buffer], data.view(np.uint8))
        for job in stage.jobs:
            if job.weights and job.weights.name not in graph.constants:
                write(
                    image.addresses[image.weights[job]],
                    image.weight_bytes(job, values[job.weights.name].ravel()),
                )
            if any(job.late_zeros):
                write(self._descriptors[job], np.frombuffer(image.descriptor(job, values), np.uint8))

    def _run_list(
        self,
        jobs: list[Job],
        values: Mapping[str, Any],
        seen: dict[Buffer, NDArray[Any]],
        watch: Watch | None,
        progress: Callable[[int], None] | None,
    ) -> None:
        def finished(index: int, cost: Cost) -> None:
            assert watch
            job, c = jobs[index], jobs[index].c
            fresh = np.zeros(c.buffer.elements, c.buffer.dtype)
            fresh[c.offset :][: c.span] = self._read(c.buffer, c.offset, c.span)
            # Other pieces' parts of the buffer stay as they were when those were checked.
            c.over(seen.setdefault(c.buffer, fresh))[...] = c.over(fresh)
            a, result, residual = (
                view and job.image_tensor(view.over(seen[view.buffer])) for view in (job.a, c, job.residual)
            )
            b = job.weight_tensor(values[job.weights.name].ravel() if job.weights else seen[job.b.buffer])
            assert a is not None and result is not None
            watch(Finished(job, a, b, residual, job.numerics_for(values), result, cost))

        listed = [Listed(self.image.plans[job].hw, job.shape, self._cycles[job]) for job in jobs]
        self.driver.run_list(self._descriptors[jobs[0]], listed, watch and finished, progress)

    def _read(self, buffer: Buffer, first: int, elements: int) -> NDArray[Any]:
        size = buffer.dtype.itemsize
        data = self.driver.device.read_memory(self.image.addresses[buffer] + first * size, elements * size)
        return data.view(buffer.dtype)


def _counting_from(start: int, progress: Callable[[int], None]) -> Callable[[int], None]:
    return lambda cycles: progress(start + cycles)
