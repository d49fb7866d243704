"""Walks a layer's blocks, and hands each step to the loader, the feeder and the store."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.descriptor import AXES, PIXEL_AXES, POSITIONS, REDUCTION_AXES
from gridfold.arch.timing import LOOKAHEAD, SEQUENCER_SETTLE, STORES_AHEAD
from gridfold.rtl.dma import Pitches, block_layout
from gridfold.rtl.layer import LAST_FLAGS, LayerRegisters
from gridfold.rtl.loader import Target
from gridfold.rtl.parts import at_least, beyond, delay, loop_counter, register, smaller, wire
from gridfold.rtl.probes import Probes

# What the feeder hands back when it has read all that a step needs.
RELEASE = data.StructLayout({"step": 1, "a": 1, "b": 1})


def step_layout(local_bits: int) -> data.StructLayout:
    """One block of work. Local offsets outside the `low` and `high` bounds are padding."""
    offsets = dict.fromkeys(("a_slot", "b_slot", "y_low", "y_high", "x_low", "x_high"), local_bits)
    flags = dict.fromkeys(("opens_sums", "closes_sums", "frees_a", "frees_b"), 1)
    return data.StructLayout({**offsets, **flags, "loads": 2, "last": LAST_FLAGS})


def store_layout(layer: LayerRegisters) -> data.StructLayout:
    """A block of the output, and where it stands in the layer."""
    places = dict.fromkeys(("parameters", "pool_y", "pool_x"), 32)
    return data.StructLayout({"block": block_layout(layer.accumulator_bits), "last": LAST_FLAGS, **places})


def output_pitches(layer: LayerRegisters) -> Pitches:
    """A raw sum's local address is its place in the accumulator. With post-ops it is that in its pixel."""
    memory = [layer[f"c_pitch_{axis}"] for axis in PIXEL_AXES]
    return Pitches(memory, [1, 1, layer["c_local_cols"]], dense=~layer["post"])


class Sequencer(wiring.Component):
    """Issues a step when its operands have free slots, fewer than `LOOKAHEAD` steps are open, and fewer
    than `STORES_AHEAD` blocks of sums are not yet `stored`.

    Those bounds keep its three outputs from ever being refused. Throughput: a step in
    `timing.SEQUENCER_STEP` cycles, in which the addresses settle through a pipeline.
    """

    start: Signal
    busy: Signal
    release: Any
    stored: Signal
    loads: stream.Interface
    steps: stream.Interface
    stores: stream.Interface

    def __init__(self, layer: LayerRegisters, probes: Probes) -> None:
        self.layer, self.probes = layer, probes
        self.first = {axis: Signal(name=f"first_{axis}", reset_less=True) for axis in AXES}
        self.last = Signal(LAST_FLAGS, reset_less=True)
        self.started, self.issues, self.advance = Signal(), Signal(), Signal()
        layouts = {
            "loads": block_layout(layer.scratchpad_bits),
            "steps": step_layout(layer.scratchpad_bits),
            "stores": store_layout(layer),
        }
        outputs = {name: Out(stream.Signature(layout, always_ready=True)) for name, layout in layouts.items()}
        super().__init__({"start": In(1), "busy": Out(1), "release": In(RELEASE), "stored": In(1), **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layer, last = self.layer, self.last
        pixels_end, filters_end, sums_end = (
            self._all(last, axes) for axes in (PIXEL_AXES, ("filters",), REDUCTION_AXES)
        )
        filters_outer = layer["filters_outer"]
        # Whether each class of loops moves on after this step, be it by wrapping round.
        pixels_turn = sums_end & (filters_outer | filters_end)
        filters_turn = sums_end & (~filters_outer | pixels_end)
        groups_turn = sums_end & pixels_end & filters_end
        turns: dict[str, Value] = {"groups": groups_turn, "filters": filters_turn}
        for axes, class_turns in ((PIXEL_AXES, pixels_turn), (REDUCTION_AXES, Const(1))):
            for index, axis in enumerate(axes):
                turns[axis] = class_turns & self._all(last, axes[index + 1 :])
        turns = {axis: register(m, turn, f"{axis}_turn") for axis, turn in turns.items()}
        at = self._positions(m, turns)
        closes_sums = register(m, sums_end, "closes_sums")

        def size(name: str) -> Signal:
            return register(m, layer.size(name, last), f"block_{name}")

        step = self.steps.payload
        loads_a, a_has_room = self._ring(m, "a", Const(0), ("filters",), turns["filters"], step.a_slot)
        loads_b, b_has_room = self._ring(m, "b", layer["split"], PIXEL_AXES, turns["cols"], step.b_slot)
        y, x = (self._clip(m, name, at[f"local_{name}"]) for name in "yx")
        inside = wire(m, y["inside"] & x["inside"], "inside")
        m.d.comb += [
            step.y_low.eq(y["low"]),
            step.y_high.eq(Mux(inside, y["high"], 0)),
            step.x_low.eq(x["low"]),
            step.x_high.eq(x["high"]),
            step.opens_sums.eq(self._all(self.first, REDUCTION_AXES)),
            step.closes_sums.eq(closes_sums),
            step.loads.eq((loads_a & inside) + loads_b),
            step.last.eq(last),
        ]
        store, images = self.stores.payload.block, size("images")
        m.d.comb += [
            self.stores.payload.last.eq(last),
            *(self.stores.payload[name].eq(at[name]) for name in ("parameters", "pool_y", "pool_x")),
            store.address.eq(at["c"]),
            store.images.eq(images),
            store.height.eq(size("c_rows")),
            store.width.eq(size("c_extent")),
            store.segment.eq(size("c_segment")),
        ]

        inset = [Mux(at[name][-1], 0, at[name]) for name in "yx"]
        a_address = register(m, at["a"] + register(m, inset[0] + inset[1], "inset", shape=32), "a_address")
        a_local = register(m, step.a_slot + y["low"] + x["low"], "a_local")
        load, a_segment, b_bytes = self.loads.payload, size("a_segment"), size("b_bytes")
        b_segment = register(m, Mux(layer["b_strided"], layer.size("b_pitch", last), -1), "b_segment")
        with m.If(~self.advance):
            m.d.comb += [
                load.address.eq(a_address),
                load.local.eq(a_local),
                load.width.eq(x["extent"]),
                load.segment.eq(a_segment),
                load.tag.eq(Target.A),
                self.loads.valid.eq(self.issues & loads_a & inside),
            ]
        with m.Else():
            m.d.comb += [
                load.address.eq(at["b"]),
                load.local.eq(step.b_slot),
                load.width.eq(b_bytes),
                load.segment.eq(b_segment),
                load.flat.eq(1),
                load.tag.eq(Target.B),
                self.loads.valid.eq(loads_b),
            ]
        m.d.comb += [load.images.eq(images), load.height.eq(y["extent"])]
        m.d.comb += self.steps.valid.eq(self.advance)
        m.d.sync += self.stores.valid.eq(self.issues & closes_sums)

        # A step settles, waits for room, `issues` its input, and then its weights as the loops `advance`.
        is_final = register(m, turns["groups"] & last.groups, "is_final")
        settled = delay(m, self.started | (self.advance & ~is_final), SEQUENCER_SETTLE, "settled", reset=True)
        is_ahead = at_least(m, "is_ahead", LOOKAHEAD, LOOKAHEAD, give=self.advance, take=self.release.step)
        backlog = at_least(m, "backlog", STORES_AHEAD, STORES_AHEAD, give=self.stores.valid, take=self.stored)
        waiting, may_issue = Signal(), Signal()
        will_wait = settled | (waiting & ~self.issues)
        m.d.comb += self.issues.eq(may_issue & a_has_room & b_has_room & ~is_ahead)
        m.d.sync += [
            self.started.eq(self.start),
            waiting.eq(will_wait),
            may_issue.eq(will_wait & ~backlog),
            self.advance.eq(self.issues),
            self.busy.eq(self.start | (self.busy & ~(self.advance & is_final))),
        ]
        self.probes.wait(m, "ring", waiting)
        return m

    @staticmethod
    def _all(flags: Any, axes: tuple[str, ...]) -> Value:
        return Cat(flags[axis] for axis in axes).all() if axes else Const(1)

    def _positions(self, m: Module, turns: dict[str, Value]) -> dict[str, Signal]:
        """Count the eight loops, and return each of `POSITIONS`, two cycles behind them."""
        layer = self.layer
        terms: dict[str, list[Value]] = {name: [layer[f"{name}_start"]] for name in POSITIONS}
        for axis in AXES:
            left = Signal(32, name=f"{axis}_left", reset_less=True)
            counter, first = Cat(left, self.last[axis]), self.first[axis]
            offsets = {
                name: Signal(32, name=f"{name}_offset_{axis}", reset_less=True)
                for name, axes in POSITIONS.items()
                if axis in axes
            }
            turning, trips = self.issues & turns[axis], layer[f"{axis}_trips"]
            restarts = register(m, self.start | (turning & self.last[axis]), f"{axis}_restarts")
            moves = register(m, turning, f"{axis}_moves")
            with m.If(restarts):
                m.d.sync += [counter.eq(beyond(trips, 1)), first.eq(1)]
                m.d.sync += [offset.eq(0) for offset in offsets.values()]
            with m.Elif(moves):
                m.d.sync += [counter.eq(counter - 1), first.eq(0)]
                m.d.sync += [each.eq(each + layer[f"{name}_step_{axis}"]) for name, each in offsets.items()]
            for name, offset in offsets.items():
                terms[name].append(offset)

        def total(name: str, values: list[Value]) -> Signal:
            return register(m, sum(values[1:], values[0]), name, shape=signed(32))

        return {
            name: total(name, values)
            if len(values) <= 3
            else total(name, [total(f"{name}_outer", values[:3]), total(f"{name}_inner", values[3:])])
            for name, values in terms.items()
        }

    def _clip(self, m: Module, axis: str, position: Signal) -> dict[str, Signal]:
        """The part of the block's extent along `axis` that is image, not padding."""
        bits = self.layer.scratchpad_bits
        low = register(m, Mux(position < 0, -position, 0), f"{axis}_before", shape=signed(32))
        room = register(m, self.layer[f"{axis}_limit"] - position, f"{axis}_room")
        whole = register(m, self.layer.size(f"{axis}_extent", self.last), f"{axis}_whole")
        high = register(m, smaller(room, whole), f"{axis}_high")
        return {
            "low": wire(m, low, f"{axis}_low", bits),
            "high": high,
            "extent": register(m, high - low, f"{axis}_extent", shape=bits),
            "inside": register(m, high > low, f"{axis}_inside"),
        }

    def _ring(
        self,
        m: Module,
        tensor: str,
        base: Value,
        reuse_axes: tuple[str, ...],
        reuse_turns: Value,
        slot: Value,
    ) -> tuple[Value, Value]:
        """Drive the step's `slot` in `tensor`'s ring; return whether it loads, and whether it has room to.

        A held operand is loaded in the first trip of its reuse loops and freed in the last. Every
        other trip goes back to `mark`, where the first began.
        """
        layer, held = self.layer, self.layer[f"hold_{tensor}"]
        reuse_ends = self._all(self.last, reuse_axes)
        loads = register(m, ~held | self._all(self.first, reuse_axes), f"loads_{tensor}")
        m.d.comb += self.steps.payload[f"frees_{tensor}"].eq(
            register(m, ~held | reuse_ends, f"frees_{tensor}")
        )

        current, mark = (
            Signal(layer.scratchpad_bits, name=f"{tensor}_{name}", reset_less=True)
            for name in ("slot", "mark")
        )
        spare = loop_counter(layer.scratchpad_bits, f"{tensor}_spare")
        wraps = register(m, current == layer[f"{tensor}_last_slot"], f"{tensor}_wraps")
        following = register(m, Mux(wraps, base, current + layer[f"{tensor}_slot_bytes"]), f"{tensor}_next")
        rewinds = register(m, held & reuse_turns & ~reuse_ends, f"{tensor}_rewinds")
        marks = register(m, reuse_turns & reuse_ends, f"{tensor}_marks")
        m.d.comb += slot.eq(current)
        takes = self.advance & loads
        with m.If(self.release[tensor] != takes):
            m.d.sync += spare.eq(spare + Mux(takes, -1, 1))
        with m.If(self.started):
            m.d.sync += [current.eq(base), mark.eq(base), spare.eq(layer[f"{tensor}_slots"] - 1)]
        with m.Elif(self.advance):
            m.d.sync += current.eq(Mux(rewinds, mark, following))
            with m.If(marks):
                m.d.sync += mark.eq(following)
        return loads, ~loads | ~spare[-1]
