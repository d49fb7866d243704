"""Reads a transformer's GEMMs from its Hugging Face `config.json`."""

import re
from dataclasses import replace
from pathlib import Path

from gridfold.workload.errors import InputError
from gridfold.workload.files import naming_file
from gridfold.workload.llm import DEFAULT_SEQ, LEFT_OUT, Decoder, Phase, decoder_workload, encoder_layers
from gridfold.workload.readers.hf_config import Config, read_config
from gridfold.workload.shapes import Conv, Gemm, Layer, Workload
from gridfold.workload.transformer import Experts, Latent, Stack

# Families of `model_type`. No key says whether the feed-forward network has a gate.
GATED = re.compile(
    r"llama|mistral|mixtral|qwen|gemma|phi3|phimoe|deepseek|olmo|granite|gpt_oss|glm|modernbert"
)
PLAIN = re.compile(r"gpt2|gptj|gpt_neo|gpt_bigcode|opt$|bloom|falcon$|phi$|starcoder2|mpt|nemotron$")
ENCODERS = re.compile(r"(?!.*generation).*(bert|electra|mpnet|ernie$)")
# Their feed-forward network is four times as wide unless the file says otherwise.
FOURFOLD = re.compile(r"gpt2|gptj|gpt_neo$|gpt_bigcode|bloom|falcon$")
# A file leaves out what equals its family's default, and this one is not hidden_size ÷ heads.
GEMMA_HEAD_DIM = 256
REFUSED = {
    "num_mel_bins": "a speech model",
    "conv_kernel": "a model with convolutions in its blocks",
    "depths": "a model with stages of different sizes",
    "backbone": "a model with a convolutional backbone",
}


def read_huggingface(path: Path, seq: int | None, phase: Phase | None, batch: int) -> Workload:
    name = path.absolute().parent.name if path.stem.lower() == "config" else path.stem
    with naming_file(path):
        config = read_config(path)
        for key, kind in REFUSED.items():
            if config.keys.get(key):
                raise InputError(f"only text and vision transformers are read, and {key} marks {kind}")
        workload = _workload(name, config, seq, phase, batch)
        return replace(workload, notes=(*workload.notes, *_unmodelled(config)))


def _workload(name: str, config: Config, seq: int | None, phase: Phase | None, batch: int) -> Workload:
    has_both = config.flag("is_encoder_decoder") or "decoder_layers" in config.keys
    stack, notes = _stack(config, "encoder" if has_both else "")
    is_vision = "patch_size" in config.keys and config.get("vocab_size") is None
    sees_ahead = ENCODERS.match(config.text("model_type")) or "maskedlm" in config.text("architectures")
    is_encoder = is_vision or (sees_ahead and not config.flag("is_decoder"))
    if is_encoder and phase not in (None, "prefill"):
        raise InputError(f"an encoder has no {phase} phase")
    if is_vision:
        layers, assumed = _vision(config, stack, batch)
        return Workload(
            name, tuple(layers), (assumed + " seq is not used." * (seq is not None), LEFT_OUT, *notes)
        )
    positions = config.size("max_position_embeddings", 0)
    if positions and re.search("roberta|camembert|mpnet", config.text("model_type")):
        positions -= 2  # Their first two belong to the padding.
    if seq is None:
        seq = min(DEFAULT_SEQ, positions or DEFAULT_SEQ)
    if 0 < positions < seq:
        notes.append(f"{seq:,} tokens are more than the model's {positions:,} positions.")
    window = config.get("sliding_window")
    if (
        window
        and config.keys.get("use_sliding_window", True)
        and not (isinstance(window, int) and window >= seq)
    ):
        notes.append(f"The sliding window of {window} is not modelled: attention is full.")
    if is_encoder:
        config.get("vocab_size")
        assumed = f"An encoder on {seq:,} tokens. The pooler and the task's head are left out."
        return Workload(name, tuple(encoder_layers(stack, seq, batch)), (assumed, LEFT_OUT, *notes))
    encoder, decoder = (stack, _stack(config, "decoder")[0]) if has_both else (None, stack)
    model = Decoder(**vars(decoder), vocab=config.size("vocab_size"), encoder=encoder)
    workload = decoder_workload(name, model, seq, phase or "prefill", batch)
    return replace(workload, notes=(*workload.notes, *notes))


def _stack(config: Config, side: str) -> tuple[Stack, list[str]]:
    """`side` is "encoder" or "decoder" in a model with both, whose sizes may differ."""

    def sized(own: str, shared: str, default: int | None = None) -> int:
        key = f"{side}_{own}"
        return config.size(key if side and config.get(key) else shared, default)

    hidden, family = config.size("hidden_size"), config.text("model_type")
    heads, blocks = sized("attention_heads", "num_attention_heads"), sized("layers", "num_hidden_layers")
    config.get("num_hidden_layers")
    kv_heads = config.size("num_key_value_heads", heads)
    if config.flag("multi_query") and not config.flag("new_decoder_architecture"):
        kv_heads = 1
    if heads % kv_heads:
        raise InputError(f"{kv_heads} key-value heads do not divide the {heads} attention heads")
    latent, head_dim = _latent(config), config.size("head_dim", GEMMA_HEAD_DIM * family.startswith("gemma"))
    if latent:
        head_dim = config.size("qk_nope_head_dim") + latent.rope_dim
    elif not head_dim and hidden % heads:
        raise InputError(f"the file has no head_dim, and {heads} heads do not divide hidden_size {hidden}")
    gated, notes = _is_gated(config)
    ffn = sized("ffn_dim", "intermediate_size", _usual_width(config, hidden))
    if family == "qwen":
        ffn //= 2  # The first Qwen gives the width of the gate and the up projection together.
    if experts := _experts(config, blocks, ffn):
        ffn = config.size("intermediate_size_mlp", ffn)
        notes.append(f"Routing is even: each token visits {experts.active} of {experts.count} experts.")
    stack = Stack(
        blocks=blocks,
        hidden=hidden,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim or hidden // heads,
        ffn=ffn,
        gated=gated,
        experts=experts,
        latent=latent,
    )
    return stack, notes


def _usual_width(config: Config, hidden: int) -> int | None:
    ratio = config.get("mlp_ratio")
    if isinstance(ratio, int | float) and 1 <= ratio * hidden < 2**31:
        width = int(ratio * hidden)
        # A gated network is narrowed to two thirds, and rounded up to eights.
        return -(-(2 * width // 3) // 8) * 8 if config.flag("use_swiglu_ffn") else width
    return 4 * hidden if FOURFOLD.match(config.text("model_type")) else None


def _is_gated(config: Config) -> tuple[bool, list[str]]:
    family, activation = config.text("model_type"), config.text("hidden_act")
    stated = [config.text("feed_forward_proj").startswith("gated"), config.flag("is_gated_act")]
    if any([*stated, config.flag("use_swiglu_ffn")]) or GATED.match(family):
        return True, []
    if PLAIN.match(family) or ENCODERS.match(family) or re.search("t5|bart|vit|deit|dinov2", family):
        return False, []
    gated = bool(re.search("silu|swish|glu", activation))
    return gated, [
        f"The model_type {family!r} is not known, so it is read as a usual transformer. "
        f"From its activation, its feed-forward network is taken to have {'a' if gated else 'no'} gate."
    ]


def _latent(config: Config) -> Latent | None:
    if not (rank := config.size("kv_lora_rank", 0)):
        return None
    return Latent(
        q_rank=config.size("q_lora_rank", 0) or None,
        kv_rank=rank,
        rope_dim=config.size("qk_rope_head_dim"),
        value_dim=config.size("v_head_dim"),
    )


def _experts(config: Config, blocks: int, dense_ffn: int) -> Experts | None:
    count = config.size("num_experts", 0)
    if count <= 1:
        return None
    active, ffn = config.size("num_experts_per_tok"), config.size("moe_intermediate_size", dense_ffn)
    if active > count:
        raise InputError(f"num_experts_per_tok is {active}, more than the {count} experts")
    first, step = config.size("first_k_dense_replace", 0), config.size("decoder_sparse_step", 1)
    # DeepSeek counts every `step`th block from the first, and the others from the last of each run.
    start = 0 if "moe_layer_freq" in config.keys else step - 1
    sparse = range(start, blocks, step)[max(0, -(-(first - start) // step)) :]
    dense = config.get("mlp_only_layers") or []
    if not isinstance(dense, list) or not all(isinstance(block, int) for block in dense):
        raise InputError(f"mlp_only_layers must be a list of block numbers; got {dense!r:.40}")
    shared = config.size("n_shared_experts", 0) or config.text("model_type").startswith("llama4")
    return Experts(
        count=count,
        active=active,
        ffn=ffn,
        blocks=len(sparse) - sum(block in sparse for block in set(dense)),
        shared_ffn=config.size("shared_expert_intermediate_size", 0) or shared * ffn,
    )


def _vision(config: Config, stack: Stack, batch: int) -> tuple[list[Layer], str]:
    (h, w), (r, s) = _sides(config, "image_size"), _sides(config, "patch_size")
    channels, family = config.size("num_channels", 3), config.text("model_type")
    patches = Conv(n=batch, c=channels, h=h, w=w, k=stack.hidden, r=r, s=s, stride=(r, s))
    extra = (0 if "siglip" in family else 2 if family == "deit" else 1) + config.size(
        "num_register_tokens", 0
    )
    layers = [Layer("patch_embed", patches), *encoder_layers(stack, patches.p * patches.q + extra, batch)]
    labels = config.get("id2label")
    classes = len(labels) if isinstance(labels, dict) else config.size("num_labels", 0)
    if classes:
        # DINOv2 joins the class token and the patches' mean.
        layers.append(Layer("classifier", Gemm(batch, classes, stack.hidden * (1 + ("dinov2" in family)))))
    return (
        layers,
        f"An image of {h}×{w} gives {patches.p * patches.q + extra:,} tokens, class tokens included.",
    )


def _sides(config: Config, key: str) -> tuple[int, int]:
    value = config.get(key)
    if isinstance(value, list) and len(value) == 2:
        height, width = (Config({key: side}).size(key) for side in value)
        return height, width
    return config.size(key), config.size(key)


def _unmodelled(config: Config) -> list[str]:
    stored = config.text("torch_dtype")
    notes = [
        "Layers run in the hardware's number format"
        + (f", whatever the file's is ({stored})." if stored else ".")
    ]
    for key, part in {"vision_config": "The vision tower", "audio_config": "The audio encoder"}.items():
        if config.get(key):
            notes.append(f"{part} ({key}) is left out.")
    if config.get("quantization_config"):
        notes.append("quantization_config is not modelled: the weights are dense, in that same format.")
    kinds = config.get("layer_types")
    usual = {"full_attention", "sliding_attention", "attention"}
    if isinstance(kinds, list) and (others := sorted(set(map(str, kinds)) - usual)):
        notes.append(f"Blocks of {', '.join(others)} are not modelled: each is counted as full attention.")
    config.get("use_sliding_window")
    if unused := config.unused():
        notes.append(f"Not modelled: {', '.join(unused)}.")
    return notes
