"""The built-in networks, against figures that were worked out apart from them."""

import json
from itertools import groupby
from pathlib import Path

from gridfold.workload.load import load_workload
from gridfold.workload.shapes import Gemm, Layer


def test_prefill_has_the_layers_of_the_llm_table():
    rows = [json.loads(line) for line in (Path(__file__).parent / "data/llm_prefill_optima.jsonl").open()]
    for (_, model, seq), case in groupby(rows, lambda row: (row["hw"], row["model"], row["seq"])):
        layers = tuple(Layer(row["gemm"], Gemm(**row["shape"]), row["count"]) for row in case)
        assert load_workload(model, seq=seq).layers == layers


def test_decode_uses_each_weight_once_a_sequence():
    layers = {
        row.name: row for row in load_workload("llama-3.2-1b", seq=4096, phase="decode", batch=3).layers
    }
    score, context = layers.pop("score"), layers.pop("context")
    assert (score.shape, context.shape) == (Gemm(1, 4096, 64), Gemm(1, 64, 4096))
    assert score.count == context.count == 3 * 16 * 32
    # The model has 1,235,814,400 parameters, of which 33 norms take 2,048 each.
    assert sum(row.count * row.shape.macs for row in layers.values()) == 3 * (1_235_814_400 - 33 * 2048)


def test_resnet50_has_the_published_size():
    assert sum(layer.shape.macs for layer in load_workload("resnet50").layers) == 4_089_184_256
    assert len(load_workload("resnet50", layers="conv*").layers) == 53
