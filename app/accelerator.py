"""Runs workloads on the simulated Verilog, and checks every layer."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridfold.arch.generated import Generated
from gridfold.arch.hardware import generated, hardware_notes
from gridfold.arch.mavec import Mavec
from gridfold.hardware import BOARD_HARDWARE, HardwareSource, Overrides, resolve_folder, resolve_hardware
from gridfold.layer_runs import Bench, most_memory, output_name, require_inputs_fit, run_layers
from gridfold.models import Model, Source, select
from gridfold.pacing import all_cycles, simulators_for, warn_if_long
from gridfold.paths import require_writable
from gridfold.pe import load as load_pe
from gridfold.planning import MappingOptions, solve
from gridfold.progress import Progress, no_progress
from gridfold.result import Result
from gridfold.runtime.device import MAX_MEMORY_BYTES, Device
from gridfold.runtime.driver import Driver
from gridfold.staged_runs import StagedRun
from gridfold.tb.build import verilog
from gridfold.tb.simulator import Simulator
from gridfold.tensors import as_array, own_format, require_room, save_tensors
from gridfold.workload.errors import CheckError, InputError
from gridfold.workload.llm import Phase
from gridfold.workload.shapes import Conv, Gemm, Shape, Workload
from gridfold.workload.spec import conv_value

if TYPE_CHECKING:
    from gridfold.model_runs import ModelRun

MAX_SIMULATED_PES = 128 * 128
# The mappings of single layers that an Accelerator remembers.
KEPT_PLANS = 1024

Sides = int | tuple[int, ...]


class Accelerator:
    """One live simulator for many calls. It starts at the first call and ends with `close`.

    `rtl` is a folder that `gridfold gen` wrote, perhaps edited since. `waves` is an FST file to record, and
    `trace_messages` a text file for MAVeC's messages. Both are complete after `close`.
    `record` keeps signals for a report page. `pe` is the user's own multiplier, as `FILE.py:Class`.
    With a `device` there is no simulator. It is a board, as "serial:PORT", or any `Device` that holds `hw`
    and has `memory_bytes`. What exceeds its memory runs in parts.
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
        pe: str | None = None,
        device: Device | str | None = None,
        memory_bytes: int = MAX_MEMORY_BYTES,
    ) -> None:
        if device is not None and (rtl or waves or trace_messages):
            raise InputError("edited Verilog, waves and messages need the simulator, and not a device")
        hw = BOARD_HARDWARE if hw is None and isinstance(device, str) else hw
        self._pe = own = load_pe(pe)
        if rtl is None:
            self.hw, self._verilog = generated(resolve_hardware(hw, overrides)), None
            self.hw = own.fitted(self.hw) if own else self.hw
        else:
            keys = {**(overrides or {}), **(own.overrides if own else {})}
            self.hw, self._verilog = resolve_folder(Path(rtl), hw, keys)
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
        self._notes, self._memory_bytes = hardware_notes(hw), memory_bytes
        self._board, self._device = (device, None) if isinstance(device, str) else (None, device)
        self._connection = ExitStack()
        # If the user has named no hardware, each model gets the default in its own format.
        self._for_models = (
            (None, overrides) if hw is None and rtl is None and not (device or own) else (self.hw, None)
        )
        self._record = record
        self._live: Simulator | None = None
        self._simulated = self.hw.structure
        self._expected_cycles = 0
        self._plans: dict[object, Result] = {}
        # The last model, and what was asked for when it was compiled.
        self._model: ModelRun | None = None
        self._request: object = None
        self._staged: StagedRun | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._unload()
        if self._board is not None:
            self._device = None
            self._connection.close()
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
        workload: Source,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        seed: int = 0,
        layers: str | None = None,
        batch: int | None = None,
        seq: int | None = None,
        phase: Phase | None = None,
        dims: Mapping[str, int] | None = None,
        output: str | Path | None = None,
        jobs: int | None = None,
        progress: Progress = no_progress,
        **options: Unpack[MappingOptions],
    ) -> Result:
        """Maps, simulates and checks each layer. This is `gridfold run`.

        Operands that `inputs` leaves out are random. Without `dtype`, operands in a format that the build
        holds choose that format. `output` is a file for the results. Failed checks are in the result's
        `faults`; a hang or a bus error raises `CheckError`. Layers that are not a model's run on up to `jobs`
        simulators, by default one for each core.
        """
        if seed < 0:
            raise InputError(f"the seed must not be negative; got {seed}")
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be at least 1; got {jobs}")
        chosen = select(workload, layers=layers, batch=batch, seq=seq, phase=phase, dims=dims)
        given, file = inputs or {}, None if output is None else Path(output)
        self._connect()
        bench = Bench(
            self._driver,
            lambda: self._live and self._live.recording(),
            self._memory_bytes,
            self._pe and self._pe.products,
        )
        if file:
            require_room(file, 1 if isinstance(chosen, Model) else len(chosen.layers))
        if isinstance(chosen, Model):
            model = self._prepared(chosen, given, seed, progress, options)
            if model.image.size > MAX_MEMORY_BYTES:
                raise InputError(
                    f"the tensors take {model.image.size:,} bytes, and a run's limit is "
                    f"{MAX_MEMORY_BYTES:,}; `gridfold map` takes more"
                )
            if file:
                require_room(file, model.tensor_outputs())
            self._expect(model.plan, simulators=1)
            values = model.compiled.input_values(given, seed)
            if model.image.size <= bench.memory_bytes:
                result = model.run(values, bench, progress)
            else:
                self._staged = self._staged or StagedRun(model.plan, bench, options, model.image)
                result = self._staged.run_model(values, progress)
        else:
            options["dtype"] = options.get("dtype") or own_format(self.hw, given)
            plan = self._planned(chosen, progress, options)
            is_whole = most_memory(plan) <= bench.memory_bytes
            require_inputs_fit(plan, given)
            can_share = is_whole and not (self._device or self._waves or self._messages)
            simulators = simulators_for(plan, jobs) if can_share else 1
            self._expect(plan, simulators)
            self._unload()
            if is_whole:
                with ExitStack() as stack:
                    spares = [stack.enter_context(self._spare(bench, plan)) for _ in range(simulators - 1)]
                    result = run_layers(plan, given, seed, [bench, *spares], progress)
            else:
                result = StagedRun(plan, bench, options).run_layers(given, seed, progress)
        if file:
            save_tensors(file, result.outputs)
        return replace(result, seed=seed, notes=(*self._notes, *result.notes))

    def _planned(self, workload: Workload, progress: Progress, options: MappingOptions) -> Result:
        """The search is most of a small call, so it is not repeated."""
        key = (workload, repr(options))
        plan = self._plans.pop(key, None) or solve(workload, self.hw, progress=progress, **options)
        if _is_repeatable(options) and len(plan.layers) == 1:
            self._plans[key] = plan
        if len(self._plans) > KEPT_PLANS:
            del self._plans[next(iter(self._plans))]
        return plan

    def _prepared(
        self,
        model: Model,
        given: Mapping[str, ArrayLike],
        seed: int,
        progress: Progress,
        options: MappingOptions,
    ) -> "ModelRun":
        """The last model again, if it serves."""
        from gridfold.compiling import compile_model
        from gridfold.model_runs import ModelRun

        request = (model.identity(seed), sorted(given), options) if _is_repeatable(options) else object()
        if self._model and self._request == request and self._model.serves(given, seed):
            return self._model
        self._model = self._staged = None
        compiled = compile_model(model, *self._for_models, dtype=options.get("dtype"), given=given, seed=seed)
        compiled.input_values(given, seed)  # A bad one is refused before the search.
        self._model, self._request = (
            ModelRun(compiled, solve(compiled, progress=progress, **options)),
            request,
        )
        return self._model

    def _expect(self, plan: Result, simulators: int) -> None:
        """Tells the build, and the user, of a long run."""
        self._expected_cycles = all_cycles(plan)
        if not self._device:
            warn_if_long(plan, simulators)

    def _connect(self) -> None:
        if self._board is not None and not self._device:
            from gridfold.boards import open_board

            board = self._connection.enter_context(open_board(self._board, self.hw))
            self._device, self._memory_bytes = board, board.memory_bytes

    def _unload(self) -> None:
        self._staged = None
        if self._model:
            self._model.unload()

    def _output_of(
        self, shape: Shape, inputs: Mapping[str, ArrayLike], options: MappingOptions
    ) -> NDArray[Any]:
        result = self.run(shape, inputs, **options)
        if result.faults:
            raise CheckError("\n".join(result.faults))
        return result.outputs[output_name(shape)]

    @contextmanager
    def _driver(self, hw: Generated) -> Iterator[Driver]:
        if hw.structure != self._simulated:
            self.close()
        if not (device := self._device or self._live):
            device = self._live = self._simulator(hw)
            self._simulated = hw.structure
        try:
            yield Driver(device, hw)
        except BaseException:
            self.close()  # The hardware may be anywhere in a layer, so the next call starts afresh.
            raise

    @contextmanager
    def _spare(self, bench: Bench, plan: Result) -> Iterator[Bench]:
        """One more like `bench`, on a simulator of its own."""
        with self._simulator(generated(plan.hw)) as device:
            yield bench._replace(
                driver=lambda hw: nullcontext(Driver(device, hw)), recording=device.recording
            )

    def _simulator(self, hw: Generated) -> Simulator:
        return Simulator(
            hw,
            sources=self._verilog or (self._pe and verilog(hw) | self._pe.verilog),
            waves=self._waves,
            messages=self._messages,
            record=self._record,
            expected_cycles=self._expected_cycles,
        )


def _is_repeatable(options: MappingOptions) -> bool:
    """A mapping's or a certificate's file is read or written each time."""
    return options.get("mapping") is None and not options.get("certificate")
