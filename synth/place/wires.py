"""What draws the pieces together: their nets, and harder still the late and the crowded ones."""

import numpy as np
from scipy.ndimage import gaussian_filter

from gridfold.synth.place.chip import SLOTS
from gridfold.synth.place.design import Design

# The router copes with this many wires across a tile, in each direction. More raise the tile's toll.
_TRACKS, _TOLL_GAIN, _TOLL_DECAY = 38, 0.5, 0.985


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
        self.share = 2 / sizes[self.net]
        self.tolled = np.stack([self.weight] * 2)

    def _boxes(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each net's first tile and the one past its last, along each axis."""
        at = np.rint(places[:, self.piece] + self.offset * np.array([[1], [0]])).astype(int)
        return np.minimum.reduceat(at, self.firsts, 1), np.maximum.reduceat(at, self.firsts, 1) + 1

    def levy(self, places: np.ndarray, tolls: np.ndarray) -> None:
        """Raises `tolls`, a map for each direction, where wires crowd. A net pays the mean over its box."""
        low, high = self._boxes(places)
        area, (width, height) = (high - low).prod(axis=0), tolls.shape[1:]
        corners = np.stack([x * (height + 1) + y for x in (low[0], high[0]) for y in (low[1], high[1])])
        signs = np.array([[1], [-1], [-1], [1]])
        for axis, toll in enumerate(tolls):
            wire = self.weight[self.firsts] * (high - low - 1)[axis] / area
            steps = np.bincount(corners.ravel(), (signs * wire).ravel(), (width + 1) * (height + 1))
            demand = gaussian_filter(steps.reshape(width + 1, -1).cumsum(0).cumsum(1)[:-1, :-1], 2)
            toll[:] = _TOLL_DECAY * toll + _TOLL_GAIN * np.maximum(demand / _TRACKS - 1, 0)
            sums = np.pad(toll, (1, 0)).cumsum(0).cumsum(1).ravel()
            self.tolled[axis] = self.weight * (1 + (signs * sums[corners]).sum(axis=0) / area)[self.net]

    def stiffness(self) -> np.ndarray:
        nets = np.bincount(self.piece, self.tolled.max(axis=0) * self.share, self.count)
        return nets + np.bincount(self.ends.ravel(), np.tile(self.pull, 2), self.count)

    def gradient(self, places: np.ndarray, blur: float) -> np.ndarray:
        found = np.zeros_like(places)
        pulling = np.flatnonzero(self.pull > 0.01)
        source, sink = self.ends[:, pulling]
        for axis, along in enumerate(places):
            at = (along[self.piece] + self.offset * (axis == 0)) / np.float32(blur)
            shares = self._outermost(at) - self._outermost(-at)
            slope = np.tanh((along[source] - along[sink] + self.gap[pulling] * (axis == 0)) / blur)
            slope *= self.pull[pulling]
            found[axis] = np.bincount(self.piece, shares * self.tolled[axis], self.count)
            found[axis] += np.bincount(source, slope, self.count) - np.bincount(sink, slope, self.count)
        return found

    def _outermost(self, at: np.ndarray) -> np.ndarray:
        """The softmax of each net's pins."""
        shares = np.exp(np.maximum(at - np.maximum.reduceat(at, self.firsts)[self.net], -30))
        return shares / np.add.reduceat(shares, self.firsts)[self.net]
