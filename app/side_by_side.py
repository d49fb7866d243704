"""Shares tasks among simulators. Each is a process already, so a thread is enough to drive it."""

from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import TypeVar

Worker = TypeVar("Worker")
Outcome = TypeVar("Outcome")
# (a task's index, how far it is)
Tell = Callable[[int, int], None]

SHOW_SECONDS = 0.1


def side_by_side(
    run: Callable[[int, Worker, Tell], Outcome], sizes: Sequence[int], workers: Sequence[Worker], show: Tell
) -> list[Outcome]:
    """Each task's outcome. The largest start first, so that the workers end together.

    `show` is called on this thread, for the oldest task under way and with its news. After an error or an
    interrupt, each task ends at its next `tell`.
    """
    from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

    idle = SimpleQueue[Worker]()
    for worker in workers:
        idle.put(worker)
    reached: dict[int, int] = {}
    errors: list[BaseException] = []

    def tell(index: int, done: int) -> None:
        if errors:
            raise CancelledError
        reached[index] = done

    def task(index: int) -> Outcome:
        worker = idle.get()
        try:
            tell(index, 0)
            return run(index, worker, tell)
        except BaseException as error:
            errors.append(error)
            raise
        finally:
            reached.pop(index, None)
            idle.put(worker)

    pool = ThreadPoolExecutor(len(workers))
    try:
        futures = {
            index: pool.submit(task, index) for index in sorted(range(len(sizes)), key=lambda n: -sizes[n])
        }
        pending = set(futures.values())
        while pending:
            _, pending = wait(pending, SHOW_SECONDS, FIRST_EXCEPTION)
            if errors:
                raise errors[0]
            if oldest := next(iter(reached.copy().items()), None):
                show(*oldest)
        return [futures[index].result() for index in range(len(sizes))]
    finally:
        errors.append(CancelledError())
        pool.shutdown(cancel_futures=True)
