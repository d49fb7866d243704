"""GEMM and convolution shapes, and the named layers that carry them."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from gridfold.workload.errors import InputError
from gridfold.workload.setting import ALONE, Setting

MAX_EXTENT = 2**31 - 1
MAX_MACS = 2**56


def _check_range(low: int, **sizes: int) -> None:
    for name, size in sizes.items():
        if not low <= size <= MAX_EXTENT:
            raise InputError(f"{name} must be between {low} and {MAX_EXTENT:,}; got {size}")


def _check_macs(macs: int) -> None:
    if macs > MAX_MACS:
        raise InputError(f"the layer has {macs:.3g} MACs; the limit is {MAX_MACS:.3g}")


def _fields(shape: "Shape") -> dict[str, Any]:
    fields = json.loads(json.dumps(asdict(shape)))
    return {key: value for key, value in fields.items() if key != "setting" or shape.setting != ALONE}


@dataclass(frozen=True)
class Gemm:
    """`c[m, n] += a[m, k] * b[k, n]`."""

    m: int
    n: int
    k: int
    setting: Setting = ALONE

    def __post_init__(self) -> None:
        _check_range(1, M=self.m, N=self.n, K=self.k)
        _check_macs(self.macs)

    @property
    def macs(self) -> int:
        return self.m * self.n * self.k

    needed_macs = macs

    @property
    def tensors(self) -> dict[str, tuple[int, ...]]:
        """The user's names and shapes for the two operands and the result, in that order."""
        return {"a": (self.m, self.k), "b": (self.k, self.n), "c": (self.m, self.n)}

    @property
    def result_size(self) -> tuple[int, ...]:
        return self.m, self.n

    def to_json(self) -> dict[str, Any]:
        return _fields(self)

    def __str__(self) -> str:
        return f"gemm:{self.m}x{self.n}x{self.k}"


@dataclass(frozen=True, kw_only=True)
class Conv:
    """`n` images of `c`×`h`×`w` meet `k` filters of `r`×`s`, and give `k`×`p`×`q` each.

    `c` and `k` count all groups. Pairs are (height, width); `pad` is (top, left, bottom, right).
    """

    n: int = 1
    c: int
    h: int
    w: int
    k: int
    r: int
    s: int
    stride: tuple[int, int] = (1, 1)
    pad: tuple[int, int, int, int] = (0, 0, 0, 0)
    dilation: tuple[int, int] = (1, 1)
    groups: int = 1
    setting: Setting = ALONE

    def __post_init__(self) -> None:
        _check_range(1, n=self.n, c=self.c, h=self.h, w=self.w, k=self.k, r=self.r, s=self.s)
        _check_range(1, groups=self.groups)
        for stride, dilation in zip(self.stride, self.dilation, strict=True):
            _check_range(1, stride=stride, dilation=dilation)
        for pad in self.pad:
            _check_range(0, pad=pad)
        if self.c % self.groups or self.k % self.groups:
            raise InputError(f"groups={self.groups} must divide both c={self.c} and k={self.k}")
        for axis, side in enumerate(("height", "width")):
            if self._span(axis) > self._padded(axis):
                raise InputError(
                    f"the kernel spans {self._span(axis)}, more than the padded {side}, {self._padded(axis)}"
                )
        _check_macs(self.macs)

    def _span(self, axis: int) -> int:
        return ((self.r, self.s)[axis] - 1) * self.dilation[axis] + 1

    def _padded(self, axis: int) -> int:
        return (self.h, self.w)[axis] + self.pad[axis] + self.pad[axis + 2]

    @property
    def p(self) -> int:
        return (self._padded(0) - self._span(0)) // self.stride[0] + 1

    @property
    def q(self) -> int:
        return (self._padded(1) - self._span(1)) // self.stride[1] + 1

    @property
    def macs(self) -> int:
        """Taps on padding count."""
        return self.n * self.p * self.q * self.k * (self.c // self.groups) * self.r * self.s

    @property
    def needed_macs(self) -> int:
        """Those of the results that a fused pool reads."""
        macs, pool = self.macs, self.setting.pool
        if not pool:
            return macs
        for axis, size in enumerate((self.p, self.q)):
            taps, stride, first = pool.kernel[axis], pool.stride[axis], -pool.pad[axis]
            end = min(first + (pool.outputs[axis] - 1) * stride + taps, size)
            whole, rest = divmod(end - first, stride)
            macs = macs // size * (whole * min(taps, stride) + min(rest, taps) + first)
        return macs

    @property
    def tensors(self) -> dict[str, tuple[int, ...]]:
        """The user's names and shapes for the two operands and the result, in that order."""
        return {
            "x": (self.n, self.c, self.h, self.w),
            "w": (self.k, self.c // self.groups, self.r, self.s),
            "y": (self.n, self.k, self.p, self.q),
        }

    @property
    def result_size(self) -> tuple[int, ...]:
        """Of `y` after the post-ops."""
        pool = self.setting.pool
        return (self.n, self.k, *(pool.outputs if pool else (self.p, self.q)))

    def to_json(self) -> dict[str, Any]:
        return _fields(self) | {"p": self.p, "q": self.q}

    def __str__(self) -> str:
        """The shortest form that the command line reads back, without the setting."""
        parts = []
        for key, value in asdict(self).items():
            if key != "setting" and value != getattr(Conv, key, None):
                sides = value if isinstance(value, tuple) else (value,)
                parts.append(f"{key}={'x'.join(map(str, sides[:1] if len(set(sides)) == 1 else sides))}")
        return "conv:" + ",".join(parts)


Shape = Gemm | Conv


@dataclass(frozen=True)
class Layer:
    """A named shape that occurs `count` times in its network."""

    name: str
    shape: Shape
    count: int = 1


@dataclass(frozen=True)
class Workload:
    """Independent layers, with `notes` on what the reader assumed or left out."""

    name: str
    layers: tuple[Layer, ...]
    notes: tuple[str, ...] = ()
