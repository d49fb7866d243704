"""A layer's place in a network, as far as it changes the cost: where its tensors lie, and what is fused."""

from dataclasses import dataclass
from typing import Literal

# A fused pool's window fits the smallest accumulator.
MAX_POOL_TAPS = 256


@dataclass(frozen=True, kw_only=True)
class Strides:
    """Elements between neighbours in memory, none negative. A group's channels lie side by side.

    A GEMM's m runs along `cols`. The first element is `offset` elements past an aligned address.
    """

    groups: int = 0
    images: int = 0
    rows: int = 0
    cols: int = 0
    offset: int = 0


@dataclass(frozen=True, kw_only=True)
class WeightStrides:
    """The same for `b` where an earlier layer wrote it. The kernel is 1×1, and `filters` or `channels` 1."""

    groups: int = 0
    filters: int
    channels: int
    offset: int = 0


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Pairs are (height, width). Windows start `pad` ahead of the layer's results, and skip what is outside.

    An average is a sum: `Post.gain` divides it.
    """

    kind: Literal["max", "average"]
    kernel: tuple[int, int]
    stride: tuple[int, int]
    pad: tuple[int, int] = (0, 0)
    outputs: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Without strides, `a` and `c` are dense and channels last, and the host lays `b` out in blocks.

    With `post`, results pass the post-ops and leave in the operands' format rather than as raw sums.
    Those may include a `pool` or a `residual`, which lies as `c` does, but not both.
    """

    a: Strides | None = None
    b: WeightStrides | None = None
    c: Strides | None = None
    post: bool = False
    residual: bool = False
    pool: Pool | None = None


ALONE = Setting()
