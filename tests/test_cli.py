"""The command line, from arguments to exit status."""

import json
import re

import numpy as np
import pytest

from gridfold import planning
from gridfold.runtime.driver import Driver

HW = ("--hw", "systolic-4x4")
COST_KEYS = {"cycles", "compute_cycles", "energy_pj", "counts"}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def network(tmp_path):
    (path := tmp_path / "net.csv").write_text("Layer,M,N,K\nfc,5,6,7\n[/b]:x:\x1b[2J,9,2,3\nfc,5,6,7\n")
    return path


@pytest.fixture
def no_simulation(monkeypatch):
    monkeypatch.setattr("gridfold.accelerator.Simulator", lambda *_, **__: pytest.fail("it simulated"))


@pytest.fixture
def rtl(cli, tmp_path):
    assert cli("gen", *HW, "-o", "my rtl").status == 0
    return tmp_path / "my rtl"


def test_map_predicts_without_measuring(cli):
    result = cli("map", "gemm:33x17x65", "--json").json
    (layer,) = result["layers"]
    assert (result["format"], result["hw"]["name"]) == (1, "systolic-16x16")
    assert (layer["shape"], layer["macs"]) == ({"m": 33, "n": 17, "k": 65}, 33 * 17 * 65)
    assert layer["utilization"] == layer["macs"] / (256 * layer["predicted"]["cycles"])
    assert layer["predicted"].keys() >= COST_KEYS
    assert result["total"]["predicted"] == layer["predicted"]
    assert not {"measured", "correct"} & (layer.keys() | result["total"].keys())


def test_repeated_shapes_are_solved_once(cli, network, monkeypatch):
    solved, solve = [], planning.solver.solve
    monkeypatch.setattr(planning.solver, "solve", lambda s, *a, **k: solved.append(s) or solve(s, *a, **k))
    assert len(cli("map", network, "--json").json["layers"]) == 3
    assert len(solved) == 2


def test_options_reach_the_solver(cli):
    options = ("--set", "bus_bits=64", "--set", "dataflows=os,is", "--dataflow", "is", "--no-overlap")
    result = cli("map", "gemm:8x8x8", *HW, *options, "--batch", 3, "--json").json
    (layer,) = result["layers"]
    assert (result["hw"]["bus_bits"], result["hw"]["dataflows"]) == (64, ["os", "is"])
    assert (layer["shape"]["m"], layer["mapping"]["dataflow"], layer["mapping"]["overlap"]) == (
        24,
        "is",
        False,
    )


def test_a_network_runs_and_its_totals_add_up(cli, network):
    done = cli("run", network, *HW, "--output", "out.npz", "--json")
    layers, total = done.json["layers"], done.json["total"]
    assert done.status == 0
    assert total["correct"] and all(layer["correct"] for layer in layers)
    assert total["measured"]["cycles"] == sum(layer["measured"]["cycles"] for layer in layers)
    assert total["measured"]["counts"] == total["predicted"]["counts"]
    assert total["utilization"] == total["macs"] / (16 * total["measured"]["cycles"])
    assert [tensor.shape for tensor in np.load("out.npz").values()] == [(5, 6), (9, 2), (5, 6)]


def test_names_stay_text(cli, network):
    done = cli("run", network, *HW)
    assert re.search(r"\[/b\]:x:\\x1b\[2J +9x2x3 .* exact", done.out)
    assert "\x1b" not in done.out + done.err


def test_the_users_tensors_go_in_and_out(cli):
    a, b = np.arange(-128, 128, 8).reshape(4, 8), np.asfortranarray(np.arange(24.0).reshape(8, 3))
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert (
        cli("run", "gemm:4x3x8", *HW, "--input", "a=a.npy", "--input", "b=b.npy", "--output", "c").status == 0
    )
    np.testing.assert_array_equal(np.load("c")["c"], (a @ b).astype(np.int32), strict=True)


def test_the_seed_decides_the_operands(cli):
    def output(seed):
        cli("run", "gemm:4x4x4", *HW, "--seed", seed, "--output", "c.npy")
        return np.load("c.npy").tolist()

    assert output(1) == output(1) != output(2)


def test_a_saved_result_or_a_bare_mapping_is_run_as_it_is(cli, network, tmp_path):
    saved = cli("map", network, *HW, "--dataflow", "is", "--no-overlap", "--json").json
    mappings = [layer["mapping"] for layer in saved["layers"]]
    (tmp_path / "saved.json").write_text(json.dumps(saved))
    (tmp_path / "bare.json").write_text(json.dumps(mappings[0]))

    replayed = cli("run", network, *HW, "--mapping", "saved.json", "--json").json
    assert [layer["mapping"] for layer in replayed["layers"]] == mappings
    (layer,) = cli("map", "gemm:5x6x7", *HW, "--mapping", "bare.json", "--json").json["layers"]
    assert (layer["predicted"], layer["optimal"]) == (saved["layers"][0]["predicted"], False)
    assert "no layer of the shape gemm:1x1x1" in cli("map", "gemm:1x1x1", *HW, "--mapping", "saved.json").err
    assert cli("map", "gemm:500x6x7", *HW, "--mapping", "bare.json").status == 2


def test_an_edited_multiplier_fails_the_run(cli, rtl):
    assert cli("run", "gemm:5x6x7", "--rtl", rtl, "--set", "dram_pj=1").status == 0
    source = rtl / "gridfold_multiplier_9.v"
    edited, changes = re.subn(r" \* (?=\S+;)", " + ", source.read_text())
    assert changes
    source.write_text(edited)
    done = cli("run", "gemm:5x6x7", "--rtl", rtl, "--json")
    assert (done.status, done.json["total"]["correct"]) == (1, False)
    assert re.search(r"c\[0, 0\]: got -?\d+, expected -?\d+", done.err)


def test_a_folder_that_cannot_serve_is_bad_input(cli, rtl):
    other_size = cli("run", "gemm:2x2x2", "--rtl", rtl, "--hw", "systolic-4x8")
    assert other_size.status == 2
    assert "cols = 4, not 8" in other_size.err
    (rtl / "gridfold.v").write_text("module gridfold(")
    broken = cli("run", "gemm:2x2x2", "--rtl", rtl)
    assert broken.status == 2
    assert re.search(r"gridfold.v:\d+.*syntax error", broken.err)


def test_a_counter_that_differs_fails_the_run(cli, monkeypatch):
    run = Driver.run

    def miscount(*arguments, **options):
        output, cost = run(*arguments, **options)
        cost.counts["dram"]["b"]["reads"] += 1
        return output, cost

    monkeypatch.setattr(Driver, "run", miscount)
    done = cli("run", "gemm:2x2x2", *HW, "--json")
    assert (done.status, done.json["total"]["correct"], done.json["total"]["counts_match"]) == (
        1,
        True,
        False,
    )
    assert "dram.b.reads measured 5, predicted 4" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "required: COMMAND"),
        ("run", "required: workload"),
        ("map gemm:1x1x1 --objective speed", "invalid choice"),
        ("map gemm:1x1x1 --set rows", "KEY=VALUE"),
        ("map gemm:1x1x1 --set colour=red", "colour"),
        ("map gemm:1x1x1 --hw systolic-129x1", "128"),
        ("map gemm:1x1x1 --batch 0", "batch"),
        ("map gemm:1x1x1 --mapping net.csv", "not a mapping"),
        ("map gemm:1x1x1 --mapping absent.json", "not a file"),
        ("map gemm:1x1x1 --mapping net.csv --dataflow os", "fixes its own dataflow"),
        ("run gemm:1x1x1 --seed -1", "seed"),
        ("run gemm:1x1x1 --jobs 0", "jobs"),
        ("run gemm:1x1x1 --rtl absent", "absent"),
        ("run gemm:1x1x1 --output absent/c.npz", "cannot write"),
        ("run gemm:1x1x1 --waves absent/w.fst", "cannot write"),
        ("run net.csv --output c.npy", "use .npz"),
        ("run gemm:60000x60000x8", "limit is 2 GiB"),
        ("run gemm:2x2x2 --input ones.npy", "NAME=FILE"),
        ("run gemm:2x2x2 --input x=ones.npy", "inputs are a and b"),
        ("run gemm:2x2x2 --input a=ones.npy --input a=ones.npy", "twice"),
        ("run gemm:2x2x2 --input a=net.csv", "not a .npy file"),
        ("run gemm:2x2x3 --input a=ones.npy", "shape (2, 3)"),
        ("run gemm:2x2x2 --input b=wide.npy", "b[1, 0] is 128"),
        ("run net.csv --input a=ones.npy", "one layer"),
    ],
)
def test_bad_input_is_refused_before_simulating(cli, network, no_simulation, arguments, cause):
    np.save("ones.npy", np.ones((2, 2), np.int8))
    np.save("wide.npy", np.array([[1, 2], [128, 3]], np.uint8))
    done = cli(*arguments.split(), "--json")
    assert done.status == done.json["exit_status"] == 2
    assert cause in done.json["error"]
    assert cause in done.err


def test_an_overflowing_sum_is_refused_and_spares_the_output(cli, no_simulation, tmp_path):
    np.save("a.npy", np.full((1, 2**17), -128, np.int8))
    np.save("b.npy", np.full((2**17, 1), -128, np.int8))
    (tmp_path / "c.npz").write_text("earlier")
    done = cli(
        "run", f"gemm:1x1x{2**17}", *HW, "--input", "a=a.npy", "--input", "b=b.npy", "--output", "c.npz"
    )
    assert done.status == 2
    assert "c[0, 0] would be 2,147,483,648" in done.err
    assert (tmp_path / "c.npz").read_text() == "earlier"


def test_a_hang_says_what_waited(cli, rtl):
    top = rtl / "gridfold.v"
    deaf = re.sub(r"(?m)^(?!\s*(module|input|wire) )(.*)(?<!\.)\bm_axi_rvalid\b", r"\2 1'b0", top.read_text())
    top.write_text(deaf)
    done = cli("run", "gemm:2x2x2", "--rtl", rtl, "--json")
    assert done.status == 1
    assert re.search(r"timeout.*wait", done.json["error"])
    assert "no engine" not in done.json["error"]
