"""Plays passes into MAVeC: each is one Filter Fold, and the image values that shift past it."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data

from gridfold.arch.mavec import Mavec
from gridfold.arch.timing import SCRATCHPAD_READ, WINDOW
from gridfold.rtl.accumulator import target_layout
from gridfold.rtl.feeder import Feeder
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, register, wire
from gridfold.rtl.probes import Probes


def cue_layout(hw: Mavec) -> data.StructLayout:
    """What to do with a cycle's vectors, in a fold of `depth` weights from `phase` taps into a channel.

    `programs`: port b has the weights of filter `row`. `shifts`: port a has new values for kernel row
    `kernel_row`. `fires`: with them the window is whole, and is multicast.
    """
    flags = dict.fromkeys(("programs", "shifts", "commits", "fires"), 1)
    places = {"row": range(hw.rows), "kernel_row": range(hw.cols + 1)}
    return data.StructLayout({**flags, **places, "depth": range(hw.cols + 1), "phase": range(hw.shift_taps)})


class MavecFeeder(Feeder):
    """Port a reads a vector of channels for each tap that is new to the window, in each of the fold's
    kernel rows. At the start of an output row all taps are new. Port b reads a filter a cycle,
    or in a depthwise layer one weight of every filter at once.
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

        is_dw = layer.runs("dw")
        columns = wire(m, Mux(is_dw, now.channels, now.depth), "columns")
        programming, _ = self.countdown(m, "filters", takes, Mux(is_dw, 1, new.filters))
        self.read_weights(m, ~is_dw | new.starts_fold, programming, columns)
        row = Signal.like(cue.row, name="row", reset_less=True)
        m.d.sync += row.eq(Mux(takes, 0, row + 1))

        # A pass lasts its least `cycles`. If folds may not overlap, those start only after its last read.
        reads_end = wire(m, cue.fires & last_pixel, "reads_end")
        waiting, last_wait = self.countdown(m, "cycles", Mux(layer["serial"], reads_end, takes), new.cycles)
        ends = (reading | waiting) & (~reading | (reads_end & ~layer["serial"])) & (~waiting | last_wait)
        ends = wire(m, ends, "ends")
        m.d.comb += takes.eq(self.i.valid & (ends | ~(reading | waiting)))
        self.take_passes(m, reading | waiting, ends)

        # A reserved column is still adding for the last fold in the first cycle of this one.
        begins = register(m, takes, "begins", reset=True)
        m.d.comb += [
            cue.programs.eq(programming),
            cue.row.eq(row),
            cue.shifts.eq(reading & (kernel_row < layer["fold_rows"])),
            cue.kernel_row.eq(kernel_row),
            cue.commits.eq(Mux(layer.runs("reserved"), register(m, begins, "began", reset=True), begins)),
            cue.fires.eq(reading & ends_tap & (taps_left == 1)),
            cue.depth.eq(columns),
            cue.phase.eq(now.phase),
        ]
        address = Signal.like(target.address, name="sum_address", reset_less=True)
        with m.If(takes):
            m.d.sync += address.eq(new.sum_address)
        with m.Elif(cue.fires):
            m.d.sync += address.eq(address + layer["sum_pitch"])
        with m.If(cue.fires):
            m.d.comb += [target.address.eq(address), target.lanes.eq(now.filters)]
            m.d.comb += [
                target.adds.eq(now.adds),
                target.half.eq(now.half),
                target.fills.eq(now.fills & last_pixel),
            ]
        for port, value, name in ((self.cue, cue, "cue"), (self.target, target, "target")):
            m.d.comb += port.eq(delay(m, value, WINDOW + SCRATCHPAD_READ, name, reset=True))
        return m
