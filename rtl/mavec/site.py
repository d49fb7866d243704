"""The SiteO: MAVeC's processing element, which does only what its messages say."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from gridfold.arch.mavec import MESSAGE_BITS, MULTICAST_BITS, Mavec
from gridfold.arch.messages import FIELD_BITS, HOP_BITS, TO_THE_EDGE, Opcode, destination
from gridfold.rtl.arithmetic import Arithmetic
from gridfold.rtl.parts import any_of, delay, wire
from gridfold.rtl.shared import Library, Shared

MESSAGE = data.StructLayout(FIELD_BITS)
HEADER = data.StructLayout({name: bits for name, bits in FIELD_BITS.items() if name != "value"})
ROUTE = data.StructLayout({name: FIELD_BITS[name] for name in ("opcode", "destination")})
MULTICAST = data.StructLayout({name: FIELD_BITS[name] for name in ("opcode", "value")})
_PASS = 2 ** FIELD_BITS["opcode"]


def is_any(opcode: Value) -> Callable[..., Value]:
    """A test of whether `opcode` is one of several."""
    return lambda *choices: any_of([opcode == choice for choice in choices])


def multiplies(opcode: Value) -> Value:
    return is_any(opcode)(Opcode.MULTIPLY, Opcode.COMMIT_MULTIPLY)


def _after_hop(message: Value, hop: int) -> Value:
    """Its destination counted down, in a carry chain no longer than that."""
    return Cat((message[: ROUTE.size] - (hop << FIELD_BITS["opcode"]))[: ROUTE.size], message[ROUTE.size :])


class SiteO(Shared):
    """Executes a message whose destination is zero, and passes any other on: right first, then down.

    Nothing is buffered and nothing stalls. A message from the west leaves east after `Mavec.hop`
    cycles, executed or not; one from the north goes on south after one. A multicast's product meets
    the message that arrives `multiply_latency` cycles after it. Two messages that need one unit or
    one link in a cycle raise `fault`, as does an opcode that makes no sense where it arrives.
    """

    module_name = "gridfold_site_o"

    is_float: Signal
    west: Signal
    north: Signal
    multicast: Signal
    east: Signal
    south: Signal
    multiplied: Signal
    gated: Signal
    took_weight: Signal
    fault: Signal

    def __init__(self, hw: Mavec, library: Library) -> None:
        self.hw, self.library = hw, library
        inputs = {"is_float": 1, "west": MESSAGE_BITS, "north": MESSAGE_BITS, "multicast": MULTICAST_BITS}
        outputs = dict.fromkeys(("east", "south"), MESSAGE_BITS)
        outputs |= dict.fromkeys(("multiplied", "gated", "took_weight", "fault"), 1)
        super().__init__({n: In(w) for n, w in inputs.items()} | {n: Out(w) for n, w in outputs.items()})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, arithmetic = self.hw, Arithmetic(m, self.hw, self.is_float)
        west, north, multicast = MESSAGE(self.west), MESSAGE(self.north), MULTICAST(self.multicast)
        # The value and route of this fold and of the next. A site with no next opcode is idle.
        value, next_value = (Signal(32, name=name, reset_less=True) for name in ("value", "next_value"))
        route, next_route = (Signal(ROUTE, name=name) for name in ("route", "next_route"))

        # Programs from the north have a way in of their own, so they never hold up the sums.
        north_programs, north_works, crosses = (
            Signal(name=n) for n in ("north_programs", "north_works", "crosses")
        )
        message = Signal(MESSAGE)
        m.d.comb += message.eq(west)
        with m.If(north.opcode != Opcode.NONE):
            with m.If(north.destination != 0):
                m.d.comb += crosses.eq(1)
            with m.Elif((north.opcode == Opcode.PROGRAM) | (north.opcode == Opcode.ROUTE)):
                m.d.comb += north_programs.eq(1)
            with m.Else():
                m.d.comb += [north_works.eq(1), message.eq(north)]
        # What only passes through decodes as one opcode more than there are.
        passes = (message.opcode != Opcode.NONE) & (message.destination != 0)
        action = wire(m, Mux(passes, _PASS, message.opcode), "action")
        does = is_any(action)
        hears = is_any(multicast.opcode)

        # The multiplier runs ahead of the adder, so it uses the next fold's weight until the commit lands.
        commits, products = (Signal(hw.multiply_latency, name=name) for name in ("commits", "products"))
        committing = wire(m, Cat(hears(Opcode.COMMIT, Opcode.COMMIT_MULTIPLY), commits[:-1]), "committing")
        by_multicast, by_hop = hears(Opcode.MULTIPLY, Opcode.COMMIT_MULTIPLY), does(Opcode.MULTIPLY)
        is_programmed = Mux(committing.any(), next_route.opcode, route.opcode) != Opcode.NONE
        starts = wire(m, (by_multicast | by_hop) & is_programmed, "starts")
        product, gated = arithmetic.multiply(
            self.library,
            starts,
            Mux(by_hop, message.value, multicast.value),
            Mux(committing.any(), next_value, value),
        )
        m.d.sync += [commits.eq(committing), products.eq(Cat(starts, products)), self.took_weight.eq(0)]
        m.d.comb += [self.multiplied.eq(products[0]), self.gated.eq(gated)]

        with m.If(committing[-1]):
            m.d.sync += [value.eq(next_value), route.eq(next_route), next_route.opcode.eq(Opcode.NONE)]
        with m.Elif(does(Opcode.UPDATE)):
            m.d.sync += value.eq(message.value)
        for arrives, program in ((north_programs, north), (does(Opcode.PROGRAM, Opcode.ROUTE), message)):
            with m.If(arrives):
                m.d.sync += [
                    next_value.eq(program.value),
                    self.took_weight.eq(program.opcode == Opcode.PROGRAM),
                ]
                m.d.sync += next_route.eq(Cat(program.next_opcode, program.next_destination))

        # Everything that goes on crosses the adder, if only to meet the identity.
        left, right = (Signal(32, name=name, reset_less=True) for name in ("left", "right"))
        header = Signal(HEADER, reset_less=True)
        m.d.sync += [left.eq(message.value), right.eq(product), header.eq(route.as_value())]
        with m.If(does(Opcode.MULTIPLY_ADD)):
            pass
        with m.Elif(does(_PASS)):
            m.d.sync += header.eq(Cat(message[name] for name in HEADER.members))
        with m.Elif(does(Opcode.ADD, Opcode.SUBTRACT)):
            m.d.sync += right.eq(Mux(does(Opcode.SUBTRACT), arithmetic.negate(value), value))
        with m.Elif(does(Opcode.RELU, Opcode.COMPARE)):
            m.d.sync += left.eq(arithmetic.maximum(message.value, Mux(does(Opcode.RELU), 0, value)))
        with m.Else():
            m.d.sync += [left.eq(arithmetic.identity), header.eq(Mux(products[-1], route.as_value(), 0))]
        stuck = self._send(m, header, arithmetic.add(left, right, "adder"), crosses)

        faults = [
            north_works & (west.opcode != Opcode.NONE),
            north_programs & does(Opcode.PROGRAM, Opcode.ROUTE),
            by_multicast & by_hop,
            products[-1] & does(_PASS, Opcode.ADD, Opcode.SUBTRACT, Opcode.RELU, Opcode.COMPARE),
            does(Opcode.COMMIT) | ((action >= Opcode.COMMIT_MULTIPLY) & ~does(_PASS)),
            ~hears(Opcode.NONE, Opcode.MULTIPLY, Opcode.COMMIT, Opcode.COMMIT_MULTIPLY),
            stuck,
        ]
        m.d.sync += self.fault.eq(any_of(faults))
        return m

    def _send(self, m: Module, header: Any, value: Value, crosses: Value) -> Value:
        """Drive both links. Returns whether a message is stuck: bound for itself, or for a link in use."""
        header = delay(m, header, self.hw.add_latency - 1, "header")
        right = header.destination[HOP_BITS:]
        leaving, turns = Signal(HEADER), Signal(FIELD_BITS["opcode"])
        m.d.sync += [leaving.eq(header), turns.eq(Opcode.NONE)]
        with m.If(right == 0):
            m.d.sync += [leaving.opcode.eq(Opcode.NONE), turns.eq(header.opcode)]
        with m.Elif(right != TO_THE_EDGE):
            m.d.sync += leaving.eq(_after_hop(header.as_value(), destination(right=1)))
        m.d.comb += self.east.eq(Cat(value if name == "value" else leaving[name] for name in FIELD_BITS))

        going, stuck = Signal(MESSAGE_BITS), Signal()
        m.d.sync += self.south.eq(0)
        with m.If(crosses | (turns != Opcode.NONE)):
            m.d.comb += going.eq(Mux(crosses, self.north, Cat(turns, self.east[len(turns) :])))
            m.d.sync += self.south.eq(_after_hop(going, destination(down=1)))
        with m.If(turns != Opcode.NONE):
            m.d.comb += stuck.eq(crosses | (leaving.destination == 0))
        return stuck
