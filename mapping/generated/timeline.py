"""The recurrence that times a layer: the sequencer, the bus, the array and the store, one step at a time.

The memory moves one beat a cycle, reads first, so writes fill the gaps between reads. That is exact for raw
sums. The post-ops' own reads are placed only roughly: parameters with their step, a residual with its writes.
"""

from math import inf
from typing import Any, NamedTuple

from gridfold.arch import timing
from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.post import PARAMETER_BYTES
from gridfold.arch.shell import Flow
from gridfold.mapping.generated.passes import Stretch
from gridfold.mapping.generated.volume import Volume, ceil_div


class Step(NamedTuple):
    """One block. `takes` and `frees` count scratchpad slots. Only a step that closes its sums writes.

    Its store takes `residual_beats` and `write_beats` of the bus, and `posting` cycles of the post-ops.
    """

    a_beats: int
    b_beats: int
    takes_a: bool
    takes_b: bool
    frees_a: bool
    frees_b: bool
    opens_sums: bool
    parameter_beats: int
    residual_beats: int
    write_beats: int
    posting: int
    passes: Stretch


class State(NamedTuple):
    """What is under way, in cycles from when the sequencer could issue its next step.

    Times that can no longer matter are rounded up to 0, so that a steady state repeats exactly.
    """

    free_a: int
    free_b: int
    # When each free half of the accumulator became so.
    rooms: tuple[int, ...]
    # The same for the places among the blocks that may await their store.
    tickets: tuple[int, ...] = (0,) * timing.STORES_AHEAD
    # The bus is spoken for until then.
    bus: int = 0
    feeder: int = 0
    # The PEs' activity from `feeder` on, as in `Stretch`.
    active: int = 0
    # Steps that the feeder has started: (when its release counts, frees a, frees b).
    releases: tuple[tuple[int, bool, bool], ...] = ()
    # Steps behind a full accumulator: (when the feeder could start, step).
    blocked: tuple[tuple[int, Step], ...] = ()
    # Blocks of sums: (when the first beat could leave, beats left, when the post-ops allow the last).
    stores: tuple[tuple[int, int, int], ...] = ()
    # The post-ops are spoken for until then.
    posted: int = 0

    @property
    def unwritten(self) -> int:
        return sum([beats for _, beats, _ in self.stores] + [step.write_beats for _, step in self.blocked])


def start_cycles(hw: Generated) -> int:
    """From the start to the first step's issue."""
    fetch = timing.ISSUE_TO_READ + hw.memory_latency + DESCRIPTOR_BYTES // hw.bus_bytes
    return timing.START_TO_FETCH + fetch + hw.setup_cycles + timing.FETCHED_TO_ISSUE


def end_cycles(hw: Generated) -> int:
    """From the last write to the interrupt."""
    return hw.memory_latency + timing.RESPONSE_TO_INTERRUPT


def drain_cycles(hw: Generated, flow: Flow, post: bool) -> int:
    """From naming a block's last sums to writing its first."""
    filled = timing.WINDOW + timing.SCRATCHPAD_READ + hw.fabric_latency(flow) + 1 + hw.add_latency
    return filled + timing.FILLED_TO_WRITE + post * timing.POST_TO_WRITE


def slice_cycles(volume: Volume, hw: Generated) -> int:
    """What the post-ops take over one slice of a result."""
    pool = volume.setting.pool
    pace = timing.FLOAT_POOL if pool and pool.kind == "average" and hw.format.is_float else 1
    return 1 + (volume.pool_taps - 1) * pace


def parameter_beats(hw: Generated, filters: Any) -> Any:
    return ceil_div(filters * PARAMETER_BYTES, hw.bus_bytes)


class Timeline:
    def __init__(self, hw: Generated, flow: Flow, post: bool) -> None:
        self.to_data = timing.ISSUE_TO_READ + hw.memory_latency
        self.drain = drain_cycles(hw, flow, post)
        # A list here is given each span of work as (engine, start, end), in the cycles of `State`.
        self.log: list[tuple[str, float, float]] | None = None

    def advance(self, state: State, step: Step | None) -> tuple[int, int, State]:
        """Issue `step`, or with None finish all work. Returns the cycles gone, the compute cycles
        newly accounted for, and the state then.
        """
        free_a, free_b, rooms, tickets, bus, feeder, active, releases, blocked, stores, posted = state
        compute, log = 0, self.log

        def settle(until: float, for_release: bool = False, for_ticket: bool = False) -> None:
            """Start what steps can start, and give writes the bus up to `until`."""
            nonlocal rooms, tickets, bus, feeder, active, releases, blocked, stores, posted, compute
            while True:
                while blocked and (rooms or not blocked[0][1].opens_sums):
                    (start, started), blocked = blocked[0], blocked[1:]
                    if started.opens_sums:
                        start, rooms = max(start, rooms[0]), rooms[1:]
                    start, passes = max(start, feeder), started.passes
                    if passes.active:
                        active >>= start - feeder
                        compute += (passes.active & ~active).bit_count()
                        active = (active | passes.active) >> passes.cycles
                    feeder = start + passes.cycles
                    if log is not None:
                        log.append(("compute", start, feeder))
                    releases += ((feeder + timing.FED_TO_ISSUE, started.frees_a, started.frees_b),)
                    if started.write_beats:
                        ready = start + passes.named + self.drain
                        if started.posting:
                            ready = max(ready, posted + started.parameter_beats)
                            posted = ready + started.posting
                        stores += ((ready, started.write_beats + started.residual_beats, posted),)
                if not stores or (for_release and releases) or (for_ticket and tickets):
                    return
                ready, beats, soonest = stores[0]
                begin = max(bus, ready)
                if log is not None and begin < until:
                    log.append(("store", begin, min(begin + beats, until)))
                if begin + beats > until:
                    if begin < until:
                        stores = ((0, begin + beats - int(until), soonest), *stores[1:])
                    return
                bus, stores = begin + beats, stores[1:]
                rooms += (max(bus, soonest) + timing.STORED_TO_FEED,)
                tickets += (max(bus, soonest) + timing.STORED_TO_ISSUE,)

        if step is None:
            settle(inf)
            return max(bus, posted), compute, state

        if not tickets:
            settle(inf, for_ticket=True)
        now, tickets = tickets[0], tickets[bool(step.write_beats) :]
        while (
            (releases and releases[0][0] <= now)
            or len(releases) + len(blocked) == timing.LOOKAHEAD
            or free_a < step.takes_a
            or free_b < step.takes_b
        ):
            if not releases:
                settle(inf, for_release=True)
            (time, frees_a, frees_b), releases = releases[0], releases[1:]
            now, free_a, free_b = max(now, time), free_a + frees_a, free_b + frees_b

        ready = now + timing.ISSUE_TO_FEED
        if reads := step.a_beats + step.b_beats + step.parameter_beats:
            # Weights are asked for a cycle after inputs.
            earliest_read = now + self.to_data + (not step.a_beats)
            settle(earliest_read)
            bus = max(bus, earliest_read) + reads
            if log is not None:
                log.append(("load", bus - reads, bus))
            if step.a_beats or step.b_beats:
                ready = bus + timing.LOADED_TO_FEED
        blocked += ((ready, step),)
        now += timing.SEQUENCER_STEP
        settle(now)
        bus = max(bus, now)
        return (
            now,
            compute,
            State(
                free_a - step.takes_a,
                free_b - step.takes_b,
                tuple([max(time - now, 0) for time in rooms]),
                tuple([max(time - now, 0) for time in tickets]),
                bus - now,
                max(feeder - now, 0),
                active >> max(now - feeder, 0),
                tuple([(time - now, frees_a, frees_b) for time, frees_a, frees_b in releases]),
                tuple([(max(time - now, 0), waiting) for time, waiting in blocked]),
                tuple([(max(time - now, 0), beats, max(end - now, 0)) for time, beats, end in stores]),
                max(posted - now, 0),
            ),
        )
