"""Runs sweeps as processes that can be killed, and a Dask cluster on loopback. The benchmark uses it too."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager


def until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


@contextmanager
def started(*arguments, **streams):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def saved_points(folder):
    journal = folder / "journal.jsonl"
    return max(journal.read_bytes().count(b"\n") - 1, 0) if journal.exists() else 0


def sweep_and_kill(arguments, folder, after, victim=None, seconds=300):
    """Kills `victim`, or else the sweep, once `after` points are saved. Gives the points saved by then."""
    with started("gridfold", "sweep", *arguments, "-o", folder, stdout=subprocess.DEVNULL) as sweep:
        until(lambda: saved_points(folder) >= after or sweep.poll() is not None, seconds)
        (victim or sweep).kill()
        saved = saved_points(folder)
        sweep.wait(seconds)
    return saved


@contextmanager
def dask_cluster(folder, workers=2):
    """The scheduler's address, and the workers' processes. Nothing restarts one that dies."""
    file = folder / "scheduler.json"
    shared = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    shared += ("--scheduler-file", file)
    quiet = {"stderr": subprocess.DEVNULL, "cwd": folder}
    with ExitStack() as stack:
        stack.enter_context(started("distributed.cli.dask_scheduler", *shared, "--port", 0, **quiet))
        worker = ("distributed.cli.dask_worker", *shared, "--nthreads", 1, "--no-nanny")
        processes = [
            stack.enter_context(started(*worker, "--local-directory", folder, **quiet))
            for _ in range(workers)
        ]
        until(lambda: file.exists() and file.read_text().endswith("}"), 120)
        address = json.loads(file.read_text())["address"]

        from distributed import Client

        with Client(address) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address, processes
