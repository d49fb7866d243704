"""Global placement: wires pull the pieces together, while they repel each other as charges do.

The method is that of ePlace (Lu and others, 2015). Late connections pull harder for as long as they are late.
"""

import numpy as np
from scipy import fft
from scipy.optimize import linear_sum_assignment

from gridfold.synth.place.chip import SLOTS, Chip, position
from gridfold.synth.place.design import FLIP_FLOP, LUT, Design
from gridfold.synth.place.timing import Timing

# The share of a tile's LUTs, and of its flip-flops, that is used where the design leaves a choice.
FILL = 0.62
# Fillers are charges with no wires, which keep the unused part of the chip in one piece.
_FILLER = 2
# A multiplier or a RAM is drawn to its site as hard as this many LUTs are pushed apart.
_BLOCK_CHARGE = 200
_FIRST_PUSH, _PUSH_GROWTH = 2e-5, 1.093
_ENOUGH_OVERFLOW = 0.1
_MOST_ROUNDS, _SETTLING_ROUNDS, _STEPS_A_ROUND = 240, 30, 5
_STEP, _MOMENTUM = 0.6, 0.94
# A path pulls from this share of the period on. The rest is left for legalizing and for the router's detours.
_TIMELY = 0.75
_PULL_GAIN, _PULL_DECAY = 1.5, 0.97


class Wires:
    """The gradient of the wires' length, smoothed over `blur` tiles. `pull` weighs each connection too."""

    def __init__(self, design: Design, count: int) -> None:
        self.count = count
        self.between = design.is_routed & (design.piece[design.source] != design.piece[design.sink])
        ends = np.stack([design.source[self.between], design.sink[self.between]])
        self.ends, offsets = design.piece[ends], design.slot[ends] // SLOTS
        self.gap = (offsets[0] - offsets[1]).astype(np.float32)
        self.pull = np.zeros(len(self.gap), np.float32)

        nets = np.tile(design.net[self.between], 2)
        nets, self.piece, offset = np.unique([nets, self.ends.ravel(), offsets.ravel()], axis=1)
        self.offset = offset.astype(np.float32)
        _, self.firsts, self.net, sizes = np.unique(nets, True, True, True)
        # A tree through many pins is longer than half their box's perimeter.
        self.weight = np.maximum(1, np.sqrt(sizes / 5))[self.net].astype(np.float32)
        self.net_stiffness = np.bincount(self.piece, self.weight * 2 / sizes[self.net], count)

    def stiffness(self) -> np.ndarray:
        return self.net_stiffness + np.bincount(self.ends.ravel(), np.tile(self.pull, 2), self.count)

    def gradient(self, places: np.ndarray, blur: float) -> np.ndarray:
        found = np.zeros_like(places)
        pulling = np.flatnonzero(self.pull > 0.01)
        source, sink = self.ends[:, pulling]
        for axis, along in enumerate(places):
            at = (along[self.piece] + self.offset * (axis == 0)) / np.float32(blur)
            shares = self._outermost(at) - self._outermost(-at)
            slope = np.tanh((along[source] - along[sink] + self.gap[pulling] * (axis == 0)) / blur)
            slope *= self.pull[pulling]
            found[axis] = np.bincount(self.piece, shares * self.weight, self.count)
            found[axis] += np.bincount(source, slope, self.count) - np.bincount(sink, slope, self.count)
        return found

    def _outermost(self, at: np.ndarray) -> np.ndarray:
        """The softmax of each net's pins."""
        shares = np.exp(np.maximum(at - np.maximum.reduceat(at, self.firsts)[self.net], -30))
        return shares / np.add.reduceat(shares, self.firsts)[self.net]


class Charges:
    """The cells of one `kind`, and fillers numbered from `first_filler`, which all repel each other."""

    def __init__(self, design: Design, chip: Chip, kind: str, first_filler: int) -> None:
        cells = np.flatnonzero(design.kind == kind)
        (piece, offset), area = np.unique(
            [design.piece[cells], design.slot[cells] // SLOTS], axis=1, return_counts=True
        )
        self.level = max(FILL * SLOTS, len(cells) / chip.is_logic.sum())
        self.fillers = int(self.level * chip.is_logic.sum() - len(cells)) // _FILLER
        self.real = np.arange(len(piece) + self.fillers) < len(piece)
        self.piece = np.concatenate([piece, first_filler + np.arange(self.fillers)])
        self.offset = np.pad(offset, (0, self.fillers)).astype(np.float32)
        self.area = np.pad(area, (0, self.fillers), constant_values=_FILLER).astype(np.float32)
        self.blocked = self.level * ~chip.is_logic
        x, y = (2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in chip.is_logic.shape)
        self.laplacian = x[:, None] + y
        self.laplacian[0, 0] = np.inf

    def _corners(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The four tiles around each charge, and its part in each."""
        x, y, height = places[0, self.piece] + self.offset, places[1, self.piece], self.blocked.shape[1]
        (right, x), (down, y) = np.modf(x), np.modf(y)
        tiles = (x * height + y).astype(np.intp) + np.array([[0], [1], [height], [height + 1]])
        left, right = (1 - right) * self.area, right * self.area
        return tiles, np.stack([left * (1 - down), left * down, right * (1 - down), right * down])

    def _density(self, tiles: np.ndarray, parts: np.ndarray) -> np.ndarray:
        counts = np.bincount(tiles.ravel(), parts.ravel(), self.blocked.size)
        return self.blocked + counts.reshape(self.blocked.shape)

    def overflow(self, places: np.ndarray) -> float:
        tiles, parts = self._corners(places)
        excess = np.maximum(self._density(tiles, parts * self.real) - self.level, 0)
        return excess.sum() / self.area[self.real].sum()

    def gradient(self, places: np.ndarray) -> np.ndarray:
        tiles, parts = self._corners(places)
        potential = np.asarray(fft.idctn(fft.dctn(self._density(tiles, parts)) / self.laplacian))
        slopes = (each.astype(np.float32).ravel()[tiles] for each in np.gradient(potential))
        return np.stack(
            [np.bincount(self.piece, (each * parts).sum(axis=0), places.shape[1]) for each in slopes]
        )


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

    push, settled, before = _FIRST_PUSH, 0, places
    for _ in range(_MOST_ROUNDS):
        overflow = max(each.overflow(places) for each in fields)
        late = np.maximum(timing.longest_paths(places)[wires.between] - _TIMELY, 0)
        wires.pull[:] = _PULL_DECAY * wires.pull + _PULL_GAIN * late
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
