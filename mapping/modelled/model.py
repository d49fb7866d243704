"""The counts, cycles and energy of one mapping onto model-only hardware."""

import math
from itertools import pairwise

from gridfold.arch.modelled import Modelled
from gridfold.mapping.cost import Cost, Counts
from gridfold.mapping.modelled.axes import axes_of
from gridfold.mapping.modelled.tiling import Tiling
from gridfold.mapping.nest import TENSORS, Mapping, Tensor
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Shape

# Traffic that fills a whole number of cycles must not gain one from rounding.
ROUND_DOWN = 1 - 1e-14


def evaluate(shape: Shape, hw: Modelled, mapping: Mapping) -> Cost:
    tiling = Tiling(axes_of(shape), hw, mapping)
    if violation := tiling.violation():
        raise InputError(f"mapping: {violation}")
    return cost_of(tiling)


def cost_of(tiling: Tiling) -> Cost:
    hw = tiling.hw
    counts: Counts = {level.name: {} for level in hw.level}
    reductions = sum(_count(tiling, tensor, counts) for tensor in TENSORS)
    compute_cycles = cycles = math.prod(tiling.length.values())
    energy: dict[str, dict[str, float]] = {}
    for index, level in enumerate(hw.level):
        energy[level.name] = {}
        words_read = words_written = 0.0
        for tensor, count in counts[level.name].items():
            width = hw.element_bits(level, tensor) / level.word_bits
            read, written = count["reads"] * width, (count["fills"] + count["updates"]) * width
            energy[level.name][tensor] = read * level.read_pj + written * level.write_pj
            words_read, words_written = words_read + read, words_written + written
        instances = math.prod(tiling.split.values()) if tiling.is_private(index) else 1
        for limit, reads, writes in level.ports:
            words = words_read * reads + words_written * writes
            cycles = max(cycles, math.ceil(words / (limit * instances) * ROUND_DOWN))
    if hw.reduction_pj:
        energy["reduction"] = {"c": reductions * hw.reduction_pj}
    mac_energy = math.prod(tiling.axes.sizes.values()) * hw.mac_pj
    total = math.fsum([mac_energy, *(pj for tensors in energy.values() for pj in tensors.values())])
    return Cost(cycles, compute_cycles, total, counts, energy)


def _count(tiling: Tiling, tensor: Tensor, counts: Counts) -> int:
    """Enter the tensor's accesses in `counts`, and return the additions that combine it across PEs."""
    keepers = [level for level, kept in enumerate(tiling.keep) if tensor in kept]
    loaded = size = tiling.footprint(tensor, 0)
    copies = math.prod(tiling.split[axis] for axis in tiling.axes.reusing(tensor))
    reductions = 0
    for level, below in pairwise(keepers):
        footprint = tiling.footprint(tensor, below)
        served = footprint * tiling.visits(tensor, below, tiling.is_private(level))
        received = footprint * tiling.visits(tensor, below, tiling.is_private(below))
        if tensor == "c":
            # The first touch of a sum reads nothing.
            fresh = size * (copies if tiling.is_private(level) else 1)
            count = {"reads": served - fresh, "fills": loaded - fresh, "updates": served}
            reductions += received - served
        else:
            count = {"reads": served, "fills": loaded if level else 0, "updates": 0}
        counts[tiling.hw.level[level].name][tensor] = count
        loaded = received
    return reductions
