"""Runs workloads on the simulated Verilog, and checks every layer."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold import checks
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import generated
from gridfold.arch.mavec import Mavec
from gridfold.golden.ordered import ordered_sums
from gridfold.golden.reference import reference
from gridfold.hardware import HardwareSource, Overrides, resolve_folder, resolve_hardware
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.generated.order import summation_order
from gridfold.paths import require_writable
from gridfold.planning import MappingOptions, naming, solve
from gridfold.progress import Progress, no_progress
from gridfold.result import LayerResult, Measurement, Result
from gridfold.runtime.driver import Driver
from gridfold.runtime.lowering import memory_bytes
from gridfold.tb.simulator import Simulator
from gridfold.tensors import as_array, operands, own_format
from gridfold.workload.errors import CheckError, InputError
from gridfold.workload.llm import Phase
from gridfold.workload.load import WorkloadSource
from gridfold.workload.shapes import Conv, Gemm, Layer, Shape
from gridfold.workload.spec import conv_value

log = logging.getLogger(__name__)

# Simulation time goes roughly with cycles × PEs; this many take hours.
LONG_RUN_PE_CYCLES = 2 * 10**11
FLOAT_PE_COST = 10
MAX_SIMULATED_PES = 128 * 128

Sides = int | tuple[int, ...]


class Accelerator:
    """One live simulator for many calls. It starts at the first call and ends with `close`.

    `rtl` is a folder that `gridfold gen` wrote, perhaps edited since. `waves` is an FST file to record, and
    `trace_messages` a text file for MAVeC's messages. Both are complete after `close`.
    """

    def __init__(
        self,
        hw: HardwareSource | None = None,
        *,
        overrides: Overrides | None = None,
        rtl: str | Path | None = None,
        waves: str | Path | None = None,
        trace_messages: str | Path | None = None,
        record: bool = False,
    ) -> None:
        if rtl is None:
            self.hw, self._verilog = generated(resolve_hardware(hw, overrides)), None
        else:
            self.hw, self._verilog = resolve_folder(Path(rtl), hw, overrides)
        if self.hw.pes > MAX_SIMULATED_PES:
            raise InputError(
                f"{self.hw.name} has {self.hw.pes:,} PEs, and a run's limit is {MAX_SIMULATED_PES:,}; "
                "`gridfold map` and `gridfold gen` take it"
            )
        self._waves = None if waves is None else Path(waves).absolute()
        if self._waves:
            require_writable(self._waves)
        self._messages = None if trace_messages is None else Path(trace_messages).absolute()
        if self._messages:
            if not isinstance(self.hw, Mavec):
                raise InputError(f"only MAVeC has messages to trace; the hardware is {self.hw.name}")
            require_writable(self._messages)
        self._record = record
        self._live: Simulator | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._live:
            simulator, self._live = self._live, None
            simulator.close()

    def matmul(self, a: ArrayLike, b: ArrayLike, **options: Unpack[MappingOptions]) -> NDArray[Any]:
        """`a @ b`, as int32 or float32 sums. Raises `CheckError` if the hardware fails a check."""
        left, right = as_array("a", a, 2), as_array("b", b, 2)
        shape = Gemm(left.shape[0], right.shape[1], left.shape[1])
        return self._output_of(shape, {"a": left, "b": right}, options)

    def conv2d(
        self,
        x: ArrayLike,
        w: ArrayLike,
        *,
        stride: Sides = 1,
        padding: Sides = 0,
        dilation: Sides = 1,
        groups: int = 1,
        **options: Unpack[MappingOptions],
    ) -> NDArray[Any]:
        """Like `matmul`, for `x` in NCHW and `w` in OIHW. `padding` may be (top, left, bottom, right)."""
        images, filters = as_array("x", x, 4), as_array("w", w, 4)
        keys: dict[str, Any] = dict(zip("nchw", images.shape, strict=True))
        keys["k"], _, keys["r"], keys["s"] = filters.shape
        for key, value in {"stride": stride, "pad": padding, "dilation": dilation, "groups": groups}.items():
            sizes = np.ravel(value)
            keys[key] = conv_value(key, tuple(sizes.tolist()) if sizes.dtype.kind in "iu" else (), value)
        return self._output_of(Conv(**keys), {"x": images, "w": filters}, options)

    def run(
        self,
        workload: WorkloadSource,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        seed: int = 0,
        layers: str | None = None,
        batch: int | None = None,
        seq: int | None = None,
        phase: Phase | None = None,
        progress: Progress = no_progress,
        **options: Unpack[MappingOptions],
    ) -> Result:
        """Maps, simulates and checks each layer. This is `gridfold run`.

        Operands that `inputs` leaves out are random. Without `dtype`, operands in a format that the build
        holds choose that format. Failed checks are in the result's `faults`;
        a hang or a bus error raises `CheckError`.
        """
        if seed < 0:
            raise InputError(f"the seed must not be negative; got {seed}")
        options["dtype"] = options.get("dtype") or own_format(self.hw, inputs or {})
        plan = solve(
            workload, self.hw, layers=layers, batch=batch, seq=seq, phase=phase, progress=progress, **options
        )
        hw = generated(plan.hw)
        for row in plan.layers:
            with naming(row.layer):
                memory_bytes(row.layer.shape, hw, row.solution.mapping)
        if inputs and len(plan.layers) > 1:
            raise InputError(f"inputs are for one layer, but {len(plan.layers)} are selected")
        all_cycles = sum(row.cycles for row in plan.layers)
        if all_cycles * hw.pes * (FLOAT_PE_COST if hw.has_floats else 1) > LONG_RUN_PE_CYCLES:
            log.warning(
                f"Simulating {all_cycles:,} cycles may take hours; `gridfold map` needs no simulation"
            )

        rows: list[LayerResult] = []
        outputs: dict[str, NDArray[Any]] = {}
        cycles_done = 0
        for row in plan.layers:

            def report(cycles: int, row: LayerResult = row, before: int = cycles_done) -> None:
                progress(f"Simulating {row.layer.name}", before + min(cycles, row.cycles), all_cycles)

            with naming(row.layer):
                output, measurement = self._run_layer(hw, row, inputs or {}, seed, report)
            rows.append(replace(row, measurement=measurement))
            outputs[_output_key(row.layer, len(plan.layers) > 1, outputs)] = output
            cycles_done += row.cycles
        return replace(plan, layers=tuple(rows), seed=seed, outputs=outputs)

    def _output_of(
        self, shape: Shape, inputs: Mapping[str, ArrayLike], options: MappingOptions
    ) -> NDArray[Any]:
        result = self.run(shape, inputs, **options)
        if result.faults:
            raise CheckError("\n".join(result.faults))
        return result.outputs[_output_name(shape)]

    def _run_layer(
        self,
        hw: Generated,
        row: LayerResult,
        inputs: Mapping[str, ArrayLike],
        seed: int,
        report: Callable[[int], None],
    ) -> tuple[NDArray[Any], Measurement]:
        shape, predicted = row.layer.shape, row.solution.cost
        name, (a, b) = _output_name(shape), operands(row.layer, inputs, seed, hw.format)
        if hw.format.is_float:
            expected = ordered_sums(shape, a, b, summation_order(to_plan(shape, hw, row.solution.mapping)))
        else:
            expected = reference(shape, a, b)
            checks.require_int32(name, expected)
        try:
            driver = Driver(self._simulator(), hw)
            report(0)
            start = time.perf_counter()
            output, cost = driver.run(
                shape, row.solution.mapping, a, b, expected_cycles=predicted.cycles, progress=report
            )
        except BaseException:
            self.close()  # The hardware may be anywhere in the layer, so the next call starts afresh.
            raise
        sim_s, fault = time.perf_counter() - start, checks.output_fault(name, output, expected)
        if hw.format.is_float:
            fault = fault or checks.rounding_fault(name, shape, a, b, output)
        return output, Measurement(
            cost,
            sim_s=sim_s,
            output_fault=fault,
            counter_fault=checks.counter_fault(cost.counts, predicted.counts),
            recording=self._simulator().recording(),
        )

    def _simulator(self) -> Simulator:
        if not self._live:
            self._live = Simulator(
                self.hw,
                sources=self._verilog,
                waves=self._waves,
                messages=self._messages,
                record=self._record,
            )
        return self._live


def _output_name(shape: Shape) -> str:
    return list(shape.tensors)[-1]


def _output_key(layer: Layer, is_network: bool, taken: Mapping[str, object]) -> str:
    """The tensor's name. In a network the layer's name comes first, numbered if it repeats."""
    tensor = _output_name(layer.shape)
    key, repeat = f"{layer.name}.{tensor}" if is_network else tensor, 1
    while key in taken:
        repeat += 1
        key = f"{layer.name}#{repeat}.{tensor}"
    return key
