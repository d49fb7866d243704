"""gridfold's mapper beside AccelForge and ZigZag, on the same GEMMs and hardware, in CPU seconds.

The first run installs the peers, with a Python of their own, into gridfold's cache.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import gridfold
from gridfold.arch.modelled import PRESETS
from gridfold.tb.cache import cached
from gridfold.workload.shapes import Gemm

CONDA_PACKAGES = ("python=3.12", "graphviz", "pip")
PEERS = ("accelforge==1.0.467", "numba>=0.60", "zigzag-dse==3.10.0")
TABLE = Path(__file__).parent.parent / "tests/data/llm_prefill_optima.jsonl"
PEER_TIMEOUT_SECONDS = 300
PROCESS_ROUNDS = 9

Row = dict[str, Any]


def install_peers(prefix: Path) -> None:
    import rattler

    async def download() -> None:
        await rattler.install(
            await rattler.solve(
                ["conda-forge"], CONDA_PACKAGES, virtual_packages=rattler.VirtualPackage.detect()
            ),
            prefix,
            show_progress=False,
        )

    print(f"Installing the peers into {prefix} (once)", file=sys.stderr)
    asyncio.run(download())
    subprocess.run([prefix / "bin/python", "-m", "pip", "install", "--quiet", *PEERS], check=True)


def run_peer(python: Path, peer: str, row: Row) -> tuple[float, float]:
    """The peer's seconds and EDP ÷ the table's. One that is stopped counts as no slower than the timeout."""
    case = json.dumps(PRESETS[row["hw"]] | {"shape": row["shape"]})
    command = [python, Path(__file__).resolve().with_name("mappers_peers.py"), peer, case]
    path = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    before = child_seconds()
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
                timeout=PEER_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return child_seconds() - before, float("nan")
    if done.returncode:
        sys.exit(f"{peer} failed on {case}:\n{done.stderr}")
    seconds, edp = json.loads(done.stdout.splitlines()[-1])
    return seconds, edp / (row["energy_pj"] * row["cycles"])


def run_gridfold(row: Row, divisors_only: bool) -> tuple[float, float]:
    start = time.process_time()
    result = gridfold.solve(Gemm(**row["shape"]), row["hw"], divisors_only=divisors_only)
    seconds = time.process_time() - start
    assert result.layers[0].solution.optimal
    return seconds, result.predicted.energy_pj * result.predicted.cycles / (row["energy_pj"] * row["cycles"])


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def process_seconds(*command: str | Path) -> tuple[float, float]:
    """CPU and wall time, with bytecode cached as in an installed package."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    cpu, wall = child_seconds(), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return child_seconds() - cpu, time.perf_counter() - wall


def report(what: str, ours: float, peer: str, theirs: float, target: int) -> None:
    verdict = "met" if ours * target <= theirs else "MISSED"
    ratio = f"1/{theirs / ours:,.1f}"
    print(f"{what:<42}{ours * 1000:8,.1f} ms = {ratio:>9} of {peer} (target 1/{target}: {verdict})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=3, help="rows of the table for each preset (default: 3)")
    parser.add_argument("--seed", type=int, default=0, help="chooses those rows")
    args = parser.parse_args()
    python = cached("mappers", [CONDA_PACKAGES, PEERS], install_peers) / "bin/python"
    table = [json.loads(line) for line in TABLE.read_text().splitlines()]
    rng = random.Random(args.seed)
    rows = [
        row for hw in PRESETS for row in rng.sample([row for row in table if row["hw"] == hw], args.cases)
    ]

    # Imports are left out of every tool's time.
    gridfold.solve("gemm:1x1x1", "a100-like", overrides={"name": "warm-up"})
    tools = ("divisors only", "default space", "AccelForge", "ZigZag")
    print("CPU seconds, and EDP ÷ the divisor optimum. Each tool scores its mapping by its own rules.")
    print(f"{'':<38}" + "".join(f"{tool:>18}" for tool in tools))
    seconds = []
    for row in rows:
        results = [run_gridfold(row, True), run_gridfold(row, False)]
        results += [run_peer(python, peer, row) for peer in ("accelforge", "zigzag")]
        seconds.append([spent for spent, _ in results])
        cells = "".join(f"{spent:11.3f} {ratio:6.3f}" for spent, ratio in results)
        print(f"{row['hw']:<13}{Gemm(**row['shape'])!s:<25}{cells}", flush=True)
    even, default, accelforge, zigzag = map(median, zip(*seconds, strict=True))
    print(f"\nMedians: AccelForge {accelforge:.1f} s, ZigZag {zigzag:.2f} s")
    report("Median, divisors only", even, "AccelForge", accelforge, 1000)
    report("Median, default space", default, "AccelForge", accelforge, 500)
    slowest = 0.0
    for divisors_only, space, target in [(True, "divisors only", 1000), (False, "default space", 500)]:
        times = [run_gridfold(row, divisors_only)[0] for row in table]
        report(f"Median of all {len(table)} rows, {space}", median(times), "AccelForge", accelforge, target)
        slowest = max(slowest, *times)
    report("Slowest row, in either space", slowest, "AccelForge", accelforge, 50)

    start = time.process_time()
    gridfold.solve("resnet50", "systolic-16x16")
    report("ResNet-50 on systolic-16x16", time.process_time() - start, "ZigZag", zigzag, 1)

    program = Path(sys.executable).with_name("gridfold")
    for hw in ("eyeriss-like", "systolic-16x16"):
        # The two take turns, so that a change in the machine's load touches both.
        rounds = [
            process_seconds(program, "map", "gemm:1024x2048x2048", "--hw", hw)
            + process_seconds(python, "-c", "import accelforge")
            for _ in range(PROCESS_ROUNDS)
        ]
        cpu, wall, their_cpu, their_wall = map(median, zip(*rounds, strict=True))
        report(f"A whole process on {hw}, CPU", cpu, "AccelForge's import", their_cpu, 5)
        report(f"A whole process on {hw}, wall", wall, "AccelForge's import", their_wall, 5)


if __name__ == "__main__":
    main()
