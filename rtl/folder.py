"""Cuts each step into passes: the pieces of a block that the array takes at once."""

from typing import Any

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.arch.shell import DEPTHWISE, LAYOUTS
from gridfold.arch.systolic import Systolic
from gridfold.arch.timing import LOOKAHEAD
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.parts import Queue, beyond, credits, fires, larger, register, smaller, wire
from gridfold.rtl.probes import Probes
from gridfold.rtl.sequencer import RELEASE, step_layout

_STEP_SIZES = ("pixels", "filters", "rows", "cols", "run_length", "b_pitch", "b_fold_step")


def pass_layout(hw: Generated, layer: LayerRegisters) -> data.StructLayout:
    """`pixels` by `filters` by `depth` MACs. The padding bounds are relative to this pass's kernel tap.

    `rows` and `cols` are the block's, as a loop counter starts. A pass that `pauses` lasts a chunk more.
    """
    local, count = layer.scratchpad_bits, layer.accumulator_bits
    flags = ("starts_step", "starts_pixels", "starts_fold", "ends_fold", "adds", "half", "fills", "pauses")
    shift = {"channels": range(hw.cols + 1), "phase": range(hw.shift_taps)} if isinstance(hw, Mavec) else {}
    return data.StructLayout(
        {
            **dict.fromkeys(("a_address", "b_address", "b_pitch"), local),
            **dict.fromkeys(("y_low", "y_high", "x_low", "x_high"), signed(local + 1)),
            **dict.fromkeys(("pixels", "filters", "sum_address"), count),
            **dict.fromkeys(("rows", "cols"), signed(count + 1)),
            "cycles": layer.count_bits,
            **shift,
            "depth": range(hw.vector_lanes + 1),
            **dict.fromkeys(flags, 1),
            "release": RELEASE,
        }
    )


class Folder(wiring.Component):
    """Walks folds of pixels, folds of filters, runs and chunks of a run, outermost first.

    A step starts when its blocks are `loaded` and, if it opens sums, when the accumulator has room.
    Throughput: a pass in four cycles, also from one step to the next. `will_offer` is the next `o.valid`.
    """

    start: Signal
    i: stream.Interface
    loaded: Signal
    stored: Signal
    o: stream.Interface
    will_offer: Signal
    lacks_operands: Signal
    lacks_room: Signal
    idle: Signal

    def __init__(self, hw: Generated, layer: LayerRegisters, probes: Probes) -> None:
        self.hw, self.layer, self.probes = hw, layer, probes
        super().__init__(
            {
                "start": In(1),
                "i": In(stream.Signature(step_layout(layer.scratchpad_bits), always_ready=True)),
                "loaded": In(1),
                "stored": In(1),
                "o": Out(stream.Signature(pass_layout(hw, layer))),
                "will_offer": Out(1),
                "lacks_operands": Out(1),
                "lacks_room": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer, out = self.hw, self.layer, self.o.payload
        m.submodules.steps = steps = Queue(step_layout(layer.scratchpad_bits), LOOKAHEAD, credited=True)
        m.d.comb += [steps.i.valid.eq(self.i.valid), steps.i.payload.eq(self.i.payload)]
        step = steps.o.payload

        def state(bits: Any, *names: str) -> list[Any]:
            return [Signal(bits, name=name, reset_less=True) for name in names]

        pixels_left, filters_left, first_filter, sum_row, pixels, filters = state(
            layer.accumulator_bits,
            "pixels_left",
            "filters_left",
            "first_filter",
            "sum_row",
            "pixels",
            "filters",
        )
        down_left, across_left, run_left, y, run_x, x, reduced = state(
            layer.scratchpad_bits, "down_left", "across_left", "run_left", "y", "run_x", "x", "reduced"
        )
        starts_step, starts_pixels, starts_fold, half = state(
            1, "starts_step", "starts_pixels", "starts_fold", "half"
        )
        ends_run, ends_row, ends_fold, ends_filters, ends_step = state(
            1, "ends_run", "ends_row", "ends_fold", "ends_filters", "ends_step"
        )
        (depth,) = state(range(hw.vector_lanes + 1), "depth")
        sizes = {name: wire(m, layer.size(name, step.last), f"block_{name}") for name in _STEP_SIZES}

        (b_fold,) = state(layer.scratchpad_bits, "b_fold")
        # Only MAVeC's chunks can start within a channel: `phase` taps into it.
        (phase,) = state(range(hw.shift_taps) if isinstance(hw, Mavec) else 1, "phase")
        is_mavec = isinstance(hw, Mavec)
        reach = wire(m, phase + layer["phase_step"][: len(phase)], "reach")
        carries = wire(m, is_mavec & (layer["phase_step"] != 0) & (reach >= layer["taps"]), "carries")
        next_phase = wire(m, Mux(carries, reach - layer["taps"], reach), "next_phase", len(phase))
        chunk_step = layer["chunk_step"] + layer.in_bytes(carries) if is_mavec else layer["chunk_step"]

        def restart(level: int) -> None:
            """Begin the loops inside `level`, from 0 for the step's own to 4 for the chunks of a run."""
            by_level = [
                [pixels_left.eq(sizes["pixels"]), sum_row.eq(0), starts_step.eq(1)],
                [filters_left.eq(sizes["filters"]), first_filter.eq(0), b_fold.eq(0), starts_pixels.eq(1)],
                [down_left.eq(layer["runs_down"]), y.eq(0), reduced.eq(0), starts_fold.eq(1)],
                [across_left.eq(layer["runs_across"]), run_x.eq(0), x.eq(0)],
                [run_left.eq(sizes["run_length"]), phase.eq(0)],
            ]
            m.d.sync += by_level[level:]

        # The next look at these counts is a pass away, so a step may take from them a cycle late.
        begins = Signal()
        taken = register(m, Mux(begins, step.loads, 0), "taken", reset=True)
        opened = register(m, begins & step.opens_sums, "opened", reset=True)
        arrived = credits(m, "arrived", 2 * LOOKAHEAD, give=self.loaded, take=taken)
        open_sums = credits(m, "open_sums", 2, give=opened, take=self.stored)
        has_operands = (step.loads == 0) | arrived[1:].any() | (arrived[0] & ~step.loads[1])
        has_room = ~step.opens_sums | (open_sums < Mux(layer["whole_accumulator"], 1, 2))
        is_os, is_is = layer.runs("os"), layer.runs("is")

        # A pass is sized, timed and offered. In the fourth cycle the loops move on, or the next step begins.
        waiting, accepted = Signal(init=1), wire(m, fires(self.o), "accepted")
        moving = register(m, accepted & ~ends_step, "moving", reset=True)
        sizing = register(m, begins | moving, "sizing", reset=True)
        timing = register(m, sizing, "timing", reset=True)
        m.d.sync += [waiting.eq((waiting & ~begins) | steps.o.ready), self.o.valid.eq(self.will_offer)]
        m.d.comb += [
            self.will_offer.eq(timing | (self.o.valid & ~accepted)),
            begins.eq(waiting & steps.o.valid & has_operands & has_room),
            steps.o.ready.eq(accepted & ends_step),
            self.idle.eq(waiting & ~steps.o.valid),
            self.lacks_operands.eq(waiting & steps.o.valid & ~has_operands),
            self.lacks_room.eq(waiting & steps.o.valid & ~has_room),
        ]
        last_chunk = run_left <= layer["fold_depth"]
        last_of_fold = last_chunk & (across_left == 1) & (down_left == 1)
        last_of_pixels = last_of_fold & (filters_left <= layer["fold_filters"])
        m.d.sync += [
            pixels.eq(smaller(pixels_left, layer["fold_pixels"])),
            filters.eq(smaller(filters_left, layer["fold_filters"])),
            depth.eq(smaller(run_left, layer["fold_depth"])),
            ends_run.eq(last_chunk),
            ends_row.eq(last_chunk & (across_left == 1)),
            ends_fold.eq(last_of_fold),
            ends_filters.eq(last_of_pixels),
            ends_step.eq(last_of_pixels & (pixels_left <= layer["fold_pixels"])),
        ]
        fold_step = register(m, sizes["b_fold_step"], "fold_step")
        with m.If(waiting):
            restart(0)
        with m.Elif(moving):
            m.d.sync += [starts_step.eq(0), starts_pixels.eq(0), starts_fold.eq(0)]
            m.d.sync += reduced.eq(reduced + depth)
            with m.If(ends_filters):
                m.d.sync += [
                    pixels_left.eq(pixels_left - pixels),
                    sum_row.eq(sum_row + layer["sum_fold_step"]),
                ]
                restart(1)
            with m.Elif(ends_fold):
                m.d.sync += filters_left.eq(filters_left - filters)
                m.d.sync += [first_filter.eq(first_filter + filters), b_fold.eq(b_fold + fold_step)]
                restart(2)
            with m.Elif(ends_row):
                m.d.sync += [down_left.eq(down_left - 1), y.eq(y + layer["run_step_y"])]
                restart(3)
            with m.Elif(ends_run):
                next_run = run_x + layer["run_step_x"]
                m.d.sync += [across_left.eq(across_left - 1), run_x.eq(next_run), x.eq(next_run)]
                restart(4)
            with m.Else():
                m.d.sync += [run_left.eq(run_left - depth), x.eq(x + chunk_step), phase.eq(next_phase)]
        with m.If(steps.o.ready):
            m.d.sync += half.eq(half ^ step.closes_sums)
        with m.If(self.start):
            m.d.sync += half.eq(0)

        own_channels = Mux(layer.runs(*DEPTHWISE), layer.in_bytes(first_filter), 0)
        tap_address = register(m, step.a_slot + y + x, "tap_address")
        fields = {
            "a_address": register(m, tap_address + own_channels, "a_address"),
            "b_address": register(
                m, step.b_slot + b_fold + Mux(is_is | is_mavec, layer.in_bytes(reduced), 0), "b_address"
            ),
            "b_pitch": register(m, sizes["b_pitch"], "b_pitch"),
            **{name: register(m, step[name] - y, name) for name in ("y_low", "y_high")},
            **{name: register(m, step[name] - x, name) for name in ("x_low", "x_high")},
            "pixels": pixels,
            "filters": filters,
            "depth": depth,
            **{name: register(m, beyond(sizes[name], 1), name) for name in ("rows", "cols")},
            "pauses": layer["pause"] & ends_step,
            "sum_address": register(m, sum_row + first_filter, "sum_address"),
            "starts_step": starts_step,
            "starts_pixels": starts_pixels,
            "starts_fold": starts_fold,
            "ends_fold": ends_fold,
            "adds": ~(step.opens_sums & (is_os | starts_fold)),
            "half": half,
            "fills": ends_step & step.closes_sums,
        }
        if isinstance(hw, Mavec):
            channels = layer.size("channels", step.last) - layer.in_elements(x)
            touched = Mux(ends_run, channels, layer.in_elements(chunk_step) + (next_phase != 0))
            touched = Mux(layer.runs(*LAYOUTS), touched, Mux(layer.runs(*DEPTHWISE), filters, depth))
            waits = Mux(layer["serial"], hw.fabric_latency("reserved"), hw.min_pass)
            fields |= {"channels": register(m, touched, "channels"), "phase": phase, "cycles": waits}
        else:
            fields["cycles"] = self._systolic_cycles(m, hw, (pixels, filters, depth), ends_fold)
        m.d.comb += [out[name].eq(value) for name, value in fields.items()]
        with m.If(ends_step):
            m.d.comb += [
                out.release.step.eq(1),
                out.release.a.eq(step.frees_a),
                out.release.b.eq(step.frees_b),
            ]
        self.probes.wait(m, "operands", self.lacks_operands)
        self.probes.wait(m, "accumulator", self.lacks_room)
        return m

    def _systolic_cycles(
        self, m: Module, hw: Systolic, sizes: tuple[Value, Value, Value], ends_fold: Value
    ) -> Value:
        """A pass's length, from the cycle after its sizes."""
        layer, (pixels, filters, depth) = self.layer, sizes
        widest = register(m, larger(pixels, Mux(layer.runs("is"), filters, 0)), "widest")
        reading = larger(widest, register(m, larger(depth, hw.min_pass), "deepest"))
        span = register(m, pixels + filters + depth - 2, "span", shape=layer.count_bits)
        # Sums stay in an output-stationary array for a whole fold; otherwise every pass is one.
        waits = layer["serial"] & (~layer.runs("os") | ends_fold)
        return Mux(waits, larger(span, hw.min_pass), reading)
