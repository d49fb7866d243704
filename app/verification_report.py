"""A verification as text for people, as JUnit XML, and as a folder of coverage."""

from pathlib import Path
from xml.etree import ElementTree

from gridfold.tb.verify.lines import lcov
from gridfold.text import aligned, printable
from gridfold.verification import Verification


def summary(result: Verification, with_bins: bool = True) -> str:
    lines = [
        f"{result.design.hw.name}, seed {result.seed}, {result.seconds:,.1f} s",
        "Passed: cases {cases:,}, faults {faults:,}, register tests {registers}".format(**result.passed),
    ]
    if with_bins and not result.failures:
        missed = [name for name, count in result.bins.items() if not count]
        lines.append(f"Functional bins: {len(result.bins) - len(missed)} of {len(result.bins)} hit")
        lines += [f"  not hit: {name}" for name in missed]
    if result.lines and not result.failures:
        hit, points = map(sum, zip(*result.lines.values(), strict=True))
        lines.append(f"Line coverage: {hit / points:.2%} ({hit:,} of {points:,} blocks and branches)")
    for outcome in result.failures:
        lines += ["", f"FAILED {outcome.name}: {outcome.failure}", "Replay it with waves:"]
        lines.append(f"  {result.replay_command(outcome)}")
    if result.skipped:
        lines += ["", f"{result.skipped:,} more were not run."]
    return printable("\n".join(lines))


def write_junit(result: Verification, path: Path) -> None:
    name, outcomes = result.design.hw.name, result.findings.outcomes
    suites = ElementTree.Element("testsuites")
    totals = {"tests": str(len(outcomes)), "failures": str(len(result.failures)), "errors": "0"}
    suite = ElementTree.SubElement(suites, "testsuite", totals, name=name, time=f"{result.seconds:.3f}")
    for outcome in outcomes:
        test = ElementTree.SubElement(
            suite, "testcase", classname=f"verify.{name}", name=outcome.name, time=f"{outcome.seconds:.3f}"
        )
        if outcome.failure:
            failure = ElementTree.SubElement(test, "failure", message=printable(outcome.failure))
            failure.text = printable(result.replay_command(outcome))
    ElementTree.indent(suites)
    ElementTree.ElementTree(suites).write(path, encoding="utf-8", xml_declaration=True)


def coverage_files(folder: Path) -> tuple[Path, Path]:
    return folder / "coverage.txt", folder / "coverage.info"


def write_coverage(result: Verification, folder: Path) -> None:
    """The text has the bins, each file's share, and every point that was missed with its line."""
    text = {name: source.split("\n") for name, source in result.design.verilog.items()}
    bins = [{"Bin": name, "Cases": f"{count:,}"} for name, count in result.bins.items()]
    files = [{"File": name, "Hit": str(hit), "Of": str(every)} for name, (hit, every) in result.lines.items()]
    missed = [
        f"{point.file}:{point.line}: {point.kind} never ran: {text[point.file][point.line - 1].strip()}"
        for point, count in sorted(result.findings.lines.items())
        if not count and point.file in text
    ]
    parts = [aligned(bins, left=["Bin"]), aligned(files, left=["File"]) if files else [], missed]
    report, tracefile = coverage_files(folder)
    report.write_text("\n\n".join("\n".join(part) for part in parts if part) + "\n", encoding="utf-8")
    tracefile.write_text(lcov(result.findings.lines), encoding="utf-8")
