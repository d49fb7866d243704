"""What a process costs, and how a figure is set against its target."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

GRIDFOLD = Path(sys.executable).with_name("gridfold")
# A process inherits its parent's peak memory, so a small one starts the command.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", *usage[:3], file=sys.stderr)
sys.exit(status != 0)
"""


class Usage(NamedTuple):
    """`cpu` includes the processes that it started, and `peak_mib` is that of the largest of them."""

    cpu: float
    wall: float
    peak_mib: float
    output: str


def measured(*command: str | Path, folder: str | Path | None = None, **variables: str) -> Usage:
    """Runs it with bytecode cached, as in an installed package."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, *command],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    wall = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    user, system, peak_kib = map(float, done.stderr.split()[-3:])
    return Usage(user + system, wall, peak_kib / 1024, done.stdout)


def verdict(is_met: bool, target: str) -> str:
    return f"(target {target}: {'met' if is_met else 'MISSED'})"
