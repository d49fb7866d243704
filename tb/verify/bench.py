"""The protocol bench from outside: its build, and a process that runs cases back to back."""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib import resources
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.generated import Generated
from gridfold.arch.registers import Register
from gridfold.arch.timing import BURST_BEATS
from gridfold.tb import launch
from gridfold.tb.build import design, verilog
from gridfold.tb.protocol import CONNECTION_ARGUMENT
from gridfold.tb.verify.cases import Case
from gridfold.tb.verify.job import Model
from gridfold.tb.verify.lines import Lines, read_lines
from gridfold.workload.errors import CheckError, InputError

# No case takes this long unless simulated time has stopped, as in an endless Verilog loop.
REPLY_SECONDS = 600.0
STOP_SECONDS = 120.0
SHOWN_OUTPUT_BYTES = 4000
_SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "COCOTB_LOG_LEVEL": "WARNING"}
_COUNT_ONLY_THE_DESIGN = '`verilator_config\ncoverage_off -file "verify/*"\n'


@dataclass(frozen=True)
class Design:
    """What is under test. `sources` replaces the generated Verilog, and `arguments` go to the simulator.

    `exact_cycles` and `products` are as in `Model`.
    """

    hw: Generated
    sources: dict[str, str] | None = None
    exact_cycles: bool = True
    count_lines: bool = False
    arguments: Sequence[str] = ()
    products: NDArray[np.int32] | None = None

    @property
    def verilog(self) -> dict[str, str]:
        return self.sources or verilog(self.hw)

    def program(self, waves: bool = False) -> Path:
        hw, folder = self.hw, resources.files("gridfold.tb.verify")
        # Coverage and forced messages do not reach into a block that is compiled on its own.
        files, flags = design(hw, self.verilog, flat=True)
        files |= {
            f"verify/{name}": folder.joinpath(name).read_text()
            for name in ("bench.sv", "noise.sv", "rules.sv")
        }
        rams = [
            Path(file).stem for file in self.verilog if fnmatch(file, f"gridfold_ram_*x{8 * hw.word_bytes}.v")
        ]
        files["verify/taps.sv"] = "".join(f"bind {ram} ram_tap tap (.*);\n" for ram in rams)
        files["verify/coverage.vlt"] = _COUNT_ONLY_THE_DESIGN
        flags += [f"-DBURST_BEATS={BURST_BEATS}", f"-DSTART={Register.START:d}"]
        flags += ["-DMESSAGES"] * (hw.fabric == "mavec")
        return launch.cocotb_executable(hw, files, flags, waves=waves, coverage=self.count_lines)


class Verdict(NamedTuple):
    """`failure` starts with its kind and a colon."""

    failure: str | None
    bins: set[str]
    seconds: float


class Bench:
    """`lines` has the line coverage once the bench is closed."""

    def __init__(self, design: Design, waves: Path | None = None) -> None:
        self._design, self._program = design, design.program(waves is not None)
        self._arguments = list(design.arguments)
        self._arguments += ["--trace", "--trace-file", str(waves.absolute())] if waves else []
        self._running: contextlib.ExitStack | None = None
        self.lines = Lines()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._running and not kind:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                self._connection.send(None)
                self._process.wait(STOP_SECONDS)
                if self._design.count_lines:
                    self.lines = read_lines(self._folder / "coverage.dat", self._design.verilog)
        self.restart()

    def restart(self) -> None:
        """The next case meets a design that has just been powered up."""
        if self._running:
            self._running.close()
        self._running = None

    def run(self, case: Case) -> Verdict:
        """Raises InputError if the hardware cannot be given this case."""
        started, under_test = time.perf_counter(), self._design
        try:
            if not self._running:
                self._start()
                self._connection.send(Model(under_test.hw, under_test.exact_cycles, under_test.products))
            self._connection.send(case)
            if self._connection.poll(REPLY_SECONDS):
                reply = self._connection.recv()
            else:
                reply = CheckError(f"hang: the case did not end in {REPLY_SECONDS:g} s")
                self.restart()
        except (EOFError, ConnectionError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
            output = (self._folder / "output").read_text(errors="replace")[-SHOWN_OUTPUT_BYTES:]
            reply = CheckError(f"the simulation ended early:\n{output.strip()}")
            self.restart()
        if isinstance(reply, InputError):
            raise reply
        seconds = time.perf_counter() - started
        return (
            Verdict(None, reply, seconds) if isinstance(reply, set) else Verdict(str(reply), set(), seconds)
        )

    def _start(self) -> None:
        self._running = running = contextlib.ExitStack()
        self._folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="gridfold-")))
        self._connection, remote = Pipe()
        running.enter_context(self._connection)
        with remote, (self._folder / "output").open("wb") as output:
            self._process = subprocess.Popen(
                [self._program, f"+{CONNECTION_ARGUMENT}={remote.fileno()}", *self._arguments],
                cwd=self._folder,
                env=launch.cocotb_environment("gridfold.tb.verify.server") | _SETTINGS,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[remote.fileno()],
            )
        running.enter_context(self._process)
        running.callback(self._process.kill)
