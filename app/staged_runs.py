"""Runs workloads that exceed a device's memory: layer by layer, and each in as many parts as it needs."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold import checks
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import generated
from gridfold.layer_runs import Bench, output_key, output_name
from gridfold.mapping.cost import Solution
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.solve import solve
from gridfold.planning import MappingOptions, naming
from gridfold.progress import Progress
from gridfold.result import LayerResult, Measurement, Result, total_cost
from gridfold.runtime.splitting import Part, least_bytes, split
from gridfold.runtime.staging import Operands, Stager
from gridfold.tensors import operands
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Shape

if TYPE_CHECKING:
    from gridfold.runtime.graph.memory import Image

# When a mapping's filler makes a part too large, the layer is cut again for this share of the room.
_RETRY_SHARE = 0.85


class StagedRun:
    """`plan` maps whole layers. A row of a result sums its parts, and shows the first one's mapping.

    With a model's `image` it serves any number of inferences, and keeps weights in up to half the memory.
    """

    def __init__(
        self, plan: Result, bench: Bench, options: MappingOptions, image: "Image | None" = None
    ) -> None:
        if options.get("mapping") is not None or options.get("certificate"):
            raise InputError(
                f"the workload exceeds the device's {bench.memory_bytes:,} bytes and runs in parts, "
                "to which a mapping or a certificate for whole layers does not apply"
            )
        self.plan, self.bench, self.image = plan, bench, image
        steering: Any = {
            key: value for key, value in options.items() if key not in ("mapping", "certificate", "dtype")
        }
        self._solve = cache(partial(solve, **steering))
        reserve = min(image.constants.size, bench.memory_bytes // 2) if image else 0
        while True:
            self._stager = Stager(bench.memory_bytes, reserve)
            try:
                self._require_parts()
                return
            except InputError:
                if not reserve:
                    raise
                reserve //= 2

    def _require_parts(self) -> None:
        for row in self.plan.layers:
            with naming(row.layer):
                split(row.layer.shape, generated(self.plan.hardware_of(row)).format.bytes, self._stager.room)

    def run_layers(self, inputs: Mapping[str, ArrayLike], seed: int, progress: Progress) -> Result:
        rows, outputs, counts = [], {}, []
        for row in self.plan.layers:
            with naming(row.layer):
                a, b = operands(row.layer, inputs, seed, generated(self.plan.hw).format)
            output = self._run(Operands(a, b), rows, counts, progress)
            outputs[output_key(row.layer, len(self.plan.layers) > 1, outputs)] = output
        return self._result(rows, counts, outputs)

    def run_model(self, inputs: Mapping[str, NDArray[Any]], progress: Progress) -> Result:
        from gridfold.runtime.by_job import JobRunner

        assert self.image
        rows, counts = [], []
        runner = JobRunner(
            generated(self.plan.hw), self.image, lambda _, given: self._run(given, rows, counts, progress)
        )
        return self._result(rows, counts, runner.outputs(inputs))

    def _result(self, rows: list[LayerResult], counts: list[int], outputs: dict[str, Any]) -> Result:
        note = (
            f"The tensors exceed the device's {self.bench.memory_bytes:,} bytes, so the host held them "
            f"between layers, and {len(rows):,} layers ran as {sum(counts):,} parts."
        )
        return replace(self.plan, layers=tuple(rows), outputs=outputs, notes=(*self.plan.notes, note))

    def _run(
        self, given: Operands, rows: list[LayerResult], counts: list[int], progress: Progress
    ) -> NDArray[Any]:
        """The next layer's result. Its row and its number of parts are added to the lists."""
        row = self.plan.layers[len(rows)]
        hw, shape, name = generated(self.plan.hardware_of(row)), row.layer.shape, output_name(row.layer.shape)
        solutions: list[Solution] = []
        runs: list[Measurement] = []
        output = None
        with naming(row.layer), self.bench.driver(hw) as driver:
            parts = self._parts(shape, hw, given)
            for index, part in enumerate(parts):
                progress(
                    f"Running {row.layer.name}",
                    len(rows) * len(parts) + index,
                    len(self.plan.layers) * len(parts),
                )
                solution, own = self._solve(part.shape, hw), _share(given, part)
                plan, start = to_plan(part.shape, hw, solution.mapping), time.perf_counter()
                expected = checks.golden_output(name, part.shape, plan, own, self.bench.products)
                c, cost = self._stager.run(driver, part.shape, plan, own, solution.cost.cycles)
                output = np.empty(shape.result_size, c.dtype) if output is None else output
                output[part.c] = c
                fault = checks.output_fault(name, c, expected)
                fault = fault and f"in the part from {name}{[each.start for each in part.c]}, {fault}"
                miscount = checks.counter_fault(cost.counts, solution.cost.counts)
                runs.append(Measurement(cost, time.perf_counter() - start, fault, miscount))
                solutions.append(solution)
        assert output is not None
        exact = None
        if self.bench.products is not None:
            exact = checks.golden_output(name, shape, to_plan(shape, hw, row.solution.mapping), given)
        whole = replace(
            solutions[0],
            cost=total_cost([(1, each.cost) for each in solutions]),
            optimal=len(parts) == 1 and solutions[0].optimal,
            gap=solutions[0].gap if len(parts) == 1 else None,
        )
        measured = Measurement(
            total_cost([(1, run.cost) for run in runs]),
            sum(run.sim_s for run in runs),
            next((run.output_fault for run in runs if run.output_fault), None),
            next((run.counter_fault for run in runs if run.counter_fault), None),
            deviation=None if exact is None else checks.deviation(output, exact),
        )
        rows.append(replace(row, solution=whole, measurement=measured))
        counts.append(len(parts))
        return output

    def _parts(self, shape: Shape, hw: Generated, given: Operands) -> list[Part]:
        room = self._stager.room
        while True:
            parts = split(shape, hw.format.bytes, room)
            if all(
                self._stager.fits(each, to_plan(each, hw, self._solve(each, hw).mapping), _share(given, part))
                for each, part in {part.shape: part for part in parts}.items()
            ):
                return parts
            room = int(
                _RETRY_SHARE * min(room, max(least_bytes(part.shape, hw.format.bytes) for part in parts))
            )


def _share(given: Operands, part: Part) -> Operands:
    numerics, filters = given.numerics, part.c[1]
    if post := numerics.post:
        scale = None if post.scale is None else post.scale[filters]
        numerics = numerics._replace(post=replace(post, bias=post.bias[filters], scale=scale))
    residual = None if given.residual is None else given.residual[part.c]
    return Operands(given.a[part.a], given.b[part.b], residual, numerics)
