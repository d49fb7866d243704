"""The GEMMs of a stack of transformer blocks."""

from dataclasses import dataclass

from gridfold.workload.shapes import Gemm, Layer


@dataclass(frozen=True, kw_only=True)
class Experts:
    """In `blocks` of the blocks, each token visits `active` of `count` experts, and the shared network."""

    count: int
    active: int
    ffn: int
    blocks: int
    shared_ffn: int = 0


@dataclass(frozen=True, kw_only=True)
class Latent:
    """Keys and values, and perhaps queries, pass through a low rank. All heads share `rope_dim` of a key."""

    q_rank: int | None
    kv_rank: int
    rope_dim: int
    value_dim: int


@dataclass(frozen=True, kw_only=True)
class Stack:
    """Blocks of grouped-query attention and a feed-forward network, which has a third matrix if `gated`."""

    blocks: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn: int
    gated: bool = True
    experts: Experts | None = None
    latent: Latent | None = None


def attention(stack: Stack, batch: int, queries: int, keys: int, new_keys: int) -> list[Layer]:
    """Each sequence's `queries` attend to its `keys`. All but the `new_keys` are in a cache.

    The sequences of a batch share the weights, but each has its own keys and values.
    """
    tokens, new, hidden, heads = batch * queries, batch * new_keys, stack.hidden, stack.heads
    latent, blocks, value_dim = stack.latent, stack.blocks, stack.head_dim
    q_rank = latent and latent.q_rank
    layers = [Layer("q_down", Gemm(tokens, q_rank, hidden), blocks)] if q_rank else []
    layers.append(Layer("q_proj", Gemm(tokens, heads * stack.head_dim, q_rank or hidden), blocks))
    if latent:
        value_dim = latent.value_dim
        width = heads * (stack.head_dim - latent.rope_dim + value_dim)
        layers.append(Layer("kv_down", Gemm(new, latent.kv_rank + latent.rope_dim, hidden), blocks))
        layers.append(Layer("kv_proj", Gemm(new, width, latent.kv_rank), blocks))
    elif new:
        layers.append(Layer("kv_proj", Gemm(new, stack.kv_heads * stack.head_dim, hidden), 2 * blocks))
    return [
        *layers,
        Layer("score", Gemm(queries, keys, stack.head_dim), batch * blocks * heads),
        Layer("context", Gemm(queries, value_dim, keys), batch * blocks * heads),
        Layer("out_proj", Gemm(tokens, hidden, heads * value_dim), blocks),
    ]


def feed_forward(stack: Stack, tokens: int) -> list[Layer]:
    """Tokens are spread over the experts as evenly as they can be."""

    def network(prefix: str, rows: int, width: int, count: int) -> list[Layer]:
        if not rows * width * count:
            return []
        up = "gate_up" if stack.gated else "up"
        return [
            Layer(prefix + up, Gemm(rows, width, stack.hidden), (1 + stack.gated) * count),
            Layer(prefix + "down", Gemm(rows, stack.hidden, width), count),
        ]

    experts = stack.experts
    if not experts or not experts.blocks:
        return network("", tokens, stack.ffn, stack.blocks)
    share, fuller = divmod(tokens * experts.active, experts.count)
    return [
        *network("", tokens, stack.ffn, stack.blocks - experts.blocks),
        Layer("router", Gemm(tokens, experts.count, stack.hidden), experts.blocks),
        *network("expert_", share, experts.ffn, (experts.count - fuller) * experts.blocks),
        *network("fuller_expert_" if share else "expert_", share + 1, experts.ffn, fuller * experts.blocks),
        *network("shared_", tokens, experts.shared_ffn, experts.blocks),
    ]
