"""Runs independent layers, each on operands of its own, and checks them."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from gridfold import checks
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import generated
from gridfold.golden.reference import reference
from gridfold.mapping.generated.notation import to_plan
from gridfold.pacing import all_cycles
from gridfold.planning import naming
from gridfold.progress import Progress
from gridfold.result import LayerResult, Measurement, Result
from gridfold.runtime.driver import Driver
from gridfold.runtime.lowering import memory_bytes
from gridfold.runtime.staging import Operands
from gridfold.side_by_side import Tell, side_by_side
from gridfold.tb.recording import Recording
from gridfold.tensors import operands
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Layer, Shape


class Bench(NamedTuple):
    """Where jobs run. `driver` starts a simulator if need be, and `recording` is of the latest job."""

    driver: Callable[[Generated], AbstractContextManager[Driver]]
    recording: Callable[[], Recording | None]
    memory_bytes: int
    # The table of the user's own multiplier, if that is in the PEs.
    products: NDArray[Any] | None = None


def most_memory(plan: Result) -> int:
    """What the largest layer takes. Raises InputError if one is too large for any run."""
    sizes = []
    for row in plan.layers:
        with naming(row.layer):
            sizes.append(memory_bytes(row.layer.shape, generated(plan.hw), row.solution.mapping))
    return max(sizes)


def require_inputs_fit(plan: Result, inputs: Mapping[str, ArrayLike]) -> None:
    if inputs and len(plan.layers) > 1:
        raise InputError(f"inputs are for one layer, but {len(plan.layers)} are selected")


def run_layers(
    plan: Result, inputs: Mapping[str, ArrayLike], seed: int, benches: Sequence[Bench], progress: Progress
) -> Result:
    """Each of the `benches` runs one layer at a time."""
    done, total = [0] * len(plan.layers), all_cycles(plan)

    def run(index: int, bench: Bench, tell: Tell) -> tuple[NDArray[Any], Measurement]:
        row = plan.layers[index]
        with naming(row.layer):
            outcome = _run_layer(generated(plan.hw), row, inputs, seed, bench, partial(tell, index))
        done[index] = row.cycles
        return outcome

    def show(index: int, cycles: int) -> None:
        done[index] = max(done[index], min(cycles, plan.layers[index].cycles))
        progress(f"Simulating {plan.layers[index].layer.name}", sum(done), total)

    if len(benches) == 1:
        outcomes = [run(index, benches[0], show) for index in range(len(done))]
    else:
        outcomes = side_by_side(run, [row.cycles for row in plan.layers], benches, show)
    rows: list[LayerResult] = []
    outputs: dict[str, NDArray[Any]] = {}
    for row, (output, measurement) in zip(plan.layers, outcomes, strict=True):
        rows.append(replace(row, measurement=measurement))
        outputs[output_key(row.layer, len(plan.layers) > 1, outputs)] = output
    return replace(plan, layers=tuple(rows), outputs=outputs)


def output_name(shape: Shape) -> str:
    return list(shape.tensors)[-1]


def _run_layer(
    hw: Generated,
    row: LayerResult,
    inputs: Mapping[str, ArrayLike],
    seed: int,
    bench: Bench,
    report: Callable[[int], None],
) -> tuple[NDArray[Any], Measurement]:
    shape, predicted = row.layer.shape, row.solution.cost
    name, (a, b) = output_name(shape), operands(row.layer, inputs, seed, hw.format)
    plan = to_plan(shape, hw, row.solution.mapping)
    expected = checks.golden_output(name, shape, plan, Operands(a, b), bench.products)
    with bench.driver(hw) as driver:
        report(0)
        start = time.perf_counter()
        output, cost = driver.run(
            shape, row.solution.mapping, a, b, expected_cycles=predicted.cycles, progress=report
        )
    sim_s, fault = time.perf_counter() - start, checks.output_fault(name, output, expected)
    if hw.format.is_float:
        fault = fault or checks.rounding_fault(name, shape, a, b, output)
    return output, Measurement(
        cost,
        sim_s=sim_s,
        output_fault=fault,
        counter_fault=checks.counter_fault(cost.counts, predicted.counts),
        deviation=None if bench.products is None else checks.deviation(output, reference(shape, a, b)),
        recording=bench.recording(),
    )


def output_key(layer: Layer, is_network: bool, taken: Mapping[str, object]) -> str:
    """The tensor's name. In a network the layer's name comes first, numbered if it repeats."""
    tensor = output_name(layer.shape)
    key, repeat = f"{layer.name}.{tensor}" if is_network else tensor, 1
    while key in taken:
        repeat += 1
        key = f"{layer.name}#{repeat}.{tensor}"
    return key
