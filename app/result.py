"""What `map` and `run` give, as objects and as JSON."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from gridfold.arch.hardware import Hardware
from gridfold.arch.mavec import Mavec
from gridfold.mapping.cost import Cost, Solution
from gridfold.workload.shapes import Layer

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridfold.mapping.problem import Goal
    from gridfold.tb.recording import Recording

FORMAT = 1


@dataclass(frozen=True)
class Measurement:
    """One layer's run on the Verilog. A fault is a sentence, and None where the check passed."""

    cost: Cost
    sim_s: float
    output_fault: str | None
    counter_fault: str | None
    recording: "Recording | None" = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class LayerResult:
    layer: Layer
    solution: Solution
    measurement: Measurement | None = None

    @property
    def cycles(self) -> int:
        """Measured if the layer was run, else predicted."""
        return (self.measurement or self.solution).cost.cycles

    @property
    def faults(self) -> list[str]:
        run = self.measurement
        return [fault for fault in (run.output_fault, run.counter_fault) if fault] if run else []


@dataclass(frozen=True)
class Result:
    """`outputs` and `seed` come from a run. Totals weigh each layer by its count."""

    workload: str
    hw: Hardware
    goal: "Goal"
    layers: tuple[LayerResult, ...]
    notes: tuple[str, ...] = ()
    seed: int | None = None
    outputs: "dict[str, NDArray[Any]]" = field(default_factory=dict, repr=False)

    @property
    def macs(self) -> int:
        return sum(row.layer.count * row.layer.shape.macs for row in self.layers)

    @property
    def utilization(self) -> float:
        return self.macs / (self.hw.pes * sum(row.layer.count * row.cycles for row in self.layers))

    @property
    def predicted(self) -> Cost:
        return _total([(row.layer.count, row.solution.cost) for row in self.layers])

    @property
    def measured(self) -> Cost | None:
        costs = [(row.layer.count, row.measurement.cost) for row in self.layers if row.measurement]
        return _total(costs) if costs else None

    @property
    def faults(self) -> list[str]:
        """Every check that failed. Empty if all outputs equal numpy's and all counters the prediction."""
        return [f"{row.layer.name}: {fault}" for row in self.layers for fault in row.faults]

    def layer_utilization(self, row: LayerResult) -> float:
        return row.layer.shape.macs / (self.hw.pes * row.cycles)

    def folds(self, row: LayerResult) -> dict[str, Any]:
        """Occupancy, fold counts and reuse on MAVeC; nothing on other hardware."""
        if not isinstance(self.hw, Mavec):
            return {}
        from gridfold.mapping.generated.folds import fold_report

        return fold_report(row.layer.shape, self.hw, row.solution.mapping)

    def to_json(self) -> dict[str, Any]:
        total = {"macs": self.macs, "utilization": self.utilization, "predicted": self.predicted.to_json()}
        if measured := self.measured:
            total |= _run_json(measured, [row.measurement for row in self.layers if row.measurement])
        return {
            "format": FORMAT,
            "workload": self.workload,
            "hw": {"name": self.hw.name} | msgspec.json.decode(msgspec.json.encode(self.hw)),
            "objective": self.goal.objective,
            "divisors_only": self.goal.divisors_only,
            "seed": self.seed,
            "notes": list(self.notes),
            "layers": [self._layer_json(row) for row in self.layers],
            "total": total,
        } | ({"error": "\n".join(self.faults)} if self.faults else {})

    def __getitem__(self, key: str) -> Any:
        """A part of the JSON form, so that code written for `--json` reads a result too."""
        return self.to_json()[key]

    def _layer_json(self, row: LayerResult) -> dict[str, Any]:
        return {
            "name": row.layer.name,
            "shape": row.layer.shape.to_json(),
            "where": "accelerator",
            "macs": row.layer.shape.macs,
            "count": row.layer.count,
            "mapping": row.solution.mapping.to_json(),
            "optimal": row.solution.optimal,
            "gap": row.solution.gap,
            "solve_s": row.solution.solve_s,
            "utilization": self.layer_utilization(row),
            "predicted": row.solution.cost.to_json(),
            **({"folds": folds} if (folds := self.folds(row)) else {}),
        } | (_run_json(row.measurement.cost, [row.measurement]) if row.measurement else {})


def _run_json(cost: Cost, runs: list[Measurement]) -> dict[str, Any]:
    return {
        "measured": cost.to_json(),
        "correct": not any(run.output_fault for run in runs),
        "counts_match": not any(run.counter_fault for run in runs),
        "sim_s": sum(run.sim_s for run in runs),
    }


def _total(costs: list[tuple[int, Cost]]) -> Cost:
    return Cost(**_weighted_sum([(count, cost.to_json()) for count, cost in costs]))


def _weighted_sum(terms: list[tuple[int, Any]]) -> Any:
    """Of numbers, or key by key of nested dictionaries, which need not all have the same keys."""
    if not isinstance(terms[0][1], dict):
        return sum(weight * value for weight, value in terms)
    keys = dict.fromkeys(key for _, tree in terms for key in tree)
    return {
        key: _weighted_sum([(weight, tree[key]) for weight, tree in terms if key in tree]) for key in keys
    }
