"""Global placement: wires pull the pieces together, while they repel each other as charges do.

The method is that of ePlace (Lu and others, 2015). Late connections pull harder for as long as they are late.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from gridfold.synth.place.charges import Charges
from gridfold.synth.place.chip import SLOTS, Chip, position
from gridfold.synth.place.design import FLIP_FLOP, LUT, Design
from gridfold.synth.place.timing import Timing
from gridfold.synth.place.wires import Wires

# A multiplier or a RAM is drawn to its site as hard as this many LUTs are pushed apart.
_BLOCK_CHARGE = 200
_FIRST_PUSH, _PUSH_GROWTH = 2e-5, 1.093
_ENOUGH_OVERFLOW = 0.1
_MOST_ROUNDS, _SETTLING_ROUNDS, _STEPS_A_ROUND = 240, 30, 5
_STEP, _MOMENTUM = 0.6, 0.94
# A path pulls from this share of the period on. The rest is left for legalizing and for the router's detours.
_TIMELY = 0.75
_PULL_GAIN, _PULL_DECAY = 1.5, 0.97
# Crowded wires are judged once the cells have begun to spread.
_TOLL_FROM_OVERFLOW = 0.45
# The share of a tile that a toll of 1 keeps empty.
_TOLL_ROOM = 0.15


def nearest_sites(design: Design, chip: Chip, places: np.ndarray) -> dict[int, str]:
    """A site for the piece of each multiplier, block RAM, pin and PLL."""
    sites = {}
    for kind, names in chip.blocks.items():
        pieces = design.piece[design.kind == kind]
        gaps = places[:, pieces].T[:, None] - np.array([position(name) for name in names])
        chosen = linear_sum_assignment((gaps**2).sum(axis=2))[1]
        sites |= {int(piece): names[index] for piece, index in zip(pieces, chosen, strict=True)}
    for index in np.flatnonzero(~np.isin(design.kind, [LUT, FLIP_FLOP, *chip.blocks])):
        attributes = design.cells[index]["attributes"]
        if site := attributes.get("NEXTPNR_BEL") or attributes.get("BEL"):
            sites[int(design.piece[index])] = site
    return sites


def spread(design: Design, chip: Chip, timing: Timing, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's x and y, with little overlap; and how hard timing pulls at it."""
    count = pieces = len(design.head)
    fields = []
    for kind in (LUT, FLIP_FLOP):
        fields.append(Charges(design, chip, kind, count))
        count += fields[-1].fillers
    wires = Wires(design, count)
    charge = sum(np.bincount(each.piece, each.area, count) for each in fields)
    size, random = np.array(chip.is_logic.shape)[:, None], np.random.default_rng(seed)
    limit = np.tile(size - 1.001, count).astype(np.float32)
    np.minimum.at(limit[0], design.piece, size[0] - 1.001 - design.slot // SLOTS)
    places = (random.random((2, count)) * limit).astype(np.float32)
    places[:, :pieces] = size / 2 + random.normal(size=(2, pieces))

    tolls = np.zeros((2, *chip.is_logic.shape))
    push, settled, before = _FIRST_PUSH, 0, places
    for _ in range(_MOST_ROUNDS):
        overflow = max(each.overflow(places) for each in fields)
        late = np.maximum(timing.longest_paths(places)[wires.between] - _TIMELY, 0)
        wires.pull[:] = _PULL_DECAY * wires.pull + _PULL_GAIN * late
        if overflow < _TOLL_FROM_OVERFLOW:
            wires.levy(places, tolls)
            for each in fields:
                each.keep_empty(_TOLL_ROOM * tolls.sum(axis=0))
        sites = nearest_sites(design, chip, places)
        blocks, homes = np.array(list(sites), int), np.reshape([*map(position, sites.values())], (-1, 2)).T
        blur = 0.6 * 10 ** (1.5 * (overflow - _ENOUGH_OVERFLOW))
        # Nesterov's method, with each piece's step scaled by a bound on its curvature.
        curvature = wires.stiffness() / blur + push * SLOTS * charge * (1 + 20 * overflow**2) + 1e-9
        curvature[blocks] += push * _BLOCK_CHARGE
        for _ in range(_STEPS_A_ROUND):
            ahead = np.clip(places + _MOMENTUM * (places - before), 0, limit)
            gradient = wires.gradient(ahead, blur) + push * sum(each.gradient(ahead) for each in fields)
            gradient[:, blocks] += push * _BLOCK_CHARGE * (ahead[:, blocks] - homes)
            before, places = (
                places,
                np.clip(ahead - _STEP * gradient / curvature, 0, limit).astype(np.float32),
            )
        if overflow > _ENOUGH_OVERFLOW:
            push *= _PUSH_GROWTH
        elif (settled := settled + 1) == _SETTLING_ROUNDS:
            break
    urgency, longest = np.zeros(count), timing.longest_paths(places)[wires.between]
    np.maximum.at(urgency, wires.ends.ravel(), np.tile(wires.pull + longest, 2))
    return places[:, :pieces], urgency[:pieces]
