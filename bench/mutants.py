"""Mutation testing: how many random changes to the emitted Verilog does `gridfold verify` catch?

One build holds all of a design's mutants, and a plusarg switches one on.
A survivor that changed a port in any cycle was missed. Yosys tries to prove the others equivalent.
It resumes from its log.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from campaign_log import Log, digest
from mutants_cone import live_lines
from mutants_proof import is_equivalent
from regression import CONFIGURATIONS

from gridfold.arch.hardware import generated, load_hardware
from gridfold.tb.build import verilog
from gridfold.tb.verify.batch import Named, draw, run_batch
from gridfold.tb.verify.bench import Design

DESIGNS = (CONFIGURATIONS[0], CONFIGURATIONS[4])
SWITCH = """package mutation;
  int chosen = asked();
  function automatic int asked();
    int number;
    return $value$plusargs("mutant=%d", number) != 0 ? number : -1;
  endfunction
endpackage

// A checksum of all that the outputs have meant, cycle by cycle.
module port_trace;
  longint unsigned sum;
  wire [`BUS_BITS*9/8+255:0] shown = {
    bench.irq, bench.lite.awready, bench.lite.wready, bench.lite.bvalid, bench.lite.arready,
    bench.lite.rvalid ? {1'b1, bench.lite.rdata} : 33'b0, bench.axi.rready, bench.axi.bready,
    bench.axi.arvalid ? {1'b1, bench.rules.ar.payload} : 55'b0,
    bench.axi.awvalid ? {1'b1, bench.rules.aw.payload} : 55'b0,
    bench.axi.wvalid, bench.axi.wvalid ? bench.rules.w.payload : '0
  };
  always @(posedge bench.clk)
    for (int n = 0; n + 32 <= $bits(shown); n += 32)
      sum = (sum ^ shown[n+:32]) * 64'h100000001b3 + (sum >> 32);
  final begin
    string path;
    if ($value$plusargs("ports=%s", path) != 0) $fdisplay($fopen(path, "w"), "%h", sum);
  end
endmodule
bind gridfold port_trace port_trace ();
"""
SWAPS = {"&": "|", "|": "&", "^": "|", "+": "-", "-": "+", "*": "+", "==": "!=", "!=": "=="}
SWAPS |= {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "<<": ">>", ">>": "<<", ">>>": ">>"}
_ASSIGN = re.compile(r"( *assign [^=]+= | {4}\w+ <= (?!\d+'\w+;))(.*)(;.*)")
_SETS_CONSTANT = re.compile(r"( {4,}(?!reg )[^=(]+ <?= )(\d+'[hd][0-9a-f]+)(;)")
# Yosys' `if (...) begin end` only makes simulators run a block at time zero.
_CONDITION = re.compile(r"( *(?:end else )?if \()(.*)(\)(?: begin)?)")


class Mutant(NamedTuple):
    file: str
    line: int
    parts: tuple[str, str, str]
    changed: str

    def applied(self, sources: dict[str, str]) -> str:
        lines = sources[self.file].split("\n")
        lines[self.line] = self.parts[0] + self.changed + self.parts[2]
        return "\n".join(lines)

    def __str__(self) -> str:
        return f"{self.file}:{self.line + 1}: {''.join(self.parts).strip()}  ->  {self.changed}"


def changed_expression(text: str) -> str | None:
    """Yosys writes one operator to a line."""
    if choice := re.fullmatch(r"(.*) \? (.*) : (.*)", text):
        return f"{choice[1]} ? {choice[3]} : {choice[2]}"
    if unary := re.fullmatch(r"(~\||[~!|&-]) +(.*)", text):
        return {"~": "", "-": "", "!": "| ", "~|": "| ", "|": "& ", "&": "| "}[unary[1]] + unary[2]
    binary = re.fullmatch(r"(.*?) ([-&|^+*=!<>]+) (.*)", text)
    return f"{binary[1]} {SWAPS[binary[2]]} {binary[3]}" if binary and binary[2] in SWAPS else None


def mutants(sources: dict[str, str]) -> Iterator[Mutant]:
    """One for each line with an operator, a condition or a constant, unless it cannot reach an output."""
    live = live_lines(sources)
    for file, text in sources.items():
        for number, line in enumerate(text.split("\n")):
            if (file, number) not in live:
                continue
            if found := _ASSIGN.fullmatch(line):
                changed = changed_expression(found[2])
            elif found := _CONDITION.fullmatch(line):
                changed = f"!({found[2]})"
            elif found := _SETS_CONSTANT.fullmatch(line):
                changed = f"{found[2]} ^ 1'h1"
            if found and changed:
                yield Mutant(file, number, (found[1], found[2], found[3]), changed)


def with_mutants(sources: dict[str, str], chosen: list[Mutant]) -> dict[str, str]:
    lines = {file: text.split("\n") for file, text in sources.items()}
    for number, mutant in enumerate(chosen):
        before, original, after = mutant.parts
        either = f"mutation::chosen == {number} ? ({mutant.changed}) : ({original})"
        lines[mutant.file][mutant.line] = before + either + after
    return {"a_mutation.v": SWITCH} | {file: "\n".join(text) for file, text in lines.items()}


def trial(design: Design, cases: list[Named], mutant: int) -> dict[str, str | None]:
    """The first failure, or else the checksum of the ports."""
    with TemporaryDirectory() as folder:
        ports = Path(folder, "ports")
        design = replace(design, arguments=[f"+mutant={mutant}", f"+ports={ports}"])
        last = run_batch(design, cases, shrinks=False).outcomes[-1]
        if last.failure:
            return {"failure": f"{last.name}: {last.failure}", "ports": None}
        return {"failure": None, "ports": ports.read_text().strip()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, default=Path("build/mutants.jsonl"))
    parser.add_argument("--mutants", type=int, default=200)
    parser.add_argument("--cases", type=int, default=200, help="with the faults that `verify` adds to them")
    parser.add_argument("--seed", type=int, default=0, help="of the mutants")
    args = parser.parse_args()
    log = Log(args.log)

    fates = Counter[str]()
    for preset, keys in DESIGNS:
        hw = generated(load_hardware(preset, keys))
        sources, cases = verilog(hw), draw(hw, 0, args.cases)
        chosen = Random(args.seed).sample(list(mutants(sources)), args.mutants // len(DESIGNS))
        design = Design(hw, with_mutants(sources, chosen))
        original = trial(design, cases, -1)
        assert not original["failure"], original
        build = digest(design.sources, original)
        for number, mutant in enumerate(chosen):
            if (key := f"{build} {number}") not in log:
                log.add(key, {"mutant": str(mutant)} | trial(design, cases, number))
            ports = log[key]["ports"]
            fate = "caught" if not ports else "no port changed" if ports == original["ports"] else "MISSED"
            if fate == "no port changed" and is_equivalent(sources, mutant.file, mutant.applied(sources)):
                fate = "proved equivalent"
            fates[fate] += 1
            if ports:
                print(f"{fate}, on {preset}: {mutant}", flush=True)
    print(*(f"{fate}: {count} of {fates.total()}" for fate, count in fates.items()), sep="\n")


if __name__ == "__main__":
    main()
