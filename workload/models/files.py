"""Reads model files, and the weight files beside them."""

from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from gridfold.workload.errors import InputError

MAX_MODEL_BYTES = 2**31 - 1  # Neither a protocol buffer nor a flatbuffer can be longer.
# Exporters move shapes and scales out with the weights, and no graph can be sized without those.
SMALL_TENSOR_ELEMENTS = 1024
LFS_POINTER = b"version https://git-lfs"
MISTAKEN_FILES = {
    LFS_POINTER: "a Git LFS pointer; fetch the file itself with `git lfs pull`",
    b"PK\3\4": "a zip archive, such as a PyTorch or Keras checkpoint; export the model to ONNX",
    b"\x89HDF": "an HDF5 file, such as a Keras checkpoint; export the model to ONNX",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"<": "a web page; download the raw file",
}


def read_model_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{path} is larger than the limit of 2 GiB")
    if not (data := path.read_bytes()):
        raise InputError(f"{path} is empty")
    return data


def unreadable(path: Path, data: bytes, kind: str) -> InputError:
    """Says what a file that did not parse is instead."""
    start = data[:256].lstrip()
    known = (what for magic, what in MISTAKEN_FILES.items() if start.startswith(magic))
    return InputError(f"{path} is {next(known, f'damaged, cut short or not {kind} model')}")


def read_onnx(path: Path, *, weights: bool = True) -> ModelProto:
    data = read_model_bytes(path)
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError as error:
        raise unreadable(path, data, "an ONNX") from error
    if not (model.graph.output and model.opset_import):
        raise unreadable(path, data, "an ONNX")
    room = MAX_MODEL_BYTES - len(data)
    spans = [
        (tensor, span)
        for tensor in absent_tensors(model)
        if (weights or prod(tensor.dims) <= SMALL_TENSOR_ELEMENTS) and (span := _locate(tensor, path))
    ]
    if sum(length for _, (_, _, length) in spans) > room:
        raise InputError(f"{path} with its weights is larger than the limit of 2 GiB; it can only be mapped")
    for tensor, (file, offset, length) in spans:
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return model


def absent_tensors(model: ModelProto) -> list[TensorProto]:
    """The constants whose values are not in the model."""
    found = [*_graph_tensors(model.graph), *(t for f in model.functions for t in _node_tensors(f.node))]
    return [tensor for tensor in found if tensor.data_location == TensorProto.EXTERNAL]


def weight_file(tensor: TensorProto, model_path: Path) -> Path:
    location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    if not isinstance(location, str) or "\0" in location:
        raise InputError(f"{model_path} is damaged: {tensor.name!r} is in a file named {location!r}")
    return model_path.parent / location


def _locate(tensor: TensorProto, model_path: Path) -> tuple[Path, int, int] | None:
    """The file, offset and length of a tensor's bytes, if the file is there."""
    file = weight_file(tensor, model_path)
    if not file.is_file():
        return None
    # In a Hugging Face cache the model and its weights are both links into one other folder.
    homes = (model_path.parent.resolve(), model_path.resolve().parent)
    if not any(file.resolve().is_relative_to(home) for home in homes):
        raise InputError(f"{model_path} keeps {tensor.name!r} in {file}, which is outside the model's folder")
    with file.open("rb") as stream:
        if stream.read(len(LFS_POINTER)) == LFS_POINTER:
            raise InputError(f"{file} is {MISTAKEN_FILES[LFS_POINTER]}")
    size, fields = file.stat().st_size, {entry.key: entry.value for entry in tensor.external_data}
    try:
        offset = int(fields.get("offset", 0))
        length = int(fields.get("length", size - offset))
    except ValueError as error:
        raise InputError(f"{model_path} is damaged: {tensor.name!r} has no valid offset or length") from error
    if not 0 <= offset <= offset + length <= size:
        raise InputError(
            f"{file} is cut short or belongs to another model: it has {size:,} bytes, "
            f"and {tensor.name!r} takes {length:,} from byte {offset:,}"
        )
    return file, offset, length


def _graph_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    yield from _node_tensors(graph.node)


def _node_tensors(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from _graph_tensors(attribute.g)
