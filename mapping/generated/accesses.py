"""How often each tensor is touched at each level of generated hardware, and the energy that takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gridfold.arch.systolic import Systolic, ram_pj
from gridfold.mapping.generated.plan import SUM_BYTES
from gridfold.mapping.generated.volume import Volume

Access = tuple[str, str, str]


class Repeats(NamedTuple):
    """What a schedule decides about the counts: numbers, or arrays of them. No count falls as one rises."""

    # Input pixels in one sweep over the blocks, with halos and without padding.
    loaded_pixels: Any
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


def access_counts(volume: Volume, repeats: Repeats) -> dict[Access, Any]:
    """Elements for each of `registers.ACCESSES`."""
    groups = volume.groups
    windows = groups * volume.pixels * volume.depth
    weights = groups * volume.depth * volume.filters
    outputs = groups * volume.pixels * volume.filters
    macs = windows * volume.filters
    a_loaded = repeats.loaded_pixels * (groups * volume.channels) * repeats.a_visits
    b_loaded = weights * repeats.b_visits
    b_served = weights * repeats.pixel_folds
    c_updates = outputs * repeats.partial_sums
    return {
        ("dram", "a", "reads"): a_loaded,
        ("dram", "b", "reads"): b_loaded,
        ("dram", "c", "updates"): outputs,
        # The feeder makes padding without reading it.
        ("sram", "a", "reads"): groups * volume.real_taps * volume.channels * repeats.filter_folds,
        ("sram", "a", "fills"): a_loaded,
        ("sram", "b", "reads"): b_served,
        ("sram", "b", "fills"): b_loaded,
        # A sum's first update reads nothing, and its drain reads it once.
        ("sram", "c", "reads"): c_updates,
        ("sram", "c", "updates"): c_updates,
        ("rf", "a", "reads"): macs * repeats.a_stays,
        ("rf", "a", "fills"): windows * repeats.filter_folds * repeats.a_stays,
        ("rf", "b", "reads"): macs * repeats.b_stays,
        ("rf", "b", "fills"): b_served * repeats.b_stays,
        ("rf", "c", "reads"): macs * repeats.c_stays,
        ("rf", "c", "updates"): macs * repeats.c_stays,
    }


def element_pj(hw: Systolic) -> dict[tuple[str, str], float]:
    """The energy of one access to an element of each tensor, at each level."""
    # An access enables one RAM: half a scratchpad bank, or one lane of half the accumulator.
    scratchpad = ram_pj(hw.bank_bytes // 2) if hw.scratchpad_pj is None else hw.scratchpad_pj
    lane_bytes = hw.accumulator_half_rows * SUM_BYTES
    accumulator = ram_pj(lane_bytes) if hw.accumulator_pj is None else hw.accumulator_pj
    operands = {"dram": hw.dram_pj, "sram": scratchpad, "rf": hw.register_pj}
    return {
        (level, tensor): (operands | {"sram": accumulator})[level] * SUM_BYTES if tensor == "c" else pj
        for level, pj in operands.items()
        for tensor in "abc"
    }


def energy_pj(hw: Systolic, macs: int, counts: Mapping[Access, Any]) -> Any:
    prices = element_pj(hw)
    return sum((count * prices[access[:2]] for access, count in counts.items()), macs * hw.mac_pj)
