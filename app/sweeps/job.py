"""What a worker does with one point: solve every workload on its hardware, or run them on its Verilog."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from gridfold.arch.hardware import Hardware
from gridfold.models import Model, Source, select
from gridfold.result import Result
from gridfold.sweeps.result import Confirmation, LayerCost, Totals
from gridfold.workload.errors import GridfoldError, InputError
from gridfold.workload.llm import Phase
from gridfold.workload.load import has_seq
from gridfold.workload.models.load import BUILT_IN, is_model, load_model
from gridfold.workload.shapes import Workload

# The packages whose code decides a point's figures.
DECIDING = ("workload", "arch", "mapping", "runtime", "rtl")
# A search bounds about this many boxes a second. Counting them stops it at the same place on any machine.
BOXES_PER_SECOND = 300_000


class Solved(msgspec.Struct, frozen=True):
    workloads: tuple[Totals, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Work:
    """`digest` tells the workload from any other."""

    name: str
    workload: Model | Workload
    digest: str


@dataclass(frozen=True)
class Job:
    works: tuple[Work, ...]
    keywords: dict[str, Any]
    code: str
    pe: str | None = None

    def solve(self, hw: Hardware) -> Solved:
        from gridfold.planning import solve

        self._require_same_code()
        totals, notes = [], []
        for work in self.works:
            result = solve(work.workload, hw, **self.keywords)
            totals.append(_totals(work.name, result))
            notes += [f"{work.name}: " * (len(self.works) > 1) + note for note in _notes(result)]
        return Solved(tuple(totals), tuple(notes))

    def confirm(self, hw: Hardware) -> Confirmation:
        from gridfold.accelerator import Accelerator

        self._require_same_code()
        with Accelerator(hw, pe=self.pe) as accelerator:
            results = [accelerator.run(work.workload, jobs=1, **self.keywords) for work in self.works]
        costs = [result.measured for result in results if result.measured]
        runs = [row.measurement for result in results for row in result.layers]
        errors = [run.deviation.rms / (run.deviation.exact_rms or 1) for run in runs if run and run.deviation]
        return Confirmation(
            arithmetic_error=max(errors, default=msgspec.UNSET),
            cycles=sum(cost.cycles for cost in costs),
            energy_pj=sum(cost.energy_pj for cost in costs),
            faults=tuple(fault for result in results for fault in result.faults),
        )

    def _require_same_code(self) -> None:
        if code_digest() != self.code:
            raise GridfoldError("the worker has another version of gridfold")


def make_job(
    sources: Sequence[Source],
    *,
    layers: str | None,
    batch: int | None,
    seq: int | None,
    phase: Phase | None,
    dims: Mapping[str, int] | None,
    time_limit: float,
    **goal: Any,
) -> Job:
    """Reads the workloads, so that a bad one is refused before any point is tried."""
    if not sources:
        raise InputError("a sweep needs a workload")
    if not time_limit >= 0:
        raise InputError(f"the time limit must be 0 seconds or more; got {time_limit}")

    def share(size: Any, takes: Callable[[Source], bool]) -> list[Any]:
        """If no workload takes the size, all get it, and refuse it."""
        takers = list(map(takes, sources))
        return [size if taken or not any(takers) else None for taken in takers]

    seqs, phases, bound = share(seq, _takes_seq), share(phase, has_seq), share(dims, _is_own_model)
    works: dict[str, Work] = {}
    for index, source in enumerate(sources):
        sizes = {"batch": batch, "seq": seqs[index], "phase": phases[index], "dims": bound[index]}
        workload, content = _portable(select(source, layers=layers, **sizes))
        name, repeat = workload.name, 1
        while name in works:
            repeat += 1
            name = f"{workload.name}#{repeat}"
        works[name] = Work(name, workload, content)
    limits = {"time_limit": math.inf, "max_boxes": time_limit * BOXES_PER_SECOND}
    return Job(tuple(works.values()), goal | limits, code_digest())


def _takes_seq(source: Source) -> bool:
    return has_seq(source) or (isinstance(source, str) and source.lower() == "bert-base")


def _is_own_model(source: Source) -> bool:
    return is_model(source) and not (isinstance(source, str) and source.lower() in BUILT_IN)


def _portable(workload: Model | Workload) -> tuple[Model | Workload, str]:
    """The workload as a worker in another folder can take it, and a digest of its content."""
    if isinstance(workload, Workload):
        return workload, digest(repr(workload))
    source = workload.source
    if not isinstance(source, str | Path):
        content = _hex(source.SerializeToString())
    elif _is_own_model(source):
        workload = replace(workload, source=Path(source).absolute())
        load_model(source, weights=False)
        with Path(source).open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    else:
        content = str(source).lower()
    return workload, digest([content, workload.layers, workload.batch, workload.seq, dict(workload.dims)])


def _notes(result: Result) -> tuple[str, ...]:
    if not result.host:
        return result.notes
    macs = sum(node.macs for node in result.host)
    host = f"The host's work is not in the figures: {len(result.host):,} of the nodes, with {macs:,} MACs."
    return (*result.notes, host)


def _totals(name: str, result: Result) -> Totals:
    rows = [row for row in result.to_json()["layers"] if row["where"] == "accelerator"]
    if not rows:
        raise InputError(f"no layer of {name} runs on the accelerator")
    return Totals(
        workload=name,
        macs=result.macs,
        cycles=result.predicted.cycles,
        energy_pj=result.predicted.energy_pj,
        gap=max(row.get("gap") or 0.0 for row in rows),
        layers=tuple(
            LayerCost(row["name"], row["count"], row["predicted"]["cycles"], row["predicted"]["energy_pj"])
            for row in rows
        ),
    )


def digest(content: Any) -> str:
    return _hex(msgspec.json.encode(content))


def _hex(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def code_digest() -> str:
    folders = [Path(import_module(f"gridfold.{name}").__path__[0]) for name in DECIDING]
    return _hex(b"".join(file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py"))))
