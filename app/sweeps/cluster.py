"""Runs tasks on a Dask cluster."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from gridfold.sweeps.tasks import Failure, attempt
from gridfold.workload.errors import GridfoldError, InputError

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
POLL_SECONDS = 2
# A batch system may take this long to start a worker.
NO_WORKER_SECONDS = 600


def on_cluster(
    function: Callable[[Any], Any], inputs: Sequence[Any], scheduler: str
) -> Generator[tuple[int, Any], None, None]:
    if not inputs:
        return
    with _without_tracebacks(), _connect(scheduler) as client:
        futures = client.map(partial(attempt, function), list(inputs), pure=False)
        arrived: SimpleQueue[int] = SimpleQueue()
        for task, future in enumerate(futures):
            future.add_done_callback(lambda _, task=task: arrived.put(task))
        for _ in inputs:
            task = _next(arrived, client, scheduler)
            while futures[task].status in ("lost", "pending"):  # Its worker died holding the answer.
                futures[task].add_done_callback(lambda _, task=task: arrived.put(task))
                task = _next(arrived, client, scheduler)
            try:
                outcome = futures[task].result(timeout=NO_WORKER_SECONDS)
            except Exception as error:
                if futures[task].status != "error":
                    raise _lost(scheduler) from error
                outcome = Failure(f"{type(error).__name__}: {error}")
            futures[task].release()  # Else the death of its worker would have it run again.
            yield task, outcome


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask's client logs one when it loses its scheduler, which an error of ours says in a line."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logging.getLogger("distributed.client").addFilter(is_plain)
    try:
        yield
    finally:
        logging.getLogger("distributed.client").removeFilter(is_plain)


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs Dask: install gridfold with its extra `dask`") from error
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from error


def _next(arrived: "SimpleQueue[int]", client: Any, scheduler: str) -> int:
    alone_since = None
    while True:
        try:
            return arrived.get(timeout=POLL_SECONDS)
        except Empty:
            pass
        try:
            workers = client.nthreads()
        except Exception as error:
            raise _lost(scheduler) from error
        if workers:
            alone_since = None
        elif alone_since is None:
            alone_since = time.monotonic()
            log.warning(f"Waiting for a worker to join the cluster at {scheduler}")
        elif time.monotonic() - alone_since > NO_WORKER_SECONDS:
            raise GridfoldError(
                f"the cluster at {scheduler} has had no worker for {NO_WORKER_SECONDS} seconds"
            )


def _lost(scheduler: str) -> GridfoldError:
    return GridfoldError(f"the Dask cluster at {scheduler} stopped answering")
