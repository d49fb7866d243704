"""Lower bounds on the energy and the cycles of every schedule in a box of options.

Each argument is the least that a quantity takes in the box, and no formula falls when one rises.
"""

from typing import Any, NamedTuple

import numpy as np

from gridfold.arch import timing
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.mapping.generated.accesses import Repeats, access_counts, energy_pj
from gridfold.mapping.generated.timeline import end_cycles, start_cycles
from gridfold.mapping.generated.volume import MAX_BORDER_STEPS, Volume, round_up
from gridfold.mapping.space import Floats


class Box(NamedTuple):
    """`m`, `n` and `k` are the columns of the pixel, filter and channel options."""

    m: dict[str, Floats]
    n: dict[str, Floats]
    k: dict[str, Floats]
    is_os: Any
    is_is: Any
    drain: Any
    stack: Any
    filters_outer: Any
    hold_a: Any
    hold_b: Any


def bound_box(volume: Volume, hw: Generated, box: Box, overlap: bool) -> tuple[Any, Floats, Floats]:
    """Whether the box may hold a legal schedule, and then the least energy and cycles of any."""
    m, n, k = box.m, box.n, box.k
    element = hw.format.bytes
    slot_a = round_up(element * m["local"] * (n if volume.depthwise else k)["size"], hw.word_bytes)
    slot_b = round_up(element * k["depth"] * n["size"], hw.word_bytes)
    # Trips times the slot is at least the whole axis, however wide the box.
    panel_a = np.maximum(k["trips"] * slot_a, element * m["local"] * volume.channels)
    panel_b = np.maximum(k["trips"] * slot_b, element * n["size"] * volume.depth)
    all_a = np.maximum(m["trips"] * panel_a, element * m["loaded"] * volume.channels)
    all_b = np.maximum(n["trips"] * panel_b, element * volume.filters * volume.depth)
    need_a = np.where(box.hold_a, np.where(box.filters_outer, all_a, panel_a), slot_a)
    need_b = np.where(box.hold_b, np.where(box.filters_outer, panel_b, all_b), slot_b)

    def fits(a_bytes: Floats, b_bytes: Floats) -> Any:
        return round_up(a_bytes, hw.bank_bytes) + b_bytes <= hw.scratchpad_bytes

    sums = m["size"] * n["pitch"]
    single, several = ([options[name] > 0 for options in (m, n, k)] for name in ("single", "several"))
    redundant = is_redundant(volume, single, several, box.filters_outer, box.hold_a, box.hold_b)
    legal = fits(need_a, need_b) & (sums <= hw.accumulator_words) & ~redundant
    legal &= (m["border_steps"] <= MAX_BORDER_STEPS) & (m["crowded"] == 0)

    kinds = {name: np.where(m["unpacked"], k[f"unpacked_{name}"], k[f"packed_{name}"]) for name in _KINDS}
    a_visits, b_visits = _visits(volume, box)
    repeats = Repeats(
        pixels=m["computed"],
        streamed=m["streamed"],
        stack=box.stack,
        loaded_pixels=m["loaded"],
        read_inputs=m["reads"] * k["reads"],
        a_visits=a_visits,
        b_visits=b_visits,
        pixel_folds=m["folds"],
        filter_folds=n["folds"],
        partial_sums=np.where(box.is_os, k["trips"], kinds["folds"] * box.stack),
        a_stays=box.is_is * 1.0,
        b_stays=(~box.is_os & ~box.is_is) * 1.0,
        c_stays=box.is_os * 1.0,
    )
    macs = volume.groups * repeats.streamed * volume.filters * volume.depth
    energy = energy_pj(hw, volume.setting.post, macs, access_counts(volume, hw, repeats))

    feeding = _feeding(volume, hw, box, kinds, overlap)
    single_a = ~box.hold_a & ~fits(2 * slot_a, need_b)
    single_b = ~box.hold_b & ~fits(need_a, 2 * slot_b)
    single_c = 2 * sums > hw.accumulator_words
    return legal, energy, _cycles(volume, hw, box, repeats, feeding, (single_a, single_b, single_c), overlap)


def is_redundant(
    volume: Volume, single: Any, several: Any, filters_outer: Any, hold_a: Any, hold_b: Any
) -> Any:
    """Whether other flags give the same schedule. The first two say, as numpy booleans for m, n and k,
    that there is surely one trip, or surely more.
    """
    (one_m, one_n, one_k), (many_m, many_n, _) = single, several
    no_choice = (one_n & hold_a) | (one_m & hold_b) | ((one_m | one_n) & filters_outer)
    # A block that the very next step needs again is held anyway.
    next_a = one_k & many_n & ~filters_outer & ~hold_a
    next_b = one_k & many_m & (filters_outer | one_n) & ~hold_b
    # A depthwise block's inputs serve no other.
    return no_choice | next_b | (hold_a if volume.depthwise else next_a)


_KINDS = ("sizes", "counts", "folds")


def _feeding(volume: Volume, hw: Generated, box: Box, kinds: dict[str, Floats], overlap: bool) -> Floats:
    """The cycles in all passes: exact for one schedule, but for its pauses."""
    m, n, pace = box.m, box.n, box.k["pace"]
    pixels, filters, depth = m["fold_sizes"][:, None, None], n["fold_sizes"][:, None], kinds["sizes"]
    # In a wide box the kinds say little, but each port must still read all its vectors.
    ports = m["slots"] * pace * n["folds"] * kinds["folds"]
    if isinstance(hw, Mavec):
        reading = m["fold_sizes"] * pace
        cycles = np.maximum(reading, hw.min_pass) if overlap else reading + hw.fabric_latency("reserved")
        by_kind = (cycles * m["fold_counts"]).sum(axis=0) * n["folds"] * kinds["folds"]
        return volume.groups * np.maximum(by_kind, ports)
    cycles = np.maximum(np.maximum(pixels, filters * box.is_is), np.maximum(depth, hw.min_pass))
    if not overlap:
        waits = ~box.is_os | (np.arange(len(depth)) >= 3)[:, None]
        cycles = np.maximum(cycles, (pixels + filters + depth - 2) * waits)
    by_kind = np.einsum("mnkb,mb,nb,kb->b", cycles, m["fold_counts"], n["fold_counts"], kinds["counts"])
    port_b = m["folds"] * np.where(box.is_is, volume.filters * kinds["folds"], volume.depth * n["folds"])
    return volume.groups * np.maximum(by_kind, np.maximum(ports, port_b))


def _visits(volume: Volume, box: Box) -> tuple[Floats, Floats]:
    """How often a and b are loaded."""
    return np.where(box.hold_a | volume.depthwise, 1, box.n["trips"]), np.where(box.hold_b, 1, box.m["trips"])


def _input_pieces(volume: Volume, box: Box) -> tuple[dict[str, Floats], Any]:
    """The options of the axis along an input pixel, and whether each pixel is read on its own."""
    inputs = box.n if volume.depthwise else box.k
    return inputs, np.maximum(box.m["spaced"], inputs["in_pieces"]) > 0


def bus_beats(volume: Volume, hw: Generated, box: Box) -> tuple[Floats, Floats, Floats]:
    """The fewest that carry a, that carry b, and that carry all else."""
    m, n, k, groups, per_beat = box.m, box.n, box.k, volume.groups, hw.bus_bytes / hw.format.bytes
    (inputs, in_pieces), (a_visits, b_visits) = _input_pieces(volume, box), _visits(volume, box)
    sweep_a = groups * m["loaded"] * np.where(in_pieces, inputs["input_beats"], volume.inputs / per_beat)
    sweep_b = groups * volume.depth * volume.filters / per_beat
    if volume.setting.b:
        by_filter = box.is_is | isinstance(hw, Mavec)
        sweep_b = groups * np.where(
            by_filter, volume.filters * k["piece_beats"], volume.depth * n["piece_beats"]
        )
    others = groups * (volume.result_pixels * n["pixel_beats"] + m["trips"] * n["parameter_beats"])
    return sweep_a * a_visits, sweep_b * b_visits, others


def _cycles(
    volume: Volume,
    hw: Generated,
    box: Box,
    repeats: Repeats,
    feeding: Floats,
    single: tuple[Any, Any, Any],
    overlap: bool,
) -> Floats:
    """The longest of several chains of work that cannot overlap."""
    m, n, k, groups, per_beat = box.m, box.n, box.k, volume.groups, hw.bus_bytes / hw.format.bytes
    inputs, in_pieces = _input_pieces(volume, box)
    reads_a, reads_b, moved = bus_beats(volume, hw, box)
    writes = groups * volume.result_pixels * np.maximum(n["pixel_beats"], n["pixel_posting"])
    pixel_beats = inputs["size"] / per_beat
    first_a = m["first_loaded"] * np.where(in_pieces, np.ceil(pixel_beats), pixel_beats)
    first_load = np.ceil(first_a) + np.ceil(k["depth"] * n["size"] / per_beat)
    last_store = np.ceil(m["last_results"] * n["last_pixel_storing"])

    to_data = timing.ISSUE_TO_READ + hw.memory_latency
    to_feed = to_data + timing.LOADED_TO_FEED
    # A short pass names its last sums before its cycles are up.
    streamed = np.where(box.is_is, n["last"], m["last"])
    if isinstance(hw, Mavec):
        earliest = hw.min_pass if overlap else hw.fabric_latency("reserved")
    else:
        earliest = max(hw.vector_lanes if overlap else hw.rows + hw.cols, hw.min_pass)
    early = np.where(box.is_os, hw.min_pass - 1, np.maximum(earliest - streamed, 0)) if overlap else earliest
    drain = box.drain
    blocks = groups * m["trips"] * n["trips"]
    steps = blocks * k["trips"]
    single_a, single_b, single_c = single

    def to_sums(pixels: Floats, filters: Floats, depth: Any) -> Floats:
        """From the start of work of this size to writing its sums."""
        filter_folds = np.ceil(filters * box.stack / hw.sum_lanes)
        if isinstance(hw, Mavec):
            passes = np.ceil(depth / box.stack / hw.cols) * filter_folds
            return np.maximum(pixels * k["pace"] * passes, (passes - 1) * hw.min_pass) + drain
        chunks = np.ceil(depth / hw.rows)
        by_ws = np.maximum(pixels * chunks * filter_folds, depth * filter_folds - hw.rows)
        by_is = np.ceil(pixels / hw.cols) * chunks * filters
        by_os = np.ceil(pixels / hw.rows) * filter_folds * depth
        return np.where(box.is_os, by_os, np.where(box.is_is, by_is, by_ws)) + drain

    # With one slot, loads or stores alternate with the array. An input block may be all padding.
    padded = volume.y.padded or volume.x.padded
    a_waits = 0 if padded else (steps - 1) * to_feed
    waiting = np.maximum.reduce(
        [
            first_load,
            single_a * (reads_a + a_waits),
            single_b * (reads_b + (steps - 1) * to_feed),
            single_c * (first_load + (blocks - 1) * (drain - earliest) + writes - last_store),
        ]
    )
    # Each of these is held from one event to another, and only so many can be held at once.
    halves = feeding + blocks * (drain - early) + writes
    b_loads = groups * n["trips"] * k["trips"] * repeats.b_visits
    a_loads = groups * m["trips"] * k["trips"] * (n["trips"] if volume.depthwise else repeats.a_visits)
    loading = reads_a + reads_b + np.maximum(b_loads, a_loads * (not padded)) * to_feed
    chains = [
        to_feed + first_load + halves / 2,
        (halves + loading * k["single"]) / timing.STORES_AHEAD,
        (feeding + loading) / timing.LOOKAHEAD,
        to_feed + waiting + feeding - early + drain + last_store,
        to_data + reads_a + reads_b + moved,
        to_feed + first_load + to_sums(m["first_slots"], n["size"], volume.depth) + writes,
        to_feed + reads_a + reads_b + to_sums(m["last_slots"], n["last"], k["last_depth"]) + last_store,
        (steps - 1) * timing.SEQUENCER_STEP + drain + last_store,
    ]
    return start_cycles(hw) + np.maximum.reduce(chains) + end_cycles(hw)
