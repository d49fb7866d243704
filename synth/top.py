"""All of a board's design but its pins and PLL: the accelerator, its memory and the serial bridge."""

from typing import Any

from amaranth import Array, Cat, ClockSignal, Const, Instance, Module, ResetInserter, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.generated import Generated
from gridfold.gen.folder import TOP
from gridfold.gen.verilog import to_verilog
from gridfold.rtl.axi import axi_lite_slave
from gridfold.rtl.parts import register
from gridfold.synth.bridge import Bridge
from gridfold.synth.memory import LEAST_LATENCY, BoardMemory
from gridfold.synth.protocol import VERSION, BoardRegister, Space
from gridfold.workload.errors import InputError

BOARD_TOP = "gridfold_board"
LEDS = 4
_RESET_CYCLES = 8


def require_board_latency(hw: Generated) -> None:
    if hw.memory_latency < LEAST_LATENCY:
        raise InputError(f"a board's memory needs memory_latency of at least {LEAST_LATENCY}")


def board_verilog(hw: Generated, memory_bytes: int, clock_hz: int) -> dict[str, str]:
    """The files that go round the accelerator's."""
    require_board_latency(hw)
    return to_verilog({BOARD_TOP: BoardTop(hw, memory_bytes, clock_hz)})


class BoardTop(wiring.Component):
    """The `leds` show, from bit 0: a heartbeat, a request being served, memory traffic, the interrupt."""

    rx: Signal
    tx: Signal
    leds: Signal

    def __init__(self, hw: Generated, memory_bytes: int, clock_hz: int) -> None:
        self.hw, self.memory_bytes, self.clock_hz = hw, memory_bytes, clock_hz
        super().__init__({"rx": In(1), "tx": Out(1), "leds": Out(LEDS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bridge = bridge = Bridge(self.clock_hz)
        m.d.comb += [bridge.rx.eq(self.rx), self.tx.eq(bridge.tx)]
        own, irq, cycles = bridge.spaces[Space.BOARD], Signal(), Signal(32)
        resetting = Signal(_RESET_CYCLES, init=-1)
        m.d.sync += [resetting.eq(resetting >> 1), cycles.eq(cycles + 1)]
        with m.If(own.start & own.writes):
            m.d.sync += resetting.eq(-1)
        reset = register(m, resetting[0] | ResetSignal(), "reset")

        memory = BoardMemory(self.hw, self.memory_bytes)
        m.submodules.memory = ResetInserter(reset)(memory)
        wiring.connect(m, bridge.spaces[Space.MEMORY], memory.host)
        axil = axi_lite_slave().create(path=("axil",))
        self._drive_registers(m, bridge.spaces[Space.ACCELERATOR], axil)
        ports: list[Any] = [("i", "clk", ClockSignal()), ("i", "rst", reset), ("o", "irq", irq)]
        for prefix, bus, output in (("m_axi", memory.axi, In), ("s_axil", axil, Out)):
            for name, member in bus.signature.members.items():
                ports.append(("o" if member.flow == output else "i", f"{prefix}_{name}", getattr(bus, name)))
        m.submodules.accelerator = Instance(TOP, *ports)

        interrupt = register(m, irq, "interrupt")
        readable = {
            BoardRegister.VERSION: Const(VERSION),
            BoardRegister.MEMORY_BYTES: Const(self.memory_bytes),
            BoardRegister.MEMORY_LATENCY: Const(self.hw.memory_latency),
            BoardRegister.CLOCK_HZ: Const(self.clock_hz),
            BoardRegister.CYCLES: cycles,
            BoardRegister.INTERRUPT: interrupt,
        }
        m.d.sync += own.answer.eq(Array(readable[each] for each in BoardRegister)[own.address[2:5]])
        m.d.sync += own.done.eq(own.start)
        traffic = register(m, memory.axi.rvalid | memory.axi.wvalid, "traffic")
        heartbeat = cycles[self.clock_hz.bit_length() - 1]
        m.d.sync += self.leds.eq(Cat(heartbeat, bridge.busy, traffic, interrupt))
        return m

    @staticmethod
    def _drive_registers(m: Module, access: Any, axil: Any) -> None:
        address = register(m, access.address, "register_address", shape=len(axil.awaddr))
        m.d.comb += [axil.awaddr.eq(address), axil.araddr.eq(address)]
        m.d.comb += axil.wdata.eq(register(m, access.data, "register_data"))
        m.d.comb += [axil.wstrb.eq(-1), axil.bready.eq(1), axil.rready.eq(1)]
        for channel, wanted in (("aw", access.writes), ("w", access.writes), ("ar", ~access.writes)):
            valid, ready = getattr(axil, f"{channel}valid"), getattr(axil, f"{channel}ready")
            m.d.sync += valid.eq((access.start & wanted) | (valid & ~ready))
        m.d.sync += [access.done.eq(axil.bvalid | axil.rvalid), access.answer.eq(axil.rdata)]
