"""What both benches need to run under cocotb: the executable's build, and its environment."""

import os
import sys
from pathlib import Path

import cocotb_tools.config
from find_libpython import find_libpython

from gridfold.arch.generated import Generated
from gridfold.tb.protocol import PERIOD_NS
from gridfold.tb.verilate import executable
from gridfold.workload.errors import GridfoldError


def cocotb_executable(
    hw: Generated, files: dict[str, str], flags: list[str], *, waves: bool, coverage: bool = False
) -> Path:
    """`files` hold the module `bench`."""
    main = (cocotb_tools.config.share_dir / "lib/verilator/verilator.cpp").read_text()
    libraries = [
        cocotb_tools.config.lib_name_path("vpi", "verilator"),
        cocotb_tools.config.libs_dir / "libgpi.so",
    ]
    return executable(
        files | {"cocotb_main.cpp": main},
        "bench",
        flags=[*flags, "--vpi", f"-DBUS_BITS={hw.bus_bits}", f"-DPERIOD_NS={PERIOD_NS}"],
        libraries=libraries,
        waves=waves,
        coverage=coverage,
    )


def libpython() -> str:
    """The shared library through which cocotb embeds this Python."""
    if path := os.environ.get("LIBPYTHON_LOC") or find_libpython():
        return path
    raise GridfoldError("cocotb needs Python's shared library (libpython), which this Python lacks")


def cocotb_environment(test_module: str) -> dict[str, str]:
    # The user's settings for their own benches must not select or configure this one's test.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COCOTB_")}
    libraries = [str(cocotb_tools.config.libs_dir), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return inherited | {
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYGPI_PYTHON_BIN": sys.executable,
        "GPI_USERS": f"{libpython()};{cocotb_tools.config.pygpi_entry_point()}",
        "GPI_LOG_LEVEL": "ERROR",
        "COCOTB_LOG_LEVEL": "ERROR",
        "COCOTB_TOPLEVEL": "bench",
        "COCOTB_TEST_MODULES": test_module,
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_RESULTS_FILE": os.devnull,
    }
