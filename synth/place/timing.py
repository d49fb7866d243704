"""Static timing of a placement, and the pull that it asks of each connection."""

from itertools import pairwise

import numpy as np

from gridfold.synth.netlist import pins
from gridfold.synth.place.design import FLIP_FLOP, LUT, Design

# Nanoseconds, at the slowest speed grade.
_CLOCK_TO_OUTPUT = {FLIP_FLOP: 0.53, "MULT18X18D": 0.74, "DP16KD": 5.83}
_SETUP = {"LSR": 0.42, "DI": 0.0, "M": 0.0, "CE": 0.0}
_OTHER_SETUP = 0.25
# Through a LUT's cell, to each output: from the inputs of the LUT, and from those listed.
_THROUGH = {
    "F": (0.24, {"FCI": 0.45, "M": None, "F1": None}),
    "FCO": (0.45, {"FCI": 0.036}),
    "OFX": (0.40, {"M": 0.26, "F1": 0.16}),
}
# A wire's delay at these distances in tiles.
_WIRE = ((0, 1, 6, 250), (0.45, 0.8, 1.35, 18.0))
# What each doubling of a net's sinks adds to that.
_FAN_OUT = 0.04


class Timing:
    """Arcs run from a net, over one connection and through its cell, to a net or to a register."""

    def __init__(self, design: Design, period: float) -> None:
        self.design, self.period = design, period
        self.slowness = design.is_routed * (1 + _FAN_OUT * np.log2(np.bincount(design.net)[design.net]))
        self.register = int(design.net.max()) + 1
        outputs = [
            [(port, net) for port, _, net in pins(cell, "output") if net < self.register]
            for cell in design.cells
        ]
        arcs = []
        for index, (sink, port) in enumerate(zip(design.sink.tolist(), design.port, strict=True)):
            if design.cells[sink]["type"] != LUT or port.startswith("W"):
                arcs.append((index, self.register, _SETUP.get(port, _OTHER_SETUP)))
                continue
            for output, net in outputs[sink]:
                usual, special = _THROUGH[output]
                if delay := special.get(port, usual):
                    arcs.append((index, net, delay))
        connection, end, delay = map(np.array, zip(*arcs, strict=True))
        start = design.net[connection]
        self.launch = np.zeros(self.register + 1)
        self.launch[design.net] = [_CLOCK_TO_OUTPUT.get(kind, 0) for kind in design.kind[design.source]]

        depth = np.zeros(self.register + 1, int)
        while (depth[end] <= depth[start]).any():
            np.maximum.at(depth, end, depth[start] + 1)
        order = np.argsort(depth[start], kind="stable")
        self.connection, self.start, self.end, self.delay = (
            each[order] for each in (connection, start, end, delay)
        )
        edges = np.searchsorted(depth[self.start], range(depth.max() + 1))
        self.levels = [slice(*pair) for pair in pairwise(edges)]

    def longest_paths(self, places: np.ndarray) -> np.ndarray:
        """For each connection, the longest path that takes it, in periods."""
        design = self.design
        cells = design.cell_places(places)
        distance = np.abs(cells[:, design.source] - cells[:, design.sink]).sum(axis=0)
        delay = self.delay + (np.interp(distance, *_WIRE) * self.slowness)[self.connection]
        before, after = self.launch.copy(), np.zeros_like(self.launch)
        for arcs in self.levels:
            np.maximum.at(before, self.end[arcs], before[self.start[arcs]] + delay[arcs])
        for arcs in reversed(self.levels):
            np.maximum.at(after, self.start[arcs], after[self.end[arcs]] + delay[arcs])
        longest = np.zeros(len(design.net))
        np.maximum.at(longest, self.connection, before[self.start] + delay + after[self.end])
        return longest / self.period
