"""What a worker does with one point: solve every workload on its hardware, or run them on its Verilog."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from gridfold.arch.hardware import Hardware
from gridfold.result import Result
from gridfold.sweeps.result import Confirmation, LayerCost, Totals
from gridfold.workload.errors import GridfoldError, InputError
from gridfold.workload.llm import Phase
from gridfold.workload.load import has_seq, load_workload
from gridfold.workload.models.load import BUILT_IN, is_model, load_model

# The packages whose code decides a point's figures.
DECIDING = ("workload", "arch", "mapping", "runtime", "rtl")


class Solved(msgspec.Struct, frozen=True):
    workloads: tuple[Totals, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Work:
    """A workload, with the keywords that size it. `digest` tells it from any other."""

    name: str
    source: Any
    keywords: dict[str, Any]
    digest: str


@dataclass(frozen=True)
class Job:
    works: tuple[Work, ...]
    keywords: dict[str, Any]
    code: str

    def solve(self, hw: Hardware) -> Solved:
        from gridfold.planning import solve

        self._require_same_code()
        totals, notes = [], []
        for work in self.works:
            result = solve(work.source, hw, **work.keywords, **self.keywords)
            totals.append(_totals(work.name, result))
            notes += [f"{work.name}: " * (len(self.works) > 1) + note for note in result.notes]
        return Solved(tuple(totals), tuple(notes))

    def confirm(self, hw: Hardware) -> Confirmation:
        from gridfold.accelerator import Accelerator

        self._require_same_code()
        with Accelerator(hw) as accelerator:
            results = [accelerator.run(work.source, **work.keywords, **self.keywords) for work in self.works]
        costs = [result.measured for result in results if result.measured]
        return Confirmation(
            cycles=sum(cost.cycles for cost in costs),
            energy_pj=sum(cost.energy_pj for cost in costs),
            faults=tuple(fault for result in results for fault in result.faults),
        )

    def _require_same_code(self) -> None:
        if code_digest() != self.code:
            raise GridfoldError("the worker has another version of gridfold")


def make_job(
    sources: Sequence[Any],
    *,
    layers: str | None,
    batch: int | None,
    seq: int | None,
    phase: Phase | None,
    **goal: Any,
) -> Job:
    """Reads the workloads, so that a bad one is refused before any point is tried."""
    if not sources:
        raise InputError("a sweep needs a workload")
    any_seq, any_phase = any(map(_takes_seq, sources)), any(map(has_seq, sources))
    works: dict[str, Work] = {}
    for source in sources:
        keywords = {
            "layers": layers,
            "batch": batch,
            "seq": seq if _takes_seq(source) or not any_seq else None,
            "phase": phase if has_seq(source) or not any_phase else None,
        }
        name, source, keywords, content = _read(source, keywords)
        unique, repeat = name, 1
        while unique in works:
            repeat += 1
            unique = f"{name}#{repeat}"
        works[unique] = Work(unique, source, keywords, digest([content, keywords]))
    limits = {"time_limit": math.inf}
    return Job(tuple(works.values()), goal | limits, code_digest())


def _takes_seq(source: Any) -> bool:
    return has_seq(source) or (isinstance(source, str) and source.lower() == "bert-base")


def _read(source: Any, keywords: dict[str, Any]) -> tuple[str, Any, dict[str, Any], Any]:
    """A name, what a worker is given with which keywords, and the content that they stand for."""
    if not is_model(source):
        workload = load_workload(source, **keywords)
        return workload.name, workload, {}, repr(workload)
    if isinstance(source, str) and source.lower() in BUILT_IN:
        return source.lower(), source.lower(), keywords, source.lower()
    if not isinstance(source, str | Path):
        return source.graph.name or "model", source, keywords, _hex(source.SerializeToString())
    path = Path(source).absolute()
    load_model(path, weights=False)
    with path.open("rb") as file:
        return path.stem, path, keywords, hashlib.file_digest(file, "sha256").hexdigest()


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
