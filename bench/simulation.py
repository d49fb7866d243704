"""Whole runs against their targets: beside SCALE-Sim, first builds, and several simulators.

The first run installs SCALE-Sim into gridfold's cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import GRIDFOLD, measured, verdict

from gridfold.tb.build import LONG_RUN_CYCLES
from gridfold.tb.cache import cache_root, cached
from gridfold.tb.toolchain import toolchain

# With the numpy of its time.
PEER = ("scalesim==3.0.0", "numpy<2.3")
GEMM = ("197", "768", "768")


def install_peer(folder: Path) -> None:
    print(f"Installing SCALE-Sim into {folder} (once)", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *PEER], check=True)


def scalesim() -> None:
    python = cached("scalesim", [PEER, sys.version], install_peer) / "bin/python"
    ours = measured(GRIDFOLD, "run", f"gemm:{'x'.join(GEMM)}", "--json")
    total = json.loads(ours.output)["total"]
    assert total["correct"]
    with tempfile.TemporaryDirectory() as folder:
        theirs = measured(
            python, Path(__file__).resolve().with_name("simulation_peer.py"), *GEMM, folder=folder
        )
    print(f"gemm:{'x'.join(GEMM)} on a 16×16 array, as a whole process")
    for name, usage, cycles in (
        ("gridfold, bit-exact in RTL", ours, total["measured"]["cycles"]),
        ("SCALE-Sim's estimate", theirs, int(theirs.output.split()[-1])),
    ):
        print(f"  {name:<28}{usage.cpu:7.1f} s{usage.peak_mib:8,.0f} MiB{cycles:10,} cycles")
    print(f"  {theirs.cpu / ours.cpu:.1f}× sooner {verdict(theirs.cpu >= 10 * ours.cpu, '10×')}")


def first_build(hw: str, cycles: int = 0) -> float:
    """From the description to an executable, in a cache that holds only the tools."""
    script = (
        "from gridfold.arch.hardware import load_hardware; from gridfold.tb.build import *;"
        f"hw = load_hardware({hw!r}, {{}});"
        f"bench_executable(hw, verilog(hw), waves=False, messages=False, expected_cycles={cycles})"
    )
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "runtime").symlink_to(cache_root() / "runtime")
        # The tools must keep their path, which names Verilator's library in the cache.
        usage = measured(sys.executable, "-c", script, GRIDFOLD_CACHE=cache, PATH=toolchain().search_path)
    print(
        f"  {hw + ', for a long run' * bool(cycles):<32}{usage.cpu:7.1f} s{usage.peak_mib:8,.0f} MiB",
        flush=True,
    )
    return usage.cpu


def builds() -> None:
    print("A design's first build")
    small, large = first_build("systolic-16x16"), first_build("systolic-64x64")
    flat = first_build("systolic-64x64", LONG_RUN_CYCLES)
    first_build("mavec-16x16")
    print(f"  64×64 takes {large / small:.1f}× as long as 16×16 {verdict(large <= 3 * small, '3×')}")
    print(f"  For a long run, {flat / small:.1f}× {verdict(flat <= 3 * small, '3×')}")


def jobs() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (layers := Path(folder, "layers.csv")).write_text("Layer,M,N,K\n" + "fc,256,384,384\n" * 8)
        one, two = (measured(GRIDFOLD, "run", layers, "--jobs", count).wall for count in "12")
    print(
        f"Eight layers, in wall time: {one:.1f} s with one job, {two:.1f} s with two, {one / two:.2f}× sooner"
    )


def main() -> None:
    parts = {part.__name__: part for part in (scalesim, builds, jobs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(parts)}")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    measured(GRIDFOLD, "run", "gemm:1x1x1")  # Warms the build.
    print("Times are processor time, unless they say otherwise.")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
