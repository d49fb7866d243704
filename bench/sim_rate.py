"""The fast bench's cycle rate, beside a plain C++ harness and cocotb's defaults, on one Verilog and job."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import sim_rate_defaults
from measure import measured, verdict
from numpy.typing import NDArray

from gridfold import solve
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import generated
from gridfold.golden.reference import reference
from gridfold.runtime.device import MAX_MEMORY_BYTES
from gridfold.runtime.driver import Driver
from gridfold.tb.build import design, verilog
from gridfold.tb.simulator import Simulator
from gridfold.tb.verilate import executable
from gridfold.tensors import operands

BENCH, PLAIN, DEFAULTS = "gridfold's bench", "a plain C++ harness", "cocotb's defaults, with a Python clock"


class Recorder(Simulator):
    """Times the wait for the interrupt, and copies the job that led up to it for the others."""

    def __init__(self, hw: Generated, image: Path) -> None:
        super().__init__(hw)
        self.image = np.memmap(image, np.uint8, "w+", shape=MAX_MEMORY_BYTES)
        self.writes: list[tuple[int, int]] = []
        self.job: list[tuple[int, int]] = []
        self.seconds = 0.0

    def write_memory(self, address: int, data: NDArray[np.uint8]) -> None:
        self.image[address : address + data.size] = data.reshape(-1)
        super().write_memory(address, data)

    def write_registers(self, writes: Sequence[tuple[int, int]]) -> None:
        self.writes += writes
        super().write_registers(writes)

    def wait_for_interrupt(self, max_cycles: int, progress: Callable[[int], None] | None = None) -> bool:
        self.job = self.job or [(int(offset), int(value)) for offset, value in self.writes]
        start = self._processor_seconds()
        interrupted = super().wait_for_interrupt(max_cycles, progress)
        self.seconds = self._processor_seconds() - start
        return interrupted

    def _processor_seconds(self) -> float:
        return int(Path(f"/proc/{self._process.pid}/schedstat").read_text().split()[0]) / 1e9


def plain_harness(hw: Generated) -> Path:
    files, flags = design(hw, verilog(hw))
    files["harness.cpp"] = Path(__file__).with_suffix(".cpp").read_text()
    return executable(files, "gridfold", flags=flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="gemm:256x256x256")
    parser.add_argument("--hw", default="systolic-16x16")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-defaults", action="store_true", help="skip the slow build of that baseline")
    args = parser.parse_args()

    plan = solve(args.workload, args.hw)
    hw, row = generated(plan.hw), plan.layers[0]
    shape, (a, b) = row.layer.shape, operands(row.layer, {}, 0, hw.format)
    harness, defaults = plain_harness(hw), None if args.no_defaults else sim_rate_defaults.build(hw)
    rates: dict[str, list[float]] = defaultdict(list)
    with tempfile.NamedTemporaryFile() as image, Recorder(hw, Path(image.name)) as bench:
        driver = Driver(bench, hw)
        # They take turns, so that a change in the machine's load touches all.
        for _ in range(args.rounds):
            output, cost = driver.run(shape, row.solution.mapping, a, b, expected_cycles=row.cycles)
            assert np.array_equal(output, reference(shape, a, b))
            numbers = [hw.bus_bytes, hw.memory_latency, *(number for write in bench.job for number in write)]
            timings = {
                BENCH: (cost.cycles, bench.seconds),
                PLAIN: map(float, measured(harness, image.name, *map(str, numbers)).output.split()),
            }
            if defaults:
                timings[DEFAULTS] = sim_rate_defaults.run(defaults, hw, image.name, bench.job)
            for name, (cycles, seconds) in timings.items():
                assert abs(cycles - cost.cycles) < 10, f"{name} ran another job"
                rates[name].append(cycles / seconds)

    # Other work on the machine only ever slows a round down.
    best = {name: max(found) for name, found in rates.items()}
    print(f"{shape} on {hw.name}, the best of {args.rounds} rounds, in processor time")
    for name, rate in best.items():
        print(f"  {name:<38}{rate:10,.0f} cycles/s")
    print(f"  The bench has {best[BENCH] / best[PLAIN]:.0%} of the plain harness's rate")
    if defaults:
        ratio = best[BENCH] / best[DEFAULTS]
        print(f"  and {ratio:.1f}× that of cocotb's defaults {verdict(ratio >= 5, '5×')}")


if __name__ == "__main__":
    main()
