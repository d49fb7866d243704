"""Builds a built-in network by its name."""

from onnx import ModelProto

from gridfold.workload.errors import InputError
from gridfold.workload.models import convolutional, transformers
from gridfold.workload.models.seeded import Network
from gridfold.workload.shapes import MAX_EXTENT

DTYPES = ("int8", "fp32", "fp16", "bf16")
BUILDERS = {
    "resnet18": convolutional.resnet18,
    "resnet50": convolutional.resnet50,
    "vgg16": convolutional.vgg16,
    "mobilenetv2": convolutional.mobilenetv2,
    "bert-base": transformers.bert_base,
    "vit-base": transformers.vit_base,
}


def build(
    name: str, *, dtype: str, batch: int | None, seq: int | None, seed: int, weights: bool
) -> ModelProto:
    if dtype not in DTYPES:
        raise InputError(f"{name} comes in {', '.join(DTYPES)}; got {dtype!r}")
    for what, size in (("the batch", batch), ("seq", seq)):
        if size is not None and not 1 <= size <= MAX_EXTENT:
            raise InputError(f"{what} must be between 1 and {MAX_EXTENT:,}; got {size}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more; got {seed}")
    net = Network(name, dtype, seed, weights)
    if seq is None:
        return BUILDERS[name](net, batch or 1)
    if name != "bert-base":
        raise InputError(f"seq applies to language models, not to {name}")
    return transformers.bert_base(net, batch or 1, seq)
