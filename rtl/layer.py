"""The running layer's descriptor, held in registers that all engines read."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Signal, Value
from amaranth.lib import data

from gridfold.arch.descriptor import AXES, BIT_OFFSETS, FIELDS, Kind
from gridfold.arch.systolic import DATAFLOWS, Dataflow, Systolic

# For each axis, whether a block is the last along it.
LAST_FLAGS = data.StructLayout(dict.fromkeys(AXES, 1))


class LayerRegisters:
    """The fields, each only as wide as this build needs. They change only between layers."""

    def __init__(self, hw: Systolic) -> None:
        self._dataflows = hw.dataflows
        self.scratchpad_bits = hw.scratchpad_bytes.bit_length()
        self.accumulator_bits = (4 * hw.accumulator_words).bit_length()
        kept: dict[Kind, int] = {"scratchpad": self.scratchpad_bits, "accumulator": self.accumulator_bits}
        self._axes = {field.name: field.by for field in FIELDS}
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

    def size(self, name: str, last: Any) -> Value:
        """The entry of table `name` for a block with these `LAST_FLAGS`."""
        return Value.cast(Array(self._tables[name])[Cat(last[axis] for axis in self._axes[name])])

    def runs(self, dataflow: Dataflow) -> Value:
        """Whether the layer has this dataflow. Constant where the build leaves no choice."""
        if dataflow not in self._dataflows or set(self._dataflows) == {dataflow}:
            return Const(dataflow in self._dataflows)
        return self["dataflow"] == DATAFLOWS.index(dataflow)

    def load(self, m: Module, index: Value, beat: Value) -> None:
        """Take the fields that lie in beat number `index` of the descriptor."""
        for field in FIELDS:
            for entry, signal in enumerate(self._tables[field.name]):
                number, offset = divmod(BIT_OFFSETS[field.name] + entry * field.bits, len(beat))
                with m.If(index == number):
                    m.d.sync += signal.eq(beat[offset : offset + field.bits])
