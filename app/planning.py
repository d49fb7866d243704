"""Gives each layer of a workload its mapping and predicted cost."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest
from math import inf
from pathlib import Path
from typing import TypedDict

from msgspec.structs import asdict
from msgspec.structs import replace as replace_fields

from gridfold.arch.formats import Dtype
from gridfold.arch.hardware import Hardware, generated, hardware_notes
from gridfold.arch.modelled import Modelled
from gridfold.arch.shell import Dataflow, Layout
from gridfold.hardware import HardwareSource, Overrides, resolve_hardware
from gridfold.mapping import solve as solver
from gridfold.mapping.cost import DEFAULT_TIME_LIMIT, Objective, Solution
from gridfold.mapping.problem import Goal
from gridfold.models import Compiled, Model, Source, select
from gridfold.paths import require_writable
from gridfold.progress import Progress, no_progress
from gridfold.result import LayerResult, Result, hardware_for
from gridfold.saved_mappings import MappingSource, mappings_for
from gridfold.workload.errors import GridfoldError, InputError
from gridfold.workload.llm import Phase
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
    max_boxes: float
    certificate: str | Path | None


def solve(
    workload: "Source | Compiled",
    hw: HardwareSource | None = None,
    *,
    overrides: Overrides | None = None,
    layers: str | None = None,
    batch: int | None = None,
    seq: int | None = None,
    phase: Phase | None = None,
    dims: Mapping[str, int] | None = None,
    objective: Objective = "edp",
    mapping: MappingSource | None = None,
    dataflow: Dataflow | None = None,
    layout: Layout | None = None,
    dtype: Dtype | None = None,
    overlap: bool = True,
    divisors_only: bool = False,
    time_limit: float = DEFAULT_TIME_LIMIT,
    max_boxes: float = inf,
    certificate: str | Path | None = None,
    export_timeloop: str | Path | None = None,
    progress: Progress = no_progress,
) -> Result:
    """The best mapping of each layer, or with `mapping` the cost of that one. This is `gridfold map`.

    `dtype` picks one of the formats that the build holds. `time_limit` is seconds for each layer, and
    `max_boxes` a limit on its search that is the same on every machine.
    `certificate` is a file to write, and `export_timeloop` a folder. A compiled model has its hardware.
    """
    if not isinstance(workload, Compiled):
        workload = select(workload, layers=layers, batch=batch, seq=seq, phase=phase, dims=dims)
    if isinstance(workload, Model):
        from gridfold.compiling import compile_model

        workload = compile_model(workload, hw, overrides, dtype=dtype)
    if isinstance(workload, Compiled):
        hardware, network, roles, host = workload.hw, workload.workload, workload.roles, workload.host
    else:
        hardware, network, roles, host = resolve_hardware(hw, overrides), workload, (), ()
        hardware = generated(hardware).running(dtype) if dtype else hardware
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
    given = None if mapping is None else mappings_for(network.layers, mapping)
    if certificate:
        require_writable(Path(certificate))

    rows: list[LayerResult] = []
    solved: dict[tuple[Shape, Hardware], Solution] = {}
    for index, (layer, role) in enumerate(zip_longest(network.layers, roles)):
        if len(network.layers) > 1:
            progress("Mapping", index, len(network.layers))
        key = layer.shape, hardware_for(hardware, role)
        with naming(layer):
            if given:
                solution = Solution(
                    given[index], solver.evaluate(*key, given[index]), optimal=False, solve_s=0.0
                )
            elif key in solved:
                solution = replace(solved[key], solve_s=0.0)
            else:
                solution = solved[key] = solver.solve(
                    *key,
                    **asdict(_goal_for(*key, goal)),
                    time_limit=time_limit,
                    max_boxes=max_boxes,
                    certify=bool(certificate),
                )
        rows.append(LayerResult(layer, solution, role=role))

    notes = [*hardware_notes(hw), *network.notes, *(_stop_note(row) for row in rows if row.solution.gap)]
    exempt = [row for row in rows if _goal_for(row.layer.shape, hardware, goal) != goal]
    if exempt:
        notes.append(f"{len(exempt)} of the layers multiply two activations, which {dataflow} cannot read.")
    if certificate:
        from gridfold import certificates

        alike = [row for row in rows if row not in exempt and hardware_for(hardware, row.role) == hardware]
        notes += certificates.write(Path(certificate), hardware, goal, alike)
        if left_out := len(rows) - len(alike):
            notes.append(
                f"The certificate leaves out {left_out} of the layers, for their format or dataflow."
            )
    if export_timeloop and isinstance(hardware, Modelled):
        from gridfold import export

        notes += export.export_timeloop(rows, hardware, Path(export_timeloop))
    return Result(network.name, hardware, goal, tuple(rows), tuple(notes), host=host)


def _goal_for(shape: Shape, hw: Hardware, goal: Goal) -> Goal:
    """A layer that cannot obey the dataflow is free of it."""
    if not (goal.dataflow and shape.setting.b):
        return goal
    from gridfold.mapping.generated.plan import flows_for

    return goal if goal.dataflow in flows_for(shape, generated(hw)) else replace_fields(goal, dataflow=None)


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
