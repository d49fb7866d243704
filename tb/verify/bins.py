"""Functional coverage: the situations that a regression should have met."""

from collections.abc import Callable
from math import prod

from gridfold.arch.generated import Generated
from gridfold.arch.timing import LOOKAHEAD
from gridfold.tb.verify.cases import MANNERS, Case, Layer, fault_kinds
from gridfold.tb.verify.job import Planned

# In the order of `event_t` in rules.sv.
BUS_EVENTS = (
    "AR stalled",
    "AW stalled",
    "W stalled",
    "a gap in a read burst",
    "data before its address",
    "read IDs interleaved",
    "the longest read burst",
    "the longest write burst",
    "a burst up to 4 KiB",
    "a partial write beat",
    "an empty write beat",
)


def _is_short(layer: Planned, axis: str) -> bool:
    whole, last = layer.plan.sizes[axis]
    return last < whole


def _pools(layer: Planned, kind: str) -> bool:
    return bool((pool := layer.shape.setting.pool) and pool.kind == kind)


_FEATURES: dict[str, Callable[[Planned], object]] = {
    "shape: padding": lambda each: any(each.shape.pad),
    "shape: stride": lambda each: max(each.shape.stride) > 1,
    "shape: dilation": lambda each: max(each.shape.dilation) > 1,
    "shape: groups": lambda each: each.shape.groups > 1,
    "shape: several images": lambda each: each.shape.n > 1,
    "shape: weights with strides": lambda each: each.shape.setting.b,
    "mapping: a short last block of rows": lambda each: _is_short(each, "rows"),
    "mapping: a short last block of cols": lambda each: _is_short(each, "cols"),
    "mapping: a short last block of filters": lambda each: _is_short(each, "filters"),
    "mapping: a short last block of channels": lambda each: _is_short(each, "channels"),
    "mapping: a split kernel": lambda each: each.plan.taps < each.shape.r * each.shape.s,
    "mapping: more steps than the lookahead": lambda each: prod(each.plan.trips.values()) > LOOKAHEAD,
    "mapping: input held": lambda each: each.plan.schedule.hold_a,
    "mapping: weights held": lambda each: each.plan.schedule.hold_b,
    "mapping: filters outermost": lambda each: each.plan.schedule.filters_outer,
    "mapping: no overlap": lambda each: not each.plan.schedule.overlap,
    "post: max pool": lambda each: _pools(each, "max"),
    "post: average pool": lambda each: _pools(each, "average"),
    "post: residual": lambda each: each.shape.setting.residual,
}


def all_bins(hw: Generated) -> list[str]:
    formats = [each.name for each in hw.held_formats]
    return [
        *(f"flow: {flow}, {end}" for flow in hw.flows for end in ("raw sums", "post-ops")),
        *(f"format: {name}, {values}" for name in formats for values in ("usual values", "extremes")),
        *(["format: zero points"] if "int8" in formats else []),
        *_FEATURES,
        *(f"list: {kind}" for kind in ("none (registers)", "one layer", "several", "several, watched")),
        *(f"memory: {manner}" for manner in ("as modelled", *MANNERS)),
        *(f"bus: {event}" for event in BUS_EVENTS),
        *(f"fault: {kind}" for kind in fault_kinds(hw)),
    ]


def bins_hit(case: Case, layers: list[Planned], events: int) -> set[str]:
    if case.site:
        return set()
    kind = ("none (registers)", "one layer", "several" + ", watched" * case.watch)[min(len(layers), 2)]
    hit = {f"list: {kind}", f"memory: {case.noise.manner if case.noise else 'as modelled'}"}
    hit |= {f"bus: {event}" for bit, event in enumerate(BUS_EVENTS) if events >> bit & 1}
    hit |= {f"fault: {case.fault}"} if case.fault else set()
    return hit.union(*map(_layer_bins, case.layers, layers))


def _layer_bins(layer: Layer, planned: Planned) -> set[str]:
    return {
        f"flow: {layer.flow}, {'post-ops' if layer.post else 'raw sums'}",
        f"format: {layer.dtype}, {'extremes' if layer.extreme else 'usual values'}",
        *(["format: zero points"] if planned.numerics.a.zero or planned.numerics.b.zero else []),
        *(name for name, holds in _FEATURES.items() if holds(planned)),
    }
