"""MAVeC in FP32, measured in RTL beside the published figures. Exits 1 if any layer fails a check."""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor

import gridfold
from gridfold.arch.shell import LAYOUTS, Layout
from gridfold.result import Result

LAYER = "conv:c=256,h=28,w=28,k=256,r=3,s=3,pad=1"
# Peak GFLOP/s at 1 GHz, by the array's side.
PUBLISHED = {16: 78, 32: 412, 64: 1560}


def run(job: tuple[str, int, Layout]) -> Result:
    workload, side, layout = job
    with gridfold.Accelerator(f"mavec-{side}x{side}") as accelerator:
        return accelerator.run(workload, layout=layout)


def report(name: str, side: int, results: list[Result]) -> None:
    macs = sum(result.macs for result in results)
    cycles = sum(row.cycles for result in results for row in result.layers)
    faults = [fault for result in results for fault in result.faults]
    gflops = 2 * macs / cycles
    print(
        f"{name:<18} {cycles:>10,} cycles  {macs / side**2 / cycles:6.1%}  {gflops:>6,.0f} GFLOP/s"
        f"  {gflops / PUBLISHED[side]:5.2f}× published  {'; '.join(faults) or 'bit-exact'}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("layouts", "vgg16"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="simulators at once")
    args, started = parser.parse_args(), time.perf_counter()
    if args.part == "layouts":
        jobs = {f"{side}×{side} {layout}": (LAYER, side, layout) for side in PUBLISHED for layout in LAYOUTS}
    else:
        # Longest first, so that the simulators finish together.
        rows = sorted(
            gridfold.solve("vgg16", "mavec-64x64", layers="conv*").layers, key=lambda row: -row.cycles
        )
        # The bare convolutions, as published: no bias, ReLU or pool.
        jobs = {row.layer.name: (str(row.layer.shape), 64, "packed") for row in rows}
    results = []
    with ThreadPoolExecutor(args.jobs) as pool:
        for (name, job), result in zip(jobs.items(), pool.map(run, jobs.values()), strict=True):
            report(name, job[1], [result])
            results.append(result)
    if args.part == "vgg16":
        report("all 13 layers", 64, results)
    print(f"{(time.perf_counter() - started) / 60:.1f} minutes, builds included")
    raise SystemExit(any(result.faults for result in results))


if __name__ == "__main__":
    main()
