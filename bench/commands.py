"""Each command and API call on a tiny input, a usual one and one ten times that: time and peak memory.

Neither may grow faster than the work. Simulators are built beforehand. `synth` is left out.
"""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from measure import GRIDFOLD, Usage, measured, verdict
from onnx import TensorProto, helper, numpy_helper

import gridfold

CHANNELS, SIDE = 32, 16
CALLS = 15


def topology(layers: int) -> str:
    """No two shapes are the same, and all are alike, so that the work goes with their number."""
    rows = [f"fc{n},{200 + n},384,512\n" for n in range(layers)]
    Path(f"{layers}.csv").write_text("".join(["Layer,M,N,K\n", *rows]))
    return f"{layers}.csv"


def certificate(layers: int) -> str:
    gridfold.solve(topology(layers), "eyeriss-like", certificate=f"{layers}.json")
    return f"{layers}.json"


def images(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, CHANNELS, SIDE, SIDE), np.float32)


def float_model(layers: int) -> str:
    """A chain of 3×3 convolutions, each with a ReLU."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    for n in range(layers):
        values = rng.standard_normal((CHANNELS, CHANNELS, 3, 3), np.float32) / (4.5 * CHANNELS) ** 0.5
        weights.append(numpy_helper.from_array(values, f"w{n}"))
        nodes.append(helper.make_node("Conv", [f"x{n}", f"w{n}"], [f"y{n}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"y{n}"], [f"x{n + 1}"]))
    x, y = (helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, images(1).shape) for n in (0, layers))
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)
    onnx.save(model, f"float{layers}.onnx")
    np.save("samples.npy", images(8))
    return f"float{layers}.onnx"


def model(layers: int) -> str:
    gridfold.quantize(float_model(layers), "samples.npy", f"int{layers}.onnx")
    return f"int{layers}.onnx"


def command(arguments: Callable[[int], str], *, cold: bool = False) -> Callable[[int], Usage]:
    def run(size: int) -> Usage:
        with tempfile.TemporaryDirectory() as cache:
            return measured(GRIDFOLD, *arguments(size).split(), **({"GRIDFOLD_CACHE": cache} if cold else {}))

    return run


# What varies -> (its tiny, usual and tenfold sizes, the measurement at one of them)
COMMANDS: dict[str, tuple[Sequence[int], Callable[[int], Usage]]] = {
    "map gemm:Mx2048x2048": ((1, 1024, 10240), command(lambda m: f"map gemm:{m}x2048x2048")),
    "map, layers of a topology": ((1, 10, 100), command(lambda n: f"map {topology(n)}")),
    "map --report, layers": ((1, 5, 50), command(lambda n: f"map {topology(n)} --report page.html")),
    "map, layers of a model": ((1, 50, 500), command(lambda n: f"map {model(n)}")),
    "run gemm:Mx256x256": ((1, 256, 2560), command(lambda m: f"run gemm:{m}x256x256")),
    "run, layers of a model": ((1, 5, 50), command(lambda n: f"run {model(n)}")),
    "explain, layers": ((1, 3, 30), command(lambda n: f"explain {topology(n)}")),
    "sweep, points": ((1, 6, 60), command(lambda n: f"sweep gemm:197x768x768 --vary memory_latency=1:{n}:1")),
    "check, layers": ((1, 10, 100), command(lambda n: f"check {certificate(n)}")),
    "quantize, layers": (
        (1, 20, 200),
        command(lambda n: f"quantize {float_model(n)} --samples samples.npy -o out.onnx"),
    ),
    "gen systolic-NxN, uncached": (
        (2, 16, 51),
        command(lambda n: f"gen --hw systolic-{n}x{n} -o {n}", cold=True),
    ),
    "verify systolic-4x4, cases": (
        (1, 10, 100),
        command(lambda n: f"verify --hw systolic-4x4 --cases {n} --faults 0"),
    ),
}


def commands(words: Sequence[str]) -> None:
    for name, (sizes, run) in COMMANDS.items():
        if words and not name.startswith(tuple(words)):
            continue
        if name.startswith(("run", "verify")):
            run(sizes[0])
        tiny, usual, large = map(run, sizes)
        cells = "".join(
            f"{size:7,}:{usage.cpu:6.2f} s{usage.peak_mib:5.0f} MiB"
            for size, usage in zip(sizes, (tiny, usual, large), strict=True)
        )
        time_ratio, memory_ratio = large.cpu / usual.cpu, large.peak_mib / usual.peak_mib
        is_met = max(time_ratio, memory_ratio) <= 10
        print(
            f"{name:<28}{cells}  {time_ratio:4.1f}× {memory_ratio:4.1f}× {verdict(is_met, '10×')}", flush=True
        )


def small_calls() -> None:
    """In wall time, since a call waits for the simulator's process."""
    for arguments in ("doctor", "run gemm:16x16x16"):
        usage = min(measured(GRIDFOLD, *arguments.split()) for _ in range(3))
        print(f"{arguments:<28}{usage.cpu:6.2f} s, {usage.wall:.2f} s of wall time,{usage.peak_mib:4.0f} MiB")
    a, x, w = (np.ones(shape, np.int8) for shape in ((16, 16), (1, 4, 8, 8), (16, 4, 3, 3)))
    with gridfold.Accelerator() as accelerator:
        accelerator.matmul([[1]], [[1]])
        for name, call in {
            "acc.matmul, 16×16×16": lambda: accelerator.matmul(a, a),
            "acc.conv2d, 16 filters of 3×3 on 4×8×8": lambda: accelerator.conv2d(x, w),
        }.items():
            seconds = []
            for _ in range(CALLS):
                started = time.perf_counter()
                call()
                seconds.append(time.perf_counter() - started)
            again = median(seconds[1:])
            print(
                f"{name}: {1000 * seconds[0]:.0f} ms for a new shape, then {1000 * again:.0f} ms,"
                f" 1/{usage.wall / again:.0f} of that run's wall time"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", help="only these, or `small` (default: all)")
    words = parser.parse_args().commands
    measured(GRIDFOLD, "map", "gemm:1x1x1")  # Caches the bytecode.
    print("Processor time and peak memory at three sizes, then the last over the second.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        commands(words)
        if not words or "small" in words:
            small_calls()


if __name__ == "__main__":
    main()
