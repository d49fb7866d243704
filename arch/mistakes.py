"""Adds to a description's validation error the key or the value that was probably meant."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import inspect

from gridfold.arch.modelled import Level
from gridfold.workload.spelling import suggestion


def explained(message: str, kind: type, keys: dict[str, Any]) -> str:
    """`message` is msgspec's, from converting `keys` to `kind`."""
    place = re.search(r" - at `\$(.*)`$", message)
    expected, given = inspect.type_info(kind), keys
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", place[1] if place else ""):
        given = given[name or int(index)]  # pyright: ignore[reportArgumentType]
        expected = _fields(expected)[name] if name else _item(expected)
    if unknown := re.search(r"unknown field `(.*?)`(?= - at |$)", message, re.DOTALL):
        known = [*_fields(expected), *_level_names(given)]
        hint = _level_hint(unknown[1], given) or suggestion(unknown[1], known)
        return message + (hint or f"; the keys are {', '.join(known)}")
    if choices := [str(value) for each in _options(expected) for value in getattr(each, "values", ())]:
        hint = "" if str(given) in choices or not isinstance(given, str) else suggestion(given, choices)
        return f"{message}{hint}; it may be {', '.join(choices)}"
    return message


def _options(expected: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(expected, inspect.Metadata):
        yield from _options(expected.type)
    elif isinstance(expected, inspect.UnionType):
        for each in expected.types:
            yield from _options(each)
    else:
        yield expected


def _fields(expected: inspect.Type) -> dict[str, inspect.Type]:
    return {field.name: field.type for each in _options(expected) for field in getattr(each, "fields", ())}


def _item(expected: inspect.Type) -> inspect.Type:
    return next(each.item_type for each in _options(expected) if isinstance(each, inspect.CollectionType))


def _level_names(keys: dict[str, Any]) -> list[str]:
    levels = keys.get("level")
    tables = (
        [level for level in levels if isinstance(level, dict)] if isinstance(levels, list | tuple) else []
    )
    return [str(level["name"]) for level in tables if "name" in level]


def _level_hint(key: str, keys: dict[str, Any]) -> str:
    """For a level's key that was given without its level."""
    names = _level_names(keys)
    return (
        f" (did you mean {names[len(names) > 1]}.{key}?)" if names and key in Level.__struct_fields__ else ""
    )
