"""The GEMMs of decoder-only language models."""

from dataclasses import dataclass
from typing import Literal

from gridfold.workload.errors import InputError
from gridfold.workload.shapes import MAX_EXTENT, Gemm, Layer, Workload

Phase = Literal["prefill", "decode"]
PHASES: tuple[Phase, ...] = ("prefill", "decode")
DEFAULT_SEQ = 1024


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """Blocks of grouped-query attention and a gated feed-forward network."""

    blocks: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn: int
    vocab: int


DECODERS = {
    "qwen3-0.6b": Decoder(
        blocks=28, hidden=1024, heads=16, kv_heads=8, head_dim=128, ffn=3072, vocab=151_936
    ),
    "qwen3-32b": Decoder(
        blocks=64, hidden=5120, heads=64, kv_heads=8, head_dim=128, ffn=25_600, vocab=151_936
    ),
    "llama-3.2-1b": Decoder(
        blocks=16, hidden=2048, heads=32, kv_heads=8, head_dim=64, ffn=8192, vocab=128_256
    ),
    "llama-3.3-70b": Decoder(
        blocks=80, hidden=8192, heads=64, kv_heads=8, head_dim=128, ffn=28_672, vocab=128_256
    ),
}


def decoder_workload(name: str, model: Decoder, seq: int, phase: Phase, batch: int) -> Workload:
    """Prefill takes `seq` tokens at once. Decode takes one token, which attends to `seq`.

    The sequences of a batch share the weights, but each has its own keys and values.
    """
    if phase not in PHASES:
        raise InputError(f"the phase must be {' or '.join(PHASES)}; got {phase!r}")
    if not 1 <= seq <= MAX_EXTENT:
        raise InputError(f"seq must be between 1 and {MAX_EXTENT:,}; got {seq}")
    queries = seq if phase == "prefill" else 1
    tokens, blocks, attentions = batch * queries, model.blocks, batch * model.blocks * model.heads
    hidden, head, width = model.hidden, model.head_dim, model.heads * model.head_dim
    layers = (
        Layer("q_proj", Gemm(tokens, width, hidden), blocks),
        Layer("kv_proj", Gemm(tokens, model.kv_heads * head, hidden), 2 * blocks),
        Layer("score", Gemm(queries, seq, head), attentions),
        Layer("context", Gemm(queries, head, seq), attentions),
        Layer("out_proj", Gemm(tokens, hidden, width), blocks),
        Layer("gate_up", Gemm(tokens, model.ffn, hidden), 2 * blocks),
        Layer("down", Gemm(tokens, hidden, model.ffn), blocks),
        Layer("lm_head", Gemm(batch, model.vocab, hidden)),
    )
    assumed = {
        "prefill": f"Prefill of {seq:,} tokens, with full attention matrices and lm_head on the last only.",
        "decode": f"Decode of one token, which attends to {seq:,}.",
    }
    left_out = "Attention is one GEMM a head. Softmax, norms, rotary embeddings and activations are left out."
    return Workload(name, layers, (assumed[phase], left_out))
