"""Verifies a certificate. It recomputes every cost and bound, and uses none of the search."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from gridfold.arch.hardware import Hardware, hardware_from_keys
from gridfold.mapping.certificate import Certificate, Node, Proof
from gridfold.mapping.nest import Mapping
from gridfold.mapping.problem import Goal, evaluate, space_of
from gridfold.mapping.space import MAX_CUTS, NO_CUT, TOLERANCE, Floats, Ints, Space, split
from gridfold.workload.errors import CheckError, InputError
from gridfold.workload.shapes import Conv, Gemm, Shape

BOXES_PER_CALL = 4096


@dataclass(frozen=True)
class Verified:
    """No mapping in the space is better than the certified one by more than the fraction `gap`."""

    name: str
    shape: Shape
    gap: float
    leaves: int


def check(certificate: Certificate) -> list[Verified]:
    """Raises CheckError at the first claim that does not hold."""
    if not certificate.layers:
        raise CheckError("the certificate has no layers")
    try:
        hw = hardware_from_keys(certificate.hw)
    except msgspec.ValidationError as error:
        raise CheckError(f"the certificate's hardware is not valid: {error}") from error
    verified = []
    for proof in certificate.layers:
        try:
            verified.append(_check_proof(hw, certificate.goal, proof))
        except (CheckError, InputError, msgspec.ValidationError) as error:
            raise CheckError(f"{proof.name}: {error}") from error
    return verified


def _check_proof(hw: Hardware, goal: Goal, proof: Proof) -> Verified:
    shape = msgspec.convert(proof.shape, Gemm if "m" in proof.shape else Conv)
    _require_same("shape", proof.shape, shape.to_json())
    mapping = Mapping.from_json(proof.mapping)
    cost = evaluate(shape, hw, mapping)
    _require_same("cost", proof.cost, cost.to_json())
    if not goal.admits(shape, mapping):
        raise CheckError("the mapping lies outside the space that the goal names")
    if not 0 <= proof.gap <= 1 or proof.optimal != (proof.gap == 0):
        raise CheckError(f"a gap of {proof.gap} does not go with optimal = {proof.optimal}")
    space = space_of(shape, hw, goal)
    replay = _Replay(space, proof.tree, space.value(cost), proof.gap)
    replay.run()
    return Verified(proof.name, shape, proof.gap, replay.leaves)


def _require_same(path: str, stated: Any, true: Any) -> None:
    if isinstance(true, dict) and isinstance(stated, dict):
        for key in true | stated:
            _require_same(f"{path}.{key}", stated.get(key), true.get(key))
    elif not _agree(stated, true):
        raise CheckError(f"{path} is stated as {stated!s:.60}, but is {true}")


def _agree(stated: Any, true: Any) -> bool:
    """Another Python may round a sum of floats differently."""
    if isinstance(stated, float) and isinstance(true, float):
        return math.isclose(stated, true, rel_tol=1e-14)
    return stated == true


class _Replay:
    """Cuts the space's roots as the tree says, and shows that no leaf holds a value below the floor."""

    def __init__(self, space: Space, tree: list[list[Node]], value: float, gap: float) -> None:
        self.space, self.tree, self.value, self.gap = space, tree, value, gap
        self.floor, self.margin = value * (1 - gap), value * 2 * TOLERANCE
        self.used = [0] * len(tree)
        self.leaves = 0
        self.floor_is_reached = not gap

    def run(self) -> None:
        # Depth first, in slices, so that memory stays small. Each generation is still met in order.
        lo, hi = (np.array(corner, np.int64) for corner in self.space.roots())
        pending = [(0, lo, hi)]
        while pending:
            generation, lo, hi = pending.pop()
            if lo.shape[1] > BOXES_PER_CALL:
                pending.append((generation, lo[:, BOXES_PER_CALL:], hi[:, BOXES_PER_CALL:]))
            if lo.shape[1]:
                parts = self.replay(generation, lo[:, :BOXES_PER_CALL].copy(), hi[:, :BOXES_PER_CALL].copy())
                pending.append((generation + 1, *parts))
        for generation, (used, nodes) in enumerate(zip(self.used, self.tree, strict=True)):
            if used < len(nodes):
                raise CheckError(f"tree[{generation}] lists {len(nodes):,} boxes, but the cuts give {used:,}")
        if not self.floor_is_reached:
            raise CheckError(f"the gap is stated as {self.gap}, which no leaf's bound gives")

    def replay(self, generation: int, lo: Ints, hi: Ints) -> tuple[Ints, Ints]:
        """Check the leaves among these boxes, and return the parts of the others."""
        dimensions, count = lo.shape
        if generation == len(self.tree) or self.used[generation] + count > len(self.tree[generation]):
            raise CheckError(f"part of the space is not covered: tree[{generation}] lacks boxes")
        first = self.used[generation]
        self.used[generation] += count
        cuts, stated = np.full((MAX_CUTS, count), NO_CUT), np.full(count, math.inf)
        for box, node in enumerate(self.tree[generation][first : first + count]):
            if isinstance(node, list):
                if not (0 < len(node) <= MAX_CUTS and all(0 <= cut < dimensions for cut in node)):
                    raise CheckError(f"tree[{generation}][{first + box}] is not a valid list of cuts")
                cuts[: len(node), box] = node
            elif node is not None:
                stated[box] = node
        bounds = self.space.bound(lo, hi).values
        leaf = cuts[0] == NO_CUT
        for box in np.flatnonzero(leaf & ~np.isclose(stated, bounds, rtol=TOLERANCE, atol=0)):
            where = f"tree[{generation}][{first + box}]"
            raise CheckError(f"the bound {where} is stated as {stated[box]}, but is {bounds[box]}")
        self.check_leaves(lo[:, leaf], hi[:, leaf], bounds[leaf])
        return split(self.space, lo[:, ~leaf], hi[:, ~leaf], cuts[:, ~leaf])[:2]

    def check_leaves(self, lo: Ints, hi: Ints, bounds: Floats) -> None:
        self.leaves += len(bounds)
        self.floor_is_reached |= bool((abs(bounds - self.floor) <= self.margin).any())
        for box in np.flatnonzero(~(bounds >= self.floor - self.margin)):
            least = bounds[box]
            if (lo[:, box] == hi[:, box]).all():
                least = self.space.exact(tuple(lo[:, box].tolist()), self.value)
            if not least >= self.floor - self.margin:
                raise CheckError(
                    f"a part of the space is not excluded: it may reach {least:.12g}, "
                    f"below the certified {self.floor:.12g}"
                )
