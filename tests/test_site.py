"""One SiteO, message by message, in Amaranth's own simulator."""

import numpy as np
import pytest
from amaranth.sim import Simulator

from gridfold.arch.mavec import Mavec
from gridfold.arch.messages import TO_THE_EDGE, Opcode, decode, destination, encode
from gridfold.rtl.mavec.site import SiteO

ONWARD = {"next_opcode": Opcode.ADD, "next_destination": destination(right=3)}


class Inline:
    """A library that places a module as Amaranth's own simulator can run it."""

    def place(self, m, name, module, **inputs):
        m.submodules[name] = module
        m.d.comb += [getattr(module, port).eq(value) for port, value in inputs.items()]
        return {port: getattr(module, port) for port in module.signature.members}


class Site:
    def __init__(self, dtype):
        self.hw = Mavec(rows=4, cols=4, dtype=dtype)
        self.kind = np.float32 if self.hw.has_floats else np.int32

    def bits(self, number):
        return int(self.kind(number).view(np.uint32))

    def message(self, opcode, number=0, **fields):
        return encode(opcode=opcode, value=self.bits(number), **fields)

    def multicast(self, opcode, number=0):
        return opcode | self.bits(number) << 4

    def run(self, inputs, held=5, route=ONWARD):
        """Programs the site, plays `inputs` (cycle -> link -> bits), and gives what left and any fault."""
        start = {
            -8: {"north": self.message(Opcode.PROGRAM, held, **(route or {}))},
            -7: {"multicast": self.multicast(Opcode.COMMIT)},
        }
        schedule, site, left, faults = (start if route else {}) | inputs, SiteO(self.hw, Inline()), [], []

        async def bench(ctx):
            ctx.set(site.is_float, self.hw.has_floats)
            for cycle in range(-8, 24):
                for link in ("west", "north", "multicast"):
                    ctx.set(getattr(site, link), schedule.get(cycle, {}).get(link, 0))
                for link in ("east", "south"):
                    if (sent := decode(ctx.get(getattr(site, link))))["opcode"]:
                        number = np.uint32(sent["value"]).view(self.kind).item()
                        left.append((cycle, link, sent["opcode"], sent["destination"], number))
                faults.append(ctx.get(site.fault))
                await ctx.tick()

        simulator = Simulator(site)
        simulator.add_clock(1e-8)
        simulator.add_testbench(bench)
        simulator.run()
        return left, any(faults)

    def result(self, cycle, number):
        return cycle + self.hw.hop, "east", Opcode.ADD, destination(right=2), number


@pytest.fixture(params=["int8", "fp32"])
def site(request):
    return Site(request.param)


@pytest.mark.parametrize("link", ["west", "north"])
@pytest.mark.parametrize(
    ("opcode", "number", "expected"),
    [
        (Opcode.ADD, 7, 12),
        (Opcode.SUBTRACT, 3, -2),
        (Opcode.RELU, -3, 0),
        (Opcode.RELU, 3, 3),
        (Opcode.COMPARE, -9, 5),
        (Opcode.COMPARE, 9, 9),
        (Opcode.MULTIPLY, -4, -20),
    ],
)
def test_a_message_is_executed_and_its_result_takes_the_programmed_route(
    site, link, opcode, number, expected
):
    ready = site.hw.multiply_latency if opcode == Opcode.MULTIPLY else 0
    assert site.run({0: {link: site.message(opcode, number)}}) == ([site.result(ready, expected)], False)


def test_update_replaces_the_held_value(site):
    inputs = {0: {"west": site.message(Opcode.UPDATE, 11)}, 1: {"west": site.message(Opcode.ADD, 1)}}
    assert site.run(inputs) == ([site.result(1, 12)], False)


def test_the_next_fold_is_programmed_while_this_one_multiplies_and_adds(site):
    late = site.hw.multiply_latency
    inputs = {cycle: {} for cycle in range(4 + late)}
    inputs[0]["north"] = site.message(Opcode.PROGRAM, -2, **ONWARD)
    for cycle in range(4):
        opcode = Opcode.COMMIT_MULTIPLY if cycle == 2 else Opcode.MULTIPLY
        inputs[cycle]["multicast"] = site.multicast(opcode, cycle + 1)
        inputs[cycle + late]["west"] = site.message(Opcode.MULTIPLY_ADD, 100)
    expected = [site.result(cycle + late, total) for cycle, total in enumerate((105, 110, 94, 92))]
    assert site.run(inputs) == (expected, False)


def test_a_site_that_was_not_programmed_for_a_fold_is_idle(site):
    inputs = {
        0: {"multicast": site.multicast(Opcode.COMMIT_MULTIPLY, 3)},
        9: {"west": site.message(Opcode.ADD, 1)},
    }
    assert site.run(inputs) == ([], False)


@pytest.mark.parametrize(
    ("link", "bound", "leaves", "then"),
    [
        ("west", {"right": 2, "down": 1}, "east", {"right": 1, "down": 1}),
        ("west", {"right": TO_THE_EDGE}, "east", {"right": TO_THE_EDGE}),
        ("west", {"down": 4}, "south", {"down": 3}),
        ("north", {"down": 1}, "south", {}),
    ],
)
def test_other_messages_pass_on_right_and_then_down(site, link, bound, leaves, then):
    cycles = 1 if link == "north" else site.hw.hop + (leaves == "south")
    passing = site.message(Opcode.SUBTRACT, -77, destination=destination(**bound))
    left, fault = site.run({0: {link: passing}}, route=None)
    assert (left, fault) == ([(cycles, leaves, Opcode.SUBTRACT, destination(**then), -77)], False)


def test_collisions_and_nonsense_raise_the_fault(site):
    add, late, hop = site.message(Opcode.ADD, 1), site.hw.multiply_latency, site.hw.hop
    down = site.message(Opcode.ADD, 1, destination=destination(down=2))
    for inputs in (
        {0: {"west": add, "north": add}},
        {0: {"multicast": site.multicast(Opcode.MULTIPLY, 2)}, late: {"west": add}},
        {0: {"west": down}, hop: {"north": down}},
        {0: {"west": site.message(15)}},
        {0: {"multicast": site.multicast(Opcode.RELU)}},
    ):
        assert site.run(inputs)[1], inputs
    assert site.run({0: {"west": add}}, route={"next_opcode": Opcode.ADD, "next_destination": 0})[1]
