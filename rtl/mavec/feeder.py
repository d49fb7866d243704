"""Plays passes into MAVeC: each is one Filter Fold, and the image values that shift past it."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data

from gridfold.arch.mavec import MOST_STACKED, Mavec
from gridfold.arch.shell import DEPTHWISE, STACKED
from gridfold.arch.timing import SCRATCHPAD_READ, WINDOW
from gridfold.rtl.accumulator import target_layout
from gridfold.rtl.feeder import Feeder
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, register, smaller, wire
from gridfold.rtl.probes import Probes


def cue_layout(hw: Mavec) -> data.StructLayout:
    """What to do with a cycle's vectors, in a fold of `depth` weights from `phase` taps into a channel.

    `programs`: port b has weights `low` to `high` of array row `row`. `shifts`: port a has new values for
    kernel row `kernel_row`. `fires`: with them the window is whole, and is multicast.
    """
    flags = dict.fromkeys(("programs", "shifts", "commits", "fires"), 1)
    counts = dict.fromkeys(("kernel_row", "low", "high", "depth"), range(hw.cols + 1))
    return data.StructLayout({**flags, **counts, "row": range(hw.rows), "phase": range(hw.shift_taps)})


class MavecFeeder(Feeder):
    """Port a reads a vector of channels for each tap that is new to the window, in each of the fold's
    kernel rows. At the start of an output row all taps are new. Port b reads an array row a cycle.
    `cue` and `target` come out in the cycle in which the scratchpad answers.
    """

    cue: Any
    target: Any

    def __init__(self, hw: Mavec, layer: LayerRegisters, probes: Probes) -> None:
        self.hw = hw
        super().__init__(hw, layer, probes, cue=cue_layout(hw), target=target_layout(hw))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer, new, now, takes = self.hw, self.layer, self.i.payload, self.playing, self.takes
        cue, target = Signal(cue_layout(hw)), Signal(target_layout(hw))
        reading, last_pixel = self.countdown(m, "pixels", takes, new.pixels, cue.fires)
        here = self.walk_pixels(m, cue.fires)

        kernel_row = Signal.like(cue.kernel_row, name="kernel_row", reset_less=True)
        taps_left = Signal(range(hw.shift_taps + 1), reset_less=True)
        down, across = (
            Signal(layer.scratchpad_bits, name=name, reset_less=True) for name in ("down", "across")
        )
        ends_tap = wire(m, kernel_row == layer["tap_cycles"] - 1, "ends_tap")
        with m.If(takes | ends_tap):
            m.d.sync += [kernel_row.eq(0), down.eq(0)]
        with m.Else():
            m.d.sync += [kernel_row.eq(kernel_row + 1), down.eq(down + layer["tap_step_y"])]
        with m.If(takes | (cue.fires & here.cols_left[-1])):
            m.d.sync += [taps_left.eq(layer["taps"]), across.eq(0)]
        with m.Elif(cue.fires):
            m.d.sync += [taps_left.eq(layer["new_taps"]), across.eq(layer["new_taps_x"])]
        with m.Elif(ends_tap):
            m.d.sync += [taps_left.eq(taps_left - 1), across.eq(across + layer["run_step_x"])]
        y, x = (
            wire(m, sum(parts), name, layer.scratchpad_bits)
            for name, *parts in (("y", here.y, down), ("x", here.x, across))
        )
        self.read_inputs(m, cue.shifts, now.channels, here.image, y, x)

        self._program(m, cue)

        # A pass lasts its least `cycles`. If folds may not overlap, those start only after its last read.
        reads_end = wire(m, cue.fires & last_pixel, "reads_end")
        waiting, last_wait = self.countdown(m, "cycles", Mux(layer["serial"], reads_end, takes), new.cycles)
        ends = (reading | waiting) & (~reading | (reads_end & ~layer["serial"])) & (~waiting | last_wait)
        ends = wire(m, ends, "ends")
        m.d.comb += takes.eq(self.i.valid & (ends | ~(reading | waiting)))
        self.take_passes(m, reading | waiting, ends)

        # A reserved column is still adding for the last fold in the first cycle of this one.
        begins = register(m, takes, "begins")
        m.d.comb += [
            cue.shifts.eq(reading & (kernel_row < layer["fold_rows"])),
            cue.kernel_row.eq(kernel_row),
            cue.commits.eq(Mux(layer.runs("reserved"), register(m, begins, "began"), begins)),
            cue.fires.eq(reading & ends_tap & (taps_left == 1)),
            cue.phase.eq(now.phase),
        ]
        with m.If(cue.fires):
            m.d.comb += target.fills.eq(now.fills & last_pixel)
        self._name_sums(m, target, cue.fires, here)
        for port, value, name in ((self.cue, cue, "cue"), (self.target, target, "target")):
            m.d.comb += port.eq(delay(m, value, WINDOW + SCRATCHPAD_READ, name, reset=True))
        return m

    def _program(self, m: Module, cue: Any) -> None:
        """Filter f's stacked kernel row r goes to array row r × `fold_filters` + f.

        A depthwise filter's columns follow those of the filter before.
        """
        layer, now, is_depthwise = self.layer, self.playing, self.layer.runs(*DEPTHWISE)
        stacked = Signal(range(MOST_STACKED), reset_less=True)
        row, first_row = (Signal.like(cue.row, name=name, reset_less=True) for name in ("row", "first_row"))
        low = Signal.like(cue.low, name="first_column", reset_less=True)
        ends_filter = wire(m, stacked == layer["stack_more"][: len(stacked)], "ends_filter")
        programming, _ = self.countdown(m, "filters", self.takes, self.i.payload.filters, ends_filter)
        with m.If(self.takes):
            m.d.sync += [stacked.eq(0), row.eq(0), first_row.eq(0), low.eq(0)]
        with m.Elif(ends_filter):
            m.d.sync += [stacked.eq(0), row.eq(first_row + 1), first_row.eq(first_row + 1)]
            m.d.sync += low.eq(Mux(is_depthwise, cue.high, 0))
        with m.Else():
            m.d.sync += [stacked.eq(stacked + 1), row.eq(row + layer["fold_filters"][: len(row)])]
        taps = now.depth[: self.hw.shift_taps.bit_length()]
        m.d.comb += [
            cue.programs.eq(programming),
            cue.row.eq(row),
            cue.low.eq(low),
            cue.high.eq(low + now.depth),
            cue.depth.eq(Mux(is_depthwise, now.channels * taps, now.depth)),
        ]
        self.read_weights(m, Const(1), programming, cue.high, low)

    def _name_sums(self, m: Module, target: Any, fires: Value, here: Any) -> None:
        """A stacked fold streams input rows. Near the block's top and bottom, only the kernel rows in lanes
        `low` to `lanes` make sums of its own.
        """
        layer, new, now = self.layer, self.i.payload, self.playing
        address, row = (
            Signal.like(target.address, name=name, reset_less=True) for name in ("sum_address", "sum_row")
        )
        low, high = (Signal.like(target.lanes, name=name, reset_less=True) for name in ("low", "high"))
        group = layer["fold_filters"][: len(high)]
        ends_row = wire(m, fires & here.cols_left[-1] & layer.runs(*STACKED), "ends_stacked_row")
        with m.If(self.takes):
            m.d.sync += [address.eq(new.sum_address), row.eq(new.sum_address), low.eq(0), high.eq(group)]
        with m.Elif(ends_row):
            m.d.sync += [each.eq(row + layer["stack_pitch"]) for each in (address, row)]
            m.d.sync += high.eq(smaller(high + group, self.hw.rows))
            with m.If(here.rows_left < layer["stack_more"]):
                m.d.sync += low.eq(low + group)
        with m.Elif(fires):
            m.d.sync += address.eq(address + layer["sum_pitch"])
        m.d.comb += [target.address.eq(address), target.low.eq(low), target.lanes.eq(Mux(fires, high, 0))]
        m.d.comb += [target.adds.eq(now.adds), target.half.eq(now.half)]
