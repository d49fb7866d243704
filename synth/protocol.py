"""What the host and the board's serial bridge agree on.

A frame is 32-bit little-endian words and then their CRC-32, between two `FLAG` bytes, with the byte
stuffing of RFC 1662. A request is a header, an address and, if it writes, the data. The reply is that
header again and, if it reads, the data. A damaged request gets no reply, and the host sends it again.
"""

from enum import IntEnum

BAUD = 3_000_000
FLAG, ESCAPE, ESCAPE_XOR = 0x7E, 0x7D, 0x20
# The bridge holds a whole request, and acts only once its CRC has matched.
FRAME_WORDS = 512
MOST_WORDS = FRAME_WORDS - 3
# From bit 0. A write that repeats the `sequence` of the request before is answered, but not done again.
HEADER_BITS = {"sequence": 16, "words": 12, "writes": 1, "space": 3}
VERSION = int.from_bytes(b"GFB1", "big")


class Space(IntEnum):
    MEMORY = 0
    ACCELERATOR = 1
    BOARD = 2


class BoardRegister(IntEnum):
    """A write to any of them resets the accelerator, and leaves the memory's contents."""

    VERSION = 0x00
    MEMORY_BYTES = 0x04
    MEMORY_LATENCY = 0x08
    CLOCK_HZ = 0x0C
    CYCLES = 0x10
    INTERRUPT = 0x14
