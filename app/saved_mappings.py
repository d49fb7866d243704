"""Mappings that the user supplies: one bare mapping, or those of a saved result."""

from pathlib import Path
from typing import Any

import msgspec

from gridfold.mapping.nest import Mapping
from gridfold.result import Result
from gridfold.workload.errors import InputError
from gridfold.workload.files import read_text
from gridfold.workload.shapes import Layer

MappingSource = str | Path | dict[str, Any] | Mapping | Result


class _SavedLayer(msgspec.Struct):
    name: str
    shape: dict[str, Any] | None = None
    mapping: Mapping | None = None  # The host's nodes have none.


class _SavedResult(msgspec.Struct):
    layers: list[_SavedLayer]


def mappings_for(layers: tuple[Layer, ...], source: MappingSource) -> list[Mapping]:
    """A bare mapping serves every layer. A result serves each layer whose shape it holds."""
    if isinstance(source, Mapping):
        return [source] * len(layers)
    try:
        data = msgspec.json.decode(read_text(Path(source))) if isinstance(source, str | Path) else source
        data = data.to_json() if isinstance(data, Result) else data
        if not (isinstance(data, dict) and "layers" in data):
            return [Mapping.from_json(data)] * len(layers)
        saved = msgspec.convert(data, _SavedResult).layers
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"mapping: not a mapping or a result in JSON: {error}") from error
    return [_find(layer, saved) for layer in layers]


def _find(layer: Layer, saved: list[_SavedLayer]) -> Mapping:
    shape = layer.shape.to_json()
    fitting = [(entry.name, entry.mapping) for entry in saved if entry.mapping and entry.shape == shape]
    if not fitting:
        raise InputError(f"mapping: the saved result has no layer of the shape {layer.shape}")
    return next((mapping for name, mapping in fitting if name == layer.name), fitting[0][1])
