"""What the feeders of both fabrics share: the pass being played, and the walk over its pixels."""

from functools import reduce
from operator import sub
from typing import Any

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.timing import WINDOW
from gridfold.rtl.folder import pass_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, loop_counter, register, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.scratchpad import read_layout
from gridfold.rtl.sequencer import RELEASE


class Feeder(wiring.Component):
    """Plays passes back to back and never stalls. Both read ports start in a pass's first cycle.

    `is_coming` tells that a pass will be on offer in the next cycle.
    """

    i: stream.Interface
    is_coming: Signal
    read_a: Any
    read_b: Any
    release: Any
    busy: Signal

    def __init__(self, hw: Generated, layer: LayerRegisters, probes: Probes, **outputs: Any) -> None:
        self.layer, self.probes = layer, probes
        self.playing = Signal(pass_layout(hw, layer), reset_less=True)
        self.takes = Signal()
        layouts = {"read_a": read_layout(hw), "read_b": read_layout(hw), "release": RELEASE, "busy": 1}
        ports = {name: Out(layout) for name, layout in (layouts | outputs).items()}
        super().__init__({"i": In(stream.Signature(pass_layout(hw, layer))), "is_coming": In(1), **ports})

    def take_passes(self, m: Module, busy: Value, ends: Value) -> None:
        """`busy` covers a pass's cycles, and `ends` the last of them. The fabric's feeder drives `takes`."""
        m.d.comb += [self.busy.eq(busy), self.i.ready.eq(self.takes)]
        with m.If(self.takes):
            m.d.sync += self.playing.eq(self.i.payload)
        with m.If(ends):
            m.d.comb += self.release.eq(self.playing.release)

    def countdown(
        self, m: Module, name: str, start: Value, count: Any, step: Any = 1
    ) -> tuple[Signal, Signal]:
        """Signals that are high for the `count` steps after `start`, and for the last of them."""
        left, running = loop_counter(self.layer.count_bits, f"{name}_left"), Signal(name=f"{name}_running")
        with m.If(start):
            m.d.sync += [left.eq(count - 2), running.eq(1)]
        with m.Elif(running & step):
            m.d.sync += [left.eq(left - 1), running.eq(~left[-1])]
        return running, wire(m, running & left[-1], f"{name}_last")

    def read_weights(self, m: Module, restarts: Value, reading: Value, high: Value, low: Any = None) -> None:
        """Fill lanes `low` to `high` from every `b_pitch`, from the pass's address or on from the last."""
        read = self.read_b
        address = Signal.like(read.address, name="b_address", reset_less=True)
        with m.If(self.takes & restarts):
            m.d.sync += address.eq(self.i.payload.b_address)
        with m.Elif(reading):
            m.d.sync += address.eq(address + self.playing.b_pitch)
        lane_zero = address if low is None else address - self.layer.in_bytes(low)
        m.d.comb += read.address.eq(delay(m, lane_zero[: len(address)], WINDOW, "b_address"))
        for name, lane in {"high": high, "low": low}.items():
            if lane is not None:
                wanted = Mux(reading, lane, 0)[: len(read.high)]
                m.d.comb += read[name].eq(delay(m, wanted, WINDOW, f"b_{name}", reset=True))
        self.probes.count(m, "sram_b_reads", read.high if low is None else read.high - read.low)

    def walk_pixels(self, m: Module, advances: Value) -> Any:
        """The local offsets of the pixel in hand, which moves on after each cycle with `advances`.

        Its `rows_left` and `cols_left` are negative in the last row and column.
        """
        layer, new, now = self.layer, self.i.payload, self.playing
        offsets: dict[str, int] = dict.fromkeys(("image", "y", "x"), layer.scratchpad_bits)
        counters = dict.fromkeys(("rows_left", "cols_left"), signed(layer.accumulator_bits + 1))
        pixel = data.StructLayout(offsets | counters)
        here = Signal(pixel, reset_less=True)
        # Every pass over a fold of pixels starts from the same one.
        fold_start = Signal(pixel, reset_less=True)
        with m.If(register(m, self.takes & new.starts_pixels, "starts_pixels")):
            m.d.sync += fold_start.eq(here)
        with m.If(self.takes & new.starts_step):
            m.d.sync += [here.as_value().eq(0), here.rows_left.eq(new.rows), here.cols_left.eq(new.cols)]
        with m.Elif(self.takes & ~new.starts_pixels):
            m.d.sync += here.eq(fold_start)
        with m.Elif(advances & ~here.cols_left[-1]):
            m.d.sync += [here.cols_left.eq(here.cols_left - 1), here.x.eq(here.x + layer["stride_x"])]
        with m.Elif(advances):
            m.d.sync += [here.cols_left.eq(now.cols), here.x.eq(0)]
            with m.If(~here.rows_left[-1]):
                m.d.sync += [here.rows_left.eq(here.rows_left - 1), here.y.eq(here.y + layer["stride_y"])]
            with m.Else():
                m.d.sync += [here.rows_left.eq(now.rows), here.y.eq(0)]
                m.d.sync += here.image.eq(here.image + layer["a_local_images"])
        return here

    def read_inputs(self, m: Module, reading: Value, lanes: Value, image: Value, y: Value, *x: Value) -> None:
        """Read `lanes` elements at these offsets from the pass's tap, leaving out those that are padding.

        The parts of `x` are added here, in the same carry chain as what they are added to.
        """
        now = self.playing
        in_rows = register(m, reading & (y >= now.y_low) & (y < now.y_high), "window_in_rows", reset=True)
        wanted = register(m, lanes, "window_lanes", shape=len(self.read_a.high))
        for name, bound in {"low": now.x_low, "high": now.x_high}.items():
            lane = self.layer.in_elements(register(m, reduce(sub, x, bound), f"window_{name}"))
            is_past = lane[len(wanted) :].any() | (lane[: len(wanted)] >= wanted)
            m.d.sync += self.read_a[name].eq(Mux(in_rows & (lane >= 0), Mux(is_past, wanted, lane), 0))
        base = register(m, now.a_address + image, "window_image")
        m.d.sync += self.read_a.address.eq(base + register(m, sum(x, y), "window_offset"))
        self.probes.count(m, "sram_a_reads", self.read_a.high - self.read_a.low)
