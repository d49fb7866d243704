"""What a mapping costs, whether predicted or measured, and what a search returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from gridfold.mapping.nest import Mapping

if TYPE_CHECKING:
    from gridfold.mapping.space import Tree

Objective = Literal["edp", "energy", "cycles"]
OBJECTIVES: tuple[Objective, ...] = ("edp", "energy", "cycles")
# Seconds of search for one layer.
DEFAULT_TIME_LIMIT = 30.0

# level -> tensor -> "reads" | "fills" | "updates" -> elements
Counts = dict[str, dict[str, dict[str, int]]]


@dataclass(frozen=True)
class Cost:
    """`energy_by_level` has pJ for each level and tensor; the rest of `energy_pj` is the MACs'."""

    cycles: int
    compute_cycles: int
    energy_pj: float
    counts: Counts
    energy_by_level: dict[str, dict[str, float]]
    bus_beats: dict[str, int] = field(default_factory=dict)
    stalls: dict[str, int] = field(default_factory=dict)
    # MACs whose multiplier a zero left still. It depends on the data, so only a run knows it.
    gated_macs: int | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value not in ({}, None)}


def score(objective: Objective, energy: Any, cycles: Any) -> Any:
    """What the search minimizes, for numbers or for arrays of them."""
    if objective == "edp":
        return energy * cycles
    return energy if objective == "energy" else cycles


@dataclass(frozen=True)
class Solution:
    """If the search was stopped, the optimum may be lower than this by the fraction `gap` of its value.

    `gap` is None if there was no search. `tree` is what a certificate needs, when it was asked for.
    """

    mapping: Mapping
    cost: Cost
    optimal: bool
    solve_s: float
    gap: float | None = None
    tree: "Tree | None" = field(default=None, repr=False, compare=False)
