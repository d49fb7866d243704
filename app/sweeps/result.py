"""What a sweep gives, as objects and as JSON."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from gridfold.mapping.cost import Objective, score
from gridfold.result import FORMAT

# Points do the same work if they run this share of the MACs that any does.
SAME_WORK = 0.99


class LayerCost(NamedTuple):
    """Of one of the layer's `occurrences`."""

    name: str
    occurrences: int
    cycles: int
    energy_pj: float


class Totals(Struct, frozen=True, kw_only=True):
    """The cost of one workload. No layer's optimum lies more than the fraction `gap` below its cost."""

    workload: str
    macs: int
    cycles: int
    energy_pj: float
    gap: float = 0.0
    layers: tuple[LayerCost, ...] = ()


class Confirmation(Struct, frozen=True, kw_only=True):
    """A point's run on the Verilog. A run that did not end has faults and no figures.

    With the user's own multiplier, `arithmetic_error` is the worst layer's, as a share of its results' RMS.
    """

    cycles: int | None = None
    energy_pj: float | None = None
    faults: tuple[str, ...] = ()
    arithmetic_error: float | UnsetType = UNSET


class Point(Struct, frozen=True, kw_only=True):
    """One combination of the varied keys. It has `workloads` if it was solved, and else an `error`."""

    number: int
    values: dict[str, Any]
    hw: str | None = None
    pes: int | None = None
    area_mm2: float | None = None
    workloads: tuple[Totals, ...] = ()
    error: str | None = None
    measured: Confirmation | None = None

    @property
    def macs(self) -> int:
        return sum(each.macs for each in self.workloads)

    @property
    def cycles(self) -> int:
        return sum(each.cycles for each in self.workloads)

    @property
    def energy_pj(self) -> float:
        return sum(each.energy_pj for each in self.workloads)

    @property
    def utilization(self) -> float:
        return self.macs / max((self.pes or 0) * self.cycles, 1)

    @property
    def gap(self) -> float:
        return max((each.gap for each in self.workloads), default=0.0)

    @property
    def costs(self) -> tuple[float, float, float]:
        """What the Pareto front trades."""
        return self.cycles, self.energy_pj, self.area_mm2 or 0.0

    @property
    def label(self) -> str:
        return ", ".join(f"{key}={value_text(value)}" for key, value in self.values.items())


@dataclass(frozen=True)
class Sweep:
    """`points` come in the order of the grid, less the `over_cap` that a cap left out."""

    workloads: tuple[str, ...]
    hw: str
    vary: dict[str, list[Any]]
    objective: Objective
    points: tuple[Point, ...]
    over_cap: int = 0
    notes: tuple[str, ...] = ()

    @property
    def solved(self) -> list[Point]:
        return [point for point in self.points if point.workloads]

    @property
    def comparable(self) -> list[Point]:
        """The solved points, less those that only seem cheap because they leave layers to the host."""
        most = max((point.macs for point in self.solved), default=0)
        return [point for point in self.solved if point.macs >= SAME_WORK * most]

    @cached_property
    def front(self) -> list[Point]:
        """The points that no other beats in one of cycles, energy and area without losing in another."""
        kept: list[tuple[tuple[float, float, float], Point]] = []
        for point in sorted(self.comparable, key=lambda point: point.costs):
            costs = point.costs
            # Whatever beats this point was sorted ahead of it, so its cycles are no more.
            if not any(other[1] <= costs[1] and other[2] <= costs[2] and other != costs for other, _ in kept):
                kept.append((costs, point))
        return [point for _, point in kept]

    def on_front(self, point: Point) -> bool:
        return point.number in self._front_numbers

    @cached_property
    def _front_numbers(self) -> set[int]:
        return {point.number for point in self.front}

    @cached_property
    def ranked(self) -> list[Point]:
        """The front and then the other solved points, each with the best by the objective first."""
        return sorted(
            self.solved,
            key=lambda p: (not self.on_front(p), score(self.objective, p.energy_pj, p.cycles), p.costs),
        )

    @property
    def faults(self) -> list[str]:
        """Every check that a confirming run failed."""
        return [f"{p.label}: {fault}" for p in self.points if p.measured for fault in p.measured.faults]

    def to_json(self) -> dict[str, Any]:
        fields = {
            "format": FORMAT,
            "workloads": self.workloads,
            "hw": self.hw,
            "vary": self.vary,
            "objective": self.objective,
            "notes": self.notes,
            "over_cap": self.over_cap,
            "points": [self._point_json(point) for point in self.points],
            "front": [point.number for point in self.front],
            "best": next((point.number for point in self.ranked), None),
        } | ({"error": "\n".join(self.faults)} if self.faults else {})
        return msgspec.json.decode(msgspec.json.encode(fields))

    def __getitem__(self, key: str) -> Any:
        """A part of the JSON form."""
        return self.to_json()[key]

    def _point_json(self, point: Point) -> dict[str, Any]:
        sums = {key: getattr(point, key) for key in ("cycles", "energy_pj", "utilization") if point.workloads}
        workloads = [{k: v for k, v in asdict(each).items() if k != "layers"} for each in point.workloads]
        return asdict(point) | sums | {"workloads": workloads, "pareto": self.on_front(point)}


def value_text(value: Any) -> str:
    """As `--vary` takes it."""
    return "+".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
