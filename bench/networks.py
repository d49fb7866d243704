"""The built-in networks in RTL, at batch 1, against their targets. Exits 1 on a miss or a failed check."""

import argparse
import time

import gridfold

# The least utilization on systolic-16x16.
TARGETS = {"resnet18": 0.92, "resnet50": 0.95, "mobilenetv2": 0.50, "bert-base": 0.98}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=TARGETS, help=f"default: {' '.join(TARGETS)}")
    failed = False
    with gridfold.Accelerator("systolic-16x16") as accelerator:
        for name in parser.parse_args().networks:
            started = time.perf_counter()
            result = accelerator.run(name)
            seconds, total = time.perf_counter() - started, result["total"]
            cycles = total["measured"]["cycles"]
            print(
                f"{name:<12} {cycles:>11,} cycles, {cycles / result.predicted.cycles:.4f} of the prediction;"
                f" utilization {result.utilization:.1%};"
                f" {seconds:.0f} s, {total['sim_s'] / seconds:.0%} simulating;"
                f" {'; '.join(result.faults) or 'exact'}",
                flush=True,
            )
            failed |= bool(result.faults) or result.utilization < TARGETS.get(name, 0)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
