"""The best mapping of a shape onto any hardware."""

import time
from math import inf

from gridfold.arch.hardware import Hardware
from gridfold.arch.shell import Dataflow, Layout
from gridfold.mapping.cost import DEFAULT_TIME_LIMIT, Objective, Solution
from gridfold.mapping.problem import Goal, evaluate, space_of
from gridfold.mapping.search import search
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Shape

__all__ = ["evaluate", "solve"]

# Choosing among equally good mappings is worth about a second.
MAX_BOXES_FOR_TIES = 300_000


def solve(
    shape: Shape,
    hw: Hardware,
    *,
    objective: Objective = "edp",
    dataflow: Dataflow | None = None,
    layout: Layout | None = None,
    overlap: bool = True,
    divisors_only: bool = False,
    time_limit: float = DEFAULT_TIME_LIMIT,
    max_boxes: float = inf,
    certify: bool = False,
) -> Solution:
    """Raises InputError if no mapping is legal. `certify` keeps the tree that a certificate needs.

    `max_boxes` stops the search as `time_limit` does, but at the same point on every machine.
    """
    if not time_limit >= 0:
        raise InputError(f"the time limit must be 0 seconds or more; got {time_limit}")
    started = time.perf_counter()
    deadline = started + time_limit
    goal = Goal(
        objective=objective, dataflow=dataflow, layout=layout, overlap=overlap, divisors_only=divisors_only
    )
    space = space_of(shape, hw, goal)
    outcome = search(space, deadline=deadline, max_boxes=max_boxes, keep_tree=certify)
    point = outcome.point
    if point is None:
        raise InputError(f"no legal mapping of {shape} onto {hw.name}: {space.why_illegal()}")
    if outcome.optimal and (ties := space.among_ties(outcome.value)):
        point = search(ties, deadline=deadline, max_boxes=MAX_BOXES_FOR_TIES, start=point).point or point
    mapping = space.mapping(point)
    cost = evaluate(shape, hw, mapping)
    gap = 0.0 if outcome.optimal else 1 - outcome.lower_bound / outcome.value
    return Solution(mapping, cost, outcome.optimal, time.perf_counter() - started, gap, outcome.tree)
