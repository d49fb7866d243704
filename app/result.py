"""What `map` and `run` give, as objects and as JSON."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from gridfold.arch.formats import Dtype
from gridfold.arch.hardware import Hardware, generated
from gridfold.arch.mavec import Mavec
from gridfold.mapping.cost import Cost, Solution
from gridfold.workload.shapes import Layer

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridfold.mapping.problem import Goal
    from gridfold.tb.recording import Recording

FORMAT = 1


class Deviation(NamedTuple):
    """Of a layer's results from those of exact arithmetic on the same inputs, in units of the results."""

    rms: float
    exact_rms: float
    largest: float


@dataclass(frozen=True)
class Measurement:
    """One layer's run on the Verilog. A fault is a sentence, and None where the check passed."""

    cost: Cost
    sim_s: float
    output_fault: str | None
    counter_fault: str | None
    deviation: Deviation | None = None
    recording: "Recording | None" = field(default=None, repr=False, compare=False)


class Role(NamedTuple):
    """A layer's part in a model: the `nodes` that it does, its format, and its descriptor list.

    A `helper` is there for its post-ops or to transpose, and counts no MACs.
    """

    nodes: tuple[str, ...] = ()
    dtype: Dtype | None = None
    list: int | None = None
    helper: bool = False


class HostResult(NamedTuple):
    """A node that the host runs, after `position` layers. `reason` says why, if it is a product or a copy."""

    name: str
    op: str
    bytes: int
    macs: int
    reason: str
    position: int

    def to_json(self) -> dict[str, Any]:
        fields = {"name": self.name, "where": "host", "op": self.op, "bytes": self.bytes, "macs": self.macs}
        return fields | {"count": 1} | ({"reason": self.reason} if self.reason else {})


@dataclass(frozen=True)
class LayerResult:
    """Only a model's layers have a `role`."""

    layer: Layer
    solution: Solution
    measurement: Measurement | None = None
    role: Role | None = None

    @property
    def macs(self) -> int:
        return 0 if self.role and self.role.helper else self.layer.shape.macs

    @property
    def useful_macs(self) -> int:
        """Without those whose results lie past a fused pool's last window, which are never computed."""
        return self.macs and self.layer.shape.needed_macs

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
    """`outputs` and `seed` come from a run. Totals weigh each layer by its count.

    `layers` and `macs` are the accelerator's. Only a model has `host` nodes.
    """

    workload: str
    hw: Hardware
    goal: "Goal"
    layers: tuple[LayerResult, ...]
    notes: tuple[str, ...] = ()
    seed: int | None = None
    outputs: "dict[str, NDArray[Any]]" = field(default_factory=dict, repr=False)
    host: tuple[HostResult, ...] = ()

    @property
    def macs(self) -> int:
        return sum(row.layer.count * row.macs for row in self.layers)

    @property
    def utilization(self) -> float:
        useful = sum(row.layer.count * row.useful_macs for row in self.layers)
        return useful / (self.hw.pes * sum(row.layer.count * row.cycles for row in self.layers) or 1)

    @property
    def lists(self) -> int:
        """How many descriptor lists a model takes."""
        return len({row.role.list for row in self.layers if row.role} - {None})

    @property
    def rows(self) -> list[LayerResult | HostResult]:
        """The accelerator's layers and the host's nodes, in the order in which they run."""
        rows: list[LayerResult | HostResult] = list(self.layers)
        for node in reversed(self.host):
            rows.insert(node.position, node)
        return rows

    @property
    def predicted(self) -> Cost:
        return total_cost([(row.layer.count, row.solution.cost) for row in self.layers])

    @property
    def measured(self) -> Cost | None:
        """None unless this is a run's result."""
        costs = [(row.layer.count, row.measurement.cost) for row in self.layers if row.measurement]
        return total_cost(costs) if costs or self.seed is not None else None

    @property
    def faults(self) -> list[str]:
        """Every check that failed. Empty if all outputs equal numpy's and all counters the prediction."""
        return [f"{row.layer.name}: {fault}" for row in self.layers for fault in row.faults]

    def layer_utilization(self, row: LayerResult) -> float:
        return row.useful_macs / (self.hw.pes * row.cycles)

    def hardware_of(self, row: LayerResult) -> Hardware:
        return hardware_for(self.hw, row.role)

    def folds(self, row: LayerResult) -> dict[str, Any]:
        """Occupancy, fold counts and reuse on MAVeC; nothing on other hardware."""
        if not isinstance(hw := self.hardware_of(row), Mavec):
            return {}
        from gridfold.mapping.generated.folds import fold_report

        return fold_report(row.layer.shape, hw, row.solution.mapping)

    def to_json(self) -> dict[str, Any]:
        host = {key: sum(getattr(node, key) for node in self.host) for key in ("bytes", "macs")}
        total = {
            "macs": self.macs + host["macs"],
            "utilization": self.utilization,
            "predicted": self.predicted.to_json(),
        }
        if self.host or self.lists:
            total |= {"lists": self.lists, "host": {"nodes": len(self.host)} | host}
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
            "layers": [
                self._layer_json(row) if isinstance(row, LayerResult) else row.to_json() for row in self.rows
            ],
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
            "macs": row.macs,
            **(_role_json(row.role) if row.role else {}),
            "count": row.layer.count,
            "mapping": row.solution.mapping.to_json(),
            "optimal": row.solution.optimal,
            "gap": row.solution.gap,
            "solve_s": row.solution.solve_s,
            "utilization": self.layer_utilization(row),
            "predicted": row.solution.cost.to_json(),
            **({"folds": folds} if (folds := self.folds(row)) else {}),
        } | (_run_json(row.measurement.cost, [row.measurement]) if row.measurement else {})


def hardware_for(hw: Hardware, role: Role | None) -> Hardware:
    """The same build, in the layer's own format."""
    return generated(hw).running(role.dtype) if role and role.dtype else hw


def _role_json(role: Role) -> dict[str, Any]:
    return {"nodes": list(role.nodes), "dtype": role.dtype, "list": role.list}


def _run_json(cost: Cost, runs: list[Measurement]) -> dict[str, Any]:
    return {
        "measured": cost.to_json(),
        "correct": not any(run.output_fault for run in runs),
        "counts_match": not any(run.counter_fault for run in runs),
        "sim_s": sum(run.sim_s for run in runs),
    } | ({"arithmetic_error": runs[0].deviation._asdict()} if len(runs) == 1 and runs[0].deviation else {})


def total_cost(costs: list[tuple[int, Cost]]) -> Cost:
    if not costs:
        return Cost(0, 0, 0.0, {}, {})
    return Cost(**_weighted_sum([(count, cost.to_json()) for count, cost in costs]))


def _weighted_sum(terms: list[tuple[int, Any]]) -> Any:
    """Of numbers, or key by key of nested dictionaries, which need not all have the same keys."""
    if not isinstance(terms[0][1], dict):
        return sum(weight * value for weight, value in terms)
    keys = dict.fromkeys(key for _, tree in terms for key in tree)
    return {
        key: _weighted_sum([(weight, tree[key]) for weight, tree in terms if key in tree]) for key in keys
    }
