"""How often each tensor is touched at each level of generated hardware, and the energy that takes."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from gridfold.arch.generated import Generated
from gridfold.arch.mavec import SITE_M, Mavec
from gridfold.mapping.generated.plan import result_bytes
from gridfold.mapping.generated.volume import Volume

Access = tuple[str, str, str]


class Repeats(NamedTuple):
    """What a schedule decides about the counts: numbers, or arrays of them. No count falls as one rises."""

    # Output pixels computed, with those that overlapping pool windows repeat.
    pixels: Any
    # Windows that pass each fold, and the kernel rows that each of them meets in one pass.
    streamed: Any
    stack: Any
    # Input pixels in one sweep over the blocks, with halos and without padding.
    loaded_pixels: Any
    # What one fold of filters reads of a group's input: (pixel, tap) pairs off the padding, times channels.
    read_inputs: Any
    a_visits: Any
    b_visits: Any
    pixel_folds: Any
    filter_folds: Any
    # How often each sum leaves the array.
    partial_sums: Any
    # 1 for the tensor that stays in the PEs, otherwise 0.
    a_stays: Any
    b_stays: Any
    c_stays: Any


def access_counts(volume: Volume, hw: Generated, repeats: Repeats) -> dict[Access, Any]:
    """Elements for each of `registers.ACCESSES`."""
    groups = volume.groups
    windows = groups * repeats.streamed * (volume.depth // repeats.stack)
    weights = groups * volume.depth * volume.filters
    sums, results = (groups * pixels * volume.filters for pixels in (repeats.pixels, volume.result_pixels))
    macs = windows * (repeats.stack * volume.filters)
    a_loaded = repeats.loaded_pixels * (groups * volume.inputs) * repeats.a_visits
    a_readers = volume.filters if volume.depthwise else repeats.filter_folds
    b_loaded = weights * repeats.b_visits
    b_served = weights * repeats.pixel_folds
    c_updates = sums * repeats.partial_sums
    counts = {
        ("dram", "a", "reads"): a_loaded,
        ("dram", "b", "reads"): b_loaded,
        ("dram", "c", "reads"): results * volume.setting.residual,
        ("dram", "c", "updates"): results,
        # The feeder makes padding without reading it.
        ("sram", "a", "reads"): groups * repeats.read_inputs * a_readers,
        ("sram", "a", "fills"): a_loaded,
        ("sram", "b", "reads"): b_served,
        ("sram", "b", "fills"): b_loaded,
        # A sum's first update reads nothing, and the drain reads each tap of the pool.
        ("sram", "c", "reads"): sums * (repeats.partial_sums - 1) + results * volume.pool_taps,
        ("sram", "c", "updates"): c_updates,
        ("rf", "a", "reads"): macs * repeats.a_stays,
        ("rf", "a", "fills"): windows * repeats.filter_folds * repeats.a_stays,
        ("rf", "b", "reads"): macs * repeats.b_stays,
        ("rf", "b", "fills"): b_served * repeats.b_stays,
        ("rf", "c", "reads"): macs * repeats.c_stays,
        ("rf", "c", "updates"): macs * repeats.c_stays,
    }
    if isinstance(hw, Mavec):
        # A weight passes through the one memory above its site. A multicast reaches every row, in use or not.
        for level, copies in (("tile", hw.tile_rows), ("site_m", hw.rows // SITE_M)):
            for kind in ("reads", "fills"):
                counts[level, "a", kind] = windows * a_readers * copies
                counts[level, "b", kind] = b_served
    return counts


@cache
def element_pj(hw: Generated, post: bool) -> dict[tuple[str, str], float]:
    """The energy of one access to an element of each tensor, at each level."""
    prices = {}
    for level, (operand_pj, sum_pj) in hw.byte_pj.items():
        size = hw.format.bytes if level in ("dram", "sram") else hw.operand_bits // 8
        prices |= {
            (level, "a"): operand_pj * size,
            (level, "b"): operand_pj * size,
            (level, "c"): sum_pj * result_bytes(hw, post and level == "dram"),
        }
    return prices


def energy_pj(hw: Generated, post: bool, macs: Any, counts: Mapping[Access, Any], gated_macs: int = 0) -> Any:
    """A gated MAC saves the multiplier's share of its energy."""
    prices, usual_pj = element_pj(hw, post), hw.format.multiply_pj + hw.format.add_pj
    mac_pj = usual_pj if hw.mac_pj is None else hw.mac_pj
    arithmetic = mac_pj * (macs - gated_macs * hw.format.multiply_pj / usual_pj)
    return sum((count * prices[access[:2]] for access, count in counts.items()), arithmetic)
