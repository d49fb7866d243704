"""The AXI4-Lite register map, and the counters in it."""

from enum import IntEnum, IntFlag

ADDRESS_BITS = 12
IDENTITY = int.from_bytes(b"GFLD", "big")


class Register(IntEnum):
    IDENTITY = 0x00
    START = 0x04
    STATUS = 0x08
    INTERRUPT_ENABLE = 0x0C
    DESCRIPTOR_ADDRESS = 0x10
    DESCRIPTOR_COUNT = 0x14
    WAITING = 0x18


class Status(IntFlag):
    BUSY = 1
    DONE = 2
    READ_ERROR = 4
    WRITE_ERROR = 8
    FABRIC_ERROR = 16


# The bits of WAITING, from bit 0: which engine waits for what.
WAITS = {
    "fetch": "the fetch waits for its descriptor",
    "ring": "the sequencer waits for the feeder to free a scratchpad slot",
    "read_address": "the loader waits for ARREADY",
    "read_data": "the loader waits for read data",
    "operands": "the feeder waits for the loader to deliver operands",
    "accumulator": "the feeder waits for the store to free the accumulator",
    "sums": "the store waits for sums from the array",
    "write_address": "the store waits for AWREADY",
    "write_data": "the store waits for WREADY",
    "write_response": "the store waits for a write response",
}

# Cycles in which the feeder is idle, by cause.
STALLS = ("control", "load", "store", "drain")
BUS_BEATS = ("read", "write")
# (level, tensor, kind), counted in elements. Any other combination never happens.
ACCESSES = (
    ("dram", "a", "reads"),
    ("dram", "b", "reads"),
    ("dram", "c", "updates"),
    ("sram", "a", "reads"),
    ("sram", "a", "fills"),
    ("sram", "b", "reads"),
    ("sram", "b", "fills"),
    ("sram", "c", "reads"),
    ("sram", "c", "updates"),
    *(
        (level, tensor, kind)
        for level in ("tile", "site_m")
        for tensor in "ab"
        for kind in ("reads", "fills")
    ),
    ("rf", "a", "reads"),
    ("rf", "a", "fills"),
    ("rf", "b", "reads"),
    ("rf", "b", "fills"),
    ("rf", "c", "reads"),
    ("rf", "c", "updates"),
)
COUNTERS = (
    "cycles",
    "compute_cycles",
    "macs",
    "gated_macs",
    *(f"stall_{cause}" for cause in STALLS),
    *(f"{direction}_beats" for direction in BUS_BEATS),
    *("_".join(access) for access in ACCESSES),
)
COUNTER_BITS = 48
# Each counter is two registers, low word first.
COUNTER_OFFSETS = {name: 0x100 + 8 * index for index, name in enumerate(COUNTERS)}
