"""Gives each piece the nearest slots that the ECP5's rules allow it."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from gridfold.synth.place.chip import SLOTS, Chip
from gridfold.synth.place.design import FLIP_FLOP, LUT, RAM_WRITER, Design
from gridfold.workload.errors import InputError


@dataclass(slots=True)
class Tile:
    """What a tile holds, or what a piece needs of one. `luts` and `flip_flops` have a bit for each slot.

    A tile's flip-flops share their clock and reset, and those of a slice their enable too.
    """

    luts: int = 0
    flip_flops: int = 0
    reset: Hashable = None
    enables: dict[int, Hashable] = field(default_factory=dict)

    def admits(self, part: "Tile", shift: int) -> bool:
        return not (
            self.luts & part.luts << shift
            or self.flip_flops & part.flip_flops << shift
            or (self.reset and part.reset and self.reset != part.reset)
            or any(self.enables.get((slot + shift) // 2, each) != each for slot, each in part.enables.items())
        )

    def take(self, part: "Tile", shift: int) -> None:
        self.luts |= part.luts << shift
        self.flip_flops |= part.flip_flops << shift
        self.reset = self.reset or part.reset
        self.enables |= {(slot + shift) // 2: each for slot, each in part.enables.items()}


_FULL = Tile(2**SLOTS - 1, 2**SLOTS - 1)


def _needs(design: Design) -> dict[int, list[Tile]]:
    """For each piece of logic, a `Tile` for each that it spans. Their enables go by slot."""
    needs: defaultdict[int, defaultdict[int, Tile]] = defaultdict(lambda: defaultdict(Tile))
    for cell, piece, place in zip(design.cells, design.piece.tolist(), design.slot.tolist(), strict=True):
        if cell["type"] not in (LUT, FLIP_FLOP, RAM_WRITER):
            continue
        part, slot, wired = needs[piece][place // SLOTS], place % SLOTS, cell["connections"]
        if cell["type"] == FLIP_FLOP:
            setting = cell["parameters"].get
            part.flip_flops |= 1 << slot
            part.reset = (*wired["CLK"], *wired.get("LSR", ()), setting("SRMODE") == "ASYNC")
            part.enables[slot] = (*wired.get("CE", ()), setting("CEMUX"))
        elif cell["type"] == RAM_WRITER:
            part.flip_flops |= 0b11 << slot
        else:
            part.luts |= 1 << slot
            # A multiplexer takes the input that a flip-flop on its own would need.
            part.flip_flops |= bool(wired.get("M")) << slot
    return {piece: [parts[index] for index in range(len(parts))] for piece, parts in needs.items()}


def legalize(
    design: Design, chip: Chip, places: np.ndarray, urgency: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's tile and first slot. Long pieces choose first, and then the urgent ones."""
    needs, tiles = _needs(design), {(x, y): Tile() for x, y in np.argwhere(chip.is_logic).tolist()}
    reach = max(chip.is_logic.shape)
    around = np.mgrid[-reach:reach, -reach:reach].reshape(2, -1).T
    offsets = around[np.argsort((around**2).sum(axis=1), kind="stable")].tolist()
    found, shifts = np.rint(places).astype(int), np.zeros(places.shape[1], int)
    # Looking first towards where the piece really lies makes up for rounding its place.
    leans = np.where(places < found, 1, -1).T.tolist()
    for piece in sorted(
        needs, key=lambda each: (-len(needs[each]), needs[each][0].luts <= 0b11, -urgency[each])
    ):
        parts, (x, y), (lean_x, lean_y) = needs[piece], found[:, piece].tolist(), leans[piece]
        width = (parts[0].luts | parts[0].flip_flops).bit_length()
        starts = range(0, SLOTS, width) if width <= 2 else (0,)
        for across, down in offsets:
            left, row = x + across * lean_x, y + down * lean_y
            pairs = [(tiles.get((left + index, row), _FULL), part) for index, part in enumerate(parts)]
            shift = next(
                (each for each in starts if all(tile.admits(part, each) for tile, part in pairs)), None
            )
            if shift is not None:
                break
        else:
            raise InputError("the design's cells cannot all be placed on this chip")
        for tile, part in pairs:
            tile.take(part, shift)
        found[:, piece], shifts[piece] = (left, row), shift
    return found, shifts


def site_name(kind: str, x: int, y: int, slot: int) -> str:
    part = {LUT: f"K{slot % 2}", FLIP_FLOP: f"FF{slot % 2}", RAM_WRITER: "RAMW"}[kind]
    return f"X{x}/Y{y}/SLICE{'ABCD'[slot % SLOTS // 2]}.{part}"
