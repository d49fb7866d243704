"""Takes sums through the post-ops, and gathers the results into beats."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.formats import FLOAT_IDENTITY, Format
from gridfold.arch.generated import Generated
from gridfold.arch.post import PARAMETER_BYTES
from gridfold.arch.timing import ACCUMULATOR_READ, POST_OPS, RAM_READ
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.operands import to_operands
from gridfold.rtl.parts import delay, lanes, lanes_between, register, rotate_down, wire
from gridfold.rtl.post.lanes import FloatLane, IntegerLane, PostLane
from gridfold.rtl.post.walker import marks_layout, read_layout
from gridfold.rtl.ram import Ram
from gridfold.rtl.shared import Library

_PARAMETER_BITS = 8 * PARAMETER_BYTES


class PostUnit(wiring.Component):
    """Never stalls. `sums` follow their `read` by `timing.ACCUMULATOR_READ`, and a beat comes out
    `timing.POST_OPS` + 1 after its last sums, a cycle behind its `marks`.

    With `loads`, `side` is the next beat of a block's parameters; `side_ends` marks their last.
    """

    loads: Signal
    side: Signal
    side_ends: Signal
    read: Any
    real: Signal
    sums: Signal
    marks: Any
    beat: Signal

    def __init__(self, hw: Generated, layer: LayerRegisters, library: Library) -> None:
        self.hw, self.layer, self.library = hw, layer, library
        inputs = {"loads": 1, "side": hw.bus_bits, "side_ends": 1, "real": 1, "sums": 32 * hw.post_width}
        outputs = {"marks": Out(marks_layout(hw)), "beat": Out(hw.bus_bits)}
        super().__init__(
            {name: In(bits) for name, bits in inputs.items()} | {"read": In(read_layout(hw))} | outputs
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw, layer, read = self.hw, self.layer, self.read
        latency = ACCUMULATOR_READ + POST_OPS
        # The lanes run only while something is in them, which saves power and simulation time.
        remaining = Signal(range(latency + 1))
        m.d.sync += remaining.eq(Mux(read.valid, latency, remaining - (remaining != 0)))
        active = wire(m, remaining != 0, "active")
        parameters = self._parameters(m)

        results: dict[bool, list[Signal]] = {}
        for is_float in {each.is_float: None for each in hw.held_formats}:
            lane: PostLane = FloatLane(hw) if is_float else IntegerLane(self.library)
            kind, pool_at = "float" if is_float else "integer", ACCUMULATOR_READ + lane.POOL_AT
            residual = delay(m, read.residual, ACCUMULATOR_READ + lane.RESIDUAL_AT - 1, f"{kind}_residual")
            residual = to_operands(m, hw, layer, residual, hw.post_width, "residual")
            nothing = Const(FLOAT_IDENTITY * is_float, hw.operand_bits).replicate(hw.post_width)
            residual = register(m, Mux(layer["has_residual"], residual, nothing), f"{kind}_operands")
            shared = {
                "enable": register(m, active & (layer.is_float == is_float), f"{kind}_enable"),
                "real": delay(m, self.real, pool_at - 1, f"{kind}_real"),
                "first": delay(m, read.marks.opens, pool_at, f"{kind}_first"),
                **{
                    f"is_{name}": layer.by_format(lambda each, n=name: each.name == n)
                    for name in ("fp16", "bf16")
                },
                **{name: layer[name] for name in lane.signature.members if name in layer},
            }
            vectors = zip(lanes(self.sums, 32), parameters, lanes(residual, hw.operand_bits), strict=True)
            results[is_float] = [
                self.library.place(
                    m, f"{kind}{n}", lane, sum=total, parameters=own, residual=added, **shared
                )["result"]
                for n, (total, own, added) in enumerate(vectors)
            ]

        marks = delay(m, read.marks, latency, "marks")
        beat = Signal(hw.bus_bits, reset_less=True)

        def joined(each: Format) -> Value:
            fresh = Cat(result[: 8 * each.bytes] for result in results[each.is_float])
            return Cat(Mux(marks.slice == n, fresh, old) for n, old in enumerate(lanes(beat, len(fresh))))

        with m.If(marks.ends_slice):
            m.d.sync += beat.eq(layer.by_format(joined))
        m.d.comb += [self.beat.eq(beat), self.marks.eq(marks)]
        m.d.comb += self.marks.ends_beat.eq(delay(m, read.marks.ends_beat, latency, "ends_beat", reset=True))
        return m

    def _parameters(self, m: Module) -> list[Value]:
        """Each lane's, in step with its sum. Filter n lies in RAM n modulo their number."""
        hw, beat_bits = self.hw, max(self.hw.bus_bits, _PARAMETER_BITS)
        per_beat = beat_bits // _PARAMETER_BITS
        count = max(hw.post_width, per_beat)
        lane_bits, halves = count.bit_length() - 1, beat_bits // hw.bus_bits

        beats = Signal(range(hw.post_filters * halves // per_beat))
        with m.If(self.loads):
            m.d.sync += beats.eq(Mux(self.side_ends, 0, beats + 1))
        words = Signal(beat_bits, reset_less=True)
        with m.If(self.loads):
            m.d.sync += words.eq(Cat(words[hw.bus_bits :], self.side))
        writing = register(m, self.loads, "writing")
        written = register(m, beats[halves - 1 :].shift_left(per_beat.bit_length() - 1), "written")

        first = self.read.filter
        wrapped = wire(m, lanes_between(0, first[:lane_bits], count), "wrapped")
        reading = register(m, self.read.valid, "reading")
        ram = Ram(
            width=32 if hw.held_formats[0].is_float else _PARAMETER_BITS, depth=hw.post_filters // count
        )
        found = [
            self.library.place(
                m,
                f"parameters{lane}",
                ram,
                read_enable=reading,
                read_address=register(m, first[lane_bits:] + wrapped[lane], f"parameters{lane}_row"),
                write_enable=writing & (written[:lane_bits] == lane - lane % per_beat),
                write_address=written[lane_bits:],
                write_data=words.word_select(lane % per_beat, _PARAMETER_BITS),
            )["read_data"]
            for lane in range(count)
        ]
        offset = delay(m, first[:lane_bits], RAM_READ + 1, "offset")
        turned = rotate_down(m, Cat(found), offset, ram.width, "parameters")[: ram.width * hw.post_width]
        return lanes(delay(m, turned, ACCUMULATOR_READ - RAM_READ - 1, "parameters"), ram.width)
