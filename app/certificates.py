"""Certificates as files."""

from pathlib import Path

from gridfold.mapping import certificate
from gridfold.mapping import check as checker
from gridfold.workload.files import read_text

MAX_CERTIFICATE_BYTES = 512 * 2**20


def check(path: str | Path) -> list[checker.Verified]:
    """Verifies a certificate, or raises `CheckError`. This is `gridfold check`."""
    return checker.check(certificate.decode(read_text(Path(path), MAX_CERTIFICATE_BYTES)))
