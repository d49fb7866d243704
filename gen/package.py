"""All that an engineer needs beside the Verilog: lists, constraints, references and a C driver."""

import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2

from gridfold.arch import descriptor, registers, timing
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import to_toml
from gridfold.gen.folder import DESCRIPTION, TOP, renamed
from gridfold.gen.interfaces import input_ports, litex_ports
from gridfold.workload.errors import InputError

MAX_PREFIX = 32
# Verilator's warnings that Yosys' way of writing Verilog draws, and why each is harmless here.
WAIVERS = {
    "WIDTHEXPAND": "Operands are left for Verilog to extend. Truncation is still reported.",
    "UNUSEDSIGNAL": "Carries, named fields that only waveforms show, and AXI inputs that need no reading.",
    "CASEINCOMPLETE": "A default value is assigned ahead of each case. Latches are still reported.",
    "PROCASSINIT": "Registers have a power-up value as well as their reset.",
}
_TEMPLATES = ("f", "vlt", "core", "sdc", "h", "c")
_PAGES = ("integration.md", "reference.md")
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FunctionLoader(
        lambda name: resources.files("gridfold.gen").joinpath(name).read_text("utf-8")
    ),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def top_name(prefix: str | None) -> str:
    """The top module, whose name also starts every other module, file and C symbol."""
    if prefix is None:
        return TOP
    if not re.fullmatch(rf"[A-Za-z][A-Za-z0-9_]{{0,{MAX_PREFIX - 1}}}", prefix):
        raise InputError(
            f"--prefix must be a letter and then up to {MAX_PREFIX - 1} letters, digits or underscores; "
            f"got {prefix!r}"
        )
    return f"{prefix.rstrip('_')}_{TOP}"


def render(template: str, top: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(f"{template}.j2").render(top=top, TOP=top.upper(), **values)


def package(hw: Generated, verilog: Mapping[str, str], top: str = TOP) -> dict[str, str]:
    """File names and their text. The same arguments always give the same bytes."""
    sources = renamed(verilog, TOP, top)
    values = {
        "hw": hw,
        "sources": sorted(sources),
        "waivers": WAIVERS,
        "inputs": input_ports(hw),
        "litex_ports": litex_ports(hw),
        "registers": registers,
        "descriptor": descriptor,
        "timing": timing,
    }
    files = {f"{top}.{suffix}": render(f"package.{suffix}", top, **values) for suffix in _TEMPLATES}
    files |= {f"{top}_{page}": render(page, top, **values) for page in _PAGES}
    return sources | files | {DESCRIPTION: to_toml(hw)}
