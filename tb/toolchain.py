"""Finds Verilator, its C++ compiler and make, or installs them into the user's cache."""

import contextlib
import functools
import logging
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gridfold.tb.cache import cached, entry_path, is_complete
from gridfold.workload.errors import GridfoldError

log = logging.getLogger(__name__)

OLDEST_VERILATOR = "5.036"  # cocotb 2 needs it.
PINNED_VERILATOR = "5.052"
# Verilator's FST writer links against the last two.
PACKAGES = (f"verilator={PINNED_VERILATOR}", "gxx=15", "make", "zlib", "lz4-c")


@dataclass(frozen=True)
class Toolchain:
    verilator: Path
    version: str
    compiler: str
    search_path: str
    managed: bool

    def run(self, command: Sequence[str], folder: Path) -> subprocess.CompletedProcess[str]:
        """Runs a tool to its end. An interrupt also ends the processes that the tool started."""
        with subprocess.Popen(
            command,
            cwd=folder,
            env=_environment(self.search_path, self.managed),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=0,
        ) as process:
            try:
                output, _ = process.communicate()
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        return subprocess.CompletedProcess(command, process.returncode, output)


class UnusableToolchainError(GridfoldError):
    """Verilator is absent, too old, or lacks a tool that it needs."""


def on_path() -> Toolchain:
    return _inspect(os.environ.get("PATH", os.defpath), managed=False)


def installed() -> Toolchain | None:
    """The pinned toolchain, if it is in the cache already."""
    return _pinned() if is_complete(entry_path("toolchain", PACKAGES)) else None


@functools.cache
def toolchain() -> Toolchain:
    """The tools on PATH if they will do, else the pinned ones."""
    try:
        return on_path()
    except UnusableToolchainError as error:
        return _pinned(reason=str(error))


def _pinned(reason: str = "") -> Toolchain:
    prefix = cached("toolchain", PACKAGES, lambda folder: _install(folder, reason))
    return _inspect(os.pathsep.join([str(prefix / "bin"), os.environ.get("PATH", os.defpath)]), managed=True)


def _install(prefix: Path, reason: str) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    log.warning(
        f"{reason}. Installing Verilator {PINNED_VERILATOR} and its compiler from conda-forge "
        f"into {prefix} (once; about 1 GB)"
    )

    async def download() -> None:
        records = await rattler.solve(
            ["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    try:
        # On a thread of its own, since a notebook's thread already runs an event loop.
        ThreadPoolExecutor(1).submit(asyncio.run, download()).result()
    except Exception as error:  # rattler's exceptions share no base class.
        raise GridfoldError(
            f"could not install Verilator from conda-forge: {error}\n"
            f"Try again with a network, or put Verilator {OLDEST_VERILATOR} or later on PATH."
        ) from error


def _environment(search_path: str, managed: bool) -> dict[str, str]:
    # A calling make's options and the user's flags would change a build without changing its key.
    hidden = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"}
    hidden |= {"VERILATOR_ROOT", "VERILATOR_BIN"} if managed else set()
    return {name: value for name, value in os.environ.items() if name not in hidden} | {"PATH": search_path}


def _inspect(search_path: str, *, managed: bool) -> Toolchain:
    def find(tool: str) -> str:
        if path := shutil.which(tool, path=search_path):
            return path
        raise UnusableToolchainError(f"{tool} is not on PATH")

    def ask(tool: str, option: str) -> str:
        environment = _environment(search_path, managed)
        return subprocess.check_output(
            [find(tool), option], env=environment, stderr=subprocess.DEVNULL, text=True, timeout=60
        )

    try:
        summary = ask("verilator", "-V")
        version = re.findall(r"Verilator (\d+\.\d+)", summary)[0]
        if float(version) < float(OLDEST_VERILATOR):
            raise UnusableToolchainError(f"Verilator {version} on PATH is older than {OLDEST_VERILATOR}")
        # The summary gives the built-in root, then the one in force if that differs.
        root = Path(re.findall(r"VERILATOR_ROOT *= (\S.*)", summary)[-1])
        compiler = re.findall(r"(?m)^CXX *\??= *(\S+)", (root / "include/verilated.mk").read_text())[0]
        compiler_version = ask(compiler, "--version").splitlines()[0]
    except (OSError, IndexError, subprocess.SubprocessError) as error:
        raise UnusableToolchainError(f"the verilator on PATH does not work ({error})") from error
    find("make")
    return Toolchain(Path(find("verilator")), version, compiler_version, search_path, managed)
