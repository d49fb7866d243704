"""Compiles Verilog and C++ into a cached executable."""

import logging
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from gridfold.tb.cache import cached
from gridfold.tb.toolchain import toolchain
from gridfold.workload.errors import GridfoldError, InputError

log = logging.getLogger(__name__)

VERILATOR_FLAGS = (
    *("--cc", "--prefix", "Vtop", "-Mdir", "obj", "--no-MMD", "--timescale", "1ns/1ns", "--timing"),
    *("-O3", "--x-assign", "fast", "--x-initial", "0", "--no-decoration"),
    *("--output-split-cfuncs", "500"),  # The compiler's time grows faster than a function's length.
    *("-Wno-fatal", "-Wno-lint", "-Wno-style"),
)
# At -O2 a model runs 6% faster, and takes half as long again to compile.
MAKE_FLAGS = ("OPT_FAST=-O1", "OPT_GLOBAL=-O2")
# C++ files are joined into units of about this size, since each unit pays for Verilator's headers again.
UNIT_BYTES = 3_000_000
COMPILED_SUFFIXES = (".vlt", ".v", ".sv", ".cpp")
SHOWN_LINES = 30

# A model that uses delays and DPI, so that its runtime has all that any other model needs.
_RUNTIME_MODEL = """module top;
  import "DPI-C" function void call();
  initial #1 call();
endmodule
"""


def executable(
    files: Mapping[str, str],
    top: str,
    *,
    flags: Sequence[str] = (),
    libraries: Sequence[Path] = (),
    waves: bool = False,
    coverage: bool = False,
) -> Path:
    """The program made of `files` (relative path -> text), whose model is the class `Vtop`.

    `libraries` are shared libraries, which the caller must make findable when it runs the program.
    """
    features = ("--trace-fst",) * waves + ("--coverage-line",) * coverage
    flags = (*flags, *features, "--top-module", top, "--exe", "-o", "simulator")

    def fill(entry: Path) -> None:
        log.info("Compiling the simulator (once for each design)")
        links = " ".join(f"-L../lib -l:{library.name}" for library in libraries)
        # make cannot work in a path with spaces, which the cache's may have.
        with tempfile.TemporaryDirectory(prefix="gridfold-") as scratch:
            folder = Path(scratch)
            _verilate(folder, files, flags)
            (folder / "lib").mkdir()
            for library in (_runtime(features), *libraries):
                (folder / "lib" / library.name).symlink_to(library)
            _make(
                folder,
                f"VK_OBJS={' '.join(_join_units(folder))}",
                "--eval=once%.o: override OPT_FAST=-O0",
                # All that Verilator's makefile would compile besides is in the units, or in the runtime.
                *("VK_USER_OBJS=", "VM_HIER_LIBS=", "VM_GLOBAL_FAST=", "VM_GLOBAL_SLOW="),
                f"USER_LDLIBS=../lib/libverilated.a {links}",
            )
            shutil.move(folder / "obj/simulator", entry)

    return cached("simulator", [_tools_key(), flags, dict(files)], fill) / "simulator"


def _join_units(folder: Path) -> list[str]:
    """The objects to make. Code that runs once, at the start, has units of its own."""
    units: dict[str, list[Path]] = defaultdict(list)
    sizes = Counter[str]()
    for file in sorted(folder.rglob("*.cpp")):
        # A block that is verilated on its own has a folder in `obj`, and headers that do not mix.
        block = "".join(file.relative_to(folder).parts[1:-1])
        kind = f"{'once' if file.stem.endswith('__Slow') else 'often'}_{block}"
        units[f"{kind}{sizes[kind] // UNIT_BYTES}"].append(file)
        sizes[kind] += file.stat().st_size
    for name, files in units.items():
        lines = [f'#include "../{file.relative_to(folder)}"\n' for file in files]
        (folder / f"obj/{name}.cpp").write_text("".join(lines))
    return [f"{name}.o" for name in sorted(units)]


def _runtime(features: Sequence[str]) -> Path:
    """Verilator's own library, which would otherwise be most of a small build."""
    flags = ("--vpi", *features)

    def fill(entry: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="gridfold-") as scratch:
            _verilate(Path(scratch), {"top.sv": _RUNTIME_MODEL}, flags)
            _make(Path(scratch), "libverilated.a")
            shutil.move(Path(scratch, "obj/libverilated.a"), entry)

    return cached("runtime", [_tools_key(), flags, _RUNTIME_MODEL], fill) / "libverilated.a"


def _tools_key() -> list[object]:
    tools = toolchain()
    return [str(tools.verilator), tools.version, tools.compiler, VERILATOR_FLAGS, MAKE_FLAGS]


def _verilate(folder: Path, files: Mapping[str, str], flags: Sequence[str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    compiled = [name for suffix in COMPILED_SUFFIXES for name in files if name.endswith(suffix)]
    done = toolchain().run([str(toolchain().verilator), *VERILATOR_FLAGS, *flags, *compiled], folder)
    if done.returncode:
        from_first_error = done.stdout[max(0, done.stdout.find("%Error")) :].splitlines()
        raise InputError("\n".join(["the Verilog does not compile:", *from_first_error[:SHOWN_LINES]]))


def _make(folder: Path, *arguments: str) -> None:
    command = ["make", "-s", f"-j{os.cpu_count()}", "-f", "Vtop.mk", *MAKE_FLAGS, *arguments]
    done = toolchain().run(command, folder / "obj")
    if done.returncode:
        last_lines = done.stdout.splitlines()[-SHOWN_LINES:]
        raise GridfoldError("\n".join(["the simulator's C++ build failed:", *last_lines]))
