"""SiteM, Tile, Quad and Core: grids of the level below, the first two with a memory for their messages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from gridfold.arch.mavec import CORE, HOLD, MESSAGE_BITS, MULTICAST_BITS, QUAD, SITE_M, TILE, Mavec
from gridfold.arch.messages import Opcode
from gridfold.arch.timing import RAM_READ
from gridfold.rtl.mavec.site import MESSAGE, MULTICAST, SiteO, multiplies
from gridfold.rtl.parts import count_ones, lanes, register, total, wire
from gridfold.rtl.ram import Ram
from gridfold.rtl.shared import Library, Shared


class Level(NamedTuple):
    name: str
    side: int
    has_memory: bool


LEVELS = (
    Level("site_m", SITE_M, True),
    Level("tile", TILE, True),
    Level("quad", QUAD, False),
    Level("core", CORE, False),
)
# The counters that a SiteO's flags add to.
SITE_EVENTS = {"macs": "multiplied", "gated_macs": "gated", "rf_b_fills": "took_weight"}


def hold(m: Module, library: Library, name: str, words: Value, cycles: int) -> Value:
    """`words`, after `HOLD + cycles` cycles in a RAM. What the RAM held before the reset reads as zero."""
    depth = cycles + HOLD - RAM_READ + 1
    oldest, newest = (
        Signal(range(depth), init=1, name=f"{name}_oldest"),
        Signal(range(depth), name=f"{name}_newest"),
    )
    m.d.sync += [newest.eq(oldest), oldest.eq(Mux(oldest == depth - 1, 0, oldest + 1))]
    age = Signal(range(HOLD + cycles + 1), name=f"{name}_age")
    m.d.sync += age.eq(age + (age != HOLD + cycles))
    ram = library.place(
        m,
        name,
        Ram(width=len(words), depth=depth),
        read_enable=1,
        read_address=oldest,
        write_enable=1,
        write_address=newest,
        write_data=words,
    )
    return wire(m, Mux(age == HOLD + cycles, ram["read_data"], 0), f"{name}_held")


class Grid(Shared):
    """`rows` by `cols` sites at one level of the hierarchy.

    Each column has a port for programs and a bus for multicasts. A sum takes `Mavec.hop` cycles over
    each site, so a level's memory holds a column's messages back until the sums have come that far.
    On a port, all twelve bits of a destination count rows. Each counter's output is a cycle's events.
    """

    is_float: Signal
    west: Signal
    north: Signal
    programs: Signal
    multicasts: Signal
    east: Signal
    south: Signal
    fault: Signal

    def __init__(self, hw: Mavec, library: Library, depth: int, rows: int, cols: int) -> None:
        self.hw, self.library, self.depth, self.rows, self.cols = hw, library, depth, rows, cols
        self.level = level = LEVELS[depth]
        is_whole = (rows, cols) == (min(hw.rows, level.side), min(hw.cols, level.side))
        self.module_name = f"gridfold_{level.name}" + ("" if is_whole else f"_{rows}x{cols}")
        memories = [each.name for each in LEVELS[: depth + 1] if each.has_memory]
        accesses = [
            f"{name}_{tensor}_{kind}" for name in memories for tensor in "ab" for kind in ("fills", "reads")
        ]
        self.counters = [*SITE_EVENTS, *accesses]
        # Nothing lies above or below a Core, and all its rows get the same message from the west.
        self.is_core = depth == len(LEVELS) - 1
        ports = {
            "is_float": In(1),
            "west": In(MESSAGE_BITS * (1 if self.is_core else rows)),
            "programs": In(MESSAGE_BITS * cols),
            "multicasts": In(MULTICAST_BITS * cols),
            "east": Out(MESSAGE_BITS * rows),
            "fault": Out(1),
        }
        if not self.is_core:
            ports |= {"north": In(MESSAGE_BITS * cols), "south": Out(MESSAGE_BITS * cols)}
        super().__init__(ports | {name: Out(range(rows * cols + 1)) for name in self.counters})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        side = LEVELS[self.depth - 1].side if self.depth else 1
        programs, multicasts = lanes(self.programs, MESSAGE_BITS), lanes(self.multicasts, MULTICAST_BITS)
        if self.level.has_memory:
            self._count(m, "fills", programs, multicasts)
            for first in range(0, self.cols, side):
                band = slice(first, first + side)
                words = Cat(*programs[band], *multicasts[band])
                held = hold(
                    m, self.library, f"memory{first // side}", words, self.hw.skew(first) + (not self.depth)
                )
                programs[band] = lanes(held[: MESSAGE_BITS * side], MESSAGE_BITS)
                multicasts[band] = lanes(held[MESSAGE_BITS * side :], MULTICAST_BITS)
            self._count(m, "reads", programs, multicasts)

        north = Const(0, MESSAGE_BITS * self.cols) if self.is_core else self.north
        west = self.west.replicate(self.rows) if self.is_core else self.west
        across, down = lanes(west, MESSAGE_BITS), lanes(north, MESSAGE_BITS)
        faults: list[Value] = []
        if not self.depth:
            across = [register(m, link, f"west{row}", reset=True) for row, link in enumerate(across)]
            down = [register(m, link, f"north{col}", reset=True) for col, link in enumerate(down)]
            # Programs join the links at the top of a SiteM, and hop down to their row.
            in_use = [MESSAGE(program).opcode != Opcode.NONE for program in programs]
            faults += [
                used & (MESSAGE(link).opcode != Opcode.NONE) for used, link in zip(in_use, down, strict=True)
            ]
            down = list(map(Mux, in_use, programs, down))
        parts = []
        for top in range(0, self.rows, side):
            for first in range(0, self.cols, side):
                rows, cols = slice(top, top + side), slice(first, first + side)
                links = {"is_float": self.is_float, "west": Cat(across[rows]), "north": Cat(down[cols])}
                if self.depth:
                    part = Grid(self.hw, self.library, self.depth - 1, len(across[rows]), len(down[cols]))
                    name = f"{part.level.name}_{top // side}_{first // side}"
                    links["programs"] = Cat(_for_rows(program, top, side) for program in programs[cols])
                    links["multicasts"] = Cat(multicasts[cols])
                else:
                    part, name = SiteO(self.hw, self.library), f"site_o_{top}_{first}"
                    links["multicast"] = multicasts[first]
                parts.append(self.library.place(m, name, part, **links))
                across[rows], down[cols] = (
                    lanes(parts[-1][link], MESSAGE_BITS) for link in ("east", "south")
                )
        m.d.comb += self.east.eq(Cat(across))
        if self.is_core:
            faults += [MESSAGE(link).opcode != Opcode.NONE for link in down]
        else:
            m.d.comb += self.south.eq(Cat(down))

        m.d.sync += self.fault.eq(Cat(*faults, *(part["fault"] for part in parts)).any())
        for counter in self.counters:
            if not self.depth and counter in SITE_EVENTS:
                flags = Cat(part[SITE_EVENTS[counter]] for part in parts)
                m.d.sync += getattr(self, counter).eq(count_ones(m, flags, counter))
            elif counter in parts[0]:
                m.d.sync += getattr(self, counter).eq(total([part[counter] for part in parts]))
        return m

    def _count(self, m: Module, kind: str, programs: Sequence[Value], multicasts: Sequence[Value]) -> None:
        inputs = Cat(multiplies(MULTICAST(each).opcode) for each in multicasts)
        weights = Cat(MESSAGE(each).opcode == Opcode.PROGRAM for each in programs)
        for tensor, flags in (("a", inputs), ("b", weights)):
            counter = f"{self.level.name}_{tensor}_{kind}"
            m.d.sync += getattr(self, counter).eq(count_ones(m, flags, counter))


def _for_rows(program: Value, top: int, side: int) -> Value:
    """`program` as the band of `side` rows from `top` gets it: counted from there, or not at all."""
    message: Any = MESSAGE(program)
    bits = side.bit_length() - 1
    opcode = Mux(message.destination[bits:] == top // side, message.opcode, Opcode.NONE)
    within = Cat(message.destination[:bits], Const(0, len(message.destination) - bits))
    return Cat(opcode, within, program[len(opcode) + len(within) :])
