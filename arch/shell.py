"""What the descriptions of all generated hardware share, and the sizes that follow from it."""

import math
import zlib
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct, json
from msgspec.structs import replace

from gridfold.arch import timing
from gridfold.arch.formats import FLOAT_ADD, FLOAT_MULTIPLY, FORMATS, INTEGER_BITS, SUM_BYTES, Dtype, Format
from gridfold.workload.errors import InputError

Dataflow = Literal["os", "ws", "is", "dw"]
Layout = Literal["packed", "reserved"]
# The packed layout's ways to take inputs, other than by the shift.
Feed = Literal["direct", "dw", "stacked", "stacked_dw"]
# How a layer meets the fabric: a systolic array's dataflow, or MAVeC's layout or feed.
Flow = Dataflow | Layout | Feed
DATAFLOWS: tuple[Dataflow, ...] = ("os", "ws", "is", "dw")
LAYOUTS: tuple[Layout, ...] = ("packed", "reserved")
FEEDS: tuple[Feed, ...] = ("direct", "dw", "stacked", "stacked_dw")
# Each filter reads a channel of its own.
DEPTHWISE: tuple[Flow, ...] = ("dw", "stacked_dw")
# Each kernel row of a block has array rows of its own.
STACKED: tuple[Flow, ...] = ("stacked", "stacked_dw")
# A descriptor names a flow by its place here.
FLOWS: tuple[Flow, ...] = (*DATAFLOWS, *LAYOUTS, "direct", *STACKED)

Kib = Annotated[int, Meta(ge=1, le=16384)]
Picojoules = Annotated[float, Meta(ge=0, le=1e9)]

MAX_LATENCY = 1000
_SPARE_READS = 8


def ceil_pow2(value: int) -> int:
    return 1 << (value - 1).bit_length()


def ram_pj(ram_bytes: float) -> float:
    """Energy per byte, on power laws through Horowitz's 10, 20 and 100 pJ a 64-bit word at 8, 32, 1024 KB."""
    kib = ram_bytes / 1024
    exponent = 0.5 if kib <= 32 else math.log(100 / 20, 1024 / 32)
    return round(20 / 8 * (kib / 32) ** exponent, 3)


class Shell(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """A fabric with its buffers and bus. The build holds `formats`, and layers run in `dtype`.

    Energies are per byte. Left out, they follow from the format and from the size of each RAM.
    """

    rows: int
    cols: int
    dtype: Dtype = "int8"
    formats: Annotated[tuple[Dtype, ...], Meta(min_length=1)] | None = None
    scratchpad_kib: Kib = 256
    scratchpad_banks: Literal[4, 8] = 8
    accumulator_kib: Kib = 64
    bus_bits: Literal[32, 64, 128, 256, 512, 1024] = 128
    memory_latency: Annotated[int, Meta(ge=1, le=MAX_LATENCY)] = 32
    post_lanes: Literal[1, 2, 4, 8, 16, 32, 64, 128] | None = None
    multiplier_stages: Annotated[int, Meta(ge=0, le=8)] = 0
    mac_pj: Picojoules | None = None
    dram_pj: Picojoules = 162.5
    scratchpad_pj: Picojoules | None = None
    accumulator_pj: Picojoules | None = None
    register_pj: Picojoules = 0.03

    def __post_init__(self) -> None:
        if self.formats and self.dtype not in self.formats:
            raise ValueError(f"dtype is {self.dtype}, which is not among formats ({', '.join(self.formats)})")
        if self.multiplier_stages and self.has_floats:
            raise ValueError("multiplier_stages is for the integer multiplier, in a build without floats")
        if self.slice_bytes > self.bus_bytes:
            most = self.bus_bytes // self.held_formats[-1].bytes
            raise ValueError(f"post_lanes must be at most {most}, the elements in a beat of this bus")
        least = {
            "scratchpad_kib": self.scratchpad_banks * 4 * self.word_bytes,
            "accumulator_kib": 2 * 2 * SUM_BYTES * self.accumulator_lanes,
        }
        for key, size in least.items():
            if getattr(self, key) * 1024 < size:
                raise ValueError(f"{key} must be at least {size // 1024} for this array and bus")

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def flows(self) -> tuple[Flow, ...]:
        """The dataflows or layouts that this build runs."""
        raise NotImplementedError

    @property
    def vector_lanes(self) -> int:
        """The most elements of an operand that the fabric takes in a cycle."""
        raise NotImplementedError

    @property
    def sum_lanes(self) -> int:
        """The most sums that the fabric gives in a cycle."""
        raise NotImplementedError

    def fabric_latency(self, flow: Flow) -> int:
        """From the scratchpad's answer to the sums that it leads to."""
        raise NotImplementedError

    @property
    def structure(self) -> Self:
        """The same hardware without the keys that leave its Verilog unchanged."""
        held = tuple(each.name for each in self.held_formats)
        energies = [key for key in self.__struct_fields__ if key.endswith("_pj")]
        keys: dict[str, Any] = dict.fromkeys(energies, 0.0) | {"dtype": held[0], "formats": held}
        keys["post_lanes"] = self.post_width
        return replace(self, **keys, memory_latency=min(self.reads_in_flight - _SPARE_READS, MAX_LATENCY))

    @property
    def identity(self) -> int:
        """Tells builds apart. The hardware shows it in a register, and checks each descriptor against it."""
        return zlib.crc32(json.encode(self.structure))

    def running(self, dtype: Dtype) -> Self:
        """The same build, for a layer in another of its formats."""
        held = tuple(each.name for each in self.held_formats)
        if dtype not in held:
            raise InputError(
                f"this {self.name} holds {', '.join(held)}, not {dtype}; see its keys dtype and formats"
            )
        return self if dtype == self.dtype else replace(self, dtype=dtype, formats=held)

    @cached_property
    def held_formats(self) -> tuple[Format, ...]:
        return tuple(each for name, each in FORMATS.items() if name in (self.formats or (self.dtype,)))

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def has_floats(self) -> bool:
        return self.held_formats[-1].is_float

    @property
    def operand_bits(self) -> int:
        """Floats of every format enter the fabric as FP32."""
        return 32 if self.has_floats else INTEGER_BITS

    @property
    def multiply_latency(self) -> int:
        return FLOAT_MULTIPLY if self.has_floats else timing.INTEGER_MULTIPLY + self.multiplier_stages

    @property
    def add_latency(self) -> int:
        return FLOAT_ADD if self.has_floats else 1

    @property
    def sum_turnaround(self) -> int:
        """The accumulator's read, add and write, after which the same sum can be added to again."""
        return timing.RAM_READ + self.add_latency + 1

    @cached_property
    def min_pass(self) -> int:
        """The shortest pass through the fabric."""
        return self.sum_turnaround

    @property
    def setup_cycles(self) -> int:
        """What the fabric needs between a descriptor's arrival and the layer's start."""
        return 0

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
    def vector_bytes(self) -> int:
        return self.vector_lanes * self.held_formats[-1].bytes

    @cached_property
    def word_bytes(self) -> int:
        """The width of a scratchpad word."""
        return max(ceil_pow2(self.vector_bytes), self.bus_bytes)

    @cached_property
    def scratchpad_bytes(self) -> int:
        return self.scratchpad_kib * 1024 // (2 * self.word_bytes) * (2 * self.word_bytes)

    @cached_property
    def bank_bytes(self) -> int:
        """The unit in which a mapping splits the scratchpad. The last bank may be shorter."""
        return ceil_pow2(self.scratchpad_bytes) // self.scratchpad_banks

    @property
    def banks(self) -> int:
        return -(-self.scratchpad_bytes // self.bank_bytes)

    @property
    def sum_adders(self) -> int:
        return max(ceil_pow2(self.sum_lanes), 2)

    @cached_property
    def accumulator_lanes(self) -> int:
        return max(self.sum_adders, self.drain_lanes)

    @property
    def drain_lanes(self) -> int:
        return max(self.bus_bytes // SUM_BYTES, self.post_width)

    @cached_property
    def post_width(self) -> int:
        """The sums that pass the post-ops in a cycle."""
        lanes, beat = ceil_pow2(self.sum_lanes), self.bus_bytes // self.held_formats[-1].bytes
        few = max(min(lanes // 4, beat // 2), 1)
        return self.post_lanes or (few if self._saves_post_lanes else min(lanes, beat))

    @property
    def _saves_post_lanes(self) -> bool:
        """Floats' lanes are large."""
        return self.has_floats

    @property
    def slice_bytes(self) -> int:
        return self.post_width * self.held_formats[-1].bytes

    @property
    def post_filters(self) -> int:
        """The most filters in a block with post-ops: their parameters wait in a small memory."""
        return max(256, ceil_pow2(self.sum_lanes))

    @property
    def accumulator_half_rows(self) -> int:
        """The depth of each of the accumulator's two halves."""
        return self.accumulator_kib * 1024 // SUM_BYTES // self.accumulator_lanes // 2

    @cached_property
    def accumulator_words(self) -> int:
        return 2 * self.accumulator_half_rows * self.accumulator_lanes

    @property
    def byte_pj(self) -> dict[str, tuple[float, float]]:
        """For each level, outermost first, the energy of a byte of an operand and of a sum."""
        # An access enables one RAM: half a scratchpad bank, or one lane of half the accumulator.
        scratchpad, accumulator = ram_pj(self.bank_bytes / 2), ram_pj(self.accumulator_half_rows * SUM_BYTES)
        return {
            "dram": (self.dram_pj, self.dram_pj),
            "sram": (
                scratchpad if self.scratchpad_pj is None else self.scratchpad_pj,
                accumulator if self.accumulator_pj is None else self.accumulator_pj,
            ),
            **self._fabric_byte_pj(),
            "rf": (self.register_pj, self.register_pj),
        }

    def _fabric_byte_pj(self) -> dict[str, tuple[float, float]]:
        return {}
