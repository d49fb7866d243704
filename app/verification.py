"""`verify`: the regression of one configuration, or of the user's edited Verilog."""

import shlex
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from gridfold.accelerator import MAX_SIMULATED_PES
from gridfold.arch.hardware import generated, load_hardware
from gridfold.hardware import HardwareSource, Overrides, resolve_folder, resolve_hardware
from gridfold.paths import require_writable
from gridfold.pe import load as load_pe
from gridfold.progress import Progress, no_progress
from gridfold.sweeps.tasks import Failure, run_tasks
from gridfold.tb.build import verilog
from gridfold.tb.verify.batch import Findings, Outcome, draw, run_batch
from gridfold.tb.verify.bench import Design
from gridfold.tb.verify.bins import all_bins
from gridfold.tb.verify.cases import decode, encode
from gridfold.workload.errors import GridfoldError, InputError

DEFAULT_CASES = 200
MOST_CASES = 100_000
# A batch runs on one simulator, whatever the number of jobs, so that results do not depend on that.
BATCH = 120


@dataclass(frozen=True)
class Verification:
    """`command` names the design on the command line. Cases are `skipped` after a failure."""

    design: Design
    command: list[str]
    seed: int
    findings: Findings
    skipped: int
    seconds: float

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.findings.outcomes if outcome.failure]

    @property
    def passed(self) -> dict[str, int]:
        kinds = Counter(each.name.split()[0] for each in self.findings.outcomes if not each.failure)
        return {"cases": kinds["case"], "faults": kinds["fault"], "registers": kinds["registers"]}

    @property
    def bins(self) -> dict[str, int]:
        return {name: self.findings.bins[name] for name in all_bins(self.design.hw)}

    @property
    def lines(self) -> dict[str, tuple[int, int]]:
        """For each file, the points of line coverage that were hit, and all of them."""
        files: dict[str, tuple[int, int]] = {}
        for point, count in sorted(self.findings.lines.items()):
            hit, points = files.get(point.file, (0, 0))
            files[point.file] = (hit + bool(count), points + 1)
        return files

    def replay_command(self, outcome: Outcome) -> str:
        return shlex.join([*self.command, "--waves", "failure.fst", "--replay", encode(list(outcome.replay))])

    def to_json(self) -> dict[str, Any]:
        lines = self.findings.lines
        return {
            "hw": msgspec.to_builtins(self.design.hw),
            "seed": self.seed,
            "correct": not self.failures,
            "passed": self.passed,
            "skipped": self.skipped,
            "failures": [
                {"name": each.name, "failure": each.failure, "replay": self.replay_command(each)}
                for each in self.failures
            ],
            "bins": self.bins,
            "lines": {"hit": sum(map(bool, lines.values())), "all": len(lines)} if lines else None,
            "seconds": self.seconds,
        }


def verify(
    hw: HardwareSource | None = None,
    *,
    overrides: Overrides | None = None,
    rtl: str | Path | None = None,
    pe: str | None = None,
    cases: int = DEFAULT_CASES,
    faults: int | None = None,
    seed: int = 0,
    count_lines: bool = False,
    exact_cycles: bool = True,
    replay: str | None = None,
    waves: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Runs `cases` random jobs and `faults` with a fault each, or else the cases in `replay`.

    A failure does not raise: it stops the run, and is shrunk.
    """
    started = time.perf_counter()
    own = load_pe(pe)
    if rtl is None:
        built, sources = generated(resolve_hardware(hw, overrides)), None
    else:
        built, sources = resolve_folder(
            Path(rtl), hw, {**(overrides or {}), **(own.overrides if own else {})}
        )
    if own:
        built = own.fitted(built)
        sources = sources or verilog(built) | own.verilog
    if built.pes > MAX_SIMULATED_PES:
        raise InputError(f"{built.name} has {built.pes:,} PEs, and the limit is {MAX_SIMULATED_PES:,}")
    design = Design(built, sources, exact_cycles, count_lines, products=own.products if own else None)
    if not (0 <= cases <= MOST_CASES and 0 <= (faults or 0) <= MOST_CASES and seed >= 0):
        raise InputError(f"cases and faults must be between 0 and {MOST_CASES:,}, and the seed not negative")
    if waves and replay is None:
        raise InputError("waves are recorded only in a replay; a failure prints the command for that")

    if replay is not None:
        todo = [
            (f"{'fault' if case.fault else 'case'} {index}", case)
            for index, case in enumerate(decode(replay))
        ]
        if waves:
            require_writable(Path(waves))
        findings = run_batch(design, todo, shrinks=False, waves=Path(waves) if waves else None)
    else:
        todo, findings = draw(built, seed, cases, faults), Findings()
        batches = [todo[first : first + BATCH] for first in range(0, len(todo), BATCH)]
        done: dict[int, Findings] = {}
        with run_tasks(partial(run_batch, design), batches, jobs=jobs, scheduler=scheduler) as results:
            if not scheduler:
                design.program()
            progress(label := f"Verifying {built.name}", 0, len(batches))
            for index, found in results:
                if isinstance(found, Failure):
                    raise (InputError if found.is_bad_input else GridfoldError)(found.message)
                done[index] = found
                progress(label, len(done), len(batches))
                if found.outcomes[-1].failure:
                    break
        for index in sorted(done):
            findings.add(done[index])
    skipped = len(todo) - len(findings.outcomes)
    return Verification(
        design, _command(design, rtl, pe), seed, findings, skipped, time.perf_counter() - started
    )


def _command(design: Design, rtl: str | Path | None, pe: str | None) -> list[str]:
    """It names a preset, so it works without the file or the object that described the hardware."""
    from gridfold.gen.folder import read_folder

    hw = design.hw
    plain = msgspec.to_builtins(read_folder(Path(rtl))[0] if rtl else load_hardware(hw.name))
    words = ["gridfold", "verify", *([f"--rtl={rtl}"] if rtl else ["--hw", hw.name])]
    for key, value in msgspec.to_builtins(hw).items():
        if value is not None and value != plain[key]:
            words += ["--set", f"{key}={','.join(value) if isinstance(value, list | tuple) else value}"]
    return words + [f"--pe={pe}"] * bool(pe) + ["--any-timing"] * (not design.exact_cycles)
