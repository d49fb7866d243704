"""Reads the user's text files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gridfold.workload.errors import InputError

MAX_TEXT_BYTES = 16 * 2**20


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes // 2**20} MiB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (see byte {error.start}); save it as UTF-8") from error


def whole_number(name: str, text: str) -> int:
    # Spreadsheets write 224.0, but 224.000 may mean thousands.
    if whole := re.fullmatch(r"\+?0*([1-9]\d{0,29})(?:[.,]00?)?", text.strip()):
        return int(whole[1])
    raise InputError(f"{name} must be a positive whole number in digits; got {text[:40]!r}")


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Puts the file's name in front of any error that lacks it."""
    try:
        yield
    except InputError as error:
        if not str(error).startswith(str(path)):
            error.args = (f"{path}: {error}",)
        raise
