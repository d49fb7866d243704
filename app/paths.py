"""Finds out before a long run whether its files can be written."""

from pathlib import Path

from gridfold.workload.errors import InputError


def require_writable(path: Path) -> None:
    """Leaves `path` as it was."""
    existed = path.is_symlink() or path.exists()
    try:
        path.open("ab").close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    if not existed:
        path.unlink()
