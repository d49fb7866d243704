"""The user's cache: folders named by their content, safe against concurrent and interrupted runs."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

from gridfold.workload.errors import InputError


def cache_root() -> Path:
    return Path(os.environ.get("GRIDFOLD_CACHE") or platformdirs.user_cache_path("gridfold")).absolute()


def entry_path(kind: str, key: object) -> Path:
    """`key` is JSON data that holds everything on which the entry's content depends."""
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    return cache_root() / kind / digest[:20]


def is_complete(entry: Path) -> bool:
    return (entry / ".complete").exists()


def cached(kind: str, key: object, fill: Callable[[Path], object]) -> Path:
    """The entry's folder, which `fill` writes if nobody has yet.

    It is filled in place and marked last, since an installed toolchain cannot be moved.
    """
    entry = entry_path(kind, key)
    if is_complete(entry):
        return entry
    from filelock import FileLock

    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not is_complete(entry):
                shutil.rmtree(entry, ignore_errors=True)
                entry.mkdir()
                fill(entry)
                (entry / ".complete").touch()
    except OSError as error:
        raise InputError(f"cannot fill the cache: {error}. GRIDFOLD_CACHE chooses another folder") from error
    return entry
