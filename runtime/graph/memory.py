"""Gives a program its addresses. Tensors that are never alive together share memory."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.mapping.generated.plan import Plan
from gridfold.mapping.generated.volume import round_up
from gridfold.runtime import lowering
from gridfold.runtime.graph.jobs import aligned_start
from gridfold.runtime.graph.program import Job, Program, Transfer, rounded
from gridfold.runtime.graph.views import Buffer, View
from gridfold.runtime.post_fields import parameter_bytes

Bytes = NDArray[np.uint8]
# The first and the last job during which a buffer must be left alone.
Lifetime = tuple[int, int]


class Image:
    """A program with a plan for each job, laid out in `size` bytes of memory from address 0.

    `constants` is the start of that memory: the descriptors of all the jobs in order, then weights and
    parameters. It serves any number of inferences.
    """

    def __init__(self, program: Program, plans: Sequence[Plan]) -> None:
        self.program, self.plans = program, dict(zip(program.jobs, plans, strict=True))
        self.addresses: dict[Buffer, int] = {}
        # The buffers of the weights that the host lays out, and of the post-ops' parameters.
        self.weights: dict[Job, Buffer] = {}
        self._parameters: dict[Job, Buffer] = {}
        contents = self._constant_contents()
        end = len(plans) * DESCRIPTOR_BYTES
        for buffer in contents:
            self.addresses[buffer], end = end, round_up(end + buffer.bytes, lowering.ALIGNMENT)
        shared = shared_addresses(
            {key: life for key, life in self._lifetimes().items() if key not in contents}
        )
        self.addresses |= {buffer: end + address for buffer, address in shared.items()}
        self.size = max((address + buffer.bytes for buffer, address in self.addresses.items()), default=end)

        self.constants: Bytes = np.zeros(end, np.uint8)
        descriptors = b"".join(self.descriptor(job) for job in self.plans)
        self.constants[: len(descriptors)] = np.frombuffer(descriptors, np.uint8)
        for buffer, data in contents.items():
            self.constants[self.addresses[buffer] :][: data.size] = data

    def descriptor(self, job: Job, values: Mapping[str, Any] | None = None) -> bytes:
        """Without `values`, zero points that only the run knows are 0."""
        at = lowering.Addresses(
            a=self._start(job.a),
            b=self.addresses[self.weights[job]] if job.weights else self._start(job.b),
            c=self._start(job.c),
            parameters=self.addresses[self._parameters[job]] if job.numerics.post else 0,
            residual=self._start(job.residual) if job.residual else 0,
        )
        return lowering.descriptor(self.plans[job], at, job.numerics_for(values) if values else job.numerics)

    def weight_bytes(self, job: Job, data: NDArray[Any]) -> Bytes:
        return lowering.weight_bytes(job.shape, self.plans[job], job.weight_tensor(data))

    def _start(self, view: View) -> int:
        return self.addresses[view.buffer] + aligned_start(view)

    def _constant_contents(self) -> dict[Buffer, Bytes]:
        constants = self.program.graph.constants
        contents = {
            each.view.buffer: laid_out(each, constants[each.name]).view(np.uint8)
            for each in self.program.constants
        }
        name, flat = None, np.zeros(0)
        for job, plan in self.plans.items():
            if job.weights:
                if job.weights.name != name:  # The pieces of a layer follow one another.
                    name, stand_in = job.weights.name, np.zeros(job.b.buffer.elements, job.b.buffer.dtype)
                    flat = constants.get(name, stand_in).ravel()
                data = self.weight_bytes(job, flat)
                self.weights[job] = Buffer(data.dtype, data.size)
                if name in constants:
                    contents[self.weights[job]] = data
            if job.numerics.post:
                data = parameter_bytes(plan, job.numerics.post)
                self._parameters[job] = Buffer(data.dtype, data.size)
                contents[self._parameters[job]] = data
        return contents

    def _lifetimes(self) -> dict[Buffer, Lifetime]:
        lifetimes: dict[Buffer, Lifetime] = {}

        def use(buffer: Buffer, time: int) -> None:
            first, last = lifetimes.get(buffer, (time, time))
            lifetimes[buffer] = min(first, time), max(last, time)

        stages = self.program.stages
        for stage, start in zip(
            stages, accumulate((len(each.jobs) for each in stages), initial=0), strict=False
        ):
            end = start + len(stage.jobs) - 1
            for time, job in enumerate(stage.jobs, start):
                for view in (*job.reads, job.c):
                    use(view.buffer, time)
                # The host may look at a result while the next job runs.
                use(job.c.buffer, min(time + 1, end))
                if job.weights:
                    use(self.weights[job], start)
                    use(self.weights[job], time)
            for transfers, time in ((stage.uploads, start), (stage.downloads, end)):
                for transfer in transfers:
                    use(transfer.view.buffer, time)
        return lifetimes


def shared_addresses(lifetimes: Mapping[Buffer, Lifetime]) -> dict[Buffer, int]:
    """Largest first, each buffer takes the lowest gap among those that are alive at some time with it."""
    addresses: dict[Buffer, int] = {}
    for buffer in sorted(lifetimes, key=lambda each: -each.bytes):
        (first, last), address = lifetimes[buffer], 0
        rivals = [each for each in addresses if lifetimes[each][0] <= last and first <= lifetimes[each][1]]
        for rival in sorted(rivals, key=addresses.__getitem__):
            if address + buffer.bytes <= addresses[rival]:
                break
            address = max(address, round_up(addresses[rival] + rival.bytes, lowering.ALIGNMENT))
        addresses[buffer] = address
    return addresses


def laid_out(transfer: Transfer, value: NDArray[Any]) -> NDArray[Any]:
    """The elements of the transfer's buffer."""
    buffer = transfer.view.buffer
    data = np.empty(buffer.elements, buffer.dtype)
    transfer.view.over(data)[...] = rounded(value, buffer.dtype)
    return data
