"""The long regression: random cases and injected faults over many configurations.

It resumes from its log, which spares it the runs that have passed with the same Verilog and cases.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from campaign_log import Log, digest

from gridfold.arch.formats import FORMATS
from gridfold.arch.hardware import generated, load_hardware
from gridfold.tb.build import verilog
from gridfold.tb.verify.batch import draw
from gridfold.text import aligned
from gridfold.verification import verify

SMALL = {"scratchpad_kib": 2, "accumulator_kib": 1}
FLOATS = {"scratchpad_kib": 4, "accumulator_kib": 1}
CONFIGURATIONS: list[tuple[str, dict[str, Any]]] = [
    ("systolic-4x4", SMALL),
    ("mavec-4x4", SMALL | {"dtype": "int8", "bus_bits": 64}),
    ("systolic-2x2", FLOATS | {"dtype": "fp32"}),
    ("systolic-1x1", SMALL | {"bus_bits": 32, "memory_latency": 1}),
    ("mavec-4x4", FLOATS | {"formats": list(FORMATS), "dtype": "int8", "bus_bits": 64}),
    ("systolic-7x3", {"scratchpad_kib": 3, "accumulator_kib": 3, "bus_bits": 256, "memory_latency": 100}),
    ("systolic-3x18", {"scratchpad_kib": 5, "accumulator_kib": 2, "bus_bits": 64, "dataflows": ["ws", "is"]}),
    ("systolic-2x5", SMALL | {"dataflows": ["os"], "post_lanes": 1}),
    ("mavec-4x20", SMALL | {"dtype": "int8", "bus_bits": 128, "memory_latency": 3}),
    ("systolic-3x2", FLOATS | {"formats": ["int8", "fp16", "bf16"], "dtype": "bf16", "post_lanes": 1}),
    ("systolic-2x3", {"scratchpad_kib": 8, "accumulator_kib": 8, "bus_bits": 1024}),
    ("systolic-16x16", {}),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, default=Path("build/regression.jsonl"))
    parser.add_argument("--cases", type=int, default=420, help="for each configuration and seed")
    parser.add_argument("--faults", type=int, default=54, help="the same")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    log = Log(args.log)

    rows, failures = [], []
    for preset, keys in CONFIGURATIONS:
        hw, passed, bins = generated(load_hardware(preset, keys)), Counter[str](), Counter[str]()
        for seed in range(args.seeds):
            key = digest(hw, verilog(hw), draw(hw, seed, args.cases, args.faults))
            if key not in log or not log[key]["correct"]:
                log.add(
                    key, verify(hw, cases=args.cases, faults=args.faults, seed=seed, jobs=args.jobs).to_json()
                )
            passed.update(log[key]["passed"])
            bins.update(log[key]["bins"])
            failures += log[key]["failures"]
        settings = " ".join(f"{key}={value}" for key, value in keys.items() if not key.endswith("_kib"))
        rows.append(
            {
                "Hardware": preset,
                "Keys": settings,
                "Cases": str(passed["cases"]),
                "Faults": str(passed["faults"]),
            }
            | {"Bins": f"{sum(map(bool, bins.values()))} of {len(bins)}"}
        )
    totals = {name: str(sum(int(row[name]) for row in rows)) for name in ("Cases", "Faults")}
    print(*aligned([*rows, {"Hardware": "Passed"} | totals], left=["Hardware", "Keys"]), sep="\n")
    for failure in failures:
        print(f"FAILED {failure['name']}: {failure['failure']}\n  {failure['replay']}")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
