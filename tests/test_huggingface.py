import json
import re

import pytest

from gridfold.workload.errors import InputError
from gridfold.workload.load import load_workload
from gridfold.workload.shapes import Conv, Gemm

LLAMA = {
    "model_type": "llama",
    "hidden_size": 2048,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 8192,
    "vocab_size": 128_256,
}
SMALL = {"hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 20}
EXPERTS = {"model_type": "mixtral", "vocab_size": 50, "num_local_experts": 8, "num_experts_per_tok": 2}
TEXT = json.dumps(LLAMA, indent=2)


@pytest.fixture
def read(tmp_path):
    def load(config, **options):
        text = config if isinstance(config, str) else json.dumps(config)
        (tmp_path / "config.json").write_bytes(text.encode())
        return load_workload(tmp_path, **options)

    return load


def by_name(workload):
    return {layer.name: (layer.shape, layer.count) for layer in workload.layers}


def weights(workload):
    """Of a long prefill, which visits every expert."""
    layers = [row for row in workload.layers if not row.name.endswith(("score", "context"))]
    return sum(row.count * row.shape.n * row.shape.k for row in layers)


@pytest.mark.parametrize(
    "config",
    [
        LLAMA,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.upper(),
        TEXT.replace("2048", '"2048"').replace("8192", "8192.0"),
        LLAMA | {"head_dim": None, "num_local_experts": 0},
        {"model_type": "llava", "hidden_size": 4, "text_config": LLAMA},
    ],
)
@pytest.mark.parametrize("options", [{}, {"seq": 77, "phase": "decode", "batch": 3}])
def test_a_config_gives_what_the_built_in_model_does(read, config, options):
    assert read(config, **options).layers == load_workload("llama-3.2-1b", **options).layers


@pytest.mark.parametrize("tokens", [1, 4, 5, 1023])
def test_tokens_are_spread_evenly_over_experts(read, tokens):
    downs = read(SMALL | EXPERTS, seq=tokens, layers="*expert_down").layers
    loads = [row.shape.m for row in downs for _ in range(row.count)]
    assert (sum(loads), len(loads)) == (3 * 2 * tokens, 3 * min(8, 2 * tokens))
    assert max(loads) - min(loads) <= 1


def test_latent_attention_and_shared_experts_have_the_published_size(read):
    config = {
        "model_type": "deepseek_v2",
        "hidden_size": 2048,
        "num_hidden_layers": 27,
        "vocab_size": 102_400,
    }
    config |= {"num_attention_heads": 16, "kv_lora_rank": 512, "q_lora_rank": None, "v_head_dim": 128}
    config |= {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "intermediate_size": 10_944}
    config |= {"n_routed_experts": 64, "n_shared_experts": 2, "num_experts_per_tok": 6}
    config |= {"moe_intermediate_size": 1408, "first_k_dense_replace": 1, "moe_layer_freq": 1}
    workload = read(config)
    embedding, norms = 102_400 * 2048, 55 * 2048 + 27 * 512
    assert weights(workload) + embedding + norms == 15_706_484_224  # DeepSeek-V2-Lite's parameters.
    assert by_name(workload)["score"] == (Gemm(1024, 1024, 192), 27 * 16)
    assert by_name(workload)["context"] == (Gemm(1024, 128, 1024), 27 * 16)


def test_gemma_has_its_own_default_head(read):
    assert by_name(read(LLAMA | {"model_type": "gemma3_text"}))["score"][0].k == 256


def test_an_encoder_takes_all_its_positions_and_has_no_head(read):
    config = SMALL | {"model_type": "roberta", "max_position_embeddings": 66, "vocab_size": 50}
    layers = by_name(read(config, batch=2))
    assert list(layers) == ["q_proj", "kv_proj", "score", "context", "out_proj", "up", "down"]
    assert (layers["up"], layers["score"]) == ((Gemm(128, 20, 8), 3), (Gemm(64, 64, 4), 2 * 3 * 2))
    with pytest.raises(InputError, match="no decode phase"):
        read(config, phase="decode")


def test_a_decoder_attends_to_its_encoder(read):
    config = {"model_type": "t5", "d_model": 8, "d_kv": 3, "d_ff": 20, "num_heads": 2, "vocab_size": 50}
    config |= {"num_layers": 4, "num_decoder_layers": 5, "is_encoder_decoder": True}
    prefill = by_name(read(config | {"feed_forward_proj": "gated-gelu"}, seq=10))
    assert prefill["encoder.gate_up"] == (Gemm(10, 20, 8), 2 * 4)
    assert prefill["decoder.cross_kv_proj"] == (Gemm(10, 6, 8), 2 * 5)
    decode = by_name(read(config, seq=10, phase="decode"))
    assert decode["decoder.cross_score"] == (Gemm(1, 10, 3), 2 * 5)
    assert not {"encoder.up", "decoder.cross_kv_proj"} & set(decode)


def test_a_vision_transformer_starts_with_a_convolution(read):
    config = SMALL | {"model_type": "vit", "image_size": [8, 12], "patch_size": 4}
    layers = by_name(read(config | {"id2label": {"0": "crane", "1": "Crane"}}, batch=2))
    assert layers["patch_embed"] == (Conv(n=2, c=3, h=8, w=12, k=8, r=4, s=4, stride=(4, 4)), 1)
    assert (layers["up"], layers["classifier"]) == ((Gemm(2 * 7, 20, 8), 3), (Gemm(2, 2, 8), 1))


@pytest.mark.parametrize(
    ("keys", "noted"),
    [
        ({"torch_dtype": "bfloat16"}, "(bfloat16)"),
        ({"sliding_window": 128}, "sliding window of 128"),
        ({"max_position_embeddings": 100}, "100 positions"),
        ({"vision_config": {"depth": 2}}, "vision tower"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is not modelled"),
        ({"layer_types": ["linear_attention", "full_attention"]}, "Blocks of linear_attention are not"),
        ({"mamba_d_state": 16}, "Not modelled: mamba_d_state"),
        ({"model_type": "novel", "hidden_act": "silu"}, "taken to have a gate"),
        (EXPERTS, "visits 2 of 8 experts"),
    ],
)
def test_assumptions_are_stated(read, keys, noted):
    assert noted in "\n".join(read(LLAMA | keys, seq=256).notes)
    assert noted not in "\n".join(read(LLAMA, seq=256).notes)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (TEXT.replace("128256", "128256,"), "line 9"),
        ("[]", "one JSON object"),
        ({"layers": []}, "lacks hidden_size"),
        (TEXT.replace("hidden_size", "hiden_size"), "is hiden_size meant"),
        (TEXT.replace("value_heads", "value_head"), "did you mean num_key_value_heads?"),
        (TEXT.replace("2048", '2048, "hidden_size": 4'), "hidden_size is given twice"),
        (LLAMA | {"hidden_size": True}, "hidden_size must be a positive whole number"),
        (LLAMA | {"intermediate_size": [1, 2]}, "intermediate_size must be"),
        (LLAMA | EXPERTS | {"num_hidden_layers": 10**25}, "must be at most"),
        (LLAMA | {"num_key_value_heads": 5}, "do not divide"),
        (LLAMA | EXPERTS | {"num_experts_per_tok": 9}, "more than the 8 experts"),
        (LLAMA | {"num_mel_bins": 80}, "a speech model"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_configs_name_the_cause(read, config, cause):
    with pytest.raises(InputError, match=r"config\.json: .*" + re.escape(cause)):
        read(config)


def test_published_configs(shared):
    expected = json.loads((shared / "inputs/expected.json").read_text())
    configs = {path.parent.name: path for path in shared.glob("inputs/hf/*/config.json")}
    for name, path in configs.items():
        facts = expected.get(f"hf/{name}/config.json", {})
        workload = load_workload(path, seq=facts.get("seq"))
        macs = sum(row.count * row.shape.macs for row in workload.layers)
        assert (workload.name, macs) == (name, facts.get("macs", macs))
    # The published parameter counts, less embeddings, norms and position biases.
    assert weights(load_workload(configs["Mixtral-8x7B-v0.1"])) == 46_702_792_704 - (32_000 + 65) * 4096
    assert weights(load_workload(configs["t5-small"])) == 60_506_624 - 32 * 512 - 2 * 32 * 8
