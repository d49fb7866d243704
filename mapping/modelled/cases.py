"""The discrete choices of a mapping: what each level keeps, and which class of axes it walks first."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.modelled import Level, Modelled
from gridfold.mapping.nest import TENSORS, Tensor
from gridfold.mapping.space import Floats, Ints

# Arrays list the classes in this order, and the tensors in the order of the class that reuses each.
CLASSES = ("m", "n", "k")
REUSED: tuple[Tensor, ...] = ("b", "a", "c")
INPUT, SUMS = REUSED.index("a"), REUSED.index("c")

# What a price is paid for: a tile's visit; each PE's share of a visit; a share of sums that is not their
# first touch; an addition across PEs.
VISIT, SHARE, REFILL, REDUCTION = range(4)


@dataclass(frozen=True)
class Cases:
    """The last index of every array is the case. A tier is a level inside the outermost, or the MAC.

    - `keep[level, tensor]`.
    - `walk[level]`: the class whose loops are innermost.
    - `single[tier, class]`: the level makes one trip, so that another class's reuse can pass through it.
    - `anchor[tier, tensor]`: the outermost level during whose whole tile the tensor stays in the tier.
    - `prices[row, kind, tier, tensor]`, for each element, and `rebates[row]`, for each sum's first touch.
      Row 0 is pJ. The others are cycles at each port, which `private_rows` says are shared among the PEs.
    """

    keep: NDArray[np.bool_]
    walk: Ints
    single: NDArray[np.bool_]
    anchor: Ints
    prices: Floats
    rebates: Floats
    private_rows: list[int]


@lru_cache(maxsize=16)
def cases_of(hw: Modelled) -> Cases:
    """Every choice, less the loop orders that give no more reuse than another and allow no more tilings."""
    keeps = np.array(list(product([[True] * 3], *map(_keep_choices, hw.level[1:]))))
    walk, single, anchor = map(np.array, zip(*_loop_orders(len(hw.level)), strict=True))
    orders = len(walk)
    less_reuse = (anchor[:, None, :-1] > anchor[None, :, :-1]).reshape(orders**2, -1)
    fewer_tilings = (single[:, None] > single[None]).any(axis=(2, 3))
    loses_reuse = keeps[:, 1:].reshape(len(keeps), -1).astype(np.float32) @ less_reuse.T.astype(np.float32)
    # covers[keep, i, j]: order i is as good as order j.
    covers = (loses_reuse == 0).reshape(-1, orders, orders) & ~fewer_tilings
    earlier = np.arange(orders)[:, None] < np.arange(orders)
    keep_of, order_of = np.nonzero(~(covers & (earlier | ~covers.transpose(0, 2, 1))).any(axis=1))

    def by_case(table: np.ndarray, index: Ints) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(table[index], 0, -1))

    reads, writes, private_rows = _unit_prices(hw)
    prices, rebates = _prices(hw, keeps, reads, writes)
    return Cases(
        by_case(keeps, keep_of),
        by_case(walk, order_of),
        by_case(single, order_of),
        by_case(anchor, order_of),
        by_case(prices, keep_of),
        by_case(rebates, keep_of),
        private_rows,
    )


def _keep_choices(level: Level) -> list[tuple[bool, ...]]:
    def choices(tensor: Tensor) -> list[bool]:
        return [False] * (tensor not in level.must_keep) + [True] * (tensor in level.may_keep)

    return list(product(*map(choices, REUSED)))


def _loop_orders(levels: int) -> list[tuple[tuple[int, ...], list[list[bool]], list[list[int]]]]:
    """(walk, single, anchor) for each order. The innermost level's order changes nothing."""
    orders = []
    for walk in product(range(3), repeat=levels - 1):
        can_pass = [[False, True] if outer == inner else [False] for outer, inner in pairwise(walk)]
        for passes in product([False], *can_pass):
            anchor = [[0, 0, 0]]
            for level, walked in enumerate(walk):
                anchor.append([level + 1] * 3)
                anchor[-1][walked] = anchor[level][walked] if passes[level] else level
            single = [
                [passes[level] and kind != walk[level] for kind in range(3)] for level in range(1, levels - 1)
            ]
            for level, row in enumerate(single, 1):
                # A tile of one trip is the next level's tile.
                anchor = [[at + (at == level and row[kind]) for kind, at in enumerate(ats)] for ats in anchor]
            orders.append((walk, [*single, [False] * 3], [*anchor[1:], [levels] * 3]))
    return orders


def _unit_prices(hw: Modelled) -> tuple[Floats, Floats, list[int]]:
    """What reading and writing one element costs, by [level, row, tensor]. The MAC's are zero."""
    ports = [(index, port) for index, level in enumerate(hw.level) for port in level.ports]
    reads, writes = np.zeros((2, len(hw.level) + 1, 1 + len(ports), len(TENSORS)))
    for index, level in enumerate(hw.level):
        width = np.array([hw.element_bits(level, tensor) / level.word_bits for tensor in REUSED])
        reads[index, 0], writes[index, 0] = width * level.read_pj, width * level.write_pj
        for row, (at, (limit, counts_reads, counts_writes)) in enumerate(ports, 1):
            if at == index:
                reads[index, row] = width * counts_reads / limit
                writes[index, row] = width * counts_writes / limit
    return reads, writes, [row for row, (at, _) in enumerate(ports, 1) if at >= hw.shared_levels]


def _prices(hw: Modelled, keeps: NDArray[np.bool_], reads: Floats, writes: Floats) -> tuple[Floats, Floats]:
    """Charge each transfer between two keepers of a tensor to the inner one's tier, for each keep set."""
    levels, rows = len(hw.level), reads.shape[1]
    prices = np.zeros((len(keeps), rows, 4, levels, 3))
    rebates = np.zeros((len(keeps), rows))
    for tensor, inner_keeps in product(range(3), product([False, True], repeat=levels - 1)):
        chosen = (keeps[:, 1:, tensor] == inner_keeps).all(axis=1)
        price, rebate = np.zeros((rows, 4, levels)), np.zeros(rows)
        keepers = [0, *(level for level, kept in enumerate(inner_keeps, 1) if kept), levels]
        for outer, inner in pairwise(keepers):
            # Each access is (level, its price, whether a sum's first touch skips it).
            accesses = [(outer, reads, True), (inner, writes, True)]
            if tensor == SUMS:
                accesses.append((outer, writes, False))
            for level, unit, skippable in accesses:
                amount, skipped = unit[level, :, tensor], skippable and tensor == SUMS
                if level >= hw.shared_levels:
                    price[:, REFILL if skipped else SHARE, inner - 1] += amount
                else:
                    price[:, VISIT, inner - 1] += amount
                    rebate += amount * skipped
            if tensor == SUMS and outer < hw.shared_levels <= inner:
                price[0, REDUCTION, inner - 1] = hw.reduction_pj
        prices[chosen, ..., tensor] = price
        rebates[chosen] += rebate
    return prices, rebates
