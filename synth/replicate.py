"""Copies the registers whose loads lie far apart, which neither Yosys nor nextpnr does.

A reset or a layer's setting reaches all over the chip. With a copy near each group of loads, the long wire
comes before a register, and has a cycle to itself. The copies have the original's inputs, so nothing
else changes.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import count, groupby
from typing import Any, NamedTuple

from gridfold.synth.netlist import pins

_REGISTER = "TRELLIS_FF"
_LOGIC = ("LUT4", "PFUMX", "L6MUX21", "CCU2C")
# A copy has at least the first of these numbers of loads, and is split again above the second.
_FEWEST_LOADS, _MOST_LOADS = 5, 64


class _Load(NamedTuple):
    """`place` is the path of the module that the load's result ends in."""

    place: tuple[str, ...]
    register: str
    cell: str
    port: str
    bit: int


def replicate_registers(module: dict[str, Any]) -> int:
    """Changes a module of Yosys' JSON netlist in place, and returns the number of copies."""
    cells = module["cells"]
    drivers: dict[int, str] = {}
    loads: defaultdict[int, list[tuple[str, str, int]]] = defaultdict(list)
    for name, cell in cells.items():
        for port, index, bit in pins(cell, "input"):
            loads[bit].append((name, port, index))
        drivers |= {bit: name for _, _, bit in pins(cell, "output")}

    @cache
    def end_of(name: str) -> str:
        """Logic has no name of its own, so it goes by a register or block that it feeds."""
        if cells[name]["type"] not in _LOGIC:
            return name
        fed = (loads[bit][0][0] for _, _, bit in pins(cells[name], "output") if loads[bit])
        return end_of(following) if (following := next(fed, None)) else name

    @cache
    def levels(bit: int) -> int:
        cell = cells.get(drivers.get(bit, ""))
        if not cell or cell["type"] == _REGISTER:
            return 0
        return 1 + max(levels(each) for _, _, each in pins(cell, "input")) if cell["type"] == "LUT4" else 2

    def spare_levels(cell: dict[str, Any]) -> int:
        """A register behind more logic has no time for a longer wire, unless its own is longer still."""
        return 2 if len(loads[cell["connections"]["Q"][0]]) > 4 * _MOST_LOADS else 1

    registers = [
        name
        for name, cell in cells.items()
        if cell["type"] == _REGISTER
        and all(levels(bit) <= spare_levels(cell) for port, _, bit in pins(cell, "input") if port != "CLK")
    ]
    groups = {
        name: list(
            _groups(
                sorted(_load(end_of(pin[0]), *pin) for pin in loads[cells[name]["connections"]["Q"][0]]), 0
            )
        )
        for name in registers
    }
    named = (bit for net in module["netnames"].values() for bit in net["bits"] if isinstance(bit, int))
    fresh, copies = count(max(*named, *drivers) + 1), {}
    for name, (_, *others) in ((name, each) for name, each in groups.items() if each):
        for number, group in enumerate(others, 1):
            copies[f"{name}_copy{number}"] = (name, bit := next(fresh))
            for load in group:
                cells[load.cell]["connections"][load.port][load.bit] = bit
    for copy, (name, bit) in copies.items():
        cells[copy] = cells[name] | {"connections": cells[name]["connections"] | {"Q": [bit]}}
    return len(copies)


def _load(end: str, cell: str, port: str, index: int) -> _Load:
    *place, register = end.split(".")
    return _Load(tuple(place), register, cell, port, index)


def _groups(loads: list[_Load], depth: int) -> Iterator[list[_Load]]:
    """Cuts where the loads' modules first differ, and further down only while a group is too large."""
    if all(len(load.place) <= depth for load in loads):
        parts = -(-len(loads) // _MOST_LOADS)
        yield from (
            loads[part * len(loads) // parts : (part + 1) * len(loads) // parts] for part in range(parts)
        )
        return
    modules = [list(group) for _, group in groupby(loads, lambda load: load.place[depth : depth + 1])]
    few: list[_Load] = []
    for group in modules:
        if len(group) > _MOST_LOADS or len(modules) == 1:
            yield from _groups(group, depth + 1)
        elif len(few := few + group) >= _FEWEST_LOADS:
            yield few
            few = []
    if few:
        yield few
