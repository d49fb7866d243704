"""Certificates as files."""

from pathlib import Path

from gridfold.arch.hardware import Hardware
from gridfold.mapping import certificate
from gridfold.mapping import check as checker
from gridfold.mapping.problem import Goal
from gridfold.result import LayerResult
from gridfold.workload.files import read_text

MAX_CERTIFICATE_BYTES = 512 * 2**20


def write(path: Path, hw: Hardware, goal: Goal, rows: list[LayerResult]) -> list[str]:
    """Returns notes for the user."""
    size = path.write_bytes(certificate.encode(hw, goal, [(row.layer, row.solution) for row in rows]))
    note = f"{path} is too large for `gridfold check`; certify fewer layers, or search for less time."
    return [note] * (size > MAX_CERTIFICATE_BYTES)


def check(path: str | Path) -> list[checker.Verified]:
    """Verifies a certificate, or raises `CheckError`. This is `gridfold check`."""
    return checker.check(certificate.decode(read_text(Path(path), MAX_CERTIFICATE_BYTES)))
