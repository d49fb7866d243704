"""The column ports: they shift the window along, and turn it and the weights into messages."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.mavec import MESSAGE_BITS, MULTICAST_BITS, Mavec
from gridfold.arch.messages import HOP_BITS, TO_THE_EDGE, Opcode
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.mavec.feeder import cue_layout
from gridfold.rtl.mavec.site import MESSAGE, MULTICAST
from gridfold.rtl.parts import lanes, register, rotate_down, wire


class Ports(wiring.Component):
    """A fold runs channel by channel, then by kernel row, then by tap with the newest first.

    So a column takes its next value from its left neighbour, and only each group's first column takes
    one from the scratchpad.
    Latency: 1 to `programs`, and 2 to `multicasts`.
    """

    a: Signal
    b: Signal
    cue: Any
    programs: Signal
    multicasts: Signal

    def __init__(self, hw: Mavec, layer: LayerRegisters) -> None:
        self.hw, self.layer = hw, layer
        vector = In(hw.operand_bits * hw.cols)
        outputs = {"programs": Out(MESSAGE_BITS * hw.cols), "multicasts": Out(MULTICAST_BITS * hw.cols)}
        super().__init__({"a": vector, "b": vector, "cue": In(cue_layout(hw)), **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, cue, bits = self.hw, self.cue, self.hw.operand_bits
        taps = self.layer["taps"][: hw.shift_taps.bit_length()]
        reserved = register(m, self.layer.runs("reserved"), "reserved")
        places = self._places(m, taps, reserved)

        inputs = _spread(m, lanes(self.a, bits), [place.repeats for place in places], "input")
        weights = _spread(m, lanes(self.b, bits), [place.reserved for place in places[: hw.cols]], "weight")
        window: list[Value] = []
        for column, place in enumerate(places):
            value = Signal(bits, name=f"window{column}", reset_less=True)
            with m.If(cue.shifts & (cue.kernel_row == place.kernel_row)):
                new = inputs[column]
                m.d.sync += value.eq(Mux(place.tap == 0, new, window[-1]) if window else new)
            window.append(value)
        shifted = register(m, cue, "shifted", reset=True)
        in_fold = rotate_down(m, Cat(window), shifted.phase, bits, "window")[: bits * hw.cols]

        programs, multicasts = [], []
        for column, (place, value) in enumerate(zip(places, lanes(in_fold, bits), strict=False)):
            reduces = wire(m, reserved & (place.tap == taps), f"reduces{column}")
            # How many weights the fold has up to this column, its own included.
            count = wire(m, column + ~reduces - place.reserved, f"count{column}", range(hw.cols + 1))
            program, multicast = (
                Signal(MESSAGE, name=f"program{column}"),
                Signal(MULTICAST, name=f"multicast{column}"),
            )
            ends_group = reserved & (place.tap == taps - 1)
            ends_fold = (count == cue.high) & ~ends_group
            next_opcode = Mux(
                reduces | ends_fold, Opcode.ADD, Mux(ends_group, Opcode.UPDATE, Opcode.MULTIPLY_ADD)
            )
            hops = Mux(ends_fold, TO_THE_EDGE, Mux(reduces, taps + 1, 1))
            m.d.sync += program.opcode.eq(Opcode.NONE)
            with m.If(cue.programs & (count > cue.low) & (count <= cue.high)):
                m.d.sync += [
                    program.opcode.eq(Mux(reduces, Opcode.ROUTE, Opcode.PROGRAM)),
                    program.destination.eq(cue.row),
                    program.value.eq(Mux(reduces, 0, weights[column])),
                    program.next_opcode.eq(next_opcode),
                    program.next_destination.eq(hops << HOP_BITS),
                ]
            fires = shifted.fires & ~reduces
            opcode = Mux(
                shifted.commits,
                Mux(fires, Opcode.COMMIT_MULTIPLY, Opcode.COMMIT),
                Mux(fires, Opcode.MULTIPLY, Opcode.NONE),
            )
            m.d.sync += multicast.opcode.eq(Mux(count <= shifted.depth, opcode, Opcode.NONE))
            m.d.sync += multicast.value.eq(Mux(fires, value, 0))
            programs.append(program)
            multicasts.append(multicast)
        m.d.comb += [self.programs.eq(Cat(programs)), self.multicasts.eq(Cat(multicasts))]
        return m

    def _places(self, m: Module, taps: Value, reserved: Value) -> list[Any]:
        """Each column's place in a fold that starts with a whole channel. It settles a column a cycle.

        Of the columns before it, `repeats` are followed by another of their channel,
        and `reserved` hold no weight.
        """
        count, fold_rows = self.hw.shift_columns, self.layer["fold_rows"][: self.hw.cols.bit_length()]
        index = range(count + 1)
        layout = data.StructLayout(
            {"tap": range(self.hw.shift_taps + 1), "kernel_row": index, "repeats": index, "reserved": index}
        )
        last_tap = register(m, taps - 1 + self.layer.runs("reserved"), "last_tap", shape=len(taps))
        last_row = register(m, fold_rows - 1, "last_row", shape=len(fold_rows))
        places = [Signal(layout, name=f"place{column}", reset_less=True) for column in range(count)]
        for column, (before, place) in enumerate(pairwise(places), 1):
            ends_group = before.tap == last_tap
            m.d.sync += place.tap.eq(Mux(ends_group, 0, before.tap + 1))
            if column < self.hw.cols:
                ends_channel = ends_group & (before.kernel_row == last_row)
                m.d.sync += place.kernel_row.eq(Mux(ends_channel, 0, before.kernel_row + ends_group))
                m.d.sync += place.reserved.eq(before.reserved + (reserved & ends_group))
            else:  # Only a fold of one kernel row, with no reserved column, can start within a channel.
                ends_channel = ends_group
            m.d.sync += place.repeats.eq(before.repeats + ~ends_channel)
        return places


def _spread(m: Module, values: list[Value], gaps: list[Value], name: str) -> list[Value]:
    """Column n gets value n - gaps[n]. Gaps grow by 0 or 1 a column, so a shift for each bit can do it."""
    values = [*values, *[Const(0)] * (len(gaps) - len(values))]
    for bit in reversed(range((len(gaps) - 1).bit_length())):
        step = 1 << bit
        values[step:] = [
            wire(
                m, Mux(gaps[column][bit], values[column - step], values[column]), f"{name}{column}_by_{step}"
            )
            for column in range(step, len(gaps))
        ]
    return values
