"""From a description to the fast bench's executable, through the cache."""

import json
import logging
import re
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from pathlib import Path

import msgspec

from gridfold.arch.generated import Generated
from gridfold.tb import recording
from gridfold.tb.cache import cached
from gridfold.tb.launch import cocotb_executable
from gridfold.tb.messages import MOST_MESSAGES

log = logging.getLogger(__name__)

GENERATOR_PACKAGES = ("gridfold.arch", "gridfold.rtl", "gridfold.gen")
# By fabric, and whether it has floats: from this many PEs on, one block is verilated for all. That saves much
# of the build, and costs floats a tenth of their cycle rate, but integers over half.
HIERARCHICAL_PES = {
    ("systolic", False): 2048,
    ("systolic", True): 64,
    ("mavec", False): 1024,
    ("mavec", True): 64,
}
# So integers are built flat for a run this long, at up to twice those sizes. Beyond, that takes gigabytes.
LONG_RUN_CYCLES = 200_000
# Rough times of a cycle on a server core of 2020: the shell's, and each PE's.
SHELL_SECONDS = 3e-6
PE_SECONDS = {
    ("systolic", False): 12e-9,
    ("systolic", True): 80e-9,
    ("mavec", False): 60e-9,
    ("mavec", True): 160e-9,
}
BLOCKS = {"systolic": "gridfold_column", "mavec": "gridfold_site_m"}
LANES = ("gridfold_sum_lane", "gridfold_integer_post_lane")
# Every register starts at 0 anyway, and Verilator would write code to say so for each instance.
_STARTS_AT_ZERO = re.compile(r"^(  (?:output )?reg [^=\n]*) = \d+'[hd]0+(?=[,;]?$)", re.MULTILINE)
_INPUT = re.compile(r"^  input .*?(\w+),?$", re.MULTILINE)


def verilog(hw: Generated) -> dict[str, str]:
    """What the generator emits for `hw`. Once that is cached, Amaranth is not even imported."""

    def fill(entry: Path) -> None:
        log.info(f"Generating the Verilog of {hw.name}")
        from gridfold.gen.verilog import emit

        (entry / "files.json").write_text(json.dumps(emit(hw.structure)))

    generator = {package: _texts(resources.files(package)) for package in GENERATOR_PACKAGES}
    key = [msgspec.to_builtins(hw.structure), generator, metadata.version("amaranth")]
    return json.loads((cached("verilog", key, fill) / "files.json").read_text())


def _texts(folder: Traversable) -> dict[str, object]:
    return {
        entry.name: _texts(entry) if entry.is_dir() else entry.read_text(encoding="utf-8")
        for entry in folder.iterdir()
        if not entry.name.startswith((".", "__pycache__"))
    }


def design(hw: Generated, sources: dict[str, str], *, flat: bool = False) -> tuple[dict[str, str], list[str]]:
    """The files and Verilator flags for the accelerator and its memory, in any harness."""
    files = {f"verilog/{name}": _STARTS_AT_ZERO.sub(r"\1", text) for name, text in sources.items()}
    files |= _bench_files("axi_memory.h")
    flags = ["+incdir+verilog", "--expand-limit", "16"]
    block, settings = BLOCKS[hw.fabric], []
    is_hierarchical = hw.pes >= HIERARCHICAL_PES[hw.fabric, hw.has_floats] and not flat
    if is_hierarchical:
        settings.append(f'hier_block -module "{block}"')
        flags.append("--hierarchical")
    if not hw.has_floats:
        for module in LANES if is_hierarchical else (*LANES, block):
            settings += _shared_code(module, sources.get(f"{module}.v", ""))
        # This pass gives each instance temporaries of its own. Floats are slower without it than unshared.
        flags.append("-fno-dfg")
    files["settings.vlt"] = "\n".join(["`verilator_config", *settings, ""])
    return files, flags


def _shared_code(module: str, source: str) -> list[str]:
    """Has all instances of a module run the same code, which then fits the processor's caches.

    Verilator merges their functions if those are alike. A public input keeps what drives it out of them.
    """
    inputs = [name for name in _INPUT.findall(source) if name != "clk"]
    return [
        f'no_inline -module "{module}"',
        *(f'public_flat_rd -module "{module}" -var "{n}"' for n in inputs),
    ]


def bench_executable(
    hw: Generated,
    sources: dict[str, str],
    *,
    waves: bool,
    messages: bool,
    record: bool = False,
    expected_cycles: int = 0,
) -> Path:
    repays_flat = not hw.has_floats and expected_cycles >= LONG_RUN_CYCLES
    repays_flat &= hw.pes <= 2 * HIERARCHICAL_PES[hw.fabric, False]
    # A tap inside a block that is compiled on its own could not tell which instance it is in.
    files, flags = design(hw, sources, flat=messages or repays_flat)
    if messages:
        files |= _bench_files("message_log.sv")
        flags.append(f"-DMOST_MESSAGES={MOST_MESSAGES}")
    if record:
        files |= _bench_files("signal_taps.sv", "recorder.cpp")
        flags += [f"-D{name}={value}" for name, value in recording.defines(hw).items()]
    files |= _bench_files("bench.sv", "bench_dpi.cpp")
    return cocotb_executable(hw, files, flags, waves=waves)


def rough_seconds(hw: Generated, cycles: int) -> float:
    return cycles * (SHELL_SECONDS + hw.pes * PE_SECONDS[hw.fabric, hw.has_floats])


def _bench_files(*names: str) -> dict[str, str]:
    return {name: resources.files("gridfold.tb").joinpath(name).read_text() for name in names}
