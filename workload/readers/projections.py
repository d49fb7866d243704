"""Finds the GEMM or convolution in a sum of products whose tensors are indexed by any names."""

from collections import defaultdict
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Conv, Gemm, Shape

# An index into a tensor: a sum of dimensions, each with its coefficient.
Rank = dict[str, int]

# Whether a dimension indexes the input, the weights and the output.
ROLES = {
    (True, False, True): "rows",
    (False, True, True): "filters",
    (True, True, False): "reduction",
    (True, True, True): "groups",
}


@dataclass(frozen=True)
class Tensor:
    name: str
    ranks: list[Rank]

    def has(self, dimension: str) -> bool:
        return any(dimension in rank for rank in self.ranks)


class Window(NamedTuple):
    outputs: int = 1
    taps: int = 1
    stride: int = 1
    dilation: int = 1

    @property
    def extent(self) -> int:
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1


def recognize(sizes: dict[str, int], operands: list[Tensor], output: Tensor) -> tuple[Shape, int]:
    """The shape, and how many times it occurs."""
    image, weights = sorted(operands, key=lambda tensor: _unlike_an_input(tensor, output))
    roles = {name: ROLES.get((image.has(name), weights.has(name), output.has(name))) for name in sizes}
    for name, role in roles.items():
        if not role and sizes[name] > 1:
            raise InputError(
                f"dimension {name} indexes fewer than two tensors, unlike a GEMM's or a convolution's"
            )
    windows: dict[str, Window] = {}
    free = dict(sizes)
    for tensor in (image, weights, output):
        if repeated := [n for n in sizes if sizes[n] > 1 and sum(n in rank for rank in tensor.ranks) > 1]:
            raise InputError(f"dimension {repeated[0]} indexes {tensor.name} twice")
        for rank in tensor.ranks:
            if tensor is image and (found := _window(rank, roles, sizes)):
                windows[next(name for name in rank if roles[name] == "rows")] = found
                free |= dict.fromkeys(rank, 1)
            elif not _is_dense(rank, sizes):
                raise InputError(
                    f"{tensor.name} is indexed by {' + '.join(f'{c}*{name}' for name, c in rank.items())}, "
                    "unlike a GEMM's or a convolution's tensors"
                )
    total = defaultdict(
        lambda: 1, {role: prod(free[n] for n in free if roles[n] == role) for role in roles.values()}
    )
    if not windows:
        return Gemm(total["rows"], total["filters"], total["reduction"]), total["groups"]
    return _conv(windows, total), 1


def _unlike_an_input(tensor: Tensor, output: Tensor) -> tuple[bool, bool, bool]:
    slides = any(len({output.has(name) for name in rank}) > 1 for rank in tensor.ranks)
    name = tensor.name.lower()
    return not slides, name.startswith(("weight", "filter")) or name in ("w", "b"), "input" not in name


def _window(rank: Rank, roles: dict[str, str | None], sizes: dict[str, int]) -> Window | None:
    by_role = {roles[name]: name for name in rank}
    if len(rank) == 2 and set(by_role) == {"rows", "reduction"}:
        output, tap = by_role["rows"], by_role["reduction"]
        return Window(sizes[output], sizes[tap], rank[output], rank[tap])
    if len(rank) == 1 and (output := by_role.get("rows")) and rank[output] > 1:
        return Window(sizes[output], stride=rank[output])
    return None


def _is_dense(rank: Rank, sizes: dict[str, int]) -> bool:
    """Whether its dimensions are the digits of one index, as a group and a channel within it are."""
    place = 1
    for coefficient, size in sorted((rank[name], sizes[name]) for name in rank if sizes[name] > 1):
        if coefficient != place:
            return False
        place *= size
    return True


def _conv(windows: dict[str, Window], total: dict[str | None, int]) -> Conv:
    """P runs down the image, as it does in a `Conv`. A lone window runs across."""
    sides = [windows[name] for name in sorted(windows, key=lambda name: name.upper() != "P")]
    if len(sides) > 2:
        sides = [side for side in sides if side.extent > 1]
    if len(sides) > 2:
        raise InputError(f"the window slides along {len(sides)} dimensions; a convolution has at most two")
    down, across = [Window(), Window(), *sides][-2:]
    return Conv(
        n=total["rows"],
        c=total["reduction"] * total["groups"],
        h=down.extent,
        w=across.extent,
        k=total["filters"] * total["groups"],
        r=down.taps,
        s=across.taps,
        stride=(down.stride, across.stride),
        dilation=(down.dilation, across.dilation),
        groups=total["groups"],
    )
