"""Plays passes into the systolic array, and says where their sums go."""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from gridfold.arch.systolic import Systolic
from gridfold.arch.timing import WINDOW
from gridfold.rtl.accumulator import target_layout
from gridfold.rtl.feeder import Feeder
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, register, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.systolic.array import wave_layout


class SystolicFeeder(Feeder):
    """Port a reads `depth` channels of a pixel a cycle. Port b reads `filters` weights for each step of
    `depth` or, when inputs are stationary, the transpose. `cue` and `target` come out in the cycle in
    which the scratchpad answers.
    """

    cue: Any
    target: Any

    def __init__(self, hw: Systolic, layer: LayerRegisters, probes: Probes) -> None:
        self.hw = hw
        super().__init__(hw, layer, probes, cue=wave_layout(hw), target=target_layout(hw))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        new, now, takes = self.i.payload, self.playing, self.takes
        is_os, is_ws, is_is = (wire(m, self.layer.runs(flow), f"is_{flow}") for flow in ("os", "ws", "is"))
        self.take_passes(m, *self.countdown(m, "cycles", takes, new.cycles))
        reads_a, _ = self.countdown(m, "a_reads", takes, new.pixels)
        reads_b, last_b = self.countdown(m, "b_reads", takes, Mux(is_is, new.filters, new.depth))
        here = self.walk_pixels(m, reads_a)
        self.read_inputs(m, reads_a, now.depth, here.image, here.y, here.x)
        self.read_weights(m, is_is | new.starts_fold, reads_b, Mux(is_is, now.depth, now.filters))

        begins = register(m, takes, "begins", reset=True)
        wave = Signal(wave_layout(self.hw))
        with m.If(Mux(is_ws, reads_a, reads_b)):
            m.d.comb += [
                wave.rows.eq(Mux(is_os, now.pixels, now.depth)),
                wave.cols.eq(Mux(is_is, now.pixels, now.filters)),
                wave.first.eq(begins & (~is_os | now.starts_fold)),
                wave.last.eq(is_os & now.ends_fold & last_b),
            ]
        m.d.comb += wave.begins.eq(begins)
        latency = WINDOW + self.hw.read_latency
        m.d.comb += self.cue.eq(delay(m, wave, latency, "wave", reset=True))
        target = self._name_sums(m, Mux(is_os, wave.last, wave.first), wave.cols, is_is)
        m.d.comb += self.target.eq(delay(m, target, latency - 1, "target", reset=True))

        self.probes.count(m, "rf_a_fills", Mux(is_is & reads_a, now.depth, 0))
        self.probes.count(m, "rf_b_fills", Mux(is_ws, self.read_b.high, 0))
        return m

    def _name_sums(self, m: Module, start: Value, lanes: Value, is_is: Value) -> Any:
        """The accumulator's target for each vector of sums, from the cycle after `start`."""
        now = self.playing
        running, last = self.countdown(m, "sums", start, Mux(is_is, now.filters, now.pixels))
        held = Signal(target_layout(self.hw), reset_less=True)
        with m.If(start):
            m.d.sync += [held.address.eq(now.sum_address), held.lanes.eq(lanes)]
            m.d.sync += [held[name].eq(now[name]) for name in ("adds", "half", "fills")]
        with m.Else():
            m.d.sync += held.address.eq(held.address + Mux(is_is, 1, self.layer["sum_pitch"]))
        target = Signal(target_layout(self.hw))
        with m.If(running):
            m.d.comb += [target.eq(held), target.fills.eq(held.fills & last)]
        return target
