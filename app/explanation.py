"""Why a workload takes the time and energy that it does, and what would help."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

from gridfold.arch.area import area_mm2
from gridfold.diagnosis import diagnosed
from gridfold.hardware import HardwareSource, Overrides
from gridfold.models import Source
from gridfold.planning import MappingOptions, solve
from gridfold.progress import Progress, no_progress
from gridfold.result import Result
from gridfold.suggestions import Baseline, Change, Suggestion, directions
from gridfold.workload.errors import GridfoldError, InputError
from gridfold.workload.llm import Phase

DEFAULT_CLOCK_MHZ = 1000.0
# The supply of the default energies. Those of any description are taken to be for it.
NOMINAL_VOLTAGE = 0.9
CLOCK_RANGE, VOLTAGE_RANGE = (0.001, 100_000), (0.1, 5)
# A network with this utilization is not solved again for changes that could only raise it.
NEARLY_FULL = 0.95
# A workload that takes this long to solve is solved again on all cores.
WORTH_PROCESSES_S = 1.0


@dataclass(frozen=True)
class Explanation:
    """`suggestions` has every change that was tried, the best by the objective first."""

    result: Result
    suggestions: tuple[Suggestion, ...]
    clock_mhz: float
    voltage: float

    @property
    def slots(self) -> dict[str, int]:
        return self["total"]["slots"]

    @property
    def bottleneck(self) -> str:
        """`edge`, `fill_drain`, `memory` or `compute`."""
        return self["bottleneck"]

    @property
    def operating_point(self) -> dict[str, float]:
        """Energy on chip goes with the square of the voltage. The outermost level is off chip."""
        cost = self.result.predicted
        off_chip = sum(next(iter(cost.energy_by_level.values())).values())
        joules = (off_chip + (cost.energy_pj - off_chip) * (self.voltage / NOMINAL_VOLTAGE) ** 2) * 1e-12
        seconds = cost.cycles / (self.clock_mhz * 1e6)
        return {
            "clock_mhz": self.clock_mhz,
            "voltage": self.voltage,
            "time_s": seconds,
            "energy_j": joules,
            "power_w": joules / seconds,
            "off_chip_power_w": off_chip * 1e-12 / seconds,
            "ops_per_s": 2 * self.result.macs / seconds,
            "runs_per_s": 1 / seconds,
        }

    def to_json(self) -> dict[str, Any]:
        return diagnosed(self.result) | {
            "area_mm2": area_mm2(self.result.hw),
            "operating_point": self.operating_point,
            "suggestions": [suggestion.to_json() for suggestion in self.suggestions],
        }

    @cached_property
    def _json(self) -> dict[str, Any]:
        return self.to_json()

    def __getitem__(self, key: str) -> Any:
        """A part of the JSON form."""
        return self._json[key]


def explain(
    workload: Source,
    hw: HardwareSource | None = None,
    *,
    overrides: Overrides | None = None,
    layers: str | None = None,
    batch: int | None = None,
    seq: int | None = None,
    phase: Phase | None = None,
    dims: Mapping[str, int] | None = None,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    voltage: float = NOMINAL_VOLTAGE,
    suggest: bool = True,
    progress: Progress = no_progress,
    **options: Unpack[MappingOptions],
) -> Explanation:
    """This is `gridfold explain`. With `suggest`, the workload is solved again for each change."""
    for name, value, (low, high), unit in (
        ("clock", clock_mhz, CLOCK_RANGE, "MHz"),
        ("voltage", voltage, VOLTAGE_RANGE, "V"),
    ):
        if not low <= value <= high:
            raise InputError(f"the {name} must be between {low:,} and {high:,} {unit}; got {value:g}")
    keywords: dict[str, Any] = {"layers": layers, "batch": batch, "seq": seq, "phase": phase, "dims": dims}
    keywords |= options
    result = solve(workload, hw, overrides=overrides, progress=progress, **keywords)
    if not result.macs:
        raise InputError(
            f"no product of {result.workload} runs on the accelerator, so there is nothing to explain"
        )
    cost, searching = result.predicted, keywords | {"mapping": None, "certificate": None}
    baseline = Baseline(workload, result.hw, searching, result.macs, cost.cycles, cost.energy_pj)
    tries = directions(result, keywords) if suggest else []
    if tries and len(result.layers) > 1 and result.utilization >= NEARLY_FULL:
        tries = [changes for changes in tries if changes[0].kind not in ("shape", "bus")]
        most = 1 - result.utilization
        note = f"No other array shape or bus was tried: none could save over {most:.1%} of the cycles."
        result = replace(result, notes=(*result.notes, note))
    is_slow = sum(row.solution.solve_s for row in result.layers) > WORTH_PROCESSES_S
    found = _in_processes(baseline, tries, progress) if is_slow else map(baseline.follow, tries)
    ranked = sorted(filter(None, found), key=lambda suggestion: -suggestion.gain(result.goal.objective))
    return Explanation(result, tuple(ranked), clock_mhz, voltage)


def _in_processes(
    baseline: Baseline, tries: list[list[Change]], progress: Progress
) -> list[Suggestion | None]:
    from gridfold.sweeps.tasks import Failure, run_tasks

    found: list[Suggestion | None] = [None] * len(tries)
    with run_tasks(baseline.follow, tries) as outcomes:
        for done, (index, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, Failure):
                raise GridfoldError(f"solving again with {tries[index][0].options}: {outcome.message}")
            found[index] = outcome
            progress("Solving again", done, len(tries))
    return found
