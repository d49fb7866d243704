"""The closed-form counts against Timeloop's, and against a walk of the loop nest one MAC at a time."""

import json
import random
from collections import defaultdict
from itertools import pairwise, product
from pathlib import Path

import pytest
from modelled_cases import random_conv, random_gemm, random_hardware, random_mapping

from gridfold.arch.hardware import load_hardware
from gridfold.mapping.nest import Mapping
from gridfold.mapping.solve import evaluate
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Gemm

DATA = Path(__file__).parent / "data"


def test_every_timeloop_row_is_reproduced():
    hw = load_hardware("eyeriss-like")
    rows = [json.loads(line) for line in (DATA / "timeloop_counts.jsonl").read_text().splitlines()]
    assert len(rows) == 640
    for row in rows:
        mapping = Mapping.from_json({"loops": row["loops"], "keep": row["keep"]})
        cost = evaluate(Gemm(**row["shape"]), hw, mapping)
        assert (cost.counts, cost.cycles) == (row["counts"], row["cycles"])
        assert cost.energy_pj == pytest.approx(row["energy_pj"], rel=1e-12)


class Walk:
    """Steps through the nest, and lists the elements that each tile really holds."""

    def __init__(self, shape, hw, mapping):
        self.shape, self.hw, self.mapping = shape, hw, mapping
        if isinstance(shape, Gemm):
            self.sizes = {"m": shape.m, "n": shape.n, "k": shape.k}
            self.indexed_by = {"a": "mk", "b": "kn", "c": "mn"}
        else:
            self.sizes = {axis: getattr(shape, axis) for axis in "npqrs"}
            self.sizes |= {"g": shape.groups, "k": shape.k // shape.groups, "c": shape.c // shape.groups}
            self.indexed_by = {"a": "gncpqrs", "b": "gkcrs", "c": "gnkpq"}
        self.loops = [(i, *loop) for i, level in enumerate(hw.level) for loop in mapping.loops[level.name]]
        self.macs = []
        for time, step in enumerate(product(*(range(trips) for _, _, trips in self.loops))):
            for pe in product(*(range(mapping.spatial[axis]) for axis in self.sizes)):
                place = dict(zip(self.sizes, pe, strict=True))
                point = {axis: self.element(axis, step, place[axis]) for axis in self.sizes}
                if None not in point.values():
                    self.macs.append((time, step, place, point))

    def element(self, axis, step, pe):
        """The array's tile is dealt out evenly, each PE's share being one run."""
        split, tile, turn, turns = self.mapping.spatial[axis], 0, 0, 1
        for (level, name, trips), index in zip(self.loops, step, strict=True):
            if name == axis and level < self.hw.shared_levels:
                tile = tile * trips + index
            elif name == axis:
                turn, turns = turn * trips + index, turns * trips
        elements = range(self.sizes[axis])[tile * turns * split :][: turns * split]
        shares = [len(elements[other::split]) for other in range(split)]
        return elements[sum(shares[:pe]) + turn] if turn < shares[pe] else None

    def held(self, tensor, points):
        if tensor != "a" or isinstance(self.shape, Gemm):
            return {tuple(point[axis] for axis in self.indexed_by[tensor]) for point in points}

        def rows(side, output, kernel):
            taps = [point[kernel] * self.shape.dilation[side] for point in points]
            starts = {point[output] * self.shape.stride[side] for point in points}
            return {start + tap for start in starts for tap in range(min(taps), max(taps) + 1)}

        planes = {(point["g"], point["n"], point["c"]) for point in points}
        return set(product(planes, rows(0, "p", "r"), rows(1, "q", "s")))

    def transfers(self, tensor, level, at):
        """(instance of level `at`, element) for each word that enters `level`, as `at` sees it."""
        indexing, stays, stay, before = self.indexed_by[tensor], {}, 0, None
        for time, step in enumerate(product(*(range(trips) for _, _, trips in self.loops))):
            pairs = zip(self.loops, step, strict=True)
            tile = [index for (outer, axis, _), index in pairs if outer < level and axis in indexing]
            stay += tile != before or level == len(self.hw.level)
            stays[time], before = stay, tile
        tiles = defaultdict(list)
        for time, _, place, point in self.macs:
            instance = tuple(place.values()) if at >= self.hw.shared_levels else None
            multicast = tuple(place[axis] for axis in indexing) if level >= self.hw.shared_levels else None
            tiles[instance, multicast, stays[time]].append(point)
        return [(key[0], word) for key, points in tiles.items() for word in self.held(tensor, points)]

    def counts(self):
        """The counts, and the additions that merge the PEs' sums."""
        counts, reductions = {level.name: {} for level in self.hw.level}, 0
        for tensor in "abc":
            kept = [
                i
                for i, level in enumerate(self.hw.level)
                if i == 0 or tensor in self.mapping.keep[level.name]
            ]
            for level, below in pairwise([*kept, len(self.hw.level)]):
                loaded = self.transfers(tensor, level, level) if level else []
                served = self.transfers(tensor, below, level)
                count = {"reads": len(served), "fills": len(loaded), "updates": 0}
                if tensor == "c":
                    reads, fills = (len(words) - len(set(words)) for words in (served, loaded))
                    count = {"reads": reads, "fills": fills, "updates": len(served)}
                    reductions += len(self.transfers(tensor, below, below)) - len(served)
                counts[self.hw.level[level].name][tensor] = count
        return counts, reductions


@pytest.mark.parametrize("kind", ["gemm", "conv"])
@pytest.mark.parametrize("seed", range(4))
def test_counts_equal_a_literal_walk(kind, seed):
    rng = random.Random(seed)
    for _ in range(25):
        shape = random_gemm(rng, 7) if kind == "gemm" else random_conv(rng, 5, axes=rng.randint(3, 5))
        hw = random_hardware(rng, room=(10**6, 10**6), restrict_keeps=0, limits=False)
        mapping = random_mapping(rng, shape, hw)
        walk, cost = Walk(shape, hw, mapping), evaluate(shape, hw, mapping)
        counts, reductions = walk.counts()
        assert len({tuple(point.values()) for *_, point in walk.macs}) == len(walk.macs) == shape.macs
        assert cost.counts == counts, (shape, hw, mapping)
        assert cost.compute_cycles == len({time for time, *_ in walk.macs})
        assert cost.energy_by_level.get("reduction", {"c": 0})["c"] == reductions * hw.reduction_pj


NEST = {"dram": [["m", 2]], "sram": [["n", 8], ["k", 4]], "spatial": {"m": 4}, "rf": [["k", 2]]}
KEEP = {"sram": ["a", "c"], "rf": ["b"]}


def cost_with(overrides, loops=NEST, keep=KEEP, **extra):
    mapping = Mapping.from_json({"loops": loops, "keep": keep, **extra})
    return evaluate(Gemm(8, 8, 8), load_hardware("eyeriss-like", overrides), mapping)


def test_bandwidth_limits_the_cycles():
    plain = cost_with({})
    assert plain.cycles == 128
    assert plain.counts["dram"]["b"]["reads"] == 128  # So DRAM reads 64 + 128 words, and writes 64.
    assert cost_with({"dram.bandwidth": 0.5}).cycles == 512
    assert cost_with({"dram.read_bandwidth": 0.5}).cycles == 384
    assert cost_with({"dram.write_bandwidth": 0.1}).cycles == 640
    assert cost_with({"rf.read_bandwidth": 0.5}).cycles == 256  # Each of 4 PEs reads 128 words.
    assert cost_with({"dram.bandwidth": 0.5}).compute_cycles == 128


def test_wide_elements_take_more_energy_and_room_but_count_once():
    plain, wide = cost_with({}), cost_with({"tensor_bits.c": 32})
    assert wide.counts == plain.counts
    assert wide.energy_by_level["sram"] == plain.energy_by_level["sram"] | {
        "c": 4 * plain.energy_by_level["sram"]["c"]
    }
    with pytest.raises(InputError, match="sram needs 160 words to keep a, c, 60 more than its 100"):
        cost_with({"tensor_bits.c": 32, "sram.words": 100})


def test_a_tile_larger_than_its_axis_is_cut_down():
    assert cost_with({}, NEST | {"sram": [["n", 16], ["k", 5]]}) == cost_with({})


@pytest.mark.parametrize(
    ("overrides", "change", "message"),
    [
        ({}, {"loops": NEST | {"dram": []}}, "loops over m cover 4 of 8"),
        ({}, {"loops": NEST | {"dram": [["m", 3]]}}, "has 3 trips, but 2 cover"),
        ({}, {"loops": NEST | {"l2": []}}, "level 'l2'"),
        ({}, {"loops": NEST | {"rf": [["x", 2]]}}, "axis 'x'"),
        ({}, {"loops": NEST | {"rf": {"k": 2}}}, "must be a list"),
        ({}, {"keep": {"dram": ["a"]}}, "keeps every tensor"),
        ({}, {"dataflow": "os"}, "takes only `loops` and `keep`"),
        ({"rf.instances": 3}, {}, "takes 4 PEs, 1 more than the 3 allowed"),
        ({"spatial_limits.m": 2}, {}, "spatial_limits.m takes 4 PEs, 2 more"),
        ({"rf.may_keep": ["c"]}, {}, "rf may not keep b"),
        ({"rf.must_keep": ["c"]}, {}, "rf must keep c"),
        ({"rf.words": 1}, {}, "rf needs 2 words to keep b, 1 more than its 1"),
    ],
)
def test_an_illegal_mapping_names_its_fault(overrides, change, message):
    with pytest.raises(InputError, match=message):
        cost_with(overrides, **change)
