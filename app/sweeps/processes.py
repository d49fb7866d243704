"""Runs tasks in processes of this machine.

The standard pools lose all their tasks when one process dies, and run the user's script again as they start.
"""

import os
import signal
import subprocess
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from gridfold.sweeps.tasks import Failure, attempt

TRIES = 3
# The path comes as arguments: PYTHONPATH would also reach the other Python that builds a simulator.
START = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as w; w.serve(int(sys.argv[1]))"


class _Worker:
    def __init__(self) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", START, str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
                process_group=0,  # So that it can be ended together with its simulator.
            )
        self.task: int | None = None

    def give(self, task: int, function: Callable[[Any], Any], argument: Any) -> None:
        self.task = task
        with suppress(ConnectionError):  # Its death shows when the answer is read.
            self.pipe.send((function, argument))

    def end(self) -> int:
        with self.pipe, self.process, suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.returncode


def in_processes(
    function: Callable[[Any], Any], inputs: Sequence[Any], jobs: int
) -> Generator[tuple[int, Any], None, None]:
    waiting, deaths = deque(range(len(inputs))), Counter[int]()
    workers: list[_Worker] = []
    try:
        while True:
            while waiting and len(workers) < min(jobs, len(inputs)):
                workers.append(_Worker())
            for worker in workers:
                if worker.task is None and waiting:
                    worker.give(task := waiting.popleft(), function, inputs[task])
            busy = [(worker, worker.task) for worker in workers if worker.task is not None]
            if not busy:
                return
            ready = wait([worker.pipe for worker, _ in busy])
            for worker, task in (each for each in busy if each[0].pipe in ready):
                try:
                    outcome, worker.task = worker.pipe.recv(), None
                except (EOFError, OSError):
                    workers.remove(worker)
                    status = worker.end()
                    deaths[task] += 1
                    if deaths[task] < TRIES:
                        waiting.appendleft(task)
                        continue
                    outcome = Failure(f"its process died {TRIES} times, last with status {status}")
                yield task, outcome
    finally:
        for worker in workers:
            worker.end()


def serve(descriptor: int) -> None:
    os.dup2(2, 1)  # Standard output belongs to the result.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with Connection(descriptor) as pipe, suppress(EOFError, ConnectionError):
        while True:
            pipe.send(attempt(*pipe.recv()))


def _die_with_parent() -> None:
    os.read(0, 1)  # The parent never writes, so this returns when it has gone.
    os.killpg(0, signal.SIGKILL)
