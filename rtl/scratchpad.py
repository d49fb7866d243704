"""The operand memory: one write port and a read port for each operand, all at any byte address."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.arch.timing import RAM_READ, SCRATCHPAD_READ
from gridfold.rtl.layer import LayerRegisters
from gridfold.rtl.operands import to_operands
from gridfold.rtl.parts import delay, keep_lanes, lanes, lanes_between, register, rotate_down, wire
from gridfold.rtl.ram import Ram
from gridfold.rtl.shared import Library

_HALVES = ("even", "odd")


def write_layout(hw: Generated) -> data.StructLayout:
    """Rotated down by `turn` bytes, `data` lines up with the words. It fills `address` and `more_bytes`."""
    span = dict.fromkeys(("turn", "more_bytes"), range(hw.bus_bytes))
    return data.StructLayout({"valid": 1, "address": range(hw.scratchpad_bytes), **span, "data": hw.bus_bits})


def read_layout(hw: Generated) -> data.StructLayout:
    """Lane 0 is the element at `address`. Lanes outside `low` to `high - 1` read as zero."""
    lane = range(hw.vector_lanes + 1)
    return data.StructLayout({"address": range(hw.scratchpad_bytes), "low": lane, "high": lane})


class Scratchpad(wiring.Component):
    """Banks below the layer's `split` answer port a, and the rest port b.

    Even and odd words lie in separate RAMs, so any vector is one access. Within a block, writes must
    come at rising addresses, and they may leave garbage in the bytes that they skip: in return the
    RAMs need no byte enables. Latencies: `timing.SCRATCHPAD_READ` and `timing.SCRATCHPAD_WRITE`.
    """

    write: Any
    read_a: Any
    read_b: Any
    a: Signal
    b: Signal

    def __init__(self, hw: Generated, layer: LayerRegisters, library: Library) -> None:
        self.hw, self.layer, self.library = hw, layer, library
        self.byte_bits = hw.word_bytes.bit_length() - 1
        self.bank_rows = hw.bank_bytes // (2 * hw.word_bytes)
        self.row_bits = self.bank_rows.bit_length() - 1
        super().__init__(
            {
                "write": In(write_layout(hw)),
                "read_a": In(read_layout(hw)),
                "read_b": In(read_layout(hw)),
                "a": Out(hw.operand_bits * hw.vector_lanes),
                "b": Out(hw.operand_bits * hw.vector_lanes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        hw = self.hw
        reads = {"a": self.read_a, "b": self.read_b}
        rows = {port: self._rows(m, read.address, port) for port, read in reads.items()}
        wanted = {port: register(m, read.low < read.high, f"{port}_wanted") for port, read in reads.items()}
        first_b_bank = self.layer["split"][hw.bank_bytes.bit_length() - 1 :]
        holds_a = register(m, lanes_between(0, first_b_bank, hw.banks), "holds_a")
        all_rows = hw.scratchpad_bytes // (2 * hw.word_bytes)

        words: dict[str, list[Value]] = {half: [] for half in _HALVES}
        for half, (write_enable, write_row, write_data) in zip(_HALVES, self._pack(m), strict=True):
            for bank in range(hw.banks):
                name, is_a = f"bank{bank}_{half}", holds_a[bank]
                row = wire(m, Mux(is_a, rows["a"][half], rows["b"][half]), f"{name}_row")
                enable = Mux(is_a, wanted["a"], wanted["b"]) & (row[self.row_bits :] == bank)
                depth = min(self.bank_rows, all_rows - bank * self.bank_rows)
                ram = self.library.place(
                    m,
                    name,
                    Ram(width=8 * hw.word_bytes, depth=depth),
                    read_enable=register(m, enable, f"{name}_enable"),
                    read_address=register(m, row[: self.row_bits], f"{name}_address"),
                    write_enable=write_enable & (write_row[self.row_bits :] == bank),
                    write_address=write_row,
                    write_data=write_data,
                )
                words[half].append(ram["read_data"])

        element_bits = hw.held_formats[0].bytes.bit_length() - 1
        # Each operand has a bank at least.
        for port, vector, banks in (("a", self.a, range(hw.banks - 1)), ("b", self.b, range(1, hw.banks))):
            pair = []
            for half in _HALVES:
                bank = delay(m, rows[port][half][self.row_bits :], 1 + RAM_READ, f"{port}_{half}_bank")
                word = Signal(8 * hw.word_bytes, name=f"{port}_{half}_word", reset_less=True)
                with m.Switch(bank):
                    for index in banks:
                        with m.Case(index) if index != banks[-1] else m.Default():
                            m.d.sync += word.eq(words[half][index])
                pair.append(word)
            read = reads[port]
            offset = delay(m, read.address[: self.byte_bits + 1], 3 + RAM_READ, f"{port}_offset")
            mask = lanes_between(read.low, read.high, hw.vector_lanes)
            mask = delay(m, mask, SCRATCHPAD_READ - 1, f"{port}_mask")
            # A wide rotation takes two cycles: by fours of bytes, and then by elements.
            near = register(m, rotate_down(m, Cat(pair), offset[2:], 32, f"{port}_fours"), f"{port}_near")
            offset = register(m, offset[element_bits:2], f"{port}_within")
            elements = rotate_down(m, near, offset, 8 << element_bits, port)
            elements = register(m, elements, f"{port}_elements", shape=8 * hw.vector_bytes)
            elements = to_operands(m, hw, self.layer, elements, hw.vector_lanes, port)
            m.d.comb += vector.eq(register(m, keep_lanes(elements, mask, hw.operand_bits), f"{port}_vector"))
        return m

    def _rows(self, m: Module, address: Value, name: str) -> dict[str, Signal]:
        """The rows of the word that holds `address` and of the next word, a cycle later."""
        is_odd, row = address[self.byte_bits], address[self.byte_bits + 1 :]
        return {
            "even": register(m, row + is_odd, f"{name}_even_row", shape=len(row)),
            "odd": register(m, row, f"{name}_odd_row"),
        }

    def _pack(self, m: Module) -> list[tuple[Value, Value, Value]]:
        """Each half's (enable, row, word): a beat joins the bytes before it, and may spill over a word."""
        hw, write = self.hw, self.write
        start = write.address[: self.byte_bits]
        turned = register(m, rotate_down(m, write.data, write.turn, 8, "beat"), "turned")
        valid = register(m, write.valid, "write_valid")
        is_odd = register(m, write.address[self.byte_bits], "write_is_odd")
        spills = register(m, start + write.more_bytes >= hw.word_bytes, "spills")
        is_new = register(m, lanes_between(start, hw.word_bytes, hw.word_bytes), "is_new")
        rows = self._rows(m, write.address, "write")

        fresh = turned.replicate(hw.word_bytes // hw.bus_bytes)
        held = Signal(8 * hw.word_bytes, reset_less=True)
        pairs = enumerate(zip(lanes(fresh, 8), lanes(held, 8), strict=True))
        joined = wire(m, Cat(Mux(is_new[lane], new, old) for lane, (new, old) in pairs), "joined")
        with m.If(valid):
            m.d.sync += held.eq(Mux(spills, fresh, joined))
        return [
            (
                register(m, valid & (starts_here | spills), f"{half}_write"),
                register(m, rows[half], f"{half}_write_row"),
                register(m, Mux(starts_here, joined, fresh), f"{half}_write_word"),
            )
            for half, starts_here in zip(_HALVES, (~is_odd, is_odd), strict=True)
        ]
