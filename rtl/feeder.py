"""Plays passes: reads windows and weights from the scratchpad, and says where their sums go."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.systolic import Systolic
from gridfold.arch.timing import SCRATCHPAD_READ, WINDOW
from gridfold.rtl.accumulator import target_layout
from gridfold.rtl.array import wave_layout
from gridfold.rtl.folder import pass_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, fires, register, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.scratchpad import read_layout
from gridfold.rtl.sequencer import RELEASE


class Feeder(wiring.Component):
    """Reads one vector of each operand a cycle, both from a pass's first cycle on, and never stalls.

    Port a reads `depth` channels of each pixel. Port b reads `filters` weights for each step of
    `depth` or, when inputs are stationary, the transpose. `wave` and `target` come out in the cycle
    in which the scratchpad answers. Passes follow each other without a gap.
    """

    i: stream.Interface
    read_a: Any
    read_b: Any
    wave: Any
    target: Any
    release: Any
    busy: Signal

    def __init__(self, hw: Systolic, layer: LayerRegisters, probes: Probes) -> None:
        self.hw, self.layer, self.probes = hw, layer, probes
        self.playing = Signal(pass_layout(hw, layer), reset_less=True)
        super().__init__(
            {
                "i": In(stream.Signature(pass_layout(hw, layer))),
                "read_a": Out(read_layout(hw)),
                "read_b": Out(read_layout(hw)),
                "wave": Out(wave_layout(hw)),
                "target": Out(target_layout(hw)),
                "release": Out(RELEASE),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layer, new, now = self.layer, self.i.payload, self.playing
        is_os, is_ws, is_is = (wire(m, layer.runs(flow), f"is_{flow}") for flow in ("os", "ws", "is"))
        takes = wire(m, fires(self.i), "takes")
        with m.If(takes):
            m.d.sync += now.eq(new)
        busy, ends = self._countdown(m, "cycles", takes, new.cycles)
        reads_a, last_a = self._countdown(m, "a_reads", takes, new.pixels)
        reads_b, last_b = self._countdown(m, "b_reads", takes, Mux(is_is, new.filters, new.depth))
        m.d.comb += [self.busy.eq(busy), self.i.ready.eq(~busy | ends)]
        with m.If(ends):
            m.d.comb += self.release.eq(now.release)

        self._read_windows(m, takes, reads_a)
        b_address = Signal.like(self.read_b.address, name="b_address", reset_less=True)
        with m.If(takes & (is_is | new.starts_fold)):
            m.d.sync += b_address.eq(new.b_address)
        with m.Elif(reads_b):
            m.d.sync += b_address.eq(b_address + now.b_pitch)
        b_lanes = wire(
            m, Mux(reads_b, Mux(is_is, now.depth, now.filters), 0), "b_lanes", len(self.read_b.high)
        )
        m.d.comb += self.read_b.address.eq(delay(m, b_address, WINDOW, "b_address"))
        m.d.comb += self.read_b.high.eq(delay(m, b_lanes, WINDOW, "b_lanes", reset=True))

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
        m.d.comb += self.wave.eq(delay(m, wave, WINDOW + SCRATCHPAD_READ, "wave", reset=True))
        target = self._name_sums(m, Mux(is_os, wave.last, wave.first), wave.cols, is_is)
        m.d.comb += self.target.eq(delay(m, target, WINDOW + SCRATCHPAD_READ - 1, "target", reset=True))

        self.probes.count(m, "sram_a_reads", self.read_a.high - self.read_a.low)
        self.probes.count(m, "sram_b_reads", self.read_b.high)
        self.probes.count(m, "rf_a_fills", Mux(is_is & reads_a, now.depth, 0))
        self.probes.count(m, "rf_b_fills", Mux(is_ws, b_lanes, 0))
        return m

    def _countdown(self, m: Module, name: str, start: Value, count: Value) -> tuple[Signal, Signal]:
        """Signals that are high in the `count` cycles after `start`, and in the last of them."""
        left = Signal(self.layer.accumulator_bits, name=f"{name}_left", reset_less=True)
        running, last = Signal(name=f"{name}_running"), Signal(name=f"{name}_last")
        with m.If(start):
            m.d.sync += [left.eq(count), running.eq(1), last.eq(count == 1)]
        with m.Elif(running):
            m.d.sync += [left.eq(left - 1), running.eq(~last), last.eq(left == 2)]
        return running, last

    def _read_windows(self, m: Module, takes: Value, reading: Value) -> None:
        layer, new, now = self.layer, self.i.payload, self.playing
        offsets = dict.fromkeys(("image", "y", "x"), layer.scratchpad_bits)
        pixel = data.StructLayout(offsets | dict.fromkeys(("rows_left", "cols_left"), layer.accumulator_bits))
        here = Signal(pixel, reset_less=True)
        # Every pass over a fold of pixels starts from the same one.
        fold_start = Signal(pixel, reset_less=True)
        following, origin = Signal(pixel), Signal(pixel)
        m.d.comb += [following.eq(here), origin.rows_left.eq(new.rows), origin.cols_left.eq(new.cols)]
        with m.If(reading & (here.cols_left != 1)):
            m.d.comb += [
                following.cols_left.eq(here.cols_left - 1),
                following.x.eq(here.x + layer["stride_x"]),
            ]
        with m.Elif(reading):
            m.d.comb += [following.cols_left.eq(now.cols), following.x.eq(0)]
            with m.If(here.rows_left != 1):
                m.d.comb += following.rows_left.eq(here.rows_left - 1)
                m.d.comb += following.y.eq(here.y + layer["stride_y"])
            with m.Else():
                m.d.comb += [following.rows_left.eq(now.rows), following.y.eq(0)]
                m.d.comb += following.image.eq(here.image + layer["a_local_images"])
        with m.If(~takes):
            m.d.sync += here.eq(following)
        with m.Elif(new.starts_step):
            m.d.sync += [here.eq(origin), fold_start.eq(origin)]
        with m.Elif(new.starts_pixels):
            m.d.sync += [here.eq(following), fold_start.eq(following)]
        with m.Else():
            m.d.sync += here.eq(fold_start)

        in_rows = (here.y >= now.y_low) & (here.y < now.y_high)
        depth = register(m, Mux(reading & in_rows, now.depth, 0), "window_depth", reset=True)
        bounds = {"low": now.x_low - here.x, "high": now.x_high - here.x}
        for name, bound in bounds.items():
            lane = register(m, bound, f"window_{name}")
            m.d.sync += self.read_a[name].eq(Mux(lane < 0, 0, Mux(lane < depth, lane, depth)))
        image = register(m, now.a_address + here.image, "window_image")
        m.d.sync += self.read_a.address.eq(image + register(m, here.y + here.x, "window_offset"))

    def _name_sums(self, m: Module, start: Value, lanes: Value, is_is: Value) -> Any:
        """The accumulator's target for each vector of sums, from the cycle after `start`."""
        now = self.playing
        running, last = self._countdown(m, "sums", start, Mux(is_is, now.filters, now.pixels))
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
