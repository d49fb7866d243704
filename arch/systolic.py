"""The description of a systolic array."""

from typing import Annotated, ClassVar, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from gridfold.arch.formats import INTEGER_BITS, SUM_BYTES
from gridfold.arch.shell import DATAFLOWS, Dataflow, Flow, Shell, ceil_pow2

Side = Annotated[int, Meta(ge=1, le=128)]


class Systolic(Shell, frozen=True, kw_only=True):
    """Left out, `dataflows` is all that the formats allow."""

    flow_key: ClassVar[str] = "dataflow"

    fabric: Literal["systolic"] = "systolic"
    rows: Side
    cols: Side
    dataflows: Annotated[tuple[Dataflow, ...], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.has_floats and "os" in (self.dataflows or ()):
            raise ValueError(
                "a build with floats has no os dataflow: its adder cannot feed itself every cycle"
            )
        if self.flows == ("dw",):
            raise ValueError("dataflows needs os, ws or is: dw runs only depthwise layers")

    @property
    def name(self) -> str:
        return f"systolic-{self.rows}x{self.cols}"

    @property
    def flows(self) -> tuple[Flow, ...]:
        return tuple(flow for flow in DATAFLOWS[self.has_floats :] if flow in (self.dataflows or DATAFLOWS))

    @property
    def structure(self) -> Self:
        return replace(super().structure, dataflows=self.flows)

    @property
    def os_chunk(self) -> int:
        """How much of the reduction one output-stationary pass takes."""
        return max(self.rows, self.min_pass)

    @property
    def depthwise_taps(self) -> int:
        """The rows that can take their input from the column."""
        return min(self.rows, 8)

    @property
    def vector_lanes(self) -> int:
        return max(self.os_chunk if "os" in self.flows else self.rows, self.cols)

    @property
    def sum_lanes(self) -> int:
        return self.cols

    @property
    def column_sum_bits(self) -> int:
        """An integer sum that moves down a column has only a product from each row."""
        return (
            32
            if self.has_floats or "os" in self.flows
            else 2 * INTEGER_BITS - 1 + (self.rows - 1).bit_length()
        )

    @property
    def chains(self) -> int:
        """A pipelined adder feeds the PE this many rows down, so a column has this many interleaved sums."""
        return min(self.add_latency, self.rows)

    def fabric_latency(self, flow: Flow) -> int:
        column = self.multiply_latency + self.chains * self.add_latency + 1
        return self.cols + column + (0 if flow == "os" else self.rows - 1)


def systolic_preset(rows: int, cols: int) -> dict[str, object]:
    """The keys of `systolic-RxC`. Its accumulator grows, if need be, to hold two folds."""
    two_folds_kib = ceil_pow2(2 * SUM_BYTES * max(rows, cols) * cols) // 1024
    return {"fabric": "systolic", "rows": rows, "cols": cols, "accumulator_kib": max(64, two_folds_kib)}


# For an ECP5-85F: the array and the post-ops take 152 of its 156 multipliers.
ULX3S: dict[str, object] = {
    "rows": 16,
    "cols": 8,
    "dataflows": ["ws", "dw"],
    "scratchpad_kib": 64,
    "scratchpad_banks": 4,
    "accumulator_kib": 32,
    "bus_bits": 64,
    "post_lanes": 4,
    "memory_latency": 10,
}
