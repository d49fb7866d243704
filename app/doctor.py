"""What gridfold finds on this machine. It installs nothing."""

import platform
import sys
from importlib import metadata

from gridfold.tb import toolchain
from gridfold.tb.cache import cache_root
from gridfold.tb.launch import libpython
from gridfold.workload.errors import GridfoldError


def findings() -> dict[str, str]:
    """The key `error` is there if something would stop a simulation."""
    found = {name: metadata.version(name) for name in ("gridfold", "amaranth", "cocotb", "numpy")}
    found |= {"python": f"{platform.python_version()} at {sys.executable}", "cache": str(cache_root())}
    try:
        found |= _tools()
        found["libpython"] = libpython()
    except GridfoldError as error:
        found["error"] = str(error)
    return found


def _tools() -> dict[str, str]:
    try:
        tools, origin = toolchain.on_path(), "found on PATH"
    except toolchain.UnusableToolchainError as reason:
        tools, origin = toolchain.installed(), f"installed from conda-forge, since {reason}"
        if tools is None:
            pinned = toolchain.PINNED_VERILATOR
            return {"verilator": f"{reason}; the first run installs {pinned} from conda-forge into the cache"}
    return {"verilator": f"{tools.version} at {tools.verilator} ({origin})", "compiler": tools.compiler}
