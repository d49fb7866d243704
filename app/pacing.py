"""How many simulators a run is worth, and whether the user should hear first how long it takes."""

import logging
import os

from gridfold.arch.hardware import generated
from gridfold.result import Result
from gridfold.tb.build import rough_seconds

log = logging.getLogger(__name__)

LONG_RUN_SECONDS = 600
# By default, a further simulator is started for each this much work.
WORTH_A_SIMULATOR_SECONDS = 1
MOST_SIMULATORS = 64


def all_cycles(plan: Result) -> int:
    """A run takes each layer once, whatever its count."""
    return sum(row.cycles for row in plan.layers)


def simulators_for(plan: Result, jobs: int | None) -> int:
    if jobs is None:
        seconds = rough_seconds(generated(plan.hw), all_cycles(plan))
        jobs = min(len(os.sched_getaffinity(0)), 1 + int(seconds / WORTH_A_SIMULATOR_SECONDS))
    return min(jobs, len(plan.layers), MOST_SIMULATORS)


def warn_if_long(plan: Result, simulators: int) -> None:
    longest = max([all_cycles(plan) // simulators, *(row.cycles for row in plan.layers)])
    if (seconds := rough_seconds(generated(plan.hw), longest)) > LONG_RUN_SECONDS:
        time = f"{seconds / 60:.0f} minutes" if seconds < 2 * 3600 else f"{seconds / 3600:,.0f} hours"
        log.warning(
            f"Simulating {all_cycles(plan):,} cycles takes roughly {time}; `gridfold map` needs no simulation"
        )
