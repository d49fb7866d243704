"""Runs a compiled and mapped model on a device, and checks every layer against the golden model."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold import checks
from gridfold.arch.hardware import generated
from gridfold.layer_runs import Bench, output_name
from gridfold.mapping.generated.notation import to_plan
from gridfold.models import Compiled
from gridfold.planning import naming
from gridfold.progress import Progress
from gridfold.result import LayerResult, Measurement, Result
from gridfold.runtime.graph.memory import Image
from gridfold.runtime.graph.runner import Finished, Runner
from gridfold.runtime.staging import Operands
from gridfold.workload.errors import InputError


class ModelRun:
    """Serves any number of inferences. `plan` is what `solve` gave for `compiled`."""

    def __init__(self, compiled: Compiled, plan: Result) -> None:
        self.compiled, self.plan = compiled, plan
        plans = [
            to_plan(row.layer.shape, generated(plan.hardware_of(row)), row.solution.mapping)
            for row in plan.layers
        ]
        self.image = Image(compiled.program, plans)
        self._runner: Runner | None = None

    def serves(self, given: Mapping[str, ArrayLike], seed: int) -> bool:
        """Whether these inputs have the shapes and the settings that the model was compiled for."""
        try:
            values = self.compiled.input_values(given, seed)
        except InputError:
            return False
        return all(np.array_equal(values[name], value) for name, value in self.compiled.settings.items())

    def tensor_outputs(self) -> int:
        """How many outputs there are, which must all be tensors."""
        graph = self.compiled.program.graph
        if others := [name for name in graph.outputs if graph.is_collection(name)]:
            raise InputError(f"the output {others[0]} is a sequence or a map, which a numpy file cannot hold")
        return len(graph.outputs)

    def unload(self) -> None:
        """To be called when the device's memory no longer holds the weights."""
        self._runner = None

    def run(self, inputs: Mapping[str, NDArray[Any]], bench: Bench, progress: Progress) -> Result:
        plan, program = self.plan, self.compiled.program
        if not plan.layers:
            return replace(plan, outputs=program.run_on_host(inputs))
        cycles = [row.solution.cost.cycles for row in plan.layers]
        runs: list[Measurement] = []
        started = 0.0

        def watch(finished: Finished) -> None:
            nonlocal started
            run = self._check(plan.layers[len(runs)], finished, time.perf_counter() - started, bench.products)
            runs.append(replace(run, recording=bench.recording()))
            report(sum(cycles[: len(runs)]))
            started = time.perf_counter()

        def report(done: int) -> None:
            if len(runs) < len(cycles):
                progress(
                    f"Simulating {plan.layers[len(runs)].layer.name}", min(done, sum(cycles)), sum(cycles)
                )

        with bench.driver(generated(plan.hw)) as driver:
            self._runner, started = self._runner or Runner(driver, self.image, cycles), time.perf_counter()
            report(0)
            outputs = self._runner.run(inputs, watch, report)
        rows = (replace(row, measurement=run) for row, run in zip(plan.layers, runs, strict=True))
        return replace(plan, layers=tuple(rows), outputs=outputs)

    def _check(
        self, row: LayerResult, finished: Finished, sim_s: float, products: NDArray[Any] | None
    ) -> Measurement:
        name, plan = output_name(row.layer.shape), self.image.plans[finished.job]
        given = Operands(finished.a, finished.b, finished.residual, finished.numerics)
        with naming(row.layer):
            expected = checks.golden_output(name, finished.job.shape, plan, given, products)
            exact = None if products is None else checks.golden_output(name, finished.job.shape, plan, given)
        return Measurement(
            finished.cost,
            sim_s=sim_s,
            output_fault=checks.output_fault(name, finished.c, expected),
            counter_fault=checks.counter_fault(finished.cost.counts, row.solution.cost.counts),
            deviation=None if exact is None else checks.deviation(finished.c, exact),
        )
