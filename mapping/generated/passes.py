"""How long the array takes over one block, and in which cycles it multiplies."""

from functools import lru_cache
from typing import NamedTuple

from gridfold.arch.systolic import Dataflow
from gridfold.arch.timing import MIN_PASS
from gridfold.mapping.generated.plan import Fold


class Stretch(NamedTuple):
    """Passes that hold the feeder for `cycles`. Bit n of `active` is set if some PE multiplies in cycle n.

    The last vector of sums is named `named` cycles from the start. Both can outlast `cycles`.
    """

    cycles: int = 0
    active: int = 0
    named: int = 0

    def then(self, other: "Stretch") -> "Stretch":
        if not other.cycles:
            return self
        active = self.active | other.active << self.cycles
        return Stretch(self.cycles + other.cycles, active, self.cycles + other.named)

    def times(self, count: int) -> "Stretch":
        if not count:
            return Stretch()
        if not self.active:
            return Stretch(self.cycles * count, 0, self.cycles * (count - 1) + self.named)
        half = self.times(count // 2)
        return half.then(half).then(self) if count % 2 else half.then(half)


def pieces(size: int, most: int) -> list[tuple[int, int]]:
    """`size` cut into pieces of `most`, as (piece, count), the short one last."""
    return [(piece, count) for piece, count in ((most, size // most), (size % most, 1)) if piece and count]


@lru_cache(maxsize=1024)
def block_passes(
    dataflow: Dataflow, fold: Fold, pixels: int, filters: int, runs: int, run: int, overlap: bool, trace: bool
) -> Stretch:
    """A block whose reduction is `runs` runs of `run` bytes. Only `trace` fills in `active`."""

    def one_pass(m: int, n: int, k: int, ends_fold: bool) -> Stretch:
        # From the first MAC to the last, as the wavefront crosses the PEs in use.
        span = m + n + k - 2
        reading = max(m, k, n if dataflow == "is" else 0)
        waits = not overlap and (ends_fold or dataflow != "os")
        named = {"os": k - 1 + m, "ws": m, "is": n}[dataflow]
        return Stretch(max(span if waits else reading, MIN_PASS), (1 << span) - 1 if trace else 0, named)

    def reduction(m: int, n: int) -> Stretch:
        last = (run - 1) % fold.depth + 1
        leading = one_pass(m, n, fold.depth, False).times((run - last) // fold.depth)
        earlier_runs = leading.then(one_pass(m, n, last, False)).times(runs - 1)
        return earlier_runs.then(leading).then(one_pass(m, n, last, True))

    block = Stretch()
    for m, m_count in pieces(pixels, fold.pixels):
        row = Stretch()
        for n, n_count in pieces(filters, fold.filters):
            row = row.then(reduction(m, n).times(n_count))
        block = block.then(row.times(m_count))
    return block
