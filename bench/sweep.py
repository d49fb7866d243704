"""A sweep of 200 points over ResNet-50: locally, on two Dask workers of which one is killed, and killed and
resumed. Exits 1 unless all three give the same files."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from sweep_support import dask_cluster, sweep_and_kill

SIDES = "8,12,16,24,32"
GRID = (f"rows={SIDES}", f"cols={SIDES}", "scratchpad_kib=64,128,256,512", "bus_bits=128,256")
SWEEP = ["resnet50", *(f"--vary={key}" for key in GRID)]
MIDWAY, PATIENCE = 100, 7200
COMPARED = ("result.json", "points.csv", "layers.csv", "front.svg", "front.pdf")


def local(folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "gridfold", "sweep", *SWEEP, "-o", folder], check=True)


def dask(folder: Path) -> None:
    with dask_cluster(folder.parent) as (address, workers):
        saved = sweep_and_kill([*SWEEP, "--scheduler", address], folder, MIDWAY, workers[0], PATIENCE)
    print(f"A worker was killed after {saved} points")


def resumed(folder: Path) -> None:
    print(f"The sweep was killed after {sweep_and_kill(SWEEP, folder, MIDWAY, seconds=PATIENCE)} points")
    local(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objective", default="edp", help="energy solves several times faster")
    SWEEP.extend(["--objective", parser.parse_args().objective])
    files = []
    with tempfile.TemporaryDirectory() as scratch:
        for way in (local, dask, resumed):
            folder, started = Path(scratch, way.__name__), time.perf_counter()
            way(folder)
            files.append([(folder / name).read_bytes() for name in COMPARED])
            verdict = "the same files" if files[-1] == files[0] else "OTHER FILES"
            print(f"{way.__name__}: {time.perf_counter() - started:.0f} s, {verdict}", flush=True)
    raise SystemExit(any(each != files[0] for each in files))


if __name__ == "__main__":
    main()
