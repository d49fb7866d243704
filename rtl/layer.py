"""The running layer's descriptor, held in registers that all engines read."""

from collections.abc import Callable
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from gridfold.arch.descriptor import AXES, BIT_OFFSETS, DESCRIPTOR_BYTES, FIELDS, NEVER_ZERO, Kind
from gridfold.arch.formats import FORMATS, Format
from gridfold.arch.generated import Generated
from gridfold.arch.shell import FLOWS, Flow
from gridfold.rtl.parts import any_of, register

# For each axis, whether a block is the last along it.
LAST_FLAGS = data.StructLayout(dict.fromkeys(AXES, 1))


class LayerRegisters:
    """The fields, each only as wide as this build needs. They change only between layers."""

    def __init__(self, hw: Generated) -> None:
        self._hw = hw
        self.scratchpad_bits = hw.scratchpad_bytes.bit_length()
        self.accumulator_bits = (8 * hw.accumulator_words).bit_length()
        self.count_bits = max(self.accumulator_bits, (2 * hw.fabric_latency(hw.flows[-1])).bit_length())
        kept: dict[Kind, int] = {"scratchpad": self.scratchpad_bits, "accumulator": self.accumulator_bits}
        self._axes = {field.name: field.by for field in FIELDS}
        self._runs = {flow: Signal(name=f"layer_runs_{flow}", reset_less=True) for flow in hw.flows}
        self._tables = {
            field.name: [
                Signal(
                    kept.get(field.kind, field.bits),
                    name=f"layer_{field.name}" + (f"_{index}" if field.by else ""),
                    reset_less=True,
                )
                for index in range(field.entries)
            ]
            for field in FIELDS
        }

    def __getitem__(self, name: str) -> Signal:
        (only,) = self._tables[name]
        return only

    def __contains__(self, name: str) -> bool:
        return name in self._tables

    def size(self, name: str, last: Any) -> Value:
        """The entry of table `name` for a block with these `LAST_FLAGS`."""
        return Value.cast(Array(self._tables[name])[Cat(last[axis] for axis in self._axes[name])])

    def runs(self, *flows: Flow) -> Value:
        """Whether the layer has one of these flows. Constant where the build leaves no choice."""
        held = [self._runs[flow] for flow in flows if flow in self._runs]
        return any_of(held) if 0 < len(held) < len(self._runs) else Const(bool(held))

    def by_format(self, build: Callable[[Format], Any]) -> Any:
        """What `build` gives for the layer's format. Only the formats that the hardware holds are built."""
        first, *others = self._hw.held_formats
        value = build(first)
        for other in others:
            value = Mux(self["dtype"] == list(FORMATS).index(other.name), build(other), value)
        return value

    @property
    def is_float(self) -> Value:
        return self.by_format(lambda each: Const(each.is_float))

    def in_bytes(self, elements: Value) -> Value:
        return self.by_format(lambda each: elements.shift_left(each.bytes.bit_length() - 1))

    def in_elements(self, size: Value) -> Value:
        return self.by_format(lambda each: size.shift_right(each.bytes.bit_length() - 1))

    def is_runnable(self, m: Module) -> Value:
        """A cycle behind the fields."""
        formats = [list(FORMATS).index(each.name) for each in self._hw.held_formats]
        held = Cat(self._runs.values()).any() & self["dtype"].matches(*formats)
        return register(m, Cat(held, *(self[name].any() for name in NEVER_ZERO)), "runnable").all()

    def load(self, m: Module, valid: Value, index: Value, beat: Value) -> None:
        """Take the fields that lie in beat number `index` of the descriptor. `beat` comes a cycle later."""
        count = 8 * DESCRIPTOR_BYTES // len(beat)
        chosen = register(m, Mux(valid, 1 << index[: (count - 1).bit_length()], 0), "chosen", shape=count)
        for field in FIELDS:
            for entry, signal in enumerate(self._tables[field.name]):
                number, offset = divmod(BIT_OFFSETS[field.name] + entry * field.bits, len(beat))
                value = beat[offset : offset + field.bits]
                with m.If(chosen[number]):
                    m.d.sync += signal.eq(value)
                    if field.name == "flow":
                        m.d.sync += [runs.eq(value == FLOWS.index(flow)) for flow, runs in self._runs.items()]
