"""The AXI4 master and AXI4-Lite slave ports, under their standard signal names."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from gridfold.arch.registers import ADDRESS_BITS

INCR_BURST = 0b01
# Normal memory, non-cacheable, bufferable.
NORMAL_MEMORY = 0b0011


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
