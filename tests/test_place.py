"""The placer, on a made-up packed netlist. nextpnr checks real placements in the slow suite."""

import random
from collections import defaultdict
from itertools import count

import pytest

from gridfold.synth.place.chip import position, read_chip
from gridfold.synth.place.placer import place

DEVICE, STAGES, BITS = "LFE5U-12F", 24, 20


def pipeline():
    """Stages of an adder, multiplexers and registers, with a multiplier between each and the next."""
    cells, nets, rng = {}, count(10), random.Random(0)

    def add(name, kind, outputs, **inputs):
        made = {port: next(nets) for port in outputs}
        cells[name] = {
            "type": kind,
            "parameters": {},
            "attributes": {},
            "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(made, "output"),
            "connections": {port: [net] for port, net in (inputs | made).items()},
        }
        return made

    held = [add(f"source{bit}", "TRELLIS_FF", "Q", CLK=2)["Q"] for bit in range(BITS)]
    for stage in range(STAGES):
        operands = {f"A{bit}": net for bit, net in enumerate(held)}
        product = add(f"multiplier{stage}", "MULT18X18D", [f"P{bit}" for bit in range(BITS)], **operands)
        carry, before, held = {}, held, []
        for bit, net in enumerate(product.values()):
            name = f"{stage}_{bit}"
            adder = add(f"adder{name}", "TRELLIS_COMB", ["F", "FCO"], A=net, **carry)
            carry = {"FCI": adder["FCO"]}
            other = add(f"other{name}", "TRELLIS_COMB", "F", A=rng.choice(before))["F"]
            chosen = add(f"mux{name}", "TRELLIS_COMB", ["OFX"], A=adder["F"], F1=other, M=before[0])["OFX"]
            shared = {"CLK": 2, "LSR": rng.choice([3, 4]), "CE": rng.choice([5, 6, 7])}
            add(f"spare{name}", "TRELLIS_FF", "Q", M=net, **shared)
            held.append(add(f"register{name}", "TRELLIS_FF", "Q", M=chosen, **shared)["Q"])
    return {"cells": cells, "netnames": {}}


@pytest.fixture(scope="module")
def placed():
    module = pipeline()
    return module["cells"], place(module, DEVICE, mhz=140, seed=1)


def test_the_database_gives_the_data_sheets_counts():
    chip = read_chip("LFE5U-85F")
    assert (8 * chip.is_logic.sum(), *map(len, chip.blocks.values())) == (83_640, 156, 208)


def test_every_rule_of_a_tile_holds(placed):
    cells, chip = placed[0], read_chip(DEVICE)
    sites = {name: cell["attributes"]["BEL"] for name, cell in cells.items()}
    assert len(set(sites.values())) == len(cells)
    shared = defaultdict(set)
    for name, cell in cells.items():
        site, wired = sites[name], cell["connections"]
        assert site in chip.blocks["MULT18X18D"] if "multiplier" in name else chip.is_logic[position(site)]
        if cell["type"] == "TRELLIS_FF":
            shared[position(site)].add(str(wired.get("LSR")))
            shared[site.split(".")[0]].add(str(wired.get("CE")))
    assert all(len(signals) == 1 for signals in shared.values())
    for stage in range(STAGES):
        x, y = position(sites[f"adder{stage}_0"])
        for bit in range(BITS):
            adder, other, mux, held = (
                sites[f"{n}{stage}_{bit}"] for n in ("adder", "other", "mux", "register")
            )
            assert adder == f"X{x + bit // 8}/Y{y}/SLICE{'ABCD'[bit % 8 // 2]}.K{bit % 2}"
            assert (other, mux, held) == tuple(mux[:-2] + end for end in ("K1", "K0", "FF0"))


def test_a_clock_that_needs_near_neighbours_is_met(placed):
    assert placed[1] >= 140
