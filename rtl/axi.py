"""The AXI4 master and AXI4-Lite slave ports, under their standard names, and the engines' view of them."""

from amaranth import Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.registers import ADDRESS_BITS
from gridfold.arch.timing import BURST_BEATS

INCR_BURST = 0b01
# Normal memory, non-cacheable, bufferable.
NORMAL_MEMORY = 0b0011


REQUEST = data.StructLayout({"address": 32, "more_beats": range(BURST_BEATS)})


class Reader:
    """Bursts are answered in order, with beats that cannot be refused."""

    def __init__(self, bits: int, name: str) -> None:
        self.requests = stream.Signature(REQUEST).flip().create(path=(name,))
        self.valid, self.data = Signal(name=f"{name}_beat_valid"), Signal(bits, name=f"{name}_beat")


class Bus:
    """What the engines ask of the guard. Addresses are offsets in the window."""

    def __init__(self, bits: int) -> None:
        self.reader, self.side_reader = Reader(bits, "load"), Reader(bits, "side")
        self.write_requests = stream.Signature(REQUEST).flip().create(path=("store",))
        beat = data.StructLayout({"data": bits, "strobes": bits // 8})
        self.writes = stream.Signature(beat).create(path=("store_beat",))


def _channel(name: str, flow: wiring.Flow, **widths: int) -> dict[str, wiring.Member]:
    members = {name + signal: flow(width) for signal, width in widths.items()}
    return members | {f"{name}valid": flow(1), f"{name}ready": flow.flip()(1)}


def axi_master(data_bits: int) -> wiring.Signature:
    address = {"id": 1, "addr": 32, "len": 8, "size": 3, "burst": 2, "lock": 1, "cache": 4, "prot": 3}
    return wiring.Signature(
        _channel("aw", Out, **address)
        | _channel("w", Out, data=data_bits, strb=data_bits // 8, last=1)
        | _channel("b", In, id=1, resp=2)
        | _channel("ar", Out, **address)
        | _channel("r", In, id=1, data=data_bits, resp=2, last=1)
    )


def axi_lite_slave() -> wiring.Signature:
    return wiring.Signature(
        _channel("aw", In, addr=ADDRESS_BITS, prot=3)
        | _channel("w", In, data=32, strb=4)
        | _channel("b", Out, resp=2)
        | _channel("ar", In, addr=ADDRESS_BITS, prot=3)
        | _channel("r", Out, data=32, resp=2)
    )
