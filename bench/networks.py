"""The built-in networks in RTL, at batch 1, against their targets. Exits 1 on a miss or a failed check."""

import argparse
import resource
import time
from functools import partial

from measure import verdict

import gridfold

# By preset and bus width, the least utilization of each network.
TARGETS = {
    ("systolic-16x16", 128): {"resnet18": 0.92, "resnet50": 0.95, "mobilenetv2": 0.50, "bert-base": 0.98},
    ("systolic-32x32", 256): {"resnet50": 0.88},
}
# Processor seconds, end to end.
AIMS = {("resnet50", "systolic-16x16"): 120}


def simulators_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def passes(name: str, preset: str, bus_bits: int, target: float) -> bool:
    open_accelerator = partial(gridfold.Accelerator, preset, overrides={"bus_bits": bus_bits})
    with open_accelerator() as accelerator:
        accelerator.run("gemm:1x1x1")  # Warms the build.
    host_before, inside_before = time.process_time(), simulators_seconds()
    with open_accelerator() as accelerator:
        result = accelerator.run(name)
    inside = simulators_seconds() - inside_before
    seconds = inside + time.process_time() - host_before
    cycles, aim = result["total"]["measured"]["cycles"], AIMS.get((name, preset))
    share = inside / seconds
    print(
        f"{name} on {preset}, with a {bus_bits}-bit bus: {'; '.join(result.faults) or 'exact'}",
        f"{cycles:,} cycles, {cycles / result.predicted.cycles:.4f} of the prediction",
        f"Utilization {result.utilization:.1%} {verdict(result.utilization >= target, f'{target:.0%}')}",
        f"{seconds:.0f} s of processor time end to end {verdict(seconds <= aim, f'{aim} s') if aim else ''}",
        f"{share:.1%} inside the simulator {verdict(share >= 0.9, '90%') if aim else ''}",
        sep="\n  ",
        flush=True,
    )
    return not result.faults and result.utilization >= target


def main() -> None:
    known = list(dict.fromkeys(name for targets in TARGETS.values() for name in targets))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=known, nargs="+", default=known)
    chosen, passed = parser.parse_args().only, []
    for (preset, bus_bits), targets in TARGETS.items():
        passed += [passes(name, preset, bus_bits, targets[name]) for name in targets if name in chosen]
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
