"""Calls one function on many inputs, on this machine's cores or on a Dask cluster."""

import os
from argparse import ArgumentParser
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from gridfold.workload.errors import GridfoldError, InputError

Input = TypeVar("Input")
Output = TypeVar("Output")


@dataclass(frozen=True)
class Failure:
    """A task raised an exception, or its process kept dying."""

    message: str
    is_bad_input: bool = False


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--jobs", type=int, metavar="N", help="processes on this machine (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster there, as in tcp://head:8786")


def run_tasks(
    function: Callable[[Input], Output],
    inputs: Sequence[Input],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> closing[Generator[tuple[int, Output | Failure], None, None]]:
    """Use it in `with`, for each input's index and outcome as they arrive. Leaving stops the rest.

    All travel by pickle, so `function` is one that a module defines, or a `partial` of one.
    A task whose process dies is tried again in another.
    """
    if jobs is not None and (jobs < 1 or scheduler):
        raise InputError(f"jobs must be at least 1, and does not go with a scheduler; got {jobs}")
    if scheduler:
        from gridfold.sweeps.cluster import on_cluster

        return closing(on_cluster(function, inputs, scheduler))
    from gridfold.sweeps.processes import in_processes

    return closing(in_processes(function, inputs, jobs or len(os.sched_getaffinity(0))))


def attempt(function: Callable[[Any], Output], argument: Any) -> Output | Failure:
    try:
        return function(argument)
    except GridfoldError as error:
        return Failure(str(error), isinstance(error, InputError))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")
