"""Plays passes into the systolic array, and says where their sums go."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value

from gridfold.arch.systolic import Systolic
from gridfold.arch.timing import SCRATCHPAD_READ, WINDOW
from gridfold.rtl.accumulator import target_layout
from gridfold.rtl.feeder import Feeder
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, register, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.systolic.array import wave_layout


class SystolicFeeder(Feeder):
    """Port a reads `depth` channels of a pixel a cycle. Port b reads `filters` weights for each step of
    `depth` or, when inputs are stationary, the transpose. In a depthwise layer, port a reads a channel for
    each filter, one tap a cycle. `cue` and `target` come out in the cycle in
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
        is_os, is_is, is_dw = (wire(m, self.layer.runs(flow), f"is_{flow}") for flow in ("os", "is", "dw"))
        weights_stay = wire(m, self.layer.runs("ws") | is_dw, "weights_stay")
        self.take_passes(m, *self.countdown(m, "cycles", takes, new.cycles))
        reads_a, _ = self.countdown(m, "a_reads", takes, new.pixels)
        reads_b, last_b = self.countdown(m, "b_reads", takes, Mux(is_is, new.filters, new.depth))
        advances = Signal()
        here = self.walk_pixels(m, advances)
        opens, closes, across = self._taps(m, is_dw, here)
        m.d.comb += advances.eq(reads_a & closes)
        x = wire(m, here.x + across, "x", len(here.x))
        self.read_inputs(m, reads_a, Mux(is_dw, now.filters, now.depth), here.image, here.y, x)
        self.read_weights(m, is_is | new.starts_fold, reads_b, Mux(is_is, now.depth, now.filters))

        begins = register(m, takes, "begins", reset=True)
        wave = Signal(wave_layout(self.hw))
        with m.If(Mux(weights_stay, reads_a & opens, reads_b)):
            m.d.comb += [
                wave.rows.eq(Mux(is_os, now.pixels, now.depth)),
                wave.cols.eq(Mux(is_is, now.pixels, now.filters)),
                wave.first.eq(begins & (~is_os | now.starts_fold)),
                wave.last.eq(is_os & now.ends_fold & last_b),
            ]
        m.d.comb += wave.begins.eq(begins)
        latency = WINDOW + SCRATCHPAD_READ
        m.d.comb += self.cue.eq(delay(m, wave, latency, "wave", reset=True))
        target = self._name_sums(m, Mux(is_os, wave.last, wave.first), wave.cols, is_is, opens)
        m.d.comb += self.target.eq(delay(m, target, latency - 1, "target", reset=True))

        self.probes.count(m, "rf_a_fills", Mux(is_is & reads_a, now.depth, 0))
        self.probes.count(m, "rf_b_fills", Mux(weights_stay, self.read_b.high, 0))
        return m

    def _taps(self, m: Module, is_dw: Value, here: Any) -> tuple[Value, Value, Value]:
        """Whether this read is its pixel's first, whether it is the last, and its tap's local offset.

        A depthwise window shares its later taps with the next, so only a row's last pixel reads them all.
        """
        if "dw" not in self.hw.flows:
            return Const(1), Const(1), Const(0)
        layer = self.layer
        tap = Signal(range(self.hw.depthwise_taps + 1), reset_less=True)
        across = Signal(layer.scratchpad_bits, reset_less=True)
        taps = Mux(here.cols_left == 1, layer["taps"], layer["new_taps"])[: len(tap)]
        closes = wire(m, ~is_dw | (tap == taps), "closes")
        with m.If(self.takes | closes):
            m.d.sync += [tap.eq(1), across.eq(0)]
        with m.Else():
            m.d.sync += [tap.eq(tap + 1), across.eq(across + layer["run_step_x"])]
        return wire(m, tap == 1, "opens"), closes, across

    def _name_sums(self, m: Module, start: Value, lanes: Value, is_is: Value, opens: Value) -> Any:
        """The accumulator's target for each vector of sums, from the cycle after `start`."""
        now = self.playing
        running, last = self.countdown(m, "sums", start, Mux(is_is, now.filters, now.pixels))
        held = Signal(target_layout(self.hw), reset_less=True)
        with m.If(start):
            m.d.sync += [held.address.eq(now.sum_address), held.lanes.eq(lanes)]
            m.d.sync += [held[name].eq(now[name]) for name in ("adds", "half", "fills")]
        with m.Elif(opens):
            m.d.sync += held.address.eq(held.address + Mux(is_is, 1, self.layer["sum_pitch"]))
        target, opened = Signal(target_layout(self.hw)), register(m, opens, "opened")
        with m.If(running):
            m.d.comb += [target.eq(held), target.fills.eq(held.fills & last)]
            m.d.comb += target.lanes.eq(Mux(opened, held.lanes, 0))
        return target
