"""The keys of a Hugging Face `config.json`, under the many names that its models give them."""

import json
import re
from pathlib import Path
from typing import Any

from gridfold.workload.errors import InputError
from gridfold.workload.files import read_text, whole_number
from gridfold.workload.shapes import MAX_EXTENT
from gridfold.workload.spelling import closest

OTHER_NAMES = {
    "hidden_size": ("n_embd", "d_model", "dim", "n_embed"),
    "num_hidden_layers": ("n_layer", "num_layers", "n_layers"),
    "num_attention_heads": ("n_head", "num_heads", "n_heads"),
    "num_key_value_heads": ("num_kv_heads", "n_head_kv", "multi_query_group_num"),
    "head_dim": ("d_kv", "kv_channels"),
    "intermediate_size": ("n_inner", "d_ff", "ffn_dim", "hidden_dim", "ffn_hidden_size"),
    "max_position_embeddings": ("n_positions", "n_ctx", "max_seq_len", "seq_length"),
    "vocab_size": ("padded_vocab_size",),
    "hidden_act": ("activation_function", "hidden_activation", "activation", "dense_act_fn"),
    "decoder_layers": ("num_decoder_layers",),
    "num_experts": ("num_local_experts", "n_routed_experts", "moe_num_experts"),
    "num_experts_per_tok": ("experts_per_token", "num_experts_per_token", "moe_topk", "moe_k"),
    "n_shared_experts": ("num_shared_experts", "moe_num_shared_experts"),
    "decoder_sparse_step": ("moe_layer_freq", "interleave_moe_layer_step"),
    "mlp_ratio": ("expansion_ratio",),
    "torch_dtype": ("dtype",),
    "sliding_window": ("window_size", "attention_window", "attention_chunk_size"),
}
# Keys on training, sampling and the steps between the GEMMs.
NO_EFFECT = re.compile(
    r"token|drop|eps|version|cache|init|label|_name_or_path|rope|rotary|bias|tie_|summary_|_length$|beams"
    r"|ngram|task_specific|early_stopping|auto_map|output_|norm|position_embedding_type|_ids$|pretraining_tp"
    r"|type_vocab|relative_attention|prefix|max_window_layers|transformers|architectures"
)
MISTYPED = 0.9


class Config:
    """Remembers which keys were asked for, to tell the rest."""

    def __init__(self, keys: dict[str, Any]) -> None:
        self.keys = keys
        self._asked: set[str] = set()
        self._absent: set[str] = set()

    def get(self, key: str) -> Any:
        """None if it is absent or null under all its names."""
        names = (key, *OTHER_NAMES.get(key, ()))
        self._asked.update(names)
        if not any(name in self.keys for name in names):
            self._absent.update(names)
        return next((self.keys[name] for name in names if self.keys.get(name) is not None), None)

    def text(self, key: str) -> str:
        return str(self.get(key) or "").strip().lower()

    def flag(self, key: str) -> bool:
        return self.text(key) not in ("", "false", "0")

    def size(self, key: str, default: int | None = None) -> int:
        """A default of 0 makes the key optional, and lets it be 0."""
        value = self.get(key)
        if value is None and default is None:
            typo = closest(key, set(self.keys) - self._asked - set(OTHER_NAMES), 0.85)
            raise InputError(f"the file lacks {key}" + (f" (is {typo} meant for it?)" if typo else ""))
        if default is not None and (value is None or (default == 0 and value == 0)):
            return default
        if (size := whole_number(key, str(value))) > MAX_EXTENT:
            raise InputError(f"{key} must be at most {MAX_EXTENT:,}; got {size}")
        return size

    def unused(self) -> list[str]:
        """The keys that were never asked for and may change the work. One that is mistyped is refused."""
        others = [key for key in self.keys if key not in self._asked]
        for key in others:
            if meant := closest(key, self._absent, MISTYPED):
                raise InputError(f"unknown key {key} (did you mean {meant}?)")
        return [
            key
            for key in others
            if self.keys[key] and not isinstance(self.keys[key], float) and not NO_EFFECT.search(key)
        ]


def read_config(path: Path) -> Config:
    """A language model's keys, where they are nested, take the place of the outer ones."""
    try:
        keys = json.loads(read_text(path), object_pairs_hook=_table)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from error
    if not isinstance(keys, dict):
        raise InputError("not a Hugging Face config.json, which holds one JSON object")
    for nest in ("text_config", "llm_config", "language_config"):
        if isinstance(keys.get(nest), dict):
            nested = keys.pop(nest)
            keys |= nested
    return Config(keys)


def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if table.setdefault(key, value) is not value and table[key] != value:
            raise InputError(f"{key} is given twice, as {table[key]!r:.40} and as {value!r:.40}")
    # Letter case is free. Labels may differ in nothing else, so a table of them stays as it is.
    lowered = {key.strip().lower(): value for key, value in table.items()}
    return lowered if len(lowered) == len(table) else table
