"""An FPGA board on a serial port, as a `Device`."""

import logging
import struct
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np
import serial
from numpy.typing import NDArray

from gridfold.synth.protocol import (
    BAUD,
    ESCAPE,
    ESCAPE_XOR,
    FLAG,
    HEADER_BITS,
    MOST_WORDS,
    VERSION,
    BoardRegister,
    Space,
)
from gridfold.workload.errors import CheckError, GridfoldError, InputError

log = logging.getLogger(__name__)

# How long one request is tried for.
PATIENCE_SECONDS = 20.0
GREETING_SECONDS = 3.0
# A reply is awaited for a few times as long as recent ones took for their size, within these limits.
RETRY_SECONDS = (0.05, 4.0)
_OVERHEAD_WORDS = 16
_FLAG = bytes([FLAG])
_ESCAPES = [(bytes([byte]), bytes([ESCAPE, byte ^ ESCAPE_XOR])) for byte in (ESCAPE, FLAG)]


def frame(body: bytes) -> bytes:
    body += struct.pack("<I", zlib.crc32(body))
    for plain, escaped in _ESCAPES:
        body = body.replace(plain, escaped)
    return _FLAG + body + _FLAG


def unframe(stuffed: bytes) -> bytes | None:
    """The body of what lay between two flags, or None if it is damaged."""
    for plain, escaped in reversed(_ESCAPES):
        stuffed = stuffed.replace(escaped, plain)
    body = stuffed[:-4]
    return body if stuffed[-4:] == struct.pack("<I", zlib.crc32(body)) else None


class _NoReplyError(CheckError):
    pass


class Link:
    """Reads and writes words, sending each request until its reply arrives whole."""

    def __init__(self, port: serial.Serial) -> None:
        self.port, self.patience = port, GREETING_SECONDS
        self.retries = 0
        self._sequence, self._heard = 0, b""
        self._most_words, self._word_seconds = MOST_WORDS, 0.005

    def read(self, space: Space, address: int, size: int) -> bytes:
        return b"".join(self._transfer(space, address, size, None))

    def write(self, space: Space, address: int, data: bytes) -> None:
        list(self._transfer(space, address, len(data), data))

    def _transfer(self, space: Space, address: int, size: int, data: bytes | None) -> Iterator[bytes]:
        """Frames get shorter while they are lost, so that a noisy line is only slower."""
        done, deadline = 0, time.monotonic() + self.patience
        while done < size:
            words = min(self._most_words, (size - done) // 4)
            # A register's write may not happen twice, so it keeps its sequence number while it is tried.
            fields = {"sequence": self._sequence, "words": words, "writes": data is not None, "space": space}
            header = 0
            for name, bits in reversed(HEADER_BITS.items()):
                header = header << bits | fields[name] % 2**bits
            request = struct.pack("<II", header, address + done) + (data or b"")[done : done + 4 * words]
            reply = self._exchange(request, words + _OVERHEAD_WORDS)
            if reply is not None or words > 1:
                self._sequence += 1
            if reply is not None:
                yield reply
                done, deadline = done + 4 * words, time.monotonic() + self.patience
                self._most_words = min(self._most_words + 1 + words // 4, MOST_WORDS)
            elif time.monotonic() > deadline:
                raise _NoReplyError(f"{self.port.name} gave no intact reply for {self.patience:g} s")
            else:
                self.retries += 1
                self._most_words = max(self._most_words // 2, 1)

    def _exchange(self, request: bytes, words: int) -> bytes | None:
        start = time.monotonic()
        wait = min(RETRY_SECONDS[0] + 3 * words * self._word_seconds, RETRY_SECONDS[1])
        try:
            self.port.write(frame(request))
            while time.monotonic() < start + wait:
                *whole, self._heard = (self._heard + self.port.read(self.port.in_waiting or 1)).split(_FLAG)
                for body in map(unframe, whole):
                    # Anything else is damaged, or a late reply to an earlier request.
                    if body and body[:4] == request[:4]:
                        self._word_seconds = max((time.monotonic() - start) / words, self._word_seconds / 2)
                        return body[4:]
        except OSError as error:
            raise GridfoldError(f"lost the board on {self.port.name}: {error}") from error
        self._word_seconds = min(1.5 * self._word_seconds, RETRY_SECONDS[1])
        return None


class SerialDevice:
    """Opens the port, and resets the accelerator in case an earlier run was cut short."""

    def __init__(self, port: str) -> None:
        try:
            line = serial.Serial(
                port, BAUD, timeout=RETRY_SECONDS[0] / 2, write_timeout=PATIENCE_SECONDS, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot open the serial port {port}: {error}") from error
        self.link = Link(line)
        try:
            self._greet(port)
        except BaseException:
            line.close()
            raise

    def _greet(self, port: str) -> None:
        try:
            board = self._board_registers()
        except _NoReplyError:
            raise InputError(
                f"no gridfold board answers on {port}; load one with `gridfold synth --program`"
            ) from None
        if board[BoardRegister.VERSION] != VERSION:
            raise InputError(f"the bitstream on {port} is from another version of gridfold")
        self.memory_bytes = board[BoardRegister.MEMORY_BYTES]
        self.memory_latency = board[BoardRegister.MEMORY_LATENCY]
        self.clock_hz = board[BoardRegister.CLOCK_HZ]
        self.link.patience = PATIENCE_SECONDS
        self.link.write(Space.BOARD, 0, bytes(4))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.link.port.is_open and self.link.retries:
            log.warning(f"{self.link.retries:,} frames on {self.link.port.name} had to be sent again")
        self.link.port.close()

    def write_registers(self, writes: Sequence[tuple[int, int]]) -> None:
        for offset, value in writes:
            self.link.write(Space.ACCELERATOR, offset, struct.pack("<I", value))

    def read_registers(self, offsets: Sequence[int]) -> list[int]:
        """A read changes nothing, so all that lies between the offsets is read with them."""
        if not offsets:
            return []
        first = min(offsets)
        words = np.frombuffer(self.link.read(Space.ACCELERATOR, first, max(offsets) + 4 - first), "<u4")
        return [int(words[(offset - first) // 4]) for offset in offsets]

    def write_memory(self, address: int, data: NDArray[np.uint8]) -> None:
        end = address + data.size
        self._check_range(address, data.size)
        before = self.read_memory(address - address % 4, address % 4)
        after = self.read_memory(end, -end % 4)
        self.link.write(
            Space.MEMORY, address - before.size, before.tobytes() + data.tobytes() + after.tobytes()
        )

    def read_memory(self, address: int, size: int) -> NDArray[np.uint8]:
        self._check_range(address, size)
        skipped = address % 4
        whole_words = size and -(-(skipped + size) // 4) * 4
        found = np.frombuffer(self.link.read(Space.MEMORY, address - skipped, whole_words), np.uint8)
        return found[skipped : skipped + size].copy()

    def wait_for_interrupt(self, max_cycles: int, progress: Callable[[int], None] | None = None) -> bool:
        """Counts the board's own cycles, however slow its clock or its line."""
        waited, before = 0, None
        while True:
            board = self._board_registers()
            if board[BoardRegister.INTERRUPT]:
                return True
            now = board[BoardRegister.CYCLES]
            waited, before = waited + (0 if before is None else (now - before) % 2**32), now
            if progress:
                progress(min(waited, max_cycles))
            if waited >= max_cycles:
                return False

    def _board_registers(self) -> dict[BoardRegister, int]:
        words = np.frombuffer(self.link.read(Space.BOARD, 0, 4 * len(BoardRegister)), "<u4")
        return dict(zip(BoardRegister, words.tolist(), strict=True))

    def _check_range(self, address: int, size: int) -> None:
        if not 0 <= address <= address + size <= self.memory_bytes:
            raise InputError(
                f"{size:,} bytes at {address:#x} lie outside the board's {self.memory_bytes:,} bytes"
            )
