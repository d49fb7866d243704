"""Cycles against an ideal, on layers that nobody tuned for. Exits 1 if the RTL contradicts a prediction.

The ratios are predicted. A seeded sample of the layers is then measured in RTL.
"""

import argparse
import time
from math import prod
from pathlib import Path
from random import Random
from statistics import geometric_mean, median

from utilization_layers import KINDS, Drawn, network_layers, seeded

import gridfold
from gridfold.arch.formats import SUM_BYTES
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import generated, load_hardware
from gridfold.arch.post import PARAMETER_BYTES
from gridfold.mapping.cost import OBJECTIVES, Objective
from gridfold.mapping.solve import solve
from gridfold.workload.setting import ALONE
from gridfold.workload.shapes import Conv, Shape

PRESETS = ("systolic-16x16", "mavec-16x16")
LAYERS, TARGET = 500, 1.25
# The sample is drawn from the layers that are quick to simulate.
MOST_SAMPLE_CYCLES = 200_000


def inputs_touched(shape: Conv, axis: int) -> int:
    size, outputs, taps = ((shape.h, shape.p, shape.r), (shape.w, shape.q, shape.s))[axis]
    starts = range(-shape.pad[axis], outputs * shape.stride[axis] - shape.pad[axis], shape.stride[axis])
    places = {start + tap * shape.dilation[axis] for start in starts for tap in range(taps)}
    return sum(0 <= place < size for place in places)


def ideal_cycles(shape: Shape, hw: Generated) -> float:
    """Each input that a window touches, each weight and each result crosses the bus once, in full beats."""
    inputs, weights, _ = map(prod, shape.tensors.values())
    if isinstance(shape, Conv):
        inputs = shape.n * shape.c * inputs_touched(shape, 0) * inputs_touched(shape, 1)
    results, element = prod(shape.result_size), hw.format.bytes
    moved = (inputs + weights) * element
    if shape.setting.post:
        moved += results * element * (1 + shape.setting.residual) + shape.result_size[1] * PARAMETER_BYTES
    else:
        moved += results * SUM_BYTES
    return max(shape.needed_macs / hw.pes, moved / hw.bus_bytes) + 4 * (hw.memory_latency + hw.rows + hw.cols)


def predict(layers: list[Drawn], preset: str, objective: Objective) -> list[int]:
    hw = generated(load_hardware(preset))
    cycles, seconds, rows = [], [], []
    for layer in layers:
        shape, started = layer.shapes[preset], time.process_time()
        cycles.append(solve(shape, hw, objective=objective).cost.cycles)
        seconds.append(time.process_time() - started)
        rows.append((cycles[-1] / ideal_cycles(shape, hw), layer))
    groups = {kind: [row for row in rows if row[1].kind == kind] for kind in KINDS}
    groups["all seeded"] = [row for row in rows if row[1].name == "seeded"]
    groups["all of networks"] = [row for row in rows if row[1].name != "seeded"]
    print(f"{preset}: predicted cycles ÷ ideal\n  {'Class':<16}{'Layers':>7}{'Mean':>7}{'Worst':>7}")
    for name, group in groups.items():
        worst, layer = max(group, key=lambda row: row[0])
        mean = geometric_mean(ratio for ratio, _ in group)
        print(f"  {name:<16}{len(group):>7}{mean:>7.2f}{worst:>7.1f}  {layer.shapes[preset]}")
    mean = geometric_mean(ratio for ratio, _ in rows)
    print(f"  Geometric mean of all: {mean:.3f} (target {TARGET}: {'met' if mean <= TARGET else 'MISSED'})")
    print(
        f"  CPU seconds to solve a layer: median {median(seconds):.2f}, most {max(seconds):.1f}", flush=True
    )
    return cycles


def confirm(sample: list[tuple[Shape, int]], preset: str, objective: Objective) -> bool:
    agreeing = 0
    with gridfold.Accelerator(preset) as accelerator:
        for shape, predicted in sample:
            result = accelerator.run(shape, objective=objective)
            agreeing += not result.faults and result["total"]["measured"]["cycles"] == predicted
    print(f"  Measured in RTL: {agreeing} of {len(sample)} are exact, in the predicted cycles", flush=True)
    return agreeing == len(sample)


def draw(seed: int, folder: Path) -> list[Drawn]:
    rng, pool = Random(seed), network_layers(folder, PRESETS)
    layers = seeded(rng, LAYERS // 2, PRESETS) + rng.sample(pool, min(LAYERS // 2, len(pool)))
    print(f"{LAYERS // 2} seeded layers, and {len(layers) - LAYERS // 2} of the networks' {len(pool)}")
    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--objective", choices=OBJECTIVES, default="edp")
    parser.add_argument("--sample", type=int, default=30, help="layers to run in RTL, on each preset")
    inputs = Path(__file__).resolve().parents[2] / "shared" / "inputs"
    parser.add_argument("--files", type=Path, default=inputs, help="a folder of further networks")
    args, passed = parser.parse_args(), []
    layers = draw(args.seed, args.files)
    for preset in PRESETS:
        shapes = [layer.shapes[preset] for layer in layers]
        cycles = zip(shapes, predict(layers, preset, args.objective), strict=True)
        # A layer of a compiled model cannot run by itself.
        quick = [(shape, n) for shape, n in cycles if shape.setting == ALONE and n <= MOST_SAMPLE_CYCLES]
        sample = Random(args.seed).sample(quick, min(args.sample, len(quick)))
        passed.append(confirm(sample, preset, args.objective))
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
