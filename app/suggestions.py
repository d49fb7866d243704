"""Changes worth trying, and what each gains when the workload is solved again."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gridfold.arch.area import area_mm2
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import Hardware, load_hardware
from gridfold.arch.modelled import Modelled
from gridfold.mapping.cost import Objective, score
from gridfold.models import Source
from gridfold.planning import solve
from gridfold.result import Result
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Conv

BATCH_FACTOR = 4
# Each further array shape has at least this many times the rows, or the columns, of the one before.
SHAPE_STEP = 1.5
MOST_SHAPES = 3
# A change that gains less than this is not followed further.
LEAST_GAIN = 1.01


@dataclass(frozen=True)
class Change:
    """`options` would make it on the command line. `keys` are the hardware's, and `keywords` `solve`'s."""

    kind: str
    text: str
    options: str
    keys: dict[str, Any] = field(default_factory=dict)
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Suggestion:
    """Gains are for the same work, so a larger batch is compared MAC for MAC. Above 1 is better."""

    change: Change
    hw: Hardware
    cycles: int
    energy_pj: float
    utilization: float
    speedup: float
    energy_gain: float

    def gain(self, objective: Objective) -> float:
        return score(objective, self.energy_gain, self.speedup)

    def to_json(self) -> dict[str, Any]:
        change = {"kind": self.change.kind, "change": self.change.text, "options": self.change.options}
        figures = {key: value for key, value in vars(self).items() if key not in ("change", "hw")}
        return change | {"pes": self.hw.pes, "area_mm2": area_mm2(self.hw)} | figures


@dataclass(frozen=True)
class Baseline:
    """What was solved, and what it cost."""

    workload: Source
    hw: Hardware
    keywords: dict[str, Any]
    macs: int
    cycles: int
    energy_pj: float

    def follow(self, changes: list[Change]) -> Suggestion | None:
        """Takes ever larger steps while they gain. None if the first cannot be built or run."""
        best, objective = None, self.keywords.get("objective", "edp")
        for change in changes:
            try:
                tried = self._solved(change)
            except InputError:
                break
            if best and tried.gain(objective) <= best.gain(objective):
                break
            best = tried
            if best.gain(objective) < LEAST_GAIN:
                break
        return best

    def _solved(self, change: Change) -> Suggestion:
        result = solve(self.workload, self.hw, overrides=change.keys, **self.keywords | change.keywords)
        cost, work = result.predicted, result.macs / self.macs
        if work < 1 or (change.kind == "batch" and work == 1):
            raise InputError("the change moves work to the host, or the batch is no larger")
        energy_gain = work * self.energy_pj / cost.energy_pj if cost.energy_pj else 1.0
        speedup = work * self.cycles / cost.cycles
        return Suggestion(
            change, result.hw, cost.cycles, cost.energy_pj, result.utilization, speedup, energy_gain
        )


def directions(result: Result, keywords: dict[str, Any]) -> list[list[Change]]:
    """Each list goes ever further in one direction. `keywords` are those that gave `result`."""
    hw, found = result.hw, []
    if isinstance(hw, Modelled):
        changes = list(_modelled(hw))
    else:
        found = [list(_shapes(hw, taller)) for taller in (False, True)]
        changes = [*_generated(hw), *_freedoms(result)]
    if keywords.get("mapping") is not None:
        changes.append(Change("mapping", "The solver's own mapping", "without --mapping"))
    shapes = [row.layer.shape for row in result.layers if row.macs]
    images = next((shape.n for shape in shapes if isinstance(shape, Conv)), 1)
    batch = BATCH_FACTOR * (keywords.get("batch") or images)
    changes.append(Change("batch", f"A batch of {batch}", f"--batch {batch}", keywords={"batch": batch}))
    return [steps for steps in (*found, *([change] for change in changes)) if steps]


def _setting(kind: str, text: str, keys: dict[str, Any]) -> Change:
    return Change(kind, text, " ".join(f"--set {key}={value}" for key, value in keys.items()), keys)


def _shapes(hw: Generated, taller: bool) -> Iterator[Change]:
    """Arrays of as many PEs."""
    reached, left = hw.rows if taller else hw.cols, MOST_SHAPES
    for side in range(reached + 1, hw.pes + 1):
        if left and not hw.pes % side and side >= SHAPE_STEP * reached:
            rows, cols = (side, hw.pes // side) if taller else (hw.pes // side, side)
            try:
                load_hardware(hw, keys := {"rows": rows, "cols": cols})
            except InputError:
                continue
            yield _setting("shape", f"The PEs as {rows}x{cols}", keys)
            reached, left = side, left - 1


def _generated(hw: Generated) -> Iterator[Change]:
    rows, cols = (hw.rows, 2 * hw.cols) if hw.cols <= hw.rows else (2 * hw.rows, hw.cols)
    yield _setting("pes", f"Twice the PEs, {rows}x{cols}", {"rows": rows, "cols": cols})
    yield _setting("bus", f"A bus of {2 * hw.bus_bits} bits", {"bus_bits": 2 * hw.bus_bits})
    for buffer, kib in (("scratchpad", 2 * hw.scratchpad_kib), ("accumulator", 2 * hw.accumulator_kib)):
        yield _setting("buffer", f"{kib:,} KiB of {buffer}", {f"{buffer}_kib": kib})


def _freedoms(result: Result) -> Iterator[Change]:
    """Lifts what the user ruled out."""
    goal = result.goal
    if not goal.overlap:
        yield Change("mapping", "Overlapping folds", "without --no-overlap", keywords={"overlap": True})
    if goal.dataflow:
        yield Change("mapping", "Any dataflow", "without --dataflow", keywords={"dataflow": None})
    if goal.layout:
        yield Change("mapping", "Any layout and feed", "without --layout", keywords={"layout": None})


def _modelled(hw: Modelled) -> Iterator[Change]:
    private = {f"{level.name}.instances": 2 * hw.pes for level in hw.level[hw.shared_levels :]}
    fan_out = private | ({"macs": 2 * hw.pes} if hw.macs or not private else {})
    yield _setting("pes", f"Twice the PEs, {2 * hw.pes:,}", fan_out)
    for level in hw.level:
        limits = {key: getattr(level, key) for key in ("bandwidth", "read_bandwidth", "write_bandwidth")}
        if doubled := {f"{level.name}.{key}": 2 * limit for key, limit in limits.items() if limit}:
            yield _setting("bus", f"Twice the bandwidth of {level.name}", doubled)
        if level.words and level is not hw.level[0]:
            text = f"{2 * level.words:,} words of {level.name}, at the same energy a word"
            yield _setting("buffer", text, {f"{level.name}.words": 2 * level.words})
