"""Gives each layer of a workload its mapping and predicted cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypedDict

from gridfold.arch.systolic import DATAFLOWS, Dataflow
from gridfold.hardware import HardwareSource, Overrides, resolve_hardware
from gridfold.mapping import solve as solver
from gridfold.mapping.cost import OBJECTIVES, Objective, Solution
from gridfold.progress import Progress, no_progress
from gridfold.result import LayerResult, Result
from gridfold.saved_mappings import MappingSource, mappings_for
from gridfold.workload.errors import GridfoldError, InputError
from gridfold.workload.load import WorkloadSource, load_workload
from gridfold.workload.shapes import Layer, Shape


class MappingOptions(TypedDict, total=False):
    """The keywords of `solve` that steer the choice of a mapping, for the calls that pass them on."""

    objective: Objective
    mapping: MappingSource | None
    dataflow: Dataflow | None
    overlap: bool


def solve(
    workload: WorkloadSource,
    hw: HardwareSource | None = None,
    *,
    overrides: Overrides | None = None,
    layers: str | None = None,
    batch: int | None = None,
    objective: Objective = "edp",
    mapping: MappingSource | None = None,
    dataflow: Dataflow | None = None,
    overlap: bool = True,
    progress: Progress = no_progress,
) -> Result:
    """The best mapping of each layer, or with `mapping` the cost of that one. This is `gridfold map`."""
    if objective not in OBJECTIVES:
        raise InputError(f"the objective must be one of {', '.join(OBJECTIVES)}; got {objective!r}")
    if dataflow not in (None, *DATAFLOWS):
        raise InputError(f"the dataflow must be one of {', '.join(DATAFLOWS)}; got {dataflow!r}")
    if mapping is not None and (dataflow or not overlap):
        raise InputError("a given mapping fixes its own dataflow and overlap, so they cannot be set as well")
    hardware = resolve_hardware(hw, overrides)
    network = load_workload(workload, layers=layers, batch=batch)
    given = None if mapping is None else mappings_for(network.layers, mapping)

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
                    layer.shape, hardware, objective=objective, dataflow=dataflow, overlap=overlap
                )
        rows.append(LayerResult(layer, solution))
    return Result(network.name, hardware, objective, tuple(rows), network.notes)


@contextmanager
def naming(layer: Layer) -> Iterator[None]:
    """Puts the layer's name in front of any error."""
    try:
        yield
    except GridfoldError as error:
        error.args = (f"{layer.name}: {error}",)
        raise
