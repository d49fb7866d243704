"""The description of a generated systolic accelerator, and the sizes that follow from it."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gridfold.arch.timing import MIN_PASS

Dataflow = Literal["os", "ws", "is"]
DATAFLOWS: tuple[Dataflow, ...] = ("os", "ws", "is")

Side = Annotated[int, Meta(ge=1, le=128)]
Kib = Annotated[int, Meta(ge=1, le=16384)]
Picojoules = Annotated[float, Meta(ge=0, le=1e9)]

SCRATCHPAD_BANKS = 8
MAX_LATENCY = 1000
_SPARE_READS = 8


def ceil_pow2(value: int) -> int:
    return 1 << (value - 1).bit_length()


def ram_pj(ram_bytes: int) -> float:
    """Energy per byte, on power laws through Horowitz's 10, 20 and 100 pJ for 64 bits of 8, 32 and 1024 KB."""
    kib = ram_bytes / 1024
    exponent = 0.5 if kib <= 32 else math.log(100 / 20, 1024 / 32)
    return round(20 / 8 * (kib / 32) ** exponent, 3)


class Systolic(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A systolic array in its shell. Energies are per byte; a buffer's default follows the size of its RAMs."""

    fabric: Literal["systolic"] = "systolic"
    rows: Side
    cols: Side
    dtype: Literal["int8"] = "int8"
    dataflows: Annotated[tuple[Dataflow, ...], Meta(min_length=1)] = DATAFLOWS
    scratchpad_kib: Kib = 256
    accumulator_kib: Kib = 64
    bus_bits: Literal[32, 64, 128, 256, 512, 1024] = 128
    memory_latency: Annotated[int, Meta(ge=1, le=MAX_LATENCY)] = 32
    mac_pj: Picojoules = 0.3
    dram_pj: Picojoules = 162.5
    scratchpad_pj: Picojoules | None = None
    accumulator_pj: Picojoules | None = None
    register_pj: Picojoules = 0.03

    def __post_init__(self) -> None:
        least = {
            "scratchpad_kib": SCRATCHPAD_BANKS * 4 * self.word_bytes,
            "accumulator_kib": 2 * 2 * 4 * self.accumulator_lanes,
        }
        for key, size in least.items():
            if getattr(self, key) * 1024 < size:
                raise ValueError(f"{key} must be at least {size // 1024} for this array and bus")

    @property
    def name(self) -> str:
        return f"systolic-{self.rows}x{self.cols}"

    @property
    def structure(self) -> "Systolic":
        """The same hardware without the keys that leave its Verilog unchanged."""
        return Systolic(
            rows=self.rows,
            cols=self.cols,
            dtype=self.dtype,
            dataflows=tuple(flow for flow in DATAFLOWS if flow in self.dataflows),
            scratchpad_kib=self.scratchpad_kib,
            accumulator_kib=self.accumulator_kib,
            bus_bits=self.bus_bits,
            memory_latency=min(self.reads_in_flight - _SPARE_READS, MAX_LATENCY),
        )

    @property
    def pes(self) -> int:
        return self.rows * self.cols

    @property
    def bus_bytes(self) -> int:
        return self.bus_bits // 8

    @property
    def reads_in_flight(self) -> int:
        """Enough one-beat bursts to cover the memory's latency."""
        return max(64, ceil_pow2(self.memory_latency + _SPARE_READS))

    @property
    def os_chunk(self) -> int:
        """How much of the reduction one output-stationary pass takes."""
        return max(self.rows, MIN_PASS)

    @property
    def vector_bytes(self) -> int:
        """The longest operand vector that the array takes in a cycle."""
        return max(self.os_chunk, self.cols)

    @property
    def word_bytes(self) -> int:
        """The width of a scratchpad word."""
        return max(ceil_pow2(self.vector_bytes), self.bus_bytes)

    @property
    def scratchpad_bytes(self) -> int:
        return self.scratchpad_kib * 1024

    @property
    def bank_bytes(self) -> int:
        """The unit in which a mapping splits the scratchpad. The last bank may be shorter."""
        return ceil_pow2(self.scratchpad_bytes) // SCRATCHPAD_BANKS

    @property
    def banks(self) -> int:
        return -(-self.scratchpad_bytes // self.bank_bytes)

    @property
    def accumulator_lanes(self) -> int:
        return max(ceil_pow2(self.cols), self.bus_bytes // 4, 2)

    @property
    def accumulator_half_rows(self) -> int:
        """The depth of each of the accumulator's two halves."""
        return self.accumulator_kib * 256 // self.accumulator_lanes // 2

    @property
    def accumulator_words(self) -> int:
        return 2 * self.accumulator_half_rows * self.accumulator_lanes


def systolic_preset(rows: int, cols: int) -> dict[str, object]:
    """The keys of `systolic-RxC`. Its accumulator grows, if need be, to hold two folds."""
    two_folds_kib = ceil_pow2(2 * 4 * max(rows, cols) * cols) // 1024
    return {"fabric": "systolic", "rows": rows, "cols": cols, "accumulator_kib": max(64, two_folds_kib)}
