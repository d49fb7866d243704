"""Language models as workloads, and the built-in ones."""

from dataclasses import dataclass, replace
from typing import Literal

from gridfold.workload.errors import InputError
from gridfold.workload.shapes import MAX_EXTENT, Gemm, Layer, Workload
from gridfold.workload.transformer import Stack, attention, feed_forward

Phase = Literal["prefill", "decode"]
PHASES: tuple[Phase, ...] = ("prefill", "decode")
DEFAULT_SEQ = 1024
LEFT_OUT = "Attention is one GEMM a head. Softmax, norms, biases, embeddings and activations are left out."


@dataclass(frozen=True, kw_only=True)
class Decoder(Stack):
    """With an `encoder`, each block also attends to that one's output."""

    vocab: int
    encoder: Stack | None = None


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
    """Prefill takes `seq` tokens at once. Decode takes one token, which attends to `seq`."""
    if phase not in PHASES:
        raise InputError(f"the phase must be {' or '.join(PHASES)}; got {phase!r}")
    _check_seq(seq)
    is_prefill = phase == "prefill"
    queries = seq if is_prefill else 1
    layers = attention(model, batch, queries, seq, queries)
    if model.encoder:
        layers += _prefixed("cross_", attention(model, batch, queries, seq, seq * is_prefill))
    layers += feed_forward(model, batch * queries)
    assumed = (
        f"Prefill of {seq:,} tokens, with full attention matrices and lm_head on the last only."
        if is_prefill
        else f"Decode of one token, which attends to {seq:,}."
    )
    if model.encoder and is_prefill:
        encoder = encoder_layers(model.encoder, seq, batch)
        layers = _prefixed("encoder.", encoder) + _prefixed("decoder.", layers)
        assumed += " The decoder's length is taken to equal the encoder's."
    elif model.encoder:
        layers = _prefixed("decoder.", layers)
        assumed += f" The encoder has already run, on {seq:,} tokens."
    layers.append(Layer("lm_head", Gemm(batch, model.vocab, model.hidden)))
    return Workload(name, tuple(layers), (assumed, LEFT_OUT))


def encoder_layers(stack: Stack, seq: int, batch: int) -> list[Layer]:
    _check_seq(seq)
    return attention(stack, batch, seq, seq, seq) + feed_forward(stack, batch * seq)


def _check_seq(seq: int) -> None:
    if not 1 <= seq <= MAX_EXTENT:
        raise InputError(f"seq must be between 1 and {MAX_EXTENT:,}; got {seq}")


def _prefixed(prefix: str, layers: list[Layer]) -> list[Layer]:
    return [replace(layer, name=prefix + layer.name) for layer in layers]
