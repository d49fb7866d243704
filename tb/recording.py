"""A bounded recording of one layer: what each engine did throughout, and the fabric's first cycles."""

import gzip
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.generated import Generated

# The layer is cut into at most this many equal spans, a power of two long.
BINS = 512
# The counters summed in each span, in the order of recorder.cpp.
TRACKS = ("read_beats", "write_beats", "macs", "stall_control", "stall_load", "stall_store", "stall_drain")
WINDOW_CYCLES = 256
# The rows and columns, from the top left, that the window covers.
CORNER = 16
# The 32-bit words of a PE or a site in each cycle, and their flags from bit 0, as signal_taps.sv packs them.
WORDS = {
    "systolic": ("a", "b", "sum", "flags"),
    "mavec": ("west", "west_high", "north", "north_high", "multicast", "flags", "east", "east_high"),
}
FLAGS = {
    "systolic": {"valid": 1, "is_float": 1, "take_b": 1, "gated": 1},
    "mavec": {"multicast_opcode": 4, "is_float": 1, "multiplied": 1, "gated": 1},
}
# Below the PEs is a row for the systolic columns. Each word has a bit for each PE.
COLUMN_WORDS = ("first", "last")
_HEADER = ("cycles", "bin_cycles", "window_start")


def defines(hw: Generated) -> dict[str, int]:
    sizes = {"BINS": BINS, "WINDOW": WINDOW_CYCLES, "CORNER": CORNER, "WORDS": len(WORDS[hw.fabric])}
    return sizes | {hw.fabric.upper(): 1}


@dataclass(frozen=True)
class Recording:
    """Cycles count from the layer's start. The window opens when the fabric first gets something."""

    cycles: int
    bin_cycles: int
    tracks: dict[str, NDArray[np.uint64]]
    window_start: int
    # (cycles, rows + 1, columns, words)
    window_shape: tuple[int, ...]
    # Compressed, since a network has one for every layer.
    window_gzip: bytes

    @property
    def window(self) -> NDArray[np.uint32]:
        return np.frombuffer(gzip.decompress(self.window_gzip), "<u4").reshape(self.window_shape)


class Recorder:
    """The host's side of the file that the simulator maps."""

    def __init__(self, hw: Generated, file: IO[bytes]) -> None:
        self.file, self._rows, self._cols = file, min(hw.rows, CORNER), min(hw.cols, CORNER)
        slot = np.dtype(
            [
                *((name, "u8") for name in _HEADER),
                ("bins", "u8", (BINS, len(TRACKS))),
                ("window", "u4", (WINDOW_CYCLES, CORNER + 1, CORNER, len(WORDS[hw.fabric]))),
            ]
        )
        self._layout = np.dtype([("layers_ended", "u8"), ("slots", slot, 2)])
        file.truncate(self._layout.itemsize)

    def read(self) -> Recording | None:
        content = np.memmap(self.file, self._layout, "r")[0]
        if not (ended := int(content["layers_ended"])):
            return None
        layer = content["slots"][(ended - 1) % 2]
        cycles, bin_cycles, start = (int(layer[name]) for name in _HEADER)
        bins = np.array(layer["bins"][: -(-cycles // bin_cycles)])
        # A layer that never reaches the fabric opens no window.
        frames = layer["window"][: cycles - start if start else 0, [*range(self._rows), CORNER], : self._cols]
        packed = gzip.compress(frames.astype("<u4").tobytes(), compresslevel=1, mtime=0)
        return Recording(
            cycles, bin_cycles, dict(zip(TRACKS, bins.T, strict=True)), start, frames.shape, packed
        )
