"""The cocotb test that runs inside the simulator, and serves the host's commands."""

from multiprocessing.connection import Connection
from typing import Any

import cocotb
from cocotb.triggers import Timer

from gridfold.tb.axi_lite import AxiLiteMaster
from gridfold.tb.protocol import CONNECTION_ARGUMENT, PERIOD_NS
from gridfold.workload.errors import CheckError


class Server:
    """Between commands, simulated time stands still at a falling clock edge."""

    def __init__(self, bench: Any) -> None:
        self._bench = bench
        self._registers = AxiLiteMaster(bench)

    async def write(self, writes: list[tuple[int, int]]) -> None:
        for offset, value in writes:
            await self._registers.write(offset, value)

    async def read(self, offsets: list[int]) -> list[int]:
        return [await self._registers.read(offset) for offset in offsets]

    async def wait(self, cycles: int) -> bool:
        if cycles and not self._bench.irq.value:
            self._bench.asleep.value = 1
            # A timer fires before the other events of its time step, the falling edge among them.
            await Timer(cycles * PERIOD_NS, "ns")
            self._bench.asleep.value = 0
            await self._bench.clk.falling_edge
        return bool(self._bench.irq.value)


@cocotb.test()
async def serve(bench: Any) -> None:
    host = Connection(int(cocotb.plusargs[CONNECTION_ARGUMENT]))
    await bench.rst.falling_edge
    await bench.clk.falling_edge

    server = Server(bench)
    while True:
        command, *arguments = host.recv()
        if command == "stop":
            return
        try:
            host.send(await getattr(server, command)(*arguments))
        except CheckError as error:
            host.send(error)
