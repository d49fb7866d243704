"""Verilator's line coverage."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Point(NamedTuple):
    """A block of statements, or one side of a branch, and all its instances."""

    file: str
    line: int
    column: int
    kind: str


Lines = Counter[Point]
_ENTRY = re.compile(r"^C '(.*)' (\d+)$", re.MULTILINE)


def read_lines(path: Path, sources: Mapping[str, str]) -> Lines:
    """Leaves out Yosys' `if (...) begin end`, which only makes simulators run a block at time zero."""
    idle = {
        (file, number)
        for file, text in sources.items()
        for number, line in enumerate(text.split("\n"), 1)
        if line.endswith(") begin end")
    }
    hits = Lines()
    for entry, count in _ENTRY.findall(path.read_text(errors="replace")):
        keys = dict(pair.split("\x02") for pair in entry.split("\x01") if pair)
        point = Point(Path(keys["f"]).name, int(keys["l"]), int(keys["n"]), keys["o"])
        if point.file in sources and point[:2] not in idle:
            hits[point] += int(count)
    return hits


def lcov(hits: Lines) -> str:
    """The tracefile that `genhtml` and most CI services read. A line counts as its least-hit point."""
    files: dict[str, dict[int, int]] = {}
    for point, count in sorted(hits.items()):
        lines = files.setdefault(point.file, {})
        lines[point.line] = min(count, lines.get(point.line, count))
    return "".join(
        f"SF:{file}\n" + "".join(f"DA:{line},{count}\n" for line, count in lines.items()) + "end_of_record\n"
        for file, lines in files.items()
    )
