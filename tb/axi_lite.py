"""An AXI4-Lite master for the fast bench, whose BREADY and RREADY are tied high."""

from typing import Any

from cocotb.triggers import ReadOnly

from gridfold.workload.errors import CheckError

PATIENCE_CYCLES = 1000
RESPONSES = ("OKAY", "EXOKAY", "SLVERR", "DECERR")


class AxiLiteMaster:
    """Each access starts and ends at a falling clock edge.

    Verilator reports a rising edge only after the registers have changed, so signals are driven and
    sampled half a cycle before it.
    """

    def __init__(self, bench: Any) -> None:
        self._bench = bench

    async def write(self, offset: int, value: int) -> None:
        self._port("awaddr").value = offset
        self._port("wdata").value = value
        await self._transfer(["aw", "w"], "b", f"write to register {offset:#x}")

    async def read(self, offset: int) -> int:
        self._port("araddr").value = offset
        return await self._transfer(["ar"], "r", f"read of register {offset:#x}")

    def _port(self, name: str) -> Any:
        return self._bench[f"s_axil_{name}"]

    async def _transfer(self, requests: list[str], answer: str, access: str) -> int:
        for channel in requests:
            self._port(f"{channel}valid").value = 1
        for _ in range(PATIENCE_CYCLES):
            await ReadOnly()
            # AXI lets a slave answer only after it has taken the whole request.
            if not requests and self._port(f"{answer}valid").value:
                response, data = int(self._port(f"{answer}resp").value), int(self._port("rdata").value)
                await self._bench.clk.falling_edge
                if response:
                    raise CheckError(f"the {access} was answered with {RESPONSES[response]}")
                return data
            taken = [channel for channel in requests if self._port(f"{channel}ready").value]
            await self._bench.clk.falling_edge
            for channel in taken:
                self._port(f"{channel}valid").value = 0
                requests.remove(channel)
        awaited = f"{requests[0]}ready" if requests else f"{answer}valid"
        raise CheckError(f"the {access} timed out: s_axil_{awaited} stayed low for {PATIENCE_CYCLES} cycles")
