"""Reads Timeloop problems, of versions 3 and 4: one file, or a folder with a file for each layer."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gridfold.workload.errors import InputError
from gridfold.workload.files import naming_file, whole_number
from gridfold.workload.readers.notes import Notes
from gridfold.workload.readers.projections import Rank, Tensor, recognize
from gridfold.workload.readers.timeloop_yaml import SUFFIXES, Table, plain, read_yaml
from gridfold.workload.shapes import Layer, Workload
from gridfold.workload.spelling import closest, suggestion

PROBLEM_KEYS = ("shape", "instance", "version")
SHAPE_KEYS = ("name", "dimensions", "coefficients", "data_spaces")
SPACE_KEYS = ("name", "projection", "read_write")
COEFFICIENTS = ("Wstride", "Hstride", "Wdilation", "Hdilation")
# Converters write these for the reader. Timeloop takes the input's size from the projection.
IMAGE_KEYS = ("h", "w", "hpad", "wpad")
MAX_DIMENSIONS = 64
MISTYPED = 0.8


def read_timeloop(path: Path) -> Workload:
    files = _problem_files(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"the folder {path} holds neither Timeloop problems nor a config.json")
    notes, layers = Notes(), []
    for file in files:
        with naming_file(file):
            layers.append(_layer(file, notes))
    return Workload(path.resolve().name if path.is_dir() else path.stem, tuple(layers), notes.sentences())


def _problem_files(folder: Path) -> list[Path]:
    """With layer2 ahead of layer10."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES and file.name[0] != "."]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


def _layer(path: Path, notes: Notes) -> Layer:
    document, said = _table("the file", read_yaml(path)), []
    if "problem" in document:
        problem = _table("problem", document["problem"])
        said += _unused(document, ["problem", *(key for key in document if "ignore" in key or "base" in key)])
    elif "shape" in document or "instance" in document:
        problem = document
    else:
        typo = closest("problem", document.written.values(), MISTYPED)
        hint = f"is {typo} meant for it?" if typo else "if it is a base, give a file that includes it"
        raise InputError(f"the file has no Timeloop `problem` ({hint})")
    # The oldest files have no `instance`, and give the sizes beside the shape.
    instance = _table("instance", problem["instance"]) if problem.get("instance") else problem
    if instance is not problem:
        said += _unused(problem, PROBLEM_KEYS)
    dimensions, defaults, spaces = _shape(problem, instance, said)
    if not any(plain(name) in instance for name in dimensions):
        _unused(problem, PROBLEM_KEYS)
        raise InputError(
            f"the problem is a shape with no instance: nothing gives the sizes of {', '.join(dimensions)}"
        )
    values = {
        name: whole_number(name, str(instance.get(plain(name), default)))
        for name, default in (dict.fromkeys(dimensions, "1") | defaults).items()
    }
    sizes = {name: values[name] for name in dimensions}
    operands, outputs = [], []
    for name, projection, is_output in spaces:
        tensor = Tensor(
            name, [_rank(name, rank, sizes, values) for rank in _list(f"{name}'s projection", projection)]
        )
        (outputs if is_output else operands).append(tensor)
    if (len(operands), len(outputs)) != (2, 1):
        raise InputError(
            "a GEMM or a convolution has two data spaces that are read and one that is read_write; "
            f"this problem has {len(operands)} and {len(outputs)}"
        )
    said += _unused_sizes(instance, values, dimensions)
    shape, count = recognize(sizes, operands, outputs[0])
    for text in said:
        notes[text].append(path.stem)
    return Layer(path.stem, shape, count)


def _shape(
    problem: Table, instance: Table, said: list[str]
) -> tuple[list[str], dict[str, str], list[tuple[str, Any, bool]]]:
    """The dimensions, the coefficients' defaults, and each data space's name, projection and `read_write`."""
    shape = problem.get("shape") or "cnn-layer"
    if isinstance(shape, str):
        if re.sub(r"[\W_]", "", shape.lower()) != "cnnlayer":
            raise InputError(f"the shape {shape!r} is not in the file; only cnn-layer is known by its name")
        k = "M" if "m" in instance and "k" not in instance else "K"
        windows = [[["R", "Wdilation"], ["P", "Wstride"]], [["S", "Hdilation"], ["Q", "Hstride"]]]
        spaces = [
            ("Weights", [*"CRS", k], False),
            ("Inputs", [*"NC", *windows], False),
            ("Outputs", [*"NPQ", k], True),
        ]
        return [*"RSPQC", k, "N"], dict.fromkeys(COEFFICIENTS, "1"), spaces
    shape = _table("shape", shape)
    said += _unused(shape, SHAPE_KEYS)
    dimensions = [str(name) for name in _list("dimensions", shape.get("dimensions"))]
    defaults, spaces = {}, []
    for item in _list("coefficients", shape.get("coefficients") or []):
        said += _unused(coefficient := _table("a coefficient", item), ("name", "default"))
        defaults[str(coefficient.get("name"))] = coefficient.get("default", "1")
    names = [plain(name) for name in (*dimensions, *defaults)]
    if len(set(names)) < len(names) or len(names) > MAX_DIMENSIONS:
        raise InputError(
            f"there may be {MAX_DIMENSIONS} dimensions and coefficients, whose names differ in more than case"
        )
    for item in _list("data_spaces", shape.get("data_spaces")):
        said += _unused(space := _table("a data space", item), SPACE_KEYS)
        is_output = plain(str(space.get("read_write"))) in ("true", "yes", "on", "1")
        spaces.append((str(space.get("name", "a data space")), space.get("projection"), is_output))
    return dimensions, defaults, spaces


def _rank(space: str, terms: Any, sizes: dict[str, int], values: dict[str, int]) -> Rank:
    """A term is a dimension, and perhaps its coefficient."""
    names = {plain(name): name for name in values}
    rank: Rank = {}
    for term in terms if isinstance(terms, list) else [terms]:
        written = [str(word) for word in (term if isinstance(term, list) else [term])]
        for word in written:
            if plain(word) not in names and not word.isdecimal():
                raise InputError(
                    f"{space} is indexed by {word[:40]!r}{suggestion(word, values)}, "
                    "which is neither a dimension nor a coefficient"
                )
        dimension, *factors = [names.get(plain(word), word) for word in written] or [""]
        if dimension not in sizes or dimension in rank or len(factors) > 1 or set(factors) & set(sizes):
            raise InputError(f"in {space}, {written} is not a new dimension with at most one coefficient")
        rank[dimension] = (
            values.get(factors[0]) or whole_number("a coefficient", factors[0]) if factors else 1
        )
    return rank


def _unused_sizes(instance: Table, values: dict[str, int], dimensions: list[str]) -> list[str]:
    said = []
    if missing := [name for name in dimensions if plain(name) not in instance]:
        said.append(f"{', '.join(missing)} not given, so taken as 1")
    spare = [key for key in instance if key not in map(plain, (*values, *PROBLEM_KEYS))]
    if image := [key for key in spare if key in IMAGE_KEYS and instance[key] != "01"[len(key) == 1]]:
        names = ", ".join(instance.written[key] for key in image)
        said.append(f"{names} not used, as in Timeloop: the input is what the outputs need, with its padding")
    neutral = [
        key for key in spare if instance[key] == "1" and (len(key) == 1 or key in map(plain, COEFFICIENTS))
    ]
    for key in spare:
        if not key[:1].isalpha() or instance[key] == "":
            raise InputError(f"the instance has `{instance.written[key]}` where it needs `NAME: NUMBER`")
        if len(key) == 1 and key not in (*IMAGE_KEYS, *neutral):
            raise InputError(
                f"the instance gives {instance.written[key]}, but the dimensions are {', '.join(dimensions)}"
            )
    return said + _unused(instance, [*values, *PROBLEM_KEYS, *IMAGE_KEYS, *neutral])


def _unused(table: Table, known: Iterable[str]) -> list[str]:
    """Notes on the keys that are not known. One that is nearly so is refused."""
    names = list(known)
    others = [written for key, written in table.written.items() if key not in map(plain, names)]
    for key in others:
        if meant := closest(plain(key), names, MISTYPED):
            raise InputError(f"unknown key {key} (did you mean {meant}?)")
    return [
        f"`{key}` is not modelled" + ", so computed as dense" * ("densit" in key.lower()) for key in others
    ]


def _table(name: str, value: Any) -> Table:
    if not isinstance(value, Table):
        raise InputError(f"{name} must be a table of keys, as in a Timeloop problem; got {value!r:.40}")
    return value


def _list(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(
            f"the shape lacks {name}" if value is None else f"{name} must be a list; got {value!r:.40}"
        )
    return value
