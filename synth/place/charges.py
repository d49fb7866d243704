"""What pushes the pieces apart: the field of their cells, taken as electric charges."""

import numpy as np
from scipy import fft

from gridfold.synth.place.chip import SLOTS, Chip
from gridfold.synth.place.design import Design

# The share of a tile's LUTs, and of its flip-flops, that is used where the design leaves a choice.
_FILL = 0.62
# Fillers are charges with no wires, which keep the unused part of the chip in one piece.
_FILLER = 2


class Charges:
    """The cells of one `kind`, and fillers numbered from `first_filler`, which all repel each other."""

    def __init__(self, design: Design, chip: Chip, kind: str, first_filler: int) -> None:
        cells = np.flatnonzero(design.kind == kind)
        (piece, offset), area = np.unique(
            [design.piece[cells], design.slot[cells] // SLOTS], axis=1, return_counts=True
        )
        self.level = max(_FILL * SLOTS, len(cells) / chip.is_logic.sum())
        self.fillers = int(self.level * chip.is_logic.sum() - len(cells)) // _FILLER
        self.real = np.arange(len(piece) + self.fillers) < len(piece)
        self.piece = np.concatenate([piece, first_filler + np.arange(self.fillers)])
        self.offset = np.pad(offset, (0, self.fillers)).astype(np.float32)
        self.area = np.pad(area, (0, self.fillers), constant_values=_FILLER).astype(np.float32)
        self.is_logic = chip.is_logic
        self.blocked = self.level * ~chip.is_logic
        x, y = (2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in chip.is_logic.shape)
        self.laplacian = x[:, None] + y
        self.laplacian[0, 0] = np.inf

    def keep_empty(self, shares: np.ndarray) -> None:
        self.blocked = self.level * np.where(self.is_logic, np.minimum(shares, 0.5), 1)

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
        level = (self.blocked.sum() + self.area.sum()) / self.blocked.size
        excess = np.maximum(self._density(tiles, parts * self.real) - level, 0)
        return excess.sum() / self.area[self.real].sum()

    def gradient(self, places: np.ndarray) -> np.ndarray:
        tiles, parts = self._corners(places)
        potential = np.asarray(fft.idctn(fft.dctn(self._density(tiles, parts)) / self.laplacian))
        slopes = (each.astype(np.float32).ravel()[tiles] for each in np.gradient(potential))
        return np.stack(
            [np.bincount(self.piece, (each * parts).sum(axis=0), places.shape[1]) for each in slopes]
        )
