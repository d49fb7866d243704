"""The built-in networks in RTL, at batch 1, against their targets. Exits 1 on a miss or a failed check."""

import argparse
import time

import gridfold

# By preset and bus width, the least utilization of each network.
TARGETS = {
    ("systolic-16x16", 128): {"resnet18": 0.92, "resnet50": 0.95, "mobilenetv2": 0.50, "bert-base": 0.98},
    ("systolic-32x32", 256): {"resnet50": 0.88},
}


def passes(accelerator: gridfold.Accelerator, name: str, target: float) -> bool:
    started = time.perf_counter()
    result = accelerator.run(name)
    seconds, total = time.perf_counter() - started, result["total"]
    cycles = total["measured"]["cycles"]
    print(
        f"  {name:<12} {cycles:>11,} cycles, {cycles / result.predicted.cycles:.4f} of the prediction;"
        f" utilization {result.utilization:.1%} (target {target:.0%});"
        f" {seconds:.0f} s, {total['sim_s'] / seconds:.0%} simulating;"
        f" {'; '.join(result.faults) or 'exact'}",
        flush=True,
    )
    return not result.faults and result.utilization >= target


def main() -> None:
    known = list(dict.fromkeys(name for targets in TARGETS.values() for name in targets))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=known, nargs="+", default=known)
    chosen, passed = parser.parse_args().only, []
    for (preset, bus_bits), targets in TARGETS.items():
        if names := [name for name in targets if name in chosen]:
            print(f"{preset}, with a {bus_bits}-bit bus")
            with gridfold.Accelerator(preset, overrides={"bus_bits": bus_bits}) as accelerator:
                passed += [passes(accelerator, name, targets[name]) for name in names]
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
