"""What the feeders of both fabrics share: the pass being played, and the walk over its pixels."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.timing import WINDOW
from gridfold.rtl.folder import pass_layout
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import delay, register
from gridfold.rtl.probes import Probes
from gridfold.rtl.scratchpad import read_layout
from gridfold.rtl.sequencer import RELEASE


class Feeder(wiring.Component):
    """Plays passes back to back and never stalls. Both read ports start in a pass's first cycle."""

    i: stream.Interface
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
        super().__init__({"i": In(stream.Signature(pass_layout(hw, layer))), **ports})

    def take_passes(self, m: Module, busy: Value, ends: Value) -> None:
        """`busy` covers a pass's cycles, and `ends` the last of them."""
        m.d.comb += [self.busy.eq(busy), self.i.ready.eq(~busy | ends)]
        m.d.comb += self.takes.eq(self.i.valid & self.i.ready)
        with m.If(self.takes):
            m.d.sync += self.playing.eq(self.i.payload)
        with m.If(ends):
            m.d.comb += self.release.eq(self.playing.release)

    def countdown(
        self, m: Module, name: str, start: Value, count: Any, step: Any = 1
    ) -> tuple[Signal, Signal]:
        """Signals that are high for the `count` steps after `start`, and for the last of them."""
        left = Signal(self.layer.count_bits, name=f"{name}_left", reset_less=True)
        running, last = Signal(name=f"{name}_running"), Signal(name=f"{name}_last")
        with m.If(start):
            m.d.sync += [left.eq(count), running.eq(1), last.eq(count == 1)]
        with m.Elif(running & step):
            m.d.sync += [left.eq(left - 1), running.eq(~last), last.eq(left == 2)]
        return running, last

    def read_weights(self, m: Module, restarts: Value, reading: Value, lanes: Value) -> None:
        """Read `lanes` elements at every `b_pitch`, from the pass's address or on from the last."""
        address = Signal.like(self.read_b.address, name="b_address", reset_less=True)
        with m.If(self.takes & restarts):
            m.d.sync += address.eq(self.i.payload.b_address)
        with m.Elif(reading):
            m.d.sync += address.eq(address + self.playing.b_pitch)
        wanted = Mux(reading, lanes, 0)[: len(self.read_b.high)]
        m.d.comb += self.read_b.address.eq(delay(m, address, WINDOW, "b_address"))
        m.d.comb += self.read_b.high.eq(delay(m, wanted, WINDOW, "b_lanes", reset=True))
        self.probes.count(m, "sram_b_reads", self.read_b.high)

    def walk_pixels(self, m: Module, advances: Value) -> Any:
        """The local offsets of the pixel in hand, which moves on after each cycle with `advances`."""
        layer, new, now = self.layer, self.i.payload, self.playing
        offsets: dict[str, int] = dict.fromkeys(("image", "y", "x"), layer.scratchpad_bits)
        pixel = data.StructLayout(offsets | dict.fromkeys(("rows_left", "cols_left"), layer.accumulator_bits))
        here = Signal(pixel, reset_less=True)
        # Every pass over a fold of pixels starts from the same one.
        fold_start = Signal(pixel, reset_less=True)
        following, origin = Signal(pixel), Signal(pixel)
        m.d.comb += [following.eq(here), origin.rows_left.eq(new.rows), origin.cols_left.eq(new.cols)]
        with m.If(advances & (here.cols_left != 1)):
            m.d.comb += following.cols_left.eq(here.cols_left - 1)
            m.d.comb += following.x.eq(here.x + layer["stride_x"])
        with m.Elif(advances):
            m.d.comb += [following.cols_left.eq(now.cols), following.x.eq(0)]
            with m.If(here.rows_left != 1):
                m.d.comb += following.rows_left.eq(here.rows_left - 1)
                m.d.comb += following.y.eq(here.y + layer["stride_y"])
            with m.Else():
                m.d.comb += [following.rows_left.eq(now.rows), following.y.eq(0)]
                m.d.comb += following.image.eq(here.image + layer["a_local_images"])
        with m.If(~self.takes):
            m.d.sync += here.eq(following)
        with m.Elif(new.starts_step):
            m.d.sync += [here.eq(origin), fold_start.eq(origin)]
        with m.Elif(new.starts_pixels):
            m.d.sync += [here.eq(following), fold_start.eq(following)]
        with m.Else():
            m.d.sync += here.eq(fold_start)
        return here

    def read_inputs(self, m: Module, reading: Value, lanes: Value, image: Value, y: Value, x: Value) -> None:
        """Read `lanes` elements at these offsets from the pass's tap, leaving out those that are padding."""
        now = self.playing
        in_rows = (y >= now.y_low) & (y < now.y_high)
        wanted = register(m, Mux(reading & in_rows, lanes, 0), "window_lanes", reset=True)
        for name, bound in {"low": now.x_low - x, "high": now.x_high - x}.items():
            lane = self.layer.in_elements(register(m, bound, f"window_{name}"))
            m.d.sync += self.read_a[name].eq(Mux(lane < 0, 0, Mux(lane < wanted, lane, wanted)))
        base = register(m, now.a_address + image, "window_image")
        m.d.sync += self.read_a.address.eq(base + register(m, y + x, "window_offset"))
        self.probes.count(m, "sram_a_reads", self.read_a.high - self.read_a.low)
