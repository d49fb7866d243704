"""The log from which a long campaign resumes."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(*data: object) -> str:
    return hashlib.sha256(repr(data).encode()).hexdigest()[:16]


class Log(dict[str, dict[str, Any]]):
    """A line of JSON for each entry. The last with a key counts."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        super().__init__((entry["key"], entry) for entry in map(json.loads, path.read_text().splitlines()))
        self._path = path

    def add(self, key: str, entry: dict[str, Any]) -> None:
        self[key] = {"key": key} | entry
        with self._path.open("a") as file:
            print(json.dumps(self[key]), file=file)
