"""The description of a MAVeC tile array: filters on its rows, and the reduction along them."""

from functools import cached_property
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from gridfold.arch import timing
from gridfold.arch.formats import Dtype
from gridfold.arch.messages import FIELD_BITS
from gridfold.arch.shell import FEEDS, Flow, Picojoules, Shell, ram_pj

# Sites along a side of each level.
SITE_M, TILE, QUAD, CORE = 4, 16, 256, 512
# The latency of a memory that holds messages back by nothing more.
HOLD = timing.RAM_READ + 1
MESSAGE_BITS = sum(FIELD_BITS.values())
# A multicast is for every site of its column, so it is stored without its routing fields.
MULTICAST_BITS = FIELD_BITS["opcode"] + FIELD_BITS["value"]
# The most kernel rows in a stacked fold.
MOST_STACKED = 8

Side = Annotated[int, Meta(ge=SITE_M, le=CORE, multiple_of=SITE_M)]


class Mavec(Shell, frozen=True, kw_only=True):
    flow_key: ClassVar[str] = "layout"

    fabric: Literal["mavec"] = "mavec"
    rows: Side
    cols: Side
    dtype: Dtype = "fp32"
    tile_pj: Picojoules | None = None
    site_m_pj: Picojoules | None = None

    @property
    def name(self) -> str:
        return f"mavec-{self.rows}x{self.cols}"

    @property
    def flows(self) -> tuple[Flow, ...]:
        return ("packed", *FEEDS, "reserved")

    @property
    def vector_lanes(self) -> int:
        return self.cols

    @property
    def sum_lanes(self) -> int:
        return self.rows

    @property
    def _saves_post_lanes(self) -> bool:
        """Beside a whole Tile, lanes that keep pace with the bus are small."""
        return self.has_floats and self.pes < TILE**2

    @property
    def hop(self) -> int:
        """Cycles from one site to the next on its right, whether it executes a message or passes it on."""
        return 1 + self.add_latency

    def skew(self, col: int) -> int:
        """How long a sum takes from column 0 to `col`. Each SiteM on the way registers what enters it."""
        return self.hop * col + col // SITE_M

    @property
    def lead(self) -> int:
        """How far a fold's programs run ahead of its data: one a row, and the last hops down its SiteM."""
        return self.rows + SITE_M - 1

    @cached_property
    def min_pass(self) -> int:
        """A fold's programs must not arrive before the fold ahead of it has been committed."""
        return self.lead + self.multiply_latency

    @property
    def shift_taps(self) -> int:
        """The most kernel columns in a block that shifts."""
        return min(self.cols, TILE)

    @property
    def shift_columns(self) -> int:
        """A fold that starts within a channel needs that channel's newer taps too."""
        return self.cols + self.shift_taps - 1

    @property
    def setup_cycles(self) -> int:
        """Each column works out its place in a fold from its neighbour's, mostly during the first load."""
        return max(self.shift_columns - timing.FETCHED_TO_FABRIC, 0)

    @property
    def to_first_site(self) -> int:
        """From the scratchpad's answer to the multicast at column 0: the port, then three memories."""
        return 2 + self.lead + 3 * HOLD

    def fabric_latency(self, flow: Flow) -> int:
        crossing = self.skew(self.cols) - 1 + (flow == "reserved")
        return self.to_first_site + self.multiply_latency + crossing + timing.SUM_LAG

    @property
    def tile_rows(self) -> int:
        return -(-self.rows // TILE)

    def _fabric_byte_pj(self) -> dict[str, tuple[float, float]]:
        column_bytes = (MESSAGE_BITS + MULTICAST_BITS) / 8
        tile, site_m = (
            ram_pj(SITE_M * column_bytes * TILE * self.hop),
            ram_pj(column_bytes * SITE_M * self.hop),
        )
        return {
            "tile": (tile if self.tile_pj is None else self.tile_pj, 0),
            "site_m": (site_m if self.site_m_pj is None else self.site_m_pj, 0),
        }

    @property
    def fabric_kib(self) -> int:
        """What the column ports, the Tiles' buffers and the SiteMs' memories hold."""
        words = 0
        for col in range(self.cols):
            for copies, skew in (
                (1, col - col % TILE),
                (self.tile_rows, col % TILE - col % SITE_M),
                (self.rows // SITE_M, col % SITE_M),
            ):
                words += copies * (3 + self.skew(skew))
        bits = words * (MESSAGE_BITS + MULTICAST_BITS) + self.cols * self.lead * MULTICAST_BITS
        return -(-bits // 8192)


def mavec_preset(rows: int, cols: int) -> dict[str, object]:
    """The keys of `mavec-RxC`. The scratchpad takes what the accumulator and the fabric leave of the chip."""
    side = max(rows, cols)
    total_kib, bus_bits = (256, 256) if side <= 16 else (1024, 512) if side <= 32 else (4096, 1024)
    keys: dict[str, object] = {"fabric": "mavec", "rows": rows, "cols": cols, "bus_bits": bus_bits}
    if side == SITE_M:  # Fewer banks take smaller multiplexers, with which it fits an ECP5.
        keys["scratchpad_banks"] = 4
    if side > CORE or not rows * cols:
        return keys
    accumulator_kib = total_kib // 4
    left = total_kib - accumulator_kib - Mavec(rows=rows, cols=cols).fabric_kib
    return keys | {"accumulator_kib": accumulator_kib, "scratchpad_kib": max(left, total_kib // 2)}
