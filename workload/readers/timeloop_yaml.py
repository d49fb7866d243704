"""Timeloop's dialect of YAML: one form of inclusion, and a merge that reaches into tables."""

import re
from pathlib import Path
from typing import Any

import yaml

from gridfold.workload.errors import InputError
from gridfold.workload.files import read_text

SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 2**20
MAX_INCLUDES = 8
# Aliases let a short file stand for a huge one.
MAX_VALUES = 100_000
_INCLUDE = re.compile(r"""\s*\{\{\s*include_text\(\s*(['"])(.+?)\1\s*\)\s*\}\}\s*(#.*)?""")
_TEMPLATE = re.compile(r"[^#]*\{[{%]")


class Table(dict[str, Any]):
    """Keys are in lower case, with `_` for `-`. `written` has each one's spelling in the file."""

    def __init__(self) -> None:
        super().__init__()
        self.written: dict[str, str] = {}

    def inherit(self, base: "Table", deeply: bool) -> None:
        for key, value in base.items():
            if key not in self:
                self[key], self.written[key] = value, base.written[key]
            elif deeply and isinstance(value, Table) and isinstance(self[key], Table):
                self[key].inherit(value, deeply)


def plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def read_yaml(path: Path) -> Any:
    """Tables, lists and strings. No scalar is converted, so `010` is not eight, nor `on` true."""
    places, lines = zip(*_lines(path), strict=True)
    try:
        documents = [
            _Reader(places).value(node) for node in yaml.compose_all("\n".join(lines), yaml.BaseLoader)
        ]
    except yaml.MarkedYAMLError as error:
        place = places[min(error.problem_mark.line, len(places) - 1)] if error.problem_mark else "the file"
        raise InputError(f"{place} is not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from error
    documents = [document for document in documents if document]
    if len(documents) > 1:
        raise InputError(
            f"the file holds {len(documents)} YAML documents; give each problem a file of its own"
        )
    return documents[0] if documents else None


def _lines(path: Path, is_included: bool = False) -> list[tuple[str, str]]:
    """Each line after the inclusions, with where it came from. Nothing is evaluated."""
    lines, includes = [], 0
    for number, line in enumerate(read_text(path, MAX_FILE_BYTES).split("\n"), 1):
        place = f"line {number}" + f" of {path}" * is_included
        if not is_included and (include := _INCLUDE.fullmatch(line)):
            base, includes = path.parent / include[2].replace("\\", "/"), includes + 1
            if base.suffix.lower() not in SUFFIXES or includes > MAX_INCLUDES:
                raise InputError(f"{place}: only YAML files are included, and at most {MAX_INCLUDES}")
            lines += _lines(base, is_included=True)
        elif _TEMPLATE.match(line):
            raise InputError(
                f"{place} holds a template, which is never evaluated. "
                "Only {{include_text('FILE.yaml')}} is read, in the outermost file"
            )
        else:
            lines.append((place, line.rstrip()))
    return lines


class _Reader:
    def __init__(self, places: tuple[str, ...]) -> None:
        self.places, self.values = places, 0

    def value(self, node: yaml.Node) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise InputError(f"with its aliases the file has more than the limit of {MAX_VALUES:,} values")
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item) for item in node.value]
        table, bases = Table(), []
        for key_node, value_node in node.value:
            written, value = str(self.value(key_node)), self.value(value_node)
            key, place = plain(written), self.places[min(key_node.start_mark.line, len(self.places) - 1)]
            if key in ("<<", "<<<"):
                bases += [(base, key, place) for base in (value if isinstance(value, list) else [value])]
            elif table.setdefault(key, value) != value:
                raise InputError(f"{place}: {written} is given twice")
            else:
                table.written[key] = written
        for base, key, place in bases:
            if not isinstance(base, Table):
                raise InputError(f"{place}: {key} must merge a table")
            table.inherit(base, deeply=key == "<<<")
        return table
