"""The built-in transformer encoders."""

import numpy as np
from onnx import ModelProto

from gridfold.workload.models.convolutional import BRANCH_GAIN, CLASSES, IMAGE
from gridfold.workload.models.seeded import Network, Tensor

LAYERS, HEADS, HIDDEN, INTERMEDIATE = 12, 12, 768, 3072
HEAD = HIDDEN // HEADS
PATCH = 16
DEFAULT_SEQ = 128
EPSILON = 1e-12
# Attention that favours some tokens and adds little keeps the tokens unlike each other.
QUERY_GAIN, ATTENTION_GAIN = 1.5, 0.25
COMMON_SHARE = 0.3  # The share of the values' variance that all tokens have in common, midway up.


def bert_base(net: Network, batch: int, seq: int = DEFAULT_SEQ) -> ModelProto:
    """The encoder: it takes embedded tokens, and masks none."""
    x = net.input("embeddings", batch, seq, HIDDEN)
    for index in range(1, LAYERS + 1):
        name = f"layer{index}"
        x = _norm(net, f"{name}_norm1", net.add(f"{name}_add1", _attention(net, name, x), x))
        x = _norm(net, f"{name}_norm2", net.add(f"{name}_add2", _feed_forward(net, name, x), x))
    return net.finish("hidden_states", x)


def vit_base(net: Network, batch: int) -> ModelProto:
    """ViT-B/16."""
    x = net.conv("conv_patches", net.input("input", batch, *IMAGE), HIDDEN, PATCH, PATCH, pad=0)
    patches = x.shape[2] * x.shape[3]
    x = net.transpose("tokens", net.reshape("patches", x, batch, HIDDEN, patches), 0, 2, 1)
    shape = net.writer.constant("class_tokens_shape", (batch, 1, HIDDEN), np.int64)
    token = net.writer.node("Expand", "class_tokens", net.parameter("class_token", (1, 1, HIDDEN), 1), shape)
    joined = net.writer.node("Concat", "join", token, x.name, axis=1)
    positions = net.parameter("positions", (1, patches + 1, HIDDEN), BRANCH_GAIN)
    sample = net.normal(np.hypot(x.sample.std(), BRANCH_GAIN))
    x = net.computed("Add", "add_positions", [joined, positions], (batch, patches + 1, HIDDEN), sample)
    for index in range(1, LAYERS + 1):
        name = f"layer{index}"
        x = net.add(f"{name}_add1", _attention(net, name, _norm(net, f"{name}_norm1", x)), x)
        x = net.add(f"{name}_add2", _feed_forward(net, name, _norm(net, f"{name}_norm2", x)), x)
    first = net.writer.constant("first", 0, np.int64)
    x = net.moved("Gather", "class_state", _norm(net, "norm", x), (batch, HIDDEN), first, axis=1)
    return net.finish("logits", net.gemm("fc", x, CLASSES))


def _attention(net: Network, name: str, x: Tensor) -> Tensor:
    batch, seq, _ = x.shape

    def heads(part: str, order: tuple[int, ...], gain: float = 1.0) -> Tensor:
        y = net.linear(f"{name}_{part}", x, HIDDEN, gain)
        y = net.reshape(f"{name}_{part}_split", y, batch, seq, HEADS, HEAD)
        return net.transpose(f"{name}_{part}_heads", y, *order)

    q, k, v = (
        heads("query", (0, 2, 1, 3), QUERY_GAIN),
        heads("key", (0, 2, 3, 1)),
        heads("value", (0, 2, 1, 3)),
    )
    square, logits = (batch, HEADS, seq, seq), net.normal(q.sample.std() * k.sample.std())
    score = net.computed("MatMul", f"{name}_score", [q.name, k.name], square, logits * HEAD**0.5)
    factor = net.writer.constant(f"{name}_factor", HEAD**-0.5, net.real)
    scaled = net.writer.node("Mul", f"{name}_scaled", score.name, factor)
    shares = np.exp(logits) / (np.exp(logits) + (seq - 1) * np.exp(logits).mean())
    attention = net.computed("Softmax", f"{name}_softmax", [scaled], square, shares, axis=-1)
    kept = min(1, COMMON_SHARE + seq * np.mean(shares**2)) ** 0.5
    y = net.computed("MatMul", f"{name}_context", [attention.name, v.name], v.shape, kept * v.sample)
    y = net.reshape(f"{name}_merge", net.transpose(f"{name}_tokens", y, 0, 2, 1, 3), *x.shape)
    return net.linear(f"{name}_project", y, HIDDEN, ATTENTION_GAIN)


def _feed_forward(net: Network, name: str, x: Tensor) -> Tensor:
    y = net.linear(f"{name}_up", x, INTERMEDIATE)
    near_gelu = y.sample / (1 + np.exp(-1.702 * y.sample))
    y = net.computed("Gelu", f"{name}_gelu", [y.name], y.shape, near_gelu)
    return net.linear(f"{name}_down", y, HIDDEN, BRANCH_GAIN)


def _norm(net: Network, name: str, x: Tensor) -> Tensor:
    weight = net.parameter(f"{name}_weight", (HIDDEN,), 0.05, mean=1)
    bias = net.parameter(f"{name}_bias", (HIDDEN,), 0.05)
    inputs = [x.name, weight, bias]
    return net.computed("LayerNormalization", name, inputs, x.shape, net.normal(), epsilon=EPSILON)
