"""Adds to a result where its slots went, and names the bottleneck."""

from typing import Any

from gridfold.arch.generated import Generated
from gridfold.arch.hardware import Hardware
from gridfold.arch.mavec import Mavec
from gridfold.arch.modelled import Modelled
from gridfold.mapping.slots import Causes, by_class, causes_of, weighted_sum
from gridfold.result import Result

# A loss below this share is no bottleneck.
SMALL_LOSS = 0.05
LABELS = {
    "useful": "useful work",
    "edge": "idle PEs at edges",
    "fill_drain": "fill and drain",
    "memory": "waiting for memory",
    "compute": "compute",
}
CAUSE_LABELS = {
    "idle_rows": "idle rows",
    "idle_cols": "idle columns",
    "idle_pes": "PEs without a share",
    "extra_macs": "MACs that the model does not ask for",
    "between_passes": "between passes",
    "last_drain": "the last drain",
    "traffic": "loads and stores",
    "latency": "start and end of a layer",
}
_AXIS_NAMES = {"m": "pixels (m)", "n": "filters (n)", "k": "the reduction (k)"}
# The bus counts as full when it is in use for this share of the cycles.
_FULL_BUS = 0.9


def diagnosed(result: Result) -> dict[str, Any]:
    """The result's JSON, with the slots and the bottleneck of each accelerated layer and of the total."""
    fields, hw = result.to_json(), result.hw
    layers = [layer for layer in fields["layers"] if layer["where"] == "accelerator"]
    for row, layer in zip(result.layers, layers, strict=True):
        causes = causes_of(row.layer.shape, result.hardware_of(row), row.solution, row.macs)
        layer |= _verdict(causes, hw, layer["predicted"], row.solution.mapping.flow)
    causes = weighted_sum((layer["count"], layer["causes"]) for layer in layers)
    flows = {row.solution.mapping.flow for row in result.layers}
    fields["total"] |= _verdict(
        causes, hw, fields["total"]["predicted"], flows.pop() if len(flows) == 1 else None
    )
    if len(layers) > 1 and (bottleneck := fields["total"]["bottleneck"]) != "compute":
        lost = {layer["name"]: layer["count"] * layer["slots"][bottleneck] for layer in layers}
        fields["total"]["diagnosis"] += (
            f" The layer that loses most in this way is {max(lost, key=lost.__getitem__)}."
        )
    return fields | {key: fields["total"][key] for key in ("bottleneck", "diagnosis")}


def _verdict(causes: Causes, hw: Hardware, cost: dict[str, Any], flow: str | None) -> dict[str, Any]:
    slots = by_class(causes)
    everything, fixed = max(sum(slots.values()), 1), causes.get("latency", 0)
    # Every layer pays the fixed latency whatever its shape, so it would be the verdict on all small ones.
    losses = {"edge": slots["edge"], "fill_drain": slots["fill_drain"], "memory": slots["memory"] - fixed}
    worst = max(losses, key=losses.__getitem__)
    share = f"{losses[worst] / everything:.1%} of the slots"
    if losses[worst] <= SMALL_LOSS * (everything - fixed):
        bottleneck = "compute"
        text = f"The PEs are the limit: {slots['useful'] / everything:.1%} of the slots do useful work."
    elif worst != "memory" and not isinstance(hw, Modelled) and _bus_share(cost) >= _FULL_BUS:
        bottleneck = "memory"
        text = (
            f"{_bus_text(hw, cost).capitalize()}. The largest loss is {LABELS[worst]}, with {share}, "
            "but the bus could feed no more work."
        )
    else:
        reason = {"edge": _edge, "fill_drain": _fill_drain, "memory": _memory}[worst]
        bottleneck, text = worst, reason(share, causes, hw, cost, flow)
    if fixed > SMALL_LOSS * everything:
        text += (
            " Apart from that, the fixed latency of starting and ending a layer takes "
            f"{fixed / everything:.1%}, which only larger layers or a quicker memory would shrink."
        )
    return {"slots": slots, "causes": causes, "bottleneck": bottleneck, "diagnosis": text}


def _edge(share: str, causes: Causes, hw: Hardware, cost: dict[str, Any], flow: str | None) -> str:
    if isinstance(hw, Modelled):
        return f"Idle PEs take {share}: the mapping does not spread evenly over all {hw.pes:,}."
    from gridfold.mapping.generated.slots import placement

    cause = max(("idle_rows", "idle_cols", "extra_macs"), key=causes.__getitem__)
    text = f"Idle PEs at edges take {share}, mostly as {CAUSE_LABELS[cause]}"
    if flow is None or cause == "extra_macs":
        return f"{text}."
    side, size, name = (0, hw.rows, "rows") if cause == "idle_rows" else (1, hw.cols, "columns")
    axis = _AXIS_NAMES[placement(hw, flow)[side]]
    return f"{text}: the folds of {axis} do not fill the array's {size} {name}."


def _fill_drain(share: str, causes: Causes, hw: Hardware, cost: dict[str, Any], flow: str | None) -> str:
    if causes["last_drain"] > causes["between_passes"]:
        reason = "the work is short beside the time that the last sums need to leave the array"
    elif flow and isinstance(hw, Mavec):
        reason = "the sites wait while a window is read or a fold is programmed"
    elif flow == "dw":
        reason = "the PEs wait while each window's new taps are read"
    else:
        reason = "each pass streams too little to hide the time that it needs to fill and to empty the array"
    return f"Fill and drain take {share}: {reason}."


def _memory(share: str, causes: Causes, hw: Hardware, cost: dict[str, Any], flow: str | None) -> str:
    text = f"Waiting for memory takes {share}"
    if isinstance(hw, Modelled):
        limited = " or ".join(level.name for level in hw.level if level.ports)
        return f"{text}: the bandwidth of {limited} sets the time."
    partly = ", and not all of that overlaps the array's work" if _bus_share(cost) < _FULL_BUS else ""
    return f"{text}: {_bus_text(hw, cost)}{partly}."


def _bus_share(cost: dict[str, Any]) -> float:
    return sum(cost["bus_beats"].values()) / cost["cycles"]


def _bus_text(hw: Generated, cost: dict[str, Any]) -> str:
    mostly = "results" if cost["bus_beats"]["write"] > cost["bus_beats"]["read"] else "operands"
    return (
        f"the {hw.bus_bits}-bit bus is in use for {_bus_share(cost):.0%} of the cycles, mostly for {mostly}"
    )
