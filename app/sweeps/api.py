"""Solves workloads on every point of a grid of hardware, and confirms the best in RTL."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from gridfold.arch.area import area_note
from gridfold.arch.formats import Dtype
from gridfold.arch.hardware import Hardware, generated, hardware_notes
from gridfold.arch.shell import Dataflow, Layout
from gridfold.hardware import DEFAULT_HARDWARE, HardwareSource, Overrides
from gridfold.mapping.cost import DEFAULT_TIME_LIMIT, Objective
from gridfold.models import Source
from gridfold.pe import load as load_pe
from gridfold.progress import Progress, no_progress
from gridfold.sweeps.grid import WHOLE, checked, grid
from gridfold.sweeps.job import Job, digest, make_job
from gridfold.sweeps.result import Confirmation, Point, Sweep
from gridfold.sweeps.store import Journal, open_journal
from gridfold.sweeps.tasks import Failure, run_tasks
from gridfold.workload.errors import GridfoldError, InputError
from gridfold.workload.llm import Phase

log = logging.getLogger(__name__)

# A log gets a line of progress for each such share of the points.
LOG_STEPS = 20


def sweep(
    workloads: "Source | Sequence[Source]",
    hw: HardwareSource | None = None,
    *,
    vary: Mapping[str, Iterable[Any]],
    overrides: Overrides | None = None,
    pe: str | None = None,
    max_pes: int | None = None,
    max_area: float | None = None,
    confirm: int = 0,
    output: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    layers: str | None = None,
    batch: int | None = None,
    seq: int | None = None,
    phase: Phase | None = None,
    dims: Mapping[str, int] | None = None,
    objective: Objective = "edp",
    dataflow: Dataflow | None = None,
    layout: Layout | None = None,
    dtype: Dtype | None = None,
    overlap: bool = True,
    time_limit: float = DEFAULT_TIME_LIMIT,
    progress: Progress = no_progress,
) -> Sweep:
    """The cost of `workloads` on `hw` with each combination of the keys in `vary`. This is `gridfold sweep`.

    `max_area` is in mm². `output` is a folder that takes each result as it arrives, and from which the same
    sweep resumes. `time_limit` is counted in steps of the search, so no figure depends on the machine.
    """
    if confirm < 0:
        raise InputError(f"the number of points to confirm must not be negative; got {confirm}")
    if own := load_pe(pe):
        overrides = {**(overrides or {}), **own.overrides}
    axes = checked(vary, hw, overrides or {})
    goal = {
        "objective": objective,
        "dataflow": dataflow,
        "layout": layout,
        "dtype": dtype,
        "overlap": overlap,
    }
    sources = [workloads] if isinstance(workloads, str) or not isinstance(workloads, Sequence) else workloads
    job = make_job(
        sources, layers=layers, batch=batch, seq=seq, phase=phase, dims=dims, time_limit=time_limit, **goal
    )
    job = replace(job, pe=own and own.spec)
    everything, builds = grid(axes, hw, overrides or {})
    points = _within_caps(everything, max_pes, max_area)
    wanted = {point.number: builds[point.number] for point in points if not point.error}
    if confirm:
        for build in wanted.values():
            generated(build)
    identity = {
        "the workloads": {work.name: work.digest for work in job.works},
        "the varied keys": list(axes.items()),
        "the hardware": digest(builds),
        **{f"the option {key}": value for key, value in (goal | {"time_limit": float(time_limit)}).items()},
        "the multiplier": own and digest(own.products.tolist()),
        "the version of gridfold": job.code,
    }
    folder = None if output is None else Path(output)
    with open_journal(folder, identity) as journal:
        runner = _Runner(journal, jobs, scheduler, progress)
        failures = runner.run("Solved", job.solve, wanted, journal.solved)
        points = [_with_outcome(point, journal, failures) for point in points]
        result = Sweep(
            workloads=tuple(work.name for work in job.works),
            hw=_base_name(axes, hw),
            vary=axes,
            objective=objective,
            points=tuple(points),
            over_cap=len(everything) - len(points),
        )
        if not result.solved:
            number, failure = min(failures.items(), key=lambda item: item[0])
            kind = InputError if failure.is_bad_input else GridfoldError
            raise kind(f"no point could be solved; at {everything[number].label}: {failure.message}")
        result = _confirmed(result, result.ranked[:confirm], job, builds, runner)
        notes = [note for source in axes.get(WHOLE, [hw]) for note in hardware_notes(source)]
        notes += _multiplier_notes(result) if own else []
        result = replace(result, notes=tuple(dict.fromkeys([*notes, *_notes(result, journal, wanted)])))
        if folder:
            from gridfold.sweeps.files import write_folder

            write_folder(result, folder)
    return result


class _Runner:
    def __init__(self, journal: Journal, jobs: int | None, scheduler: str | None, progress: Progress) -> None:
        self.journal, self.jobs, self.scheduler, self.progress = journal, jobs, scheduler, progress

    def run(
        self,
        verb: str,
        task: Callable[[Hardware], Any],
        builds: dict[int, Hardware],
        saved: Mapping[int, Any],
    ) -> dict[int, Failure]:
        """Puts into the journal what `saved` lacks, and gives the failures."""
        numbers = [number for number in builds if number not in saved]
        failures, before, total = {}, len(builds) - len(numbers), len(builds)
        if before:
            log.info(f"Resuming: {before:,} of {total:,} points are already {verb.lower()}")

        def report(done: int) -> None:
            shown = done if done == total else done - done % -(-total // LOG_STEPS)
            self.progress(f"{verb} {max(shown, before):,} of {total:,} points", done, total)

        if numbers:
            report(before)
        inputs = [builds[number] for number in numbers]
        with run_tasks(task, inputs, jobs=self.jobs, scheduler=self.scheduler) as outcomes:
            for done, (index, outcome) in enumerate(outcomes, before + 1):
                if isinstance(outcome, Failure):
                    failures[numbers[index]] = outcome
                else:
                    self.journal.add(numbers[index], outcome)
                report(done)
        return failures


def _within_caps(points: list[Point], max_pes: int | None, max_area: float | None) -> list[Point]:
    valid = [point for point in points if not point.error]
    if not valid:
        raise InputError(f"no point is valid hardware; at {points[0].label}: {points[0].error}")

    def fits(point: Point) -> bool:
        limits = ((point.pes, max_pes), (point.area_mm2, max_area))
        return all(size is None or cap is None or size <= cap for size, cap in limits)

    if not any(map(fits, valid)):
        least = min(valid, key=lambda point: point.costs[2])
        raise InputError(
            f"every point is over the cap; the smallest has {least.pes:,} PEs and {least.area_mm2:.3f} mm²"
        )
    return list(filter(fits, points))


def _with_outcome(point: Point, journal: Journal, failures: dict[int, Failure]) -> Point:
    if solved := journal.solved.get(point.number):
        return structs.replace(point, workloads=solved.workloads)
    return structs.replace(point, error=point.error or failures[point.number].message)


def _confirmed(
    result: Sweep, best: list[Point], job: Job, builds: dict[int, Hardware], runner: _Runner
) -> Sweep:
    chosen = {point.number: builds[point.number] for point in best}
    failures = runner.run("Confirmed", job.confirm, chosen, runner.journal.measured)
    runs = {number: runner.journal.measured.get(number) for number in chosen}
    runs |= {number: Confirmation(faults=(failure.message,)) for number, failure in failures.items()}
    points = (structs.replace(point, measured=runs.get(point.number)) for point in result.points)
    return replace(result, points=tuple(points))


def _base_name(axes: dict[str, list[Any]], hw: HardwareSource | None) -> str:
    if WHOLE in axes:
        return ", ".join(map(str, axes[WHOLE]))
    return hw.name if isinstance(hw, msgspec.Struct) else Path(hw or DEFAULT_HARDWARE).name


def _multiplier_notes(result: Sweep) -> Iterator[str]:
    yield "Areas are those with the exact multiplier."
    for point in result.points:
        if point.measured and isinstance(error := point.measured.arithmetic_error, float):
            yield f"At {point.label}, the worst layer is off exact arithmetic by {error:.2%} of its RMS."


def _notes(result: Sweep, journal: Journal, builds: dict[int, Hardware]) -> Iterator[str]:
    yield from journal.solved[result.ranked[0].number].notes
    if len(result.workloads) > 1:
        yield "Cycles and energy are sums over the workloads, each run once."
    if partial := len(result.solved) - len(result.comparable):
        yield f"{partial:,} of the points leave more of the MACs to the host, so they are kept off the front."
    if stopped := [point.gap for point in result.solved if point.gap]:
        yield (
            f"At {len(stopped):,} of the points a search stopped early, and a layer's optimum may be up to "
            f"{max(stopped):.2%} lower. A longer time limit may close the gap."
        )
    yield from map(area_note, builds.values())
