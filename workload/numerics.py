"""The values that a layer's arithmetic depends on, and its cost does not."""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from numpy.typing import NDArray

# Up to here, the fixed-point gains of an integer layer stay well within one step.
MAX_GAIN = 64


class Coding(NamedTuple):
    """How a byte stands for an integer: as int8 or uint8, less `zero`. Floats have no coding."""

    zero: int = 0
    unsigned: bool = False

    @property
    def span(self) -> tuple[int, int]:
        """The least and the greatest integer that a byte can stand for."""
        least = (0 if self.unsigned else -128) - self.zero
        return least, least + 255


INT8 = Coding()


@dataclass(frozen=True, kw_only=True, eq=False)
class Post:
    """What becomes of each sum. `bias` and `scale` have an entry for every filter of every group.

        x = clip((sum + bias) × scale, *clip)
        x = the pool's maximum or sum of x, if there is a pool
        y = clip(x × gain + residual × residual_gain, *final_clip)

    Integers round to nearest even before each clip, and count from their zero points: `clip` lies within
    ±255, and `final_clip` is cut to the span of `result`. `scale` and the gains are not negative.
    Floats have no `scale` and no `residual_gain`, have a `gain` only with a pool, and round to FP32 at
    each step, then to the layer's format.
    """

    bias: NDArray[Any]
    scale: NDArray[Any] | None = None
    clip: tuple[float, float] = (-inf, inf)
    gain: float = 1.0
    residual_gain: float = 0.0
    final_clip: tuple[float, float] = (-inf, inf)
    residual: Coding = INT8
    result: Coding = INT8


class Numerics(NamedTuple):
    a: Coding = INT8
    b: Coding = INT8
    post: Post | None = None


RAW = Numerics()
