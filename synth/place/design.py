"""nextpnr's packed netlist, as the pieces that move and the connections between them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from gridfold.synth.netlist import pins
from gridfold.synth.place.chip import SLOTS

LUT, FLIP_FLOP, RAM_WRITER = "TRELLIS_COMB", "TRELLIS_FF", "TRELLIS_RAMW"
# Pins with a wire of their own, from the cell next to them.
_DEDICATED = re.compile(r"FCI|F1|DI|WD|WAD\d")
_CLOCKS = re.compile(r"CLK.*|WCK")
# A LUT RAM fills a tile's first three slices, the third with its writer.
_RAM_PART = re.compile(r"(.*)\$(?:DPRAM_COMB(\d)|RAMW_BLOCK(\d)|RAMW_SLICE)")
RAM_WRITER_SLOT = 4


def pair_multiplexers(module: dict[str, Any]) -> None:
    """Gives a flip-flop the direct wire from its multiplexer. nextpnr does so only for a LUT."""
    cells = module["cells"].values()
    unpaired = {net for cell in cells for net in cell["connections"].get("OFX", ())}
    for cell in cells:
        wired = cell["connections"]
        if cell["type"] == FLIP_FLOP and unpaired.intersection(wired.get("M", ())):
            unpaired.remove(wired["M"][0])
            wired["DI"], cell["port_directions"]["DI"], cell["parameters"]["SD"] = wired["M"], "input", "1 "
            del wired["M"], cell["port_directions"]["M"]


class Design:
    """A piece is cells that must keep their places beside each other: a LUT with its flip-flop, two LUTs with
    their multiplexer, a LUT RAM or a carry chain. Cell n lies `slot[n]` LUTs to the right of its `piece[n]`.

    Each connection runs from a `source` cell, by a `net`, to a `port` of a `sink`.
    """

    def __init__(self, module: dict[str, Any]) -> None:
        self.names: list[str] = list(module["cells"])
        self.cells: list[dict[str, Any]] = list(module["cells"].values())
        constants = {
            net["bits"][0] for name, net in module["netnames"].items() if name.startswith("$PACKER_")
        }
        drivers = {net: index for index, cell in enumerate(self.cells) for _, _, net in pins(cell, "output")}
        connections = [
            (drivers[net], net, index, port)
            for index, cell in enumerate(self.cells)
            for port, _, net in pins(cell, "input")
            if net in drivers and (net not in constants or port == "DI") and not _CLOCKS.fullmatch(port)
        ]
        *columns, self.port = zip(*connections, strict=True)
        self.source, self.net, self.sink = map(np.array, columns)
        self.is_routed = np.array([not _DEDICATED.fullmatch(port) for port in self.port])

        heads, slots = zip(*self._anchors(connections), strict=True)
        self.head, self.piece = np.unique(heads, return_inverse=True)
        self.slot = np.array(slots)
        self.kind = np.array([cell["type"] for cell in self.cells])

    def _anchors(self, connections: list[tuple[int, int, int, str]]) -> Iterator[tuple[int, int]]:
        """For each cell, the first of its piece and the slots between them."""
        follows: dict[int, tuple[int, int]] = {}
        for source, _, sink, port in connections:
            if port in ("FCI", "DI"):
                follows[sink] = source, port == "FCI"
            elif port == "F1":
                follows[source] = sink, 1
        numbers = {name: index for index, name in enumerate(self.names)}
        for index, name in enumerate(self.names):
            if (part := _RAM_PART.fullmatch(name)) and part[2] != "0":
                slot = int(part[2]) if part[2] else RAM_WRITER_SLOT + int(part[3] or 0)
                follows[index] = numbers[f"{part[1]}$DPRAM_COMB0"], slot
        for head in range(len(self.cells)):
            slot = 0
            while head in follows:
                head, step = follows[head]
                slot += step
            yield head, slot

    def cell_places(self, places: np.ndarray) -> np.ndarray:
        """From the x and the y of each piece, those of each cell."""
        found = places[:, self.piece]
        found[0] += self.slot // SLOTS
        return found
