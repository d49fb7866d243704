"""Makes a failure as small as it can be while it still fails in the same way."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace as replace_shape
from typing import Any

from msgspec.structs import replace

from gridfold.tb.verify.bench import Bench
from gridfold.tb.verify.cases import Case, Layer, Noise
from gridfold.tb.verify.job import layer_shape
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Conv

MOST_RUNS = 200
# A smaller shape draws another mapping, which may miss the bug where a third would meet it.
SEEDS = 2


def shrink(bench: Bench, history: list[Case], failure: str) -> tuple[list[Case], str]:
    """The last of `history` failed. Gives the cases that fail from power-up, and their failure."""

    def alike(found: str | None) -> str | None:
        return found if found and found.partition(":")[0] == failure.partition(":")[0] else None

    def from_power_up(cases: list[Case]) -> str | None:
        bench.restart()
        return alike([bench.run(case).failure for case in cases][-1])

    # What earlier cases left behind may be part of the cause.
    kept = 1
    while not (found := from_power_up(history[-kept:])) and kept < len(history):
        kept *= 2
    if kept > 1 or not found:
        return history[-kept:], found or failure

    smaller, runs = [history[-1]], 0
    candidates = _simpler(smaller[-1])
    while runs < MOST_RUNS and (candidate := next(candidates, None)):
        runs += 1
        with suppress(InputError):
            if alike(bench.run(candidate).failure):
                smaller.append(candidate)
                candidates = _simpler(candidate)
    for case in reversed(smaller[1:]):
        if confirmed := from_power_up([case]):
            return [case], confirmed
    return smaller[:1], found


def _simpler(case: Case) -> Iterator[Case]:
    if case.fault:
        yield replace(case, fault=None)
    if len(case.layers) > 1:
        for index in range(len(case.layers)):
            yield replace(case, layers=case.layers[:index] + case.layers[index + 1 :])
    if case.noise:
        yield replace(case, noise=None)
    if case.watch:
        yield replace(case, watch=False)
    for index, layer in enumerate(case.layers):
        for simpler in _simpler_layers(layer):
            for seed in dict.fromkeys([layer.seed, *range(SEEDS - 1)]):
                layers = (*case.layers[:index], replace(simpler, seed=seed), *case.layers[index + 1 :])
                yield replace(case, layers=layers)
    if noise := case.noise:
        for name in Noise.__struct_fields__:
            if (calmer := replace(noise, **{name: getattr(Noise(), name)})) != noise:
                yield replace(case, noise=calmer)


def _simpler_layers(layer: Layer) -> Iterator[Layer]:
    for flag in ("pool", "residual", "post", "strided", "zero_points", "extreme"):
        if getattr(layer, flag):
            yield replace(layer, **{flag: False})
    shape = layer_shape(layer)
    for change in _smaller_sizes(shape):
        with suppress(InputError):
            if (smaller := replace_shape(shape, **change)) != shape:
                yield replace(layer, shape=str(smaller))


def _smaller_sizes(shape: Conv) -> Iterator[dict[str, Any]]:
    yield from ({name: getattr(Conv, name)} for name in ("stride", "dilation", "pad"))
    for lower in (lambda size: 1, lambda size: -(-size // 2), lambda size: size - 1):
        groups, depth, filters = shape.groups, shape.c // shape.groups, shape.k // shape.groups
        yield {"groups": lower(groups), "c": lower(groups) * depth, "k": lower(groups) * filters}
        yield from ({name: lower(getattr(shape, name))} for name in "nrshw")
        yield from ({"c": groups * lower(depth)}, {"k": groups * lower(filters)})
