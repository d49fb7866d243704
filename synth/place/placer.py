"""Gives every cell of a packed design its site."""

from typing import Any

from gridfold.synth.place.chip import position, read_chip
from gridfold.synth.place.design import Design, pair_multiplexers
from gridfold.synth.place.legal import legalize, site_name
from gridfold.synth.place.spread import nearest_sites, spread
from gridfold.synth.place.timing import Timing


def place(module: dict[str, Any], device: str, mhz: float, seed: int) -> float:
    """Pins the cells of a module in nextpnr's JSON with `BEL` attributes. Returns the estimated Fmax."""
    pair_multiplexers(module)
    chip, design = read_chip(device), Design(module)
    timing = Timing(design, 1000 / mhz)
    ideal, urgency = spread(design, chip, timing, seed)
    sites = nearest_sites(design, chip, ideal)
    places, shifts = legalize(design, chip, ideal, urgency)
    for piece, site in sites.items():
        places[:, piece] = position(site)
    slots = design.slot + shifts[design.piece]
    for cell, piece, slot, x, y in zip(
        design.cells, design.piece, slots, *design.cell_places(places), strict=True
    ):
        if "NEXTPNR_BEL" not in cell["attributes"]:
            cell["attributes"]["BEL"] = sites.get(piece) or site_name(cell["type"], x, y, slot)
    return mhz / timing.longest_paths(places).max()
