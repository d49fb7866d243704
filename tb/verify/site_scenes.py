"""What one SiteO must do with each kind of message. Layers send only some of them."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Any, NamedTuple

import numpy as np

from gridfold.arch.mavec import Mavec
from gridfold.arch.messages import FIELD_BITS, TO_THE_EDGE, Opcode, decode, destination, encode
from gridfold.golden.post import maximum
from gridfold.tb.verify.values import cancelling, random_tensor

# Cycle -> port -> bits.
Ports = dict[int, dict[str, int]]
INPUTS, OUTPUTS = ("west", "north", "multicast"), ("east", "south")
FIRST_CYCLE = -12
PAIRS = 150
_ONWARD = {"next_opcode": Opcode.ADD, "next_destination": destination(right=3)}


class Scene(NamedTuple):
    """It starts from a reset. Without `leaving`, the site must raise its fault."""

    name: str
    inputs: Ports
    leaving: Ports | None


class Scenes:
    def __init__(self, hw: Mavec, rng: Random) -> None:
        self.hw, self.rng = hw, rng
        self.kind = np.float32 if hw.format.is_float else np.int32

    def cycles(self, scene: Scene) -> range:
        return range(FIRST_CYCLE, max(scene.inputs) + self.hw.multiply_latency + 2 * self.hw.hop + 2)

    def mismatch(self, scene: Scene, seen: Ports) -> str | None:
        """`seen` has the outputs and the `fault` in each of the scene's cycles."""
        if any(ports["fault"] for ports in seen.values()) != (scene.leaving is None):
            return "the fault is not raised" if scene.leaving is None else "the fault is raised"
        for cycle, ports in seen.items() if scene.leaving is not None else ():
            for link in OUTPUTS:
                got, expected = (
                    self._meaning(each.get(link, 0)) for each in (ports, (scene.leaving or {}).get(cycle, {}))
                )
                if got != expected:
                    return f"in cycle {cycle}, {link} has {got or 'nothing'}, not {expected or 'nothing'}"
        return None

    def every(self, *, exact_products: bool = True) -> Iterator[Scene]:
        operations: dict[Opcode, Callable[[Any, Any], Any]] = {
            Opcode.ADD: np.add,
            Opcode.SUBTRACT: np.subtract,
            Opcode.RELU: lambda values, held: maximum(values, np.zeros_like(held)),
            Opcode.COMPARE: maximum,
        }
        if exact_products:
            operations[Opcode.MULTIPLY] = np.multiply
        for link in ("west", "north"):
            yield from (self._arithmetic(link, *each) for each in operations.items())
        if exact_products:
            yield from map(self._overlapped_folds, ("west", "north"))
        idle = {
            0: {"multicast": self._multicast(Opcode.COMMIT_MULTIPLY, 3)},
            20: {"west": self._message(Opcode.ADD)},
        }
        yield Scene("a fold that it was not programmed for", self._programmed() | idle, {})
        yield from self._passing()
        yield from self._faults()

    def _arithmetic(self, link: str, opcode: Opcode, operation: Callable[[Any, Any], Any]) -> Scene:
        """Each value meets one that an update has just left."""
        rng, multiplies = self.rng, opcode == Opcode.MULTIPLY
        if self.hw.format.is_float:
            values, held = (
                np.concatenate([random_tensor(rng, (PAIRS // 10,), "fp32", n > 2) for n in range(10)])
                for _ in range(2)
            )
            held = held if multiplies else cancelling(rng, held, values if opcode == Opcode.ADD else -values)
        else:
            most = 255 if multiplies else 2**31 - 1
            values, held = np.random.default_rng(rng.getrandbits(32)).integers(
                -most, most, (2, PAIRS), np.int32
            )
        with np.errstate(all="ignore"):
            results = operation(values, held)
        inputs, leaving = self._programmed(), {}
        for index in range(PAIRS):
            inputs[2 * index] = {link: self._message(Opcode.UPDATE, held[index])}
            inputs[2 * index + 1] = {link: self._message(opcode, values[index])}
            leaving |= self._result(2 * index + 1 + self.hw.multiply_latency * multiplies, results[index])
        return Scene(f"{opcode.name} from the {link}", inputs, leaving)

    def _overlapped_folds(self, link: str) -> Scene:
        late = self.hw.multiply_latency
        inputs: Ports = {cycle: {} for cycle in range(-1, 4 + late)}
        inputs[-1][link] = self._message(Opcode.PROGRAM, -2, **_ONWARD)
        leaving: Ports = {}
        for cycle, total in enumerate((105, 110, 94, 92)):
            opcode = Opcode.COMMIT_MULTIPLY if cycle == 2 else Opcode.MULTIPLY
            inputs[cycle]["multicast"] = self._multicast(opcode, cycle + 1)
            inputs[cycle + late]["west"] = self._message(Opcode.MULTIPLY_ADD, 100)
            leaving |= self._result(cycle + late, total)
        return Scene(f"the next fold's program from the {link}", self._programmed() | inputs, leaving)

    def _passing(self) -> Iterator[Scene]:
        """Right first, and then down."""
        hop = self.hw.hop
        for link, bound, cycles, leaves, then in (
            ("west", destination(right=2, down=1), hop, "east", destination(right=1, down=1)),
            ("west", destination(right=TO_THE_EDGE), hop, "east", destination(right=TO_THE_EDGE)),
            ("west", destination(down=4), hop + 1, "south", destination(down=3)),
            ("north", destination(down=1), 1, "south", 0),
        ):
            before, after = (
                self._message(Opcode.SUBTRACT, -77, destination=to, **_ONWARD) for to in (bound, then)
            )
            yield Scene(f"a message from {link} to {leaves}", {0: {link: before}}, {cycles: {leaves: after}})

    def _faults(self) -> Iterator[Scene]:
        message, late = self._message, self.hw.multiply_latency
        add, program, product = (
            message(Opcode.ADD),
            message(Opcode.PROGRAM),
            self._multicast(Opcode.MULTIPLY, 2),
        )
        down = message(Opcode.ADD, destination=destination(down=2))
        faults: dict[str, Ports] = {
            "two messages for the adder": {0: {"west": add, "north": add}},
            "two programs": {0: {"west": program, "north": program}},
            "two products": {0: {"west": message(Opcode.MULTIPLY), "multicast": product}},
            "two messages for the south": {0: {"west": down}, self.hw.hop: {"north": down}},
            "a product and a passing message": {0: {"multicast": product}, late: {"west": down}},
            "a multicast RELU": {0: {"multicast": self._multicast(Opcode.RELU)}},
        }
        for opcode in (Opcode.ADD, Opcode.SUBTRACT, Opcode.RELU, Opcode.COMPARE):
            faults[f"a product and {opcode.name}"] = {
                0: {"multicast": product},
                late: {"west": message(opcode)},
            }
        for number in (Opcode.COMMIT, Opcode.COMMIT_MULTIPLY, 2 ** FIELD_BITS["opcode"] - 1):
            faults[f"opcode {number:d} by hop"] = {0: {"west": message(number)}}
        yield from (Scene(name, self._programmed() | inputs, None) for name, inputs in faults.items())
        yield Scene("a route to itself", self._programmed(next_destination=0) | {0: {"west": add}}, None)

    def _programmed(self, **route: int) -> Ports:
        """To hold 5."""
        return {
            FIRST_CYCLE: {"north": self._message(Opcode.PROGRAM, 5, **_ONWARD | route)},
            FIRST_CYCLE + 1: {"multicast": self._multicast(Opcode.COMMIT)},
        }

    def _result(self, cycle: int, number: Any) -> Ports:
        return {
            cycle + self.hw.hop: {"east": self._message(Opcode.ADD, number, destination=destination(right=2))}
        }

    def _message(self, opcode: int, number: Any = 1, **fields: int) -> int:
        return encode(opcode=opcode, value=self._bits(number), **fields)

    def _multicast(self, opcode: Opcode, number: Any = 0) -> int:
        return opcode | self._bits(number) << FIELD_BITS["opcode"]

    def _bits(self, number: Any) -> int:
        return int(self.kind(number).view(np.uint32))

    def _meaning(self, message: int) -> dict[str, int | str] | None:
        """As text, each float is itself, and any NaN is any other."""
        fields = decode(message)
        return (
            fields | {"value": str(np.uint32(fields["value"]).view(self.kind))} if fields["opcode"] else None
        )
