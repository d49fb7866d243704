"""Slots against the hardware's counters, the verdicts, and gains against `map`."""

import json
import random
import shlex

import onnx
import pytest
from model_cases import Net
from test_hardware import MAVEC, SYSTOLIC

from gridfold.arch.hardware import load_hardware
from gridfold.explanation import explain
from gridfold.mapping.cost import Solution
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.slots import by_class, causes_of
from gridfold.mapping.solve import evaluate
from gridfold.runtime.driver import Driver
from gridfold.tb.simulator import Simulator
from gridfold.tb.verify.mappings import random_mapping
from gridfold.tb.verify.shapes import random_fused_shape, random_shape
from gridfold.tb.verify.values import random_operands

SERIAL = ("--hw", "systolic-4x4", "--dataflow", "os", "--no-overlap")


@pytest.fixture
def network(tmp_path):
    (path := tmp_path / "net.csv").write_text("Layer,M,N,K\nsquare,64,64,64\nthin,3,300,200\n")
    return path


@pytest.mark.parametrize("build", [SYSTOLIC[0], SYSTOLIC[2], MAVEC[0]], ids=lambda build: build[0])
def test_slots_agree_with_the_stall_counters(build):
    hw = load_hardware(*build)
    with Simulator(hw) as device:
        for seed in range(25):
            rng = random.Random(seed)
            shape = random_shape(rng, max_macs=20_000)
            mapping = random_mapping(rng, shape, hw)
            cost = evaluate(shape, hw, mapping)
            causes = causes_of(shape, hw, Solution(mapping, cost, False, 0), shape.macs)
            operands = random_operands(rng, shape, hw.dtype)
            _, measured = Driver(device, hw).run(shape, mapping, *operands, expected_cycles=cost.cycles)
            slots, stalls = by_class(causes), measured.stalls
            assert min(causes.values()) >= 0 and not causes["extra_macs"], seed
            assert sum(slots.values()) == hw.pes * measured.cycles, seed
            assert slots["memory"] + causes["last_drain"] == hw.pes * sum(stalls.values()), seed
            assert causes["last_drain"] <= hw.pes * stalls["drain"], seed
            assert slots["useful"] + slots["edge"] <= hw.pes * measured.compute_cycles, seed


def test_fused_and_depthwise_layers_split_exactly():
    hw, flows, recomputed = load_hardware(*SYSTOLIC[0]), set(), 0
    for seed in range(150):
        rng = random.Random(seed)
        shape = random_fused_shape(rng)
        mapping = random_mapping(rng, shape, hw)
        cost = evaluate(shape, hw, mapping)
        causes = causes_of(shape, hw, Solution(mapping, cost, False, 0), shape.macs)
        assert min(causes.values()) >= 0 and sum(causes.values()) == hw.pes * cost.cycles, seed
        assert causes["useful"] + causes["extra_macs"] == to_plan(shape, hw, mapping).macs, seed
        flows, recomputed = flows | {mapping.flow}, recomputed + causes["extra_macs"]
    assert recomputed and flows == {"os", "ws", "is", "dw"}


@pytest.mark.parametrize(
    ("shape", "bottleneck", "words", "idle_rows", "between_passes"),
    [
        # Sixteen folds of one wave, each 7 cycles from its first MAC to its last.
        ("16x16x1", "fill_drain", "Fill and drain take", 0, 16 * 6 * 16),
        # Four folds of sixteen waves on one row of four, each 19 cycles long.
        ("1x16x16", "edge", "idle rows", 4 * 16 * 12, 4 * 3 * 16),
    ],
)
def test_textbook_cases_are_blamed_rightly(cli, shape, bottleneck, words, idle_rows, between_passes):
    result = cli("explain", f"gemm:{shape}", *SERIAL, "--json").json
    (layer,) = result["layers"]
    assert result["bottleneck"] == layer["bottleneck"] == bottleneck
    assert list(layer["slots"]) == ["useful", "edge", "fill_drain", "memory"]
    assert sum(layer["slots"].values()) == 16 * layer["predicted"]["cycles"]
    assert (layer["slots"]["useful"], layer["slots"]["edge"]) == (256, idle_rows)
    assert (layer["causes"]["idle_rows"], layer["causes"]["between_passes"]) == (idle_rows, between_passes)
    text = " ".join(cli("explain", f"gemm:{shape}", *SERIAL).out.split())
    assert words in text and "fixed latency" in text


@pytest.mark.parametrize(
    ("workload", "hw", "overrides", "bottleneck", "words"),
    [
        ("gemm:256x256x256", "systolic-16x16", {}, "compute", "PEs are the limit"),
        ("gemm:512x512x8", "systolic-16x16", {"bus_bits": 32}, "memory", "results"),
        ("gemm:1x256x512", "systolic-16x16", {}, "memory", "could feed no more"),
        ("gemm:512x9x512", "systolic-16x16", {"dataflows": ["ws"], "bus_bits": 512}, "edge", "idle columns"),
        ("gemm:512x9x512", "mavec-16x16", {"bus_bits": 1024}, "edge", "idle rows"),
        ("gemm:4x256x256", "mavec-16x16", {"bus_bits": 1024}, "fill_drain", "a fold is programmed"),
        ("gemm:64x64x64", "eyeriss-like", {"dram.bandwidth": 0.5}, "memory", "bandwidth of dram"),
        ("gemm:3x5x7", "eyeriss-like", {}, "edge", "256"),
    ],
)
def test_each_bottleneck_is_named(workload, hw, overrides, bottleneck, words):
    found = explain(workload, hw, overrides=overrides, suggest=False)
    assert (found.bottleneck, found.suggestions) == (bottleneck, ())
    assert words in found["diagnosis"]
    assert min(found.slots.values()) >= 0
    assert sum(found.slots.values()) == found.result.hw.pes * found.result.predicted.cycles


def test_the_total_weighs_layers_by_their_count():
    found = explain("qwen3-0.6b", "gemmini-like", seq=24, layers="*_proj", suggest=False)
    assert max(layer["count"] for layer in found["layers"]) > 1
    for name, slots in found.slots.items():
        assert slots == sum(layer["count"] * layer["slots"][name] for layer in found["layers"])


@pytest.mark.parametrize(
    ("hardware", "kinds"),
    [
        (("--hw", "systolic-8x8"), {"shape", "pes", "bus", "buffer", "batch"}),
        (("--hw", "mavec-8x8"), {"shape", "pes", "bus", "buffer", "batch"}),
        (("--hw", "eyeriss-like", "--set", "dram.bandwidth=4"), {"pes", "bus", "buffer", "batch"}),
    ],
)
def test_each_suggestion_gains_what_map_gives_for_its_options(cli, network, hardware, kinds):
    result = cli("explain", network, *hardware, "--json").json
    before = result["total"]
    assert {each["kind"] for each in result["suggestions"]} == kinds
    for each in result["suggestions"]:
        after = cli("map", network, *hardware, *shlex.split(each["options"]), "--json").json["total"]
        work = after["macs"] / before["macs"]
        assert each["cycles"] == after["predicted"]["cycles"]
        assert each["speedup"] == pytest.approx(work * before["predicted"]["cycles"] / each["cycles"])
        assert each["energy_gain"] == pytest.approx(
            work * before["predicted"]["energy_pj"] / after["predicted"]["energy_pj"]
        )
    gains = [each["speedup"] * each["energy_gain"] for each in result["suggestions"]]
    assert gains == sorted(gains, reverse=True) and gains[0] > 1.1
    assert result["diagnosis"].endswith("thin.")


def test_a_model_is_explained_with_its_host_nodes_apart(cli, tmp_path):
    net = Net(0)
    x = net.qdq(net.input(net.normal(2, 3, 6, 6), ("batch", 3, 6, "width")), 0.03)
    net.Softmax(net.qdq(net.Conv(x, net.weights(5, 3, 3, 3), net.normal(5)), 0.04), axis=1)
    onnx.save(net.model(), path := tmp_path / "net.onnx")
    sized = (path, "--hw", "systolic-4x4", "--batch", 2, "--dim", "width=7")
    result = cli("explain", *sized, "--json").json
    assert all(("slots" in layer) == (layer["where"] == "accelerator") for layer in result["layers"])
    assert result["total"]["slots"]["useful"] == 2 * 4 * 5 * 5 * 27
    (batch,) = (each for each in result["suggestions"] if each["kind"] == "batch")
    assert batch["options"] == "--batch 8" and batch["speedup"] > 1
    assert "The host's work" in cli("explain", *sized, "--no-suggestions").out


def test_processes_give_the_same_suggestions(network, monkeypatch):
    alone = explain(network, "systolic-8x8")["suggestions"]
    monkeypatch.setattr("gridfold.explanation.WORTH_PROCESSES_S", 0)
    assert explain(network, "systolic-8x8")["suggestions"] == alone


def test_a_nearly_full_network_is_not_reshaped(tmp_path):
    (path := tmp_path / "full.csv").write_text("Layer,M,N,K\none,256,256,256\ntwo,256,128,256\n")
    found = explain(path, "systolic-8x8")
    assert {each.change.kind for each in found.suggestions} == {"pes", "buffer", "batch"}
    assert "No other array shape" in found["notes"][-1]


def test_suggestions_go_as_far_as_they_gain_and_no_further_than_can_be_built():
    found = explain("gemm:1x64x64", "systolic-4x4", dataflow="os", overrides={"bus_bits": 1024})
    changes = [each.change.text for each in found.suggestions]
    assert "The PEs as 1x16" in changes and "Any dataflow" in changes
    assert not any("bus" in change for change in changes)


def test_a_given_mapping_is_explained_and_compared_with_the_solvers(cli, tmp_path):
    (saved := tmp_path / "m.json").write_text(cli("map", "gemm:16x16x1", *SERIAL, "--json").out)
    result = cli("explain", "gemm:16x16x1", "--hw", "systolic-4x4", "--mapping", saved, "--json").json
    assert result["total"]["predicted"] == json.loads(saved.read_text())["total"]["predicted"]
    assert next(each for each in result["suggestions"] if each["kind"] == "mapping")["speedup"] > 1.1


def test_time_and_power_follow_the_clock_and_the_voltage(cli):
    result = cli(
        "explain", "gemm:64x64x64", "--clock-mhz", 250, "--voltage", 0.45, "--no-suggestions", "--json"
    ).json
    cost, point = result["total"]["predicted"], result["operating_point"]
    dram = sum(cost["energy_by_level"]["dram"].values())
    assert point["time_s"] == pytest.approx(cost["cycles"] * 4e-9)
    assert point["energy_j"] * 1e12 == pytest.approx(dram + (cost["energy_pj"] - dram) / 4)
    assert point["power_w"] == pytest.approx(point["energy_j"] / point["time_s"])
    assert point["ops_per_s"] == pytest.approx(2 * 64**3 / point["time_s"])


@pytest.mark.parametrize(
    "option", ["--clock-mhz=0", "--clock-mhz=nan", "--clock-mhz=1e9", "--voltage=-1", "--voltage=900"]
)
def test_an_impossible_operating_point_is_refused(cli, option):
    run = cli("explain", "gemm:4x4x4", option)
    assert run.status == 2 and "must be between" in run.err
