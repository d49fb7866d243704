"""The fast bench's cycle rate, as a share of a plain C++ harness's on the same Verilog and the same job."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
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

HARNESS_TIMEOUT_SECONDS = 3600


class Recorder(Simulator):
    """Times the wait for the interrupt, and copies the job that led up to it for the C++ harness."""

    def __init__(self, hw: Generated, image: Path) -> None:
        super().__init__(hw)
        self.image = np.memmap(image, np.uint8, "w+", shape=MAX_MEMORY_BYTES)
        self.writes: list[tuple[int, int]] = []
        self.job: list[int] = []
        self.seconds = 0.0

    def write_memory(self, address: int, data: NDArray[np.uint8]) -> None:
        self.image[address : address + data.size] = data.reshape(-1)
        super().write_memory(address, data)

    def write_registers(self, writes: Sequence[tuple[int, int]]) -> None:
        self.writes += writes
        super().write_registers(writes)

    def wait_for_interrupt(self, max_cycles: int, progress: Callable[[int], None] | None = None) -> bool:
        self.job = self.job or [number for write in self.writes for number in write]
        start = time.perf_counter()
        interrupted = super().wait_for_interrupt(max_cycles, progress)
        self.seconds = time.perf_counter() - start
        return interrupted


def plain_harness(hw: Generated) -> Path:
    files, flags = design(hw, verilog(hw))
    files["harness.cpp"] = Path(__file__).with_suffix(".cpp").read_text()
    return executable(files, "gridfold", flags=flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="gemm:512x512x512")
    parser.add_argument("--hw", default="systolic-16x16")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    plan = solve(args.workload, args.hw)
    hw, row = generated(plan.hw), plan.layers[0]
    shape, (a, b) = row.layer.shape, operands(row.layer, {}, seed=0)
    harness, rates = plain_harness(hw), []
    with tempfile.NamedTemporaryFile() as image, Recorder(hw, Path(image.name)) as bench:
        driver = Driver(bench, hw)
        # The two take turns, so that a change in the machine's load touches both.
        for _ in range(args.rounds):
            output, cost = driver.run(shape, row.solution.mapping, a, b, expected_cycles=row.cycles)
            assert np.array_equal(output, reference(shape, a, b))
            command = [harness, image.name, *map(str, [hw.bus_bytes, hw.memory_latency, *bench.job])]
            cycles, seconds = subprocess.check_output(command, timeout=HARNESS_TIMEOUT_SECONDS).split()
            assert abs(int(cycles) - cost.cycles) < 10, "the two harnesses ran different jobs"
            rates.append((cost.cycles / bench.seconds, int(cycles) / float(seconds)))

    # Other work on the machine only ever slows a round down.
    cocotb_rate, plain_rate = map(max, zip(*rates, strict=True))
    print(f"{shape} on {hw.name}, the best of {args.rounds} rounds")
    print(f"  plain C++ harness  {plain_rate:12,.0f} cycles/s")
    print(f"  fast cocotb bench  {cocotb_rate:12,.0f} cycles/s")
    print(f"  ratio              {cocotb_rate / plain_rate:12.0%}")


if __name__ == "__main__":
    main()
