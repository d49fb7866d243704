"""A mapping laid over a layer and model-only hardware: its tiles, and whether they are legal."""

from collections.abc import Sequence
from math import prod

from gridfold.arch.modelled import Modelled
from gridfold.mapping.modelled.axes import Axes, Pieces
from gridfold.mapping.nest import TENSORS, Loop, Mapping, Tensor, reloading_loops
from gridfold.workload.errors import InputError


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


class Tiling:
    """Levels are numbered from the outermost. The MAC counts as one more, which keeps every tensor.

    `turns[level][axis]` is how many elements of the axis each PE meets during one of the level's tiles.
    """

    def __init__(self, axes: Axes, hw: Modelled, mapping: Mapping) -> None:
        _check_names(axes, hw, mapping)
        self.axes, self.hw, self.shared_levels = axes, hw, hw.shared_levels
        self.asked_split = dict.fromkeys(axes.sizes, 1) | mapping.spatial
        self.split = {axis: min(self.asked_split[axis], size) for axis, size in axes.sizes.items()}
        kept = [sorted(set(mapping.keep.get(level.name, ()))) for level in hw.level[1:]]
        self.keep: list[Sequence[Tensor]] = [TENSORS, *kept, TENSORS]
        self.length = {axis: ceil_div(size, self.split[axis]) for axis, size in axes.sizes.items()}
        self.loops: list[list[Loop]] = []
        self.turns = [dict.fromkeys(axes.sizes, 1)]
        for level in reversed(hw.level):
            self._enclose(mapping.temporal(level.name), outermost=level is hw.level[0])
        for axis, turns in self.turns[0].items():
            if turns < self.length[axis]:
                covered = turns * self.split[axis]
                raise InputError(f"mapping: the loops over {axis} cover {covered:,} of {axes.sizes[axis]:,}")

    def _enclose(self, level_loops: list[Loop], outermost: bool) -> None:
        """Add the next level outward. A tile larger than its axis is cut down to it."""
        turns, loops = dict(self.turns[0]), []
        for axis, trips in reversed(level_loops):
            needed = ceil_div(self.length[axis], turns[axis])
            if outermost and trips > needed:
                raise InputError(
                    f"mapping: the outermost loop over {axis} has {trips:,} trips, "
                    f"but {needed:,} cover its {self.axes.sizes[axis]:,} elements"
                )
            loops.insert(0, (axis, min(trips, needed)))
            turns[axis] *= min(trips, needed)
        self.loops.insert(0, loops)
        self.turns.insert(0, turns)

    def is_private(self, level: int) -> bool:
        return level >= self.shared_levels

    def extents(self, level: int) -> dict[str, int]:
        """The largest tile that one instance of the level holds."""
        if self.is_private(level):
            return {axis: min(turns, self.length[axis]) for axis, turns in self.turns[level].items()}
        sizes = self.axes.sizes
        return {axis: min(turns * self.split[axis], sizes[axis]) for axis, turns in self.turns[level].items()}

    def pieces(self, axis: str, turns: int, per_pe: bool) -> Pieces:
        """The tiles of an axis, or the PEs' shares of those tiles. The last tile is dealt out evenly."""
        split = self.split[axis]
        whole, rest = divmod(self.axes.sizes[axis], turns * split)
        if per_pe:
            share, fuller = divmod(rest, split)
            return [(turns, whole * split), (share + 1, fuller), (share, (split - fuller) * (share > 0))]
        return [(turns * split, whole), (rest, rest > 0)]

    def footprint(self, tensor: Tensor, level: int) -> int:
        """The tensor's size, with the halos that cutting it into the level's tiles repeats."""
        if tensor != "a" or not self.axes.windows:
            return self.axes.sizes_of[tensor]
        per_pe = self.is_private(level)
        tiles = {axis: self.pieces(axis, turns, per_pe) for axis, turns in self.turns[level].items()}
        return self.axes.elements(tensor, tiles)

    def visits(self, tensor: Tensor, level: int, per_pe: bool) -> int:
        """How often the footprint enters the level. `per_pe` counts each PE's copy of a multicast."""
        reusing = self.axes.reusing(tensor)
        above = [loop for loops in self.loops[:level] for loop in loops]
        # The MAC has no latch, so nothing stays in it.
        reloading = above if level == len(self.loops) else reloading_loops(above, reusing)
        stay = {axis: self.turns[0][axis] for axis in reusing}
        for axis, trips in reloading:
            if axis in stay:
                stay[axis] //= trips
        return prod(
            sum(count for _, count in self.pieces(axis, turns, per_pe)) for axis, turns in stay.items()
        )

    def words_held(self, level: int) -> int:
        extents, storage = self.extents(level), self.hw.level[level]
        bits = sum(
            self.axes.tile_elements(t, extents) * self.hw.element_bits(storage, t) for t in self.keep[level]
        )
        return ceil_div(bits, storage.word_bits)

    def violation(self) -> str | None:
        """The first limit of the hardware that the mapping breaks, and by how much."""
        hw = self.hw
        spreads = [("the spatial split", list(self.axes.sizes), hw.pes)]
        for kind in "mnk":
            if limit := getattr(hw.spatial_limits, kind):
                spreads.append(
                    (f"the split under spatial_limits.{kind}", self.axes.spread_under(kind), limit)
                )
        for what, axes, limit in spreads:
            if (used := prod(self.asked_split[axis] for axis in axes)) > limit:
                return f"{what} takes {used:,} PEs, {used - limit:,} more than the {limit:,} allowed"
        for index, level in enumerate(hw.level):
            if barred := set(self.keep[index]) - set(level.may_keep):
                return f"{level.name} may not keep {min(barred)}"
            if missing := set(level.must_keep) - set(self.keep[index]):
                return f"{level.name} must keep {min(missing)}"
            if level.words and (words := self.words_held(index)) > level.words:
                return (
                    f"{level.name} needs {words:,} words to keep {', '.join(self.keep[index])}, "
                    f"{words - level.words:,} more than its {level.words:,}"
                )
        return None


def _check_names(axes: Axes, hw: Modelled, mapping: Mapping) -> None:
    if mapping != Mapping(mapping.loops, mapping.keep):
        raise InputError(f"mapping: {hw.name} is model-only, and takes only `loops` and `keep`")
    levels = [level.name for level in hw.level]
    used_axes = [*mapping.spatial, *(axis for level in levels for axis, _ in mapping.temporal(level))]
    for what, used, known in [
        ("loops has the level", mapping.loops, [*levels, "spatial"]),
        ("keep has the level", mapping.keep, levels),
        ("a loop has the axis", used_axes, axes.sizes),
    ]:
        for name in used:
            if name not in known:
                raise InputError(f"mapping: {what} {name!r}, which is not one of {', '.join(known)}")
    if set(mapping.keep.get(levels[0], TENSORS)) != set(TENSORS):
        raise InputError(f"mapping: the outermost level, {levels[0]}, keeps every tensor")
