"""What a process costs, and how a figure is set against its target."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

GRIDFOLD = Path(sys.executable).with_name("gridfold")


class Usage(NamedTuple):
    """`cpu` includes the processes that it started, and `peak_mib` is that of the largest of them."""

    cpu: float
    wall: float
    peak_mib: float
    output: str


def measured(*command: str | Path, folder: str | Path | None = None, **variables: str) -> Usage:
    """Runs it with bytecode cached, as in an installed package."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment | variables, stdout=output, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return Usage(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, output.read())


def verdict(is_met: bool, target: str) -> str:
    return f"(target {target}: {'met' if is_met else 'MISSED'})"
