"""The top module's ports, as Vivado, LiteX and timing constraints know them."""

import re
from textwrap import wrap

from amaranth.lib.wiring import In

from gridfold.arch.generated import Generated
from gridfold.arch.registers import ADDRESS_BITS
from gridfold.arch.timing import BURST_BEATS
from gridfold.rtl.axi import axi_lite_slave, axi_master

_CHANNEL = re.compile(r"(aw|ar|w|b|r)(.+)")


def port_attributes(hw: Generated) -> dict[str, str]:
    """The lines that go above each port, in the order of the ports."""
    ports = {
        "clk": _lines("signal:clock:1.0 clk CLK", "ASSOCIATED_BUSIF m_axi:s_axil, ASSOCIATED_RESET rst"),
        "rst": _lines("signal:reset:1.0 rst RST", "POLARITY ACTIVE_HIGH"),
        "irq": _lines("signal:interrupt:1.0 irq INTERRUPT", "SENSITIVITY LEVEL_HIGH"),
    }
    master = f"AXI4, DATA_WIDTH {hw.bus_bits}, MAX_BURST_LENGTH {BURST_BEATS}, SUPPORTS_NARROW_BURST 0"
    buses = {
        "s_axil": (axi_lite_slave(), f"PROTOCOL AXI4LITE, DATA_WIDTH 32, ADDR_WIDTH {ADDRESS_BITS}"),
        "m_axi": (axi_master(hw.bus_bits), f"PROTOCOL {master}"),
    }
    for bus, (signature, parameters) in buses.items():
        for index, name in enumerate(signature.members):
            role = f"interface:aximm:1.0 {bus} {name.upper()}"
            ports[f"{bus}_{name}"] = _lines(role, None if index else parameters)
    return ports


def _lines(role: str, parameters: str | None) -> str:
    info = f'  (* X_INTERFACE_INFO = "xilinx.com:{role}" *)\n'
    return info + (f'  (* X_INTERFACE_PARAMETER = "{parameters}" *)\n' if parameters else "")


def input_ports(hw: Generated) -> list[str]:
    """All but the clock."""
    buses = {"s_axil": axi_lite_slave(), "m_axi": axi_master(hw.bus_bits)}
    inputs = (
        f"{bus}_{name}" + ("" if member.shape == 1 else "[*]")
        for bus, signature in buses.items()
        for name, member in signature.members.items()
        if member.flow == In
    )
    return ["rst", *inputs]


def litex_ports(hw: Generated) -> list[str]:
    """Lines of arguments to Migen's `Instance`, for the interfaces `registers` and `master`."""
    buses = {("s_axil", "registers"): axi_lite_slave(), ("m_axi", "master"): axi_master(hw.bus_bits)}
    arguments = [
        f"{'i' if member.flow == In else 'o'}_{bus}_{name}={interface}.{'.'.join(_CHANNEL.findall(name)[0])},"
        for (bus, interface), signature in buses.items()
        for name, member in signature.members.items()
    ]
    return wrap(" ".join(arguments), 100)
