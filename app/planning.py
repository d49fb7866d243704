"""Gives each layer of a workload its mapping and predicted cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from msgspec.structs import asdict

from gridfold.arch.formats import Dtype
from gridfold.arch.hardware import generated
from gridfold.arch.modelled import Modelled
from gridfold.arch.shell import Dataflow, Layout
from gridfold.hardware import HardwareSource, Overrides, resolve_hardware
from gridfold.mapping import solve as solver
from gridfold.mapping.cost import DEFAULT_TIME_LIMIT, Objective, Solution
from gridfold.mapping.problem import Goal
from gridfold.paths import require_writable
from gridfold.progress import Progress, no_progress
from gridfold.result import LayerResult, Result
from gridfold.saved_mappings import MappingSource, mappings_for
from gridfold.workload.errors import GridfoldError, InputError
from gridfold.workload.llm import Phase
from gridfold.workload.load import WorkloadSource, load_workload
from gridfold.workload.shapes import Layer, Shape


class MappingOptions(TypedDict, total=False):
    """The keywords of `solve` that steer the choice of a mapping, for the calls that pass them on."""

    objective: Objective
    mapping: MappingSource | None
    dataflow: Dataflow | None
    layout: Layout | None
    dtype: Dtype | None
    overlap: bool
    time_limit: float
    certificate: str | Path | None


def solve(
    workload: WorkloadSource,
    hw: HardwareSource | None = None,
    *,
    overrides: Overrides | None = None,
    layers: str | None = None,
    batch: int | None = None,
    seq: int | None = None,
    phase: Phase | None = None,
    objective: Objective = "edp",
    mapping: MappingSource | None = None,
    dataflow: Dataflow | None = None,
    layout: Layout | None = None,
    dtype: Dtype | None = None,
    overlap: bool = True,
    divisors_only: bool = False,
    time_limit: float = DEFAULT_TIME_LIMIT,
    certificate: str | Path | None = None,
    export_timeloop: str | Path | None = None,
    progress: Progress = no_progress,
) -> Result:
    """The best mapping of each layer, or with `mapping` the cost of that one. This is `gridfold map`.

    `dtype` picks one of the formats that the build holds. `time_limit` is seconds for each layer.
    `certificate` is a file to write, and `export_timeloop` a folder.
    """
    hardware = resolve_hardware(hw, overrides)
    if dtype:
        hardware = generated(hardware).running(dtype)
    if export_timeloop and not isinstance(hardware, Modelled):
        raise InputError(
            f"only model-only hardware can be exported to Timeloop; {hardware.name} is generated"
        )
    divisors_only = divisors_only or bool(export_timeloop and mapping is None)
    goal = Goal(
        objective=objective, dataflow=dataflow, layout=layout, overlap=overlap, divisors_only=divisors_only
    )
    goal.require_fit(hardware)
    if mapping is not None and (dataflow or layout or not overlap):
        raise InputError(
            "a given mapping fixes its own dataflow, layout and overlap, so they cannot be set as well"
        )
    if mapping is not None and (divisors_only or certificate):
        raise InputError(
            "a given mapping involves no search, so divisors-only and a certificate do not apply"
        )
    network = load_workload(workload, layers=layers, batch=batch, seq=seq, phase=phase)
    given = None if mapping is None else mappings_for(network.layers, mapping)
    if certificate:
        require_writable(Path(certificate))

    rows: list[LayerResult] = []
    solved: dict[Shape, Solution] = {}
    for index, layer in enumerate(network.layers):
        if len(network.layers) > 1:
            progress("Mapping", index, len(network.layers))
        with naming(layer):
            if given:
                cost = solver.evaluate(layer.shape, hardware, given[index])
                solution = Solution(given[index], cost, optimal=False, solve_s=0.0)
            elif layer.shape in solved:
                solution = replace(solved[layer.shape], solve_s=0.0)
            else:
                solution = solved[layer.shape] = solver.solve(
                    layer.shape, hardware, **asdict(goal), time_limit=time_limit, certify=bool(certificate)
                )
        rows.append(LayerResult(layer, solution))

    notes = [*network.notes, *(_stop_note(row) for row in rows if row.solution.gap)]
    if certificate:
        from gridfold import certificates

        notes += certificates.write(Path(certificate), hardware, goal, rows)
    if export_timeloop and isinstance(hardware, Modelled):
        from gridfold import export

        notes += export.export_timeloop(rows, hardware, Path(export_timeloop))
    return Result(network.name, hardware, goal, tuple(rows), tuple(notes))


def _stop_note(row: LayerResult) -> str:
    return (
        f"The search for {row.layer.name} stopped: the optimum may be up to {row.solution.gap:.2%} lower. "
        "A longer time limit may close the gap."
    )


@contextmanager
def naming(layer: Layer) -> Iterator[None]:
    """Puts the layer's name in front of any error."""
    try:
        yield
    except GridfoldError as error:
        error.args = (f"{layer.name}: {error}",)
        raise
