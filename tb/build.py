"""From a description to the fast bench's executable, through the cache."""

import json
import logging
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
# Compiling one column for all saves most of a large build, but about halves the cycle rate.
HIERARCHICAL_PES = {
    ("systolic", False): 4096,
    ("systolic", True): 256,
    ("mavec", False): 256,
    ("mavec", True): 128,
}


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
    files = {f"verilog/{name}": text for name, text in sources.items()} | _bench_files("axi_memory.h")
    flags = ["+incdir+verilog"]
    if hw.pes >= HIERARCHICAL_PES[hw.fabric, hw.has_floats] and not flat:
        block = "gridfold_site_m" if hw.fabric == "mavec" else "gridfold_column"
        files["blocks.vlt"] = f'`verilator_config\nhier_block -module "{block}"\n'
        flags.append("--hierarchical")
    return files, flags


def bench_executable(
    hw: Generated, sources: dict[str, str], *, waves: bool, messages: bool, record: bool = False
) -> Path:
    # A tap inside a block that is compiled on its own could not tell which instance it is in.
    files, flags = design(hw, sources, flat=messages)
    if messages:
        files |= _bench_files("message_log.sv")
        flags.append(f"-DMOST_MESSAGES={MOST_MESSAGES}")
    if record:
        files |= _bench_files("signal_taps.sv", "recorder.cpp")
        flags += [f"-D{name}={value}" for name, value in recording.defines(hw).items()]
    files |= _bench_files("bench.sv", "bench_dpi.cpp")
    return cocotb_executable(hw, files, flags, waves=waves)


def _bench_files(*names: str) -> dict[str, str]:
    return {name: resources.files("gridfold.tb").joinpath(name).read_text() for name in names}
