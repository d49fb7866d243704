"""The one kind of large memory in the design, in a module of its own so that a macro can replace it."""

from amaranth import Module, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from gridfold.arch.timing import RAM_READ
from gridfold.rtl.parts import delay
from gridfold.rtl.shared import Shared


class Ram(Shared):
    """One read and one write port. Latency: `timing.RAM_READ`.

    Nothing depends on the initial contents, or on reading a row in the cycle that writes it.
    """

    read_enable: Signal
    read_address: Signal
    read_data: Signal
    write_enable: Signal
    write_address: Signal
    write_data: Signal

    def __init__(self, *, width: int, depth: int) -> None:
        self.width, self.depth = width, depth
        self.module_name = f"gridfold_ram_{depth}x{width}"
        super().__init__(
            {
                "read_enable": In(1),
                "read_address": In(range(depth)),
                "read_data": Out(width),
                "write_enable": In(1),
                "write_address": In(range(depth)),
                "write_data": In(width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.rows = rows = Memory(shape=self.width, depth=self.depth, init=[])
        read, write = rows.read_port(), rows.write_port()
        m.d.comb += [
            read.en.eq(self.read_enable),
            read.addr.eq(self.read_address),
            self.read_data.eq(delay(m, read.data, RAM_READ - 1, "data")),
            write.en.eq(self.write_enable),
            write.addr.eq(self.write_address),
            write.data.eq(self.write_data),
        ]
        return m
