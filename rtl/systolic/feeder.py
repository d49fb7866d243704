"""Plays passes into the systolic array, and says where their sums go."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from gridfold.arch.systolic import Systolic
from gridfold.arch.timing import SCRATCHPAD_READ, WINDOW
from gridfold.rtl.accumulator import target_layout
from gridfold.rtl.feeder import Feeder
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, loop_counter, register, wire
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
        begins = register(m, takes, "begins")
        self._time_passes(m, begins)
        reads_a, _ = self.countdown(m, "a_reads", takes, new.pixels)
        reads_b, last_b = self.countdown(m, "b_reads", takes, Mux(is_is, new.filters, new.depth))
        advances = Signal()
        here = self.walk_pixels(m, advances)
        opens, closes, across = self._taps(m, is_dw, here)
        m.d.comb += advances.eq(reads_a & closes)
        self.read_inputs(m, reads_a, Mux(is_dw, now.filters, now.depth), here.image, here.y, here.x, across)
        self.read_weights(m, is_is | new.starts_fold, reads_b, Mux(is_is, now.depth, now.filters))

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
        m.d.comb += self.target.eq(delay(m, target, latency - 2, "target", reset=True))

        self.probes.count(m, "rf_a_fills", Mux(is_is & reads_a, now.depth, 0))
        self.probes.count(m, "rf_b_fills", Mux(weights_stay, self.read_b.high, 0))
        return m

    def _time_passes(self, m: Module, begins: Value) -> None:
        """No pass is shorter than four cycles, which leaves time to work out its length after it `begins`."""
        busy, ends, left = Signal(), Signal(), loop_counter(self.layer.count_bits, "cycles_left")
        length = self.playing.cycles + Mux(self.playing.pauses, self.hw.os_chunk - 4, -4)
        will_be_busy, will_end = self.takes | (busy & ~ends), busy & ~begins & ~ends & left[-1]
        m.d.sync += [left.eq(Mux(begins, length, left - busy)), busy.eq(will_be_busy), ends.eq(will_end)]
        m.d.sync += self.takes.eq(self.is_coming & (will_end | ~will_be_busy))
        self.take_passes(m, busy, ends)

    def _taps(self, m: Module, is_dw: Value, here: Any) -> tuple[Value, Value, Value]:
        """Whether this read is its pixel's first, whether it is the last, and its tap's local offset.

        A depthwise window shares its later taps with the next, so only a row's last pixel reads them all.
        """
        if "dw" not in self.hw.flows:
            return Const(1), Const(1), Const(0)
        layer = self.layer
        # The number of the next tap, from 1.
        tap = Signal(range(self.hw.depthwise_taps + 1), reset_less=True)
        across = Signal(layer.scratchpad_bits, reset_less=True)
        # Whether this is the last tap of a pixel within a row, and of the one that ends a row.
        counts, is_last = (
            (layer["new_taps"][: len(tap)], layer["taps"][: len(tap)]),
            Signal(2, reset_less=True),
        )
        closes = wire(m, Mux(here.cols_left[-1], is_last[1], is_last[0]), "closes")
        restarts = wire(m, self.takes | closes, "restarts")
        only_one = register(m, Cat(~is_dw | (count == 1) for count in counts), "only_one")
        with m.If(restarts):
            m.d.sync += [tap.eq(2), across.eq(0), is_last.eq(only_one)]
        with m.Else():
            m.d.sync += [tap.eq(tap + 1), across.eq(across + layer["run_step_x"])]
            m.d.sync += is_last.eq(Cat(tap == count for count in counts))
        return register(m, restarts, "opens"), closes, across

    def _name_sums(self, m: Module, start: Value, lanes: Value, is_is: Value, opens: Value) -> Any:
        """The accumulator's target for each vector of sums, from two cycles after `start`."""
        now, first = self.playing, Signal(target_layout(self.hw), reset_less=True)
        m.d.sync += [first.address.eq(now.sum_address), first.lanes.eq(lanes)]
        m.d.sync += [first[name].eq(now[name]) for name in ("adds", "half", "fills")]
        start, opens = register(m, start, "sums_start", reset=True), register(m, opens, "sums_open")
        count = register(m, Mux(is_is, now.filters, now.pixels), "sums_count")
        running, last = self.countdown(m, "sums", start, count)
        held = Signal(target_layout(self.hw), reset_less=True)
        with m.If(start):
            m.d.sync += held.eq(first)
        with m.Elif(opens):
            m.d.sync += held.address.eq(held.address + Mux(is_is, 1, self.layer["sum_pitch"]))
        target, opened = Signal(target_layout(self.hw)), register(m, opens, "opened")
        with m.If(running):
            m.d.comb += [target.eq(held), target.fills.eq(held.fills & last)]
            m.d.comb += target.lanes.eq(Mux(opened, held.lanes, 0))
        return target
