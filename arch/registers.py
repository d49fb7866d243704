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
    BUILD = 0x1C
    WINDOW_BASE = 0x20
    WINDOW_LAST = 0x24
    ABORT = 0x28


REGISTER_DOCS = {
    Register.IDENTITY: f"Reads {IDENTITY:#x}",
    Register.START: "Writing 1 clears the status and the counters, and runs the list",
    Register.STATUS: "The status bits. Writing 1 clears a bit, other than BUSY.",
    Register.INTERRUPT_ENABLE: "Which of DONE and LAYER_DONE, at their places in STATUS, raise the interrupt",
    Register.DESCRIPTOR_ADDRESS: "The list's offset in the window, a multiple of 128",
    Register.DESCRIPTOR_COUNT: "The descriptors in the list",
    Register.WAITING: "A bit for each thing that an engine is waiting for, or was at a fault",
    Register.BUILD: "Reads a checksum of the description that the hardware was built from",
    Register.WINDOW_BASE: "The bus address of the window, which all other addresses count from. A multiple "
    "of 4096; 0 after a reset. It cannot be written while busy.",
    Register.WINDOW_LAST: "The offset of the window's last byte, whose low 12 bits are taken as ones. "
    "All ones after a reset. It cannot be written while busy.",
    Register.ABORT: "Writing 1 ends the running list",
}
PAGE_BITS = 12


class Status(IntFlag):
    BUSY = 1 << 0
    DONE = 1 << 1
    LAYER_DONE = 1 << 2
    START_IGNORED = 1 << 3
    READ_ERROR = 1 << 4
    WRITE_ERROR = 1 << 5
    FABRIC_ERROR = 1 << 6
    OUTSIDE_WINDOW = 1 << 7
    BAD_DESCRIPTOR = 1 << 8
    STALLED = 1 << 9
    ABORTED = 1 << 10


# Each ends the list early, with DONE.
FAULTS = {
    Status.READ_ERROR: "the memory answered a read with an error",
    Status.WRITE_ERROR: "the memory answered a write with an error",
    Status.FABRIC_ERROR: "a message in the fabric was malformed, collided with another or left the array",
    Status.OUTSIDE_WINDOW: "an address lay outside the window",
    Status.BAD_DESCRIPTOR: "a descriptor was misaligned, damaged or made for another build",
    Status.STALLED: "the engines waited for each other, with nothing owed by the bus",
    Status.ABORTED: "the host aborted the list",
}
STATUS_DOCS = {
    Status.BUSY: "a list is running",
    Status.DONE: "the list has ended, and the bus is quiet",
    Status.LAYER_DONE: "a layer other than the last has ended. If its interrupt is enabled, the next layer "
    "runs but does not end until this bit is cleared.",
    Status.START_IGNORED: "START was written while busy, which changed nothing else",
    **FAULTS,
}


# The bits of WAITING, from bit 0: which engine waits for what.
WAITS = {
    "fetch": "the fetch waits for its descriptor",
    "ring": "the sequencer waits for the feeder to free a scratchpad slot",
    "read_address": "the loader waits for ARREADY",
    "read_data": "the loader waits for read data",
    "operands": "the feeder waits for the loader to deliver operands",
    "accumulator": "the feeder waits for the store to free the accumulator",
    "sums": "the store waits for sums from the array",
    "side": "the store waits for parameters or a residual",
    "write_address": "the store waits for AWREADY",
    "write_data": "the store waits for WREADY",
    "write_response": "the store waits for a write response",
    "host": "the list waits for LAYER_DONE to be cleared",
}

# Cycles in which the feeder is idle, by cause.
STALLS = ("control", "load", "store", "drain")
BUS_BEATS = ("read", "write")
# (level, tensor, kind), counted in elements. Any other combination never happens.
ACCESSES = (
    ("dram", "a", "reads"),
    ("dram", "b", "reads"),
    ("dram", "c", "reads"),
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
# Each counter is two registers, low word first. They show the list's totals up to the last layer that ended.
COUNTER_OFFSETS = {name: 0x100 + 8 * index for index, name in enumerate(COUNTERS)}
