"""A batch of cases on one bench, with no reset between them: the unit of parallel work."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.tb.verify.bench import Bench, Design
from gridfold.tb.verify.cases import (
    Case,
    Noise,
    draw_case,
    draw_fault,
    far_shift,
    fault_kinds,
    many_images,
    withheld_responses,
)
from gridfold.tb.verify.lines import Lines
from gridfold.tb.verify.shrink import shrink

Named = tuple[str, Case]


@dataclass(frozen=True)
class Outcome:
    """`replay` has the cases that show the `failure` from power-up."""

    name: str
    seconds: float
    failure: str | None = None
    replay: Sequence[Case] = ()


@dataclass
class Findings:
    outcomes: list[Outcome] = field(default_factory=list)
    bins: Counter[str] = field(default_factory=Counter)
    lines: Lines = field(default_factory=Lines)

    def add(self, other: "Findings") -> None:
        self.outcomes += other.outcomes
        self.bins.update(other.bins)
        self.lines.update(other.lines)


def draw(hw: Generated, seed: int, cases: int, faults: int | None = None) -> list[Named]:
    """The cases, with the faults spread among them, the registers' test, and the directed ones.

    `faults` defaults to two fifths of `cases`, and to at least two of each kind.
    """
    faults = max(cases * 2 // 5, 2 * len(fault_kinds(hw))) if faults is None else faults
    drawn = [(index / cases, draw_case(hw, seed, index)) for index in range(cases)]
    drawn += [((index + 0.5) / faults, draw_fault(hw, seed, index)) for index in range(faults)]
    drawn += [(1, withheld_responses(hw, seed))] if faults else []
    drawn += [(1, many_images(hw, seed))] if cases else []
    if cases and isinstance(hw, Mavec):
        drawn += [(1, far_shift(hw, seed)), (0.5, ("case (lone_site)", Case(seed=seed, site=True)))]
    # The seed's low bits set how much the register port stalls.
    drawn.append((0.05, ("registers", Case(seed=4 * seed + 3, noise=Noise()))))
    return [named for _, named in sorted(drawn, key=lambda each: each[0])]


def run_batch(
    design: Design, cases: Sequence[Named], *, shrinks: bool = True, waves: Path | None = None
) -> Findings:
    """Stops at the first failure."""
    findings = Findings()
    with Bench(design, waves) as bench:
        for name, case in cases:
            failure, bins, seconds = bench.run(case)
            findings.bins.update(bins)
            findings.outcomes.append(Outcome(name, seconds))
            if failure:
                history = [case for _, case in cases[: len(findings.outcomes)]]
                replay, failure = shrink(bench, history, failure) if shrinks else (history, failure)
                findings.outcomes[-1] = Outcome(name, seconds, failure, replay)
                break
    findings.lines = bench.lines
    return findings
