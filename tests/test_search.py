"""The search on spaces small enough to list: random tables of values, with loose bounds."""

import math

import numpy as np
import pytest

from gridfold.mapping.search import search
from gridfold.mapping.space import NO_CUT, Bounds, Space, split


class TableSpace(Space):
    """A point's value is a sum of one term a dimension, plus a surcharge that only `exact` knows."""

    def __init__(self, seed, surcharge=0.3, sizes=(3, 17, 9, 12, 5)):
        rng = np.random.default_rng(seed)
        self.terms = [rng.random(size) for size in sizes]
        self.bounds = sum(np.ix_(*self.terms))
        self.values = self.bounds + surcharge * rng.random(sizes)
        self.values[rng.random(sizes) < 0.2] = math.inf
        self.exact_calls = 0

    def roots(self):
        cases, *others = self.values.shape
        lo = np.array([[case] + [0] * len(others) for case in range(cases)])
        return lo.T, (lo + np.array([1, *others]) - 1).T

    def bound(self, lo, hi):
        least = [
            [term[low : high + 1].min() for low, high in zip(lows, highs, strict=True)]
            for term, lows, highs in zip(self.terms, lo, hi, strict=True)
        ]
        return Bounds(np.sum(least, axis=0))

    def exact(self, point, cutoff):
        self.exact_calls += 1
        return min(self.values[point], cutoff)


@pytest.mark.parametrize("seed", range(10))
def test_finds_the_least_value_with_few_exact_calls(seed):
    space = TableSpace(seed)
    outcome = search(space)
    assert outcome.optimal
    assert outcome.value == space.values[outcome.point] == space.values.min()
    unavoidable = (space.bounds < outcome.value).sum()
    assert space.exact_calls <= unavoidable + 4


def test_a_space_with_no_legal_point_gives_none():
    space = TableSpace(0, sizes=(2, 5, 4))
    space.values[:] = math.inf
    assert search(space).point is None


def test_a_stopped_search_brackets_the_optimum():
    space = TableSpace(1, surcharge=3)
    outcome = search(space, deadline=-math.inf)
    assert not outcome.optimal
    assert outcome.lower_bound <= space.values.min() <= outcome.value == space.values[outcome.point]


def test_a_plateau_is_not_searched_breadth_first():
    space = TableSpace(0, sizes=(2, 40, 40, 40, 40))
    space.terms = [np.ones_like(term) for term in space.terms]
    space.values[:] = 5
    assert search(space).boxes < 10_000


@pytest.mark.parametrize("seed", range(3))
def test_the_leaves_of_the_tree_partition_the_space(seed):
    space = TableSpace(seed)
    tree = search(space, keep_tree=True).tree
    covered = np.zeros(space.values.shape, int)
    lo, hi = space.roots()
    for cuts, bounds in zip(tree.cuts, tree.bounds, strict=True):
        assert bounds.tolist() == space.bound(lo, hi).values.tolist()
        leaf = cuts[0] == NO_CUT
        for low, high in zip(lo.T[leaf], hi.T[leaf], strict=True):
            covered[tuple(map(slice, low, high + 1))] += 1
        lo, hi, _ = split(space, lo[:, ~leaf], hi[:, ~leaf], cuts[:, ~leaf])
    assert (covered == 1).all()
