"""Small random layers, model-only hardware and mappings, and a listing of every mapping."""

from itertools import chain, combinations, permutations, product
from math import prod

from gridfold.arch.hardware import hardware_from_keys
from gridfold.mapping.modelled.axes import axes_of
from gridfold.mapping.nest import Mapping
from gridfold.workload.shapes import Conv, Gemm


def random_gemm(rng, largest):
    return Gemm(*(rng.randint(1, largest) for _ in range(3)))


def random_conv(rng, largest, axes=8):
    """A convolution with up to `axes` loops of more than one trip."""
    size = dict.fromkeys("nkcpqrsg", 1)
    favoured = rng.choice(["pr", "qs", "pr", ""])
    for axis in [*favoured, *rng.sample(sorted(size), axes - len(favoured))]:
        size[axis] = rng.randint(2, largest)
    stride, dilation = ((rng.randint(1, most), rng.randint(1, most)) for most in (3, 2))
    h, w = (
        (size[output] - 1) * stride[side] + (size[kernel] - 1) * dilation[side] + 1
        for side, (output, kernel) in enumerate(["pr", "qs"])
    )
    top = rng.randint(0, h > 1)
    return Conv(
        **{"n": size["n"], "c": size["c"] * size["g"], "k": size["k"] * size["g"], "groups": size["g"]},
        **{"h": h - top, "w": w, "r": size["r"], "s": size["s"], "pad": (top, 0, 0, 0)},
        stride=stride,
        dilation=dilation,
    )


def random_hardware(rng, *, pes=(1, 2, 3, 4, 6), room=(3, 40), restrict_keeps=0.3, limits=True):
    """Two to four levels, with the fan-out anywhere, and each optional feature now and then."""
    count, pes = rng.choice([2, 3, 3, 4]), rng.choice(pes)
    shared = rng.randint(1, count)
    levels = []
    for index in range(count):
        scale = 4.0 ** (count - index)
        level = {"name": f"l{index}", "read_pj": rng.random() * scale, "write_pj": rng.random() * scale}
        level["instances"] = pes if index >= shared else 1
        level["word_bits"] = rng.choice([8, 8, 16])
        if rng.random() < 0.25:
            level[rng.choice(["bandwidth", "read_bandwidth", "write_bandwidth"])] = rng.choice([0.3, 1, 2])
        if index:
            level["words"] = max(rng.randint(*room) // index, room[0])
            fixed = [tensor for tensor in "abc" if rng.random() < restrict_keeps]
            level["must_keep"] = [tensor for tensor in fixed if rng.random() < 0.5]
            level["may_keep"] = [t for t in "abc" if t not in fixed or t in level["must_keep"]]
        levels.append(level)
    keys = {"mac_pj": rng.random(), "macs": pes, "level": levels}
    if rng.random() < 0.4:
        keys["reduction_pj"] = rng.random() * 10
    if rng.random() < 0.3:
        keys["tensor_bits"] = {"a": 4, "c": 16}
    if limits and rng.random() < 0.3:
        keys["spatial_limits"] = {rng.choice("mnk"): rng.randint(1, 2)}
    return hardware_from_keys(keys)


def factorings(size, levels, most_split):
    """Each (split, trips of each level from the outermost) that covers an axis with no idle trip."""

    def trips(length, levels):
        if levels == 1:
            return [(length,)]
        return [(*outer, n) for n in range(1, length + 1) for outer in trips(-(-length // n), levels - 1)]

    splits = range(1, min(size, most_split) + 1)
    return [(split, choice) for split in splits for choice in trips(-(-size // split), levels)]


def keep_choices(level):
    subsets = chain.from_iterable(combinations(level.may_keep, count) for count in range(4))
    return [list(subset) for subset in subsets if set(level.must_keep) <= set(subset)]


def _build(hw, factors, orders, keeps):
    loops = {level.name: list(order) for level, order in zip(hw.level, orders, strict=True)}
    loops["spatial"] = {axis: split for axis, (split, _) in factors.items()}
    return Mapping(loops, {level.name: keep for level, keep in zip(hw.level[1:], keeps, strict=True)})


def _loops(factors, level):
    return [(axis, trips[level]) for axis, (_, trips) in factors.items() if trips[level] > 1]


def random_mapping(rng, shape, hw, even=False):
    """It covers the layer, but may break the hardware's limits. Small factors are likelier."""

    def factor(length, most):
        choices = [n for n in range(1, min(length, most) + 1) if length % n == 0 or not even]
        return choices[int(len(choices) * rng.random() ** 2)]

    levels, factors, pes = len(hw.level), {}, hw.pes
    sizes = axes_of(shape).sizes
    for axis in rng.sample(sorted(sizes), len(sizes)):
        split = factor(sizes[axis], pes)
        length, trips = -(-sizes[axis] // split), []
        for _ in range(levels - 1):
            trips.insert(0, factor(length, length))
            length = -(-length // trips[0])
        factors[axis], pes = (split, [length, *trips]), pes // split
    orders = [rng.sample(loops, len(loops)) for loops in (_loops(factors, level) for level in range(levels))]
    return _build(hw, factors, orders, [rng.choice(keep_choices(level)) for level in hw.level[1:]])


def every_mapping(shape, hw):
    """All tilings, loop orders and keep sets. Only the innermost level's order, which is moot, is fixed."""
    levels, sizes = len(hw.level), axes_of(shape).sizes
    for choice in product(*(factorings(size, levels, hw.pes) for size in sizes.values())):
        if prod(split for split, _ in choice) > hw.pes:
            continue
        factors = dict(zip(sizes, choice, strict=True))
        orders = [permutations(_loops(factors, level)) for level in range(levels - 1)]
        for order in product(*orders, [_loops(factors, levels - 1)]):
            for keeps in product(*map(keep_choices, hw.level[1:])):
                yield _build(hw, factors, order, keeps)


def divides_evenly(shape, mapping):
    loops = [loop for level in mapping.loops.values() for loop in dict(level).items()]
    sizes = axes_of(shape).sizes
    return all(prod(trips for name, trips in loops if name == axis) == sizes[axis] for axis in sizes)
