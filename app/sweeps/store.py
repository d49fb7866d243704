"""A sweep's folder: which sweep it holds, and each result as it arrives."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from gridfold.sweeps.job import Solved
from gridfold.sweeps.result import Confirmation
from gridfold.workload.errors import InputError

FORMAT = 1
JOURNAL = "journal.jsonl"
# Written when the sweep ends.
RESULT, POINTS, LAYERS, PLOTS = "result.json", "points.csv", "layers.csv", ("front.svg", "front.pdf")


class _Header(msgspec.Struct):
    format: int
    sweep: dict[str, Any] = {}


class _Entry(msgspec.Struct, omit_defaults=True):
    point: int
    solved: Solved | None = None
    measured: Confirmation | None = None


class Journal:
    """The results so far, by their points' numbers. Failures are not kept, so they are tried again."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        self.solved: dict[int, Solved] = {}
        self.measured: dict[int, Confirmation] = {}
        self._file = file

    def add(self, point: int, outcome: Solved | Confirmation) -> None:
        entry = _Entry(point, outcome) if isinstance(outcome, Solved) else _Entry(point, measured=outcome)
        self.remember(entry)
        if self._file:
            _append(self._file, entry)

    def remember(self, entry: _Entry) -> None:
        if entry.solved:
            self.solved[entry.point] = entry.solved
        if entry.measured:
            self.measured[entry.point] = entry.measured


@contextmanager
def open_journal(folder: Path | None, identity: dict[str, Any]) -> Iterator[Journal]:
    """`identity` has whatever decides the figures, under the names that a message gives them."""
    if folder is None:
        yield Journal()
        return
    path = folder / JOURNAL
    foreign = [name for name in (RESULT, POINTS, LAYERS, *PLOTS) if (folder / name).exists()]
    if foreign and not path.exists():
        raise InputError(f"{folder} holds a {foreign[0]} but no sweep; choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"another sweep is running in {folder}") from error
        yield _resume(file, path, msgspec.json.decode(msgspec.json.encode(identity)))


def _resume(file: BinaryIO, path: Path, identity: dict[str, Any]) -> Journal:
    file.seek(0)
    journal, first = Journal(file), file.readline()
    if not first:
        _append(file, _Header(FORMAT, identity))
        return journal
    try:
        header = msgspec.json.decode(first, type=_Header)
    except ValueError as error:
        raise InputError(f"{path} is not a sweep's journal; choose another folder") from error
    if header.format != FORMAT:
        raise InputError(f"{path} is in format {header.format}, and this gridfold reads format {FORMAT}")
    if changed := [key for key in identity if identity[key] != header.sweep.get(key)]:
        raise InputError(
            f"{path.parent} holds another sweep, which differs in {', '.join(changed)}; choose another folder"
        )
    line = first
    for line in file:
        try:
            journal.remember(msgspec.json.decode(line, type=_Entry))
        except ValueError:
            continue  # A kill cut the line short, so its point is solved again.
    if not line.endswith(b"\n"):
        file.write(b"\n")
    return journal


def _append(file: BinaryIO, line: msgspec.Struct) -> None:
    file.write(msgspec.json.encode(line) + b"\n")
    file.flush()
