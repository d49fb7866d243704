"""The protocol bench as a cocotb test sees it: registers, memory, noise, and waits that cannot hang."""

import mmap
from collections.abc import Coroutine, Sequence
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import First, Timer
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam

from gridfold.arch.registers import WAITS, Register, Status
from gridfold.arch.timing import RESET
from gridfold.tb.axi_lite import PATIENCE_CYCLES
from gridfold.tb.protocol import PERIOD_NS
from gridfold.tb.verify.cases import MANNERS, Noise
from gridfold.tb.verify.job import MEMORY_BYTES
from gridfold.workload.errors import CheckError

NEVER = 2**32 - 1
# The shortest latency that covers the AxiRam's own.
LEAST_MODELLED_LATENCY = 8


class Rig:
    def __init__(self, bench: Any) -> None:
        self.bench = bench
        memory = mmap.mmap(-1, 2 * MEMORY_BYTES)
        self.memory = np.frombuffer(memory, np.uint8)
        ram = AxiRam(AxiBus.from_prefix(bench.memory, "ram"), bench.half, bench.resets, mem=memory)
        reads, writes = ram.read_if, ram.write_if
        assert reads and writes
        for channel in (
            reads.ar_channel,
            reads.r_channel,
            writes.aw_channel,
            writes.w_channel,
            writes.b_channel,
        ):
            channel.queue_occupancy_limit = -1
        self._cpu = AxiLiteMaster(AxiLiteBus.from_prefix(bench.host, "cpu"), bench.half, bench.resets)

    async def reset(self) -> None:
        self.bench.resets.value = 1
        await self.sleep(RESET)
        self.bench.resets.value = 0
        await self.sleep(2)

    def set_memory(self, **settings: int) -> None:
        for name, value in settings.items():
            self.bench.memory[name].value = value

    async def begin(self, seed: int, noise: Noise | None, latency: int, strike_beat: int = NEVER) -> None:
        """Without `noise`, the memory has the timing that the cycle model assumes, with this `latency`."""
        bench, chosen = self.bench, noise or Noise(latency=latency)
        self.set_memory(
            stalls=sum(share << 4 * n for n, share in enumerate(chosen.stalls)),
            manner=MANNERS.index(noise.manner) if noise else len(MANNERS),
            **{name: int(getattr(chosen, name)) for name in ("spell", "latency", "jitter", "reorder")},
            **dict.fromkeys(("frozen", "starves", "bad_read", "bad_write"), 0),
        )
        bench.host.stalls.value = seed % 4 * bool(noise)
        bench.seed.value, bench.strike_beat.value, bench.message.value = seed % 2**32, strike_beat, 0
        bench.job.value = int(bench.job.value) + 1
        await self.sleep(3)

    async def sleep(self, cycles: int) -> None:
        if cycles:
            await Timer(cycles * PERIOD_NS - 1, "ns")
            await self.bench.half.rising_edge

    async def wait(self, cycles: int, *, for_strike: bool = True) -> bool:
        """False if `cycles` pass before the interrupt is high or the fault has struck."""
        bench = self.bench
        while not (bench.irq.value or (for_strike and bench.struck.value)):
            self.require_rules()
            timer = Timer(cycles * PERIOD_NS - 1, "ns")
            woken_by = await First(bench.attention.rising_edge, timer)
            await bench.half.rising_edge
            if woken_by is timer:
                return False
        self.require_rules()
        return True

    def require_rules(self) -> None:
        if text := int(self.bench.violation.value):
            raise CheckError(f"AXI rule broken: {text.to_bytes((text.bit_length() + 7) // 8).decode()}")

    @property
    def beats(self) -> int:
        """Those that have carried data, either way, since `begin`."""
        return int(self.bench.beats.value)

    @property
    def is_quiet(self) -> bool:
        return not (int(self.bench.rules.open_reads.value) or int(self.bench.rules.open_writes.value))

    async def write(self, *writes: tuple[int, int | bytes]) -> None:
        """Each is an offset, with a word or with some bytes of one."""
        data = [(at, each if isinstance(each, bytes) else each.to_bytes(4, "little")) for at, each in writes]
        await self._access([self._cpu.write(offset, each) for offset, each in data])

    async def read(self, *offsets: int) -> list[int]:
        answers = await self._access([self._cpu.read(offset, 4) for offset in offsets])
        return [int.from_bytes(answer.data, "little") for answer in answers]

    async def status(self) -> Status:
        return Status((await self.read(Register.STATUS))[0])

    async def waits(self) -> set[str]:
        (waiting,) = await self.read(Register.WAITING)
        return {name for bit, name in enumerate(WAITS) if waiting >> bit & 1}

    async def _access(self, accesses: Sequence[Coroutine[Any, Any, Any]]) -> list[Any]:
        """They are issued in order, each without waiting for the answer to the one before."""
        tasks = [cocotb.start_soon(access) for access in accesses]
        await First(tasks[-1].complete, Timer((PATIENCE_CYCLES + 50 * len(tasks)) * PERIOD_NS, "ns"))
        self.require_rules()
        if not all(task.done() for task in tasks):
            raise CheckError(f"hang: a register access had no answer for {PATIENCE_CYCLES:,} cycles")
        if any(task.result().resp for task in tasks):
            raise CheckError("register error: an access was not answered with OKAY")
        return [task.result() for task in tasks]
