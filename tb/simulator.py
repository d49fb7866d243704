"""The accelerator as a `Device`: one live Verilator process, run by cocotb."""

import contextlib
import logging
import mmap
import os
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.generated import Generated
from gridfold.runtime.device import MAX_MEMORY_BYTES
from gridfold.tb.build import bench_executable, verilog
from gridfold.tb.launch import cocotb_environment
from gridfold.tb.messages import write_listing
from gridfold.tb.protocol import CONNECTION_ARGUMENT, Command
from gridfold.tb.recording import Recorder, Recording
from gridfold.workload.errors import CheckError, GridfoldError, InputError

log = logging.getLogger(__name__)

# A wait is cut into slices of about this long, for the sake of progress bars and Ctrl-C.
SLICE_SECONDS = 0.1
FIRST_SLICE_CYCLES = 256
# No command takes this long unless simulated time has stopped, as in an endless Verilog loop.
REPLY_SECONDS = 120.0
STOP_SECONDS = 30.0
SHOWN_OUTPUT_BYTES = 4000


class Simulator:
    """Starts at once, building first if need be. `sources` replaces the generated Verilog.

    With `record`, the build has taps that keep a `recording` of each layer. `expected_cycles` tells
    whether a slower build of a faster simulator is worth it.
    """

    def __init__(
        self,
        hw: Generated,
        *,
        sources: dict[str, str] | None = None,
        waves: Path | None = None,
        messages: Path | None = None,
        record: bool = False,
        expected_cycles: int = 0,
    ) -> None:
        program = bench_executable(
            hw,
            verilog(hw) if sources is None else sources,
            waves=waves is not None,
            messages=messages is not None,
            record=record,
            expected_cycles=expected_cycles,
        )
        self._slice_cycles = FIRST_SLICE_CYCLES
        self._connection, remote = Pipe()
        with remote, tempfile.TemporaryFile() as memory, contextlib.ExitStack() as resources:
            memory.truncate(MAX_MEMORY_BYTES)  # Sparse: only the pages in use take room.
            self._memory = np.frombuffer(mmap.mmap(memory.fileno(), 0), np.uint8)
            self._output = resources.enter_context(tempfile.TemporaryFile())
            resources.enter_context(self._connection)
            arguments = [
                f"+{CONNECTION_ARGUMENT}={remote.fileno()}",
                f"+memory_fd={memory.fileno()}",
                f"+memory_latency={hw.memory_latency}",
                *(["--trace", "--trace-file", str(waves)] if waves else []),
            ]
            if messages:
                log_file = resources.enter_context(tempfile.NamedTemporaryFile("r", prefix="gridfold-"))
                resources.callback(write_listing, log_file, messages)
                arguments.append(f"+message_log={log_file.name}")
            inherited = [remote.fileno(), memory.fileno()]
            self._recorder = None
            if record:
                self._recorder = Recorder(hw, resources.enter_context(tempfile.TemporaryFile()))
                inherited.append(self._recorder.file.fileno())
                arguments.append(f"+recording_fd={inherited[-1]}")
            process = subprocess.Popen(
                [program, *arguments],
                env=cocotb_environment("gridfold.tb.server"),
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=inherited,
                process_group=0,  # Ctrl-C goes to the host alone, which then closes the waves properly.
            )
            self._process = resources.enter_context(process)
            resources.callback(process.kill)
            self._release = weakref.finalize(self, resources.pop_all().close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the simulation, and passes on whatever the Verilog printed."""
        if not self._release.alive:
            return
        try:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                self._connection.send(("stop",))
                self._process.wait(STOP_SECONDS)
            self._output.seek(0)
            for line in self._output:
                if not line.rstrip().endswith(b": Verilog $finish"):
                    log.warning(line.decode(errors="replace").rstrip())
        finally:
            self._release()

    def write_registers(self, writes: Sequence[tuple[int, int]]) -> None:
        self._request("write", [(int(offset), int(value)) for offset, value in writes])

    def read_registers(self, offsets: Sequence[int]) -> list[int]:
        return self._request("read", [int(offset) for offset in offsets])

    def write_memory(self, address: int, data: NDArray[np.uint8]) -> None:
        self._window(address, data.size)[:] = data.reshape(-1)

    def read_memory(self, address: int, size: int) -> NDArray[np.uint8]:
        return self._window(address, size).copy()

    def wait_for_interrupt(self, max_cycles: int, progress: Callable[[int], None] | None = None) -> bool:
        waited = 0
        while True:
            cycles, start = min(self._slice_cycles, int(max_cycles) - waited), time.perf_counter()
            if self._request("wait", cycles):
                return True
            waited += cycles
            if progress:
                progress(waited)
            if waited >= max_cycles:
                return False
            self._slice_cycles = 1 + int(cycles * SLICE_SECONDS / (time.perf_counter() - start))

    def recording(self) -> Recording | None:
        """Of the layer that ended last."""
        return self._recorder and self._recorder.read()

    def _window(self, address: int, size: int) -> NDArray[np.uint8]:
        if not 0 <= address <= address + size <= MAX_MEMORY_BYTES:
            raise InputError(f"{size:,} bytes at {address:#x} lie outside the simulated memory")
        return self._memory[address : address + size]

    def _request(self, command: Command, *arguments: object) -> Any:
        if not self._release.alive:
            raise GridfoldError("the simulator is closed")
        try:
            self._connection.send((command, *arguments))
            if not self._connection.poll(REPLY_SECONDS):
                self._release()
                raise CheckError(f"simulated time stood still for {REPLY_SECONDS:g} s: the Verilog loops")
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._early_end() from None
        except BaseException:
            self.close()  # The reply is still to come, and would be taken for the next one.
            raise
        if isinstance(reply, CheckError):
            raise reply
        return reply

    def _early_end(self) -> CheckError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - SHOWN_OUTPUT_BYTES))
        output = self._output.read().decode(errors="replace").strip()
        self._release()
        return CheckError(f"the simulation ended early, with status {self._process.returncode}:\n{output}")
