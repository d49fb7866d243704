"""A model's inputs: their sizes, and their values, from the user or from a seed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto, ValueInfoProto, helper

from gridfold.models import Model
from gridfold.runtime.graph.graph import Graph
from gridfold.runtime.graph.importer import TensorType
from gridfold.tensors import as_array, converted, random_tensor
from gridfold.workload.errors import InputError

# A size, or the name of one.
Sizes = list[int | str]


def named(given: Mapping[str, ArrayLike], names: list[str], required: list[str]) -> dict[str, NDArray[Any]]:
    """An input with no name is the only one that the model requires."""
    if "" in given and len(required) != 1:
        raise InputError(f"give each input its name, as in NAME=FILE: the inputs are {', '.join(required)}")
    found = {name or required[0]: values for name, values in given.items()}
    if len(found) < len(given):
        raise InputError(f"the input {required[0]} is given twice")
    if unknown := [name for name in found if name not in names]:
        raise InputError(f"there is no input {unknown[0]!r}; the inputs are {', '.join(required)}")
    return {name: as_array(name, values) for name, values in found.items()}


def given_inputs(proto: ModelProto, given: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
    return named(given, [each.name for each in proto.graph.input], [each.name for each in _required(proto)])


def input_types(
    proto: ModelProto, model: Model, given: Mapping[str, NDArray[Any]]
) -> tuple[dict[str, TensorType], list[str]]:
    """Of the inputs that are required or given, and notes on what was assumed."""
    required = _required(proto)
    inputs = [each for each in proto.graph.input if each.name in given or each in required]
    shapes = {each.name: _sizes(each, given.get(each.name)) for each in inputs}
    symbols = list(
        dict.fromkeys(size for sizes in shapes.values() for size in sizes if isinstance(size, str))
    )
    if unknown := [name for name in model.dims if name not in symbols]:
        raise InputError(
            f"there is no size {unknown[0]!r} to bind; the model has {', '.join(symbols) or 'none'}"
        )
    bound, notes = dict(model.dims), []
    leading = [shapes[each.name] for each in required if shapes[each.name]]
    batches = [sizes[0] for sizes in leading if isinstance(sizes[0], str)]
    if model.seq:
        if not (lengths := [name for name in symbols if "seq" in name.lower()]):
            raise InputError(f"{model.name} has no sequence length; `--dim NAME=N` binds a size by its name")
        bound = dict.fromkeys(lengths, model.seq) | bound
    if model.batch and batches:
        bound = dict.fromkeys(batches, model.batch) | bound
    elif model.batch and (fixed := changed_batch(proto, model)):
        notes.append(f"The model was saved for a batch of {fixed}.")
        for sizes in leading:
            sizes[0] = model.batch if sizes[0] == fixed else sizes[0]
    for name, array in given.items():
        if array.ndim != len(shapes[name]):
            wanted = ", ".join(map(str, shapes[name]))
            raise InputError(f"input {name} must have the shape ({wanted}); got {array.shape}")
        for size, actual in zip(shapes[name], array.shape, strict=True):
            if isinstance(size, str):
                bound.setdefault(size, actual)
    for name in symbols:
        if name not in bound and name not in batches:
            raise InputError(f"the size {name} is symbolic; bind it with `--dim {name}=N`, or give the input")
        if name not in bound:
            bound[name] = 1
            notes.append(f"The size {name} is taken as 1; `--batch` or `--dim` sets it.")
    types = {
        each.name: (_dtype(each), tuple(bound[n] if isinstance(n, str) else n for n in shapes[each.name]))
        for each in inputs
    }
    return types, notes


def changed_batch(proto: ModelProto, model: Model) -> int | None:
    """The batch that the model fixes, if another one is asked for."""
    firsts = [dim.dim_value for each in _required(proto) for dim in each.type.tensor_type.shape.dim[:1]]
    return firsts[0] if model.batch and firsts and min(firsts) > 0 and firsts[0] != model.batch else None


def input_value(
    name: str, kind: TensorType, given: Mapping[str, NDArray[Any]], seed: int, graph: Graph | None = None
) -> NDArray[Any]:
    """Random integers wider than a byte are indices if a Gather reads them, and otherwise 0 or 1."""
    dtype, shape = kind
    if name in given:
        return converted(name, given[name], shape, dtype, "the model")
    tables = [
        graph.shapes[node.input(0)][node.get("axis", 0)]
        for node in (graph.nodes if graph else ())
        if graph and node.op == "Gather" and node.input(1) == name and node.input(0) in graph.shapes
    ]
    if dtype.kind == "O":
        raise InputError(f"the input {name} holds strings, so it must be given")
    return random_tensor([name], seed, shape, dtype, min(tables, default=2))


def _required(proto: ModelProto) -> list[ValueInfoProto]:
    """Older models list their weights among the inputs."""
    constants = {each.name for each in proto.graph.initializer}
    return [each for each in proto.graph.input if each.name not in constants]


def _dtype(value: ValueInfoProto) -> np.dtype[Any]:
    try:
        return helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    except KeyError:
        raise InputError(f"the input {value.name} is not a tensor of a known type") from None


def _sizes(value: ValueInfoProto, given: NDArray[Any] | None) -> Sizes:
    """A size that has neither a value nor a name is called after its input and axis."""
    _dtype(value)
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        if given is None:
            raise InputError(
                f"the model does not say what shape {value.name} has, so that input must be given"
            )
        return list(given.shape)
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param.strip("?") or f"{value.name}.{axis}"
        for axis, dim in enumerate(tensor.shape.dim)
    ]
