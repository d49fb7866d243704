"""`map` and `check` as a user meets them."""

import json
import re
from pathlib import Path

import pytest
import yaml

import gridfold

MODEL = ("--hw", "eyeriss-like")
TIMELOOP_CASE = {
    "loops": {
        "dram": [["m", 2], ["n", 3], ["k", 2]],
        "sram": [["k", 2], ["n", 1], ["m", 3]],
        "spatial": {"m": 4, "n": 5, "k": 4},
        "rf": [["m", 2], ["n", 4], ["k", 4]],
    },
    "keep": {"sram": ["a", "c"], "rf": ["b", "c"]},
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mapping.json").write_text(json.dumps(TIMELOOP_CASE))


def test_a_given_mapping_prints_as_a_loop_nest_with_its_energy(cli):
    out = cli("map", "gemm:48x60x64", *MODEL, "--mapping", "mapping.json").out
    assert re.search(r"48x60x64 +2,304 +184,320 +31.2% +2.8 uJ", out)
    loops = re.findall(r"( +)((?:parallel )?)for (\w) in range\((\d+)\):", out)
    assert " ".join(f"{'|' * bool(parallel)}{axis}{trips}" for _, parallel, axis, trips in loops) == (
        "m2 n3 k2 k2 m3 |m4 |n5 |k4 m2 n4 k4"
    )
    assert [len(indent) for indent, *_ in loops] == list(range(2, 24, 2))
    assert "# sram keeps a, c for a tile of m=24 n=20 k=32, in 1,248 of 165,888 words" in out
    assert re.search(r"dram +589.8 nJ +491.5 nJ +184.3 nJ", out)
    assert "optimal" not in out


@pytest.mark.parametrize(
    "workload", ["gemm:197x768x1009", "conv:c=16,h=15,w=15,k=24,r=3,s=3,stride=2,groups=2"]
)
def test_a_solved_mapping_costs_the_same_when_given_back(cli, workload):
    (solved,) = cli("map", workload, *MODEL, "--json").json["layers"]
    Path("solved.json").write_text(json.dumps(solved["mapping"]))
    (given,) = cli("map", workload, *MODEL, "--mapping", "solved.json", "--json").json["layers"]
    assert given["predicted"] == solved["predicted"]
    assert (solved["optimal"], solved["gap"], given["optimal"], given["gap"]) == (True, 0, False, None)


def test_a_network_solves_a_repeated_shape_once_and_certifies_it_once(cli):
    done = cli("map", "llama-3.2-1b", "--seq", 512, *MODEL, "--certificate", "proof.json", "--json")
    layers = {layer["name"]: layer for layer in done.json["layers"]}
    assert layers["q_proj"]["solve_s"] > 0 == layers["out_proj"]["solve_s"]
    assert done.json["total"]["predicted"]["cycles"] == sum(
        layer["count"] * layer["predicted"]["cycles"] for layer in layers.values()
    )
    checked = cli("check", "proof.json", "--json")
    assert checked.status == 0
    assert [layer["name"] for layer in checked.json["layers"]] == [n for n in layers if n != "out_proj"]


@pytest.mark.parametrize("hw", ["gemmini-like", "systolic-8x8"])
def test_check_exits_1_on_an_altered_certificate(cli, hw):
    gridfold.solve("gemm:100x200x300", hw, certificate="proof.json")
    assert "The certificate holds" in cli("check", "proof.json").out
    document = json.loads(Path("proof.json").read_text())
    document["layers"][0]["cost"]["cycles"] -= 1
    Path("proof.json").write_text(json.dumps(document))
    done = cli("check", "proof.json", "--json")
    assert done.status == 1
    assert "cost.cycles is stated as" in done.json["error"]
    with pytest.raises(gridfold.CheckError):
        gridfold.check("proof.json")


def test_a_stopped_search_reports_its_gap(cli):
    arguments = ("resnet50", "--layers", "conv1", *MODEL, "--time-limit", 0, "--certificate", "proof.json")
    done = cli("map", *arguments, "--json")
    (layer,) = done.json["layers"]
    assert (done.status, layer["optimal"]) == (0, False)
    assert f"up to {layer['gap']:.2%} lower" in done.json["notes"][-1]
    assert f"at most {layer['gap']:.2%} lower" in cli("check", "proof.json").out


def test_the_export_equals_an_input_that_timeloop_accepts(cli, shared):
    def read(path):
        document = yaml.safe_load(path.read_text())
        for directive in document["mapping"]:
            if "factors" in directive:
                factors = dict(factor.split("=") for factor in directive["factors"].split())
                order = [axis for axis in directive["permutation"] if factors[axis] != "1"]
                directive |= {"factors": factors, "permutation": order}
        return document

    assert (
        cli("map", "gemm:48x60x64", *MODEL, "--mapping", "mapping.json", "--export-timeloop", "out").status
        == 0
    )
    assert read(Path("out/gemm.yaml")) == read(shared / "reference/timeloop_model.yaml")


def test_an_exported_network_has_a_divisor_mapping_for_each_layer(cli):
    cli("map", "resnet50", "--layers", "conv3_1*", *MODEL, "--export-timeloop", "out")
    files = sorted(Path("out").iterdir())
    assert [file.stem for file in files] == ["1_conv3_1a", "2_conv3_1b", "3_conv3_1c", "4_conv3_1_shortcut"]
    document = yaml.safe_load(files[1].read_text())
    covered = dict.fromkeys("NPQKCRSG", 1)
    for directive in document["mapping"]:
        for axis, trips in re.findall(r"(\w)=(\d+)", directive.get("factors", "")):
            covered[axis] *= int(trips)
    assert covered == {"N": 1, "P": 28, "Q": 28, "K": 128, "C": 128, "R": 3, "S": 3, "G": 1}
    assert document["problem"]["instance"] == covered | {
        "Hstride": 2,
        "Wstride": 2,
        "Hdilation": 1,
        "Wdilation": 1,
    }


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run gemm:4x4x4 --hw eyeriss-like", "model-only hardware and has no Verilog"),
        ("gen -o out --hw a100-like", "model-only hardware and has no Verilog"),
        ("map gemm:4x4x4 --hw gemmini-like --set rf.must_keep=a,b", "rf needs 2 words to keep a, b, 1 more"),
        ("map gemm:4x4x4 --hw gemmini-like --set l2.words=1", "unknown field `l2`"),
        ("map gemm:4x4x4 --hw gemmini-like --dataflow os", "apply to generated hardware"),
        ("map gemm:4x4x4 --divisors-only", "applies to model-only hardware"),
        ("map gemm:4x4x4 --export-timeloop out", "only model-only hardware can be exported"),
        ("map gemm:47x60x64 --hw eyeriss-like --mapping mapping.json --export-timeloop out", "divide evenly"),
        ("map gemm:48x60x64 --hw eyeriss-like --mapping mapping.json --certificate out", "no search"),
        ("map gemm:4x4x4 --certificate absent/out", "cannot write"),
        ("map gemm:4x4x4 --time-limit nan", "time limit must be 0 seconds or more"),
        ("map gemm:4x4x4 --seq 8", "apply to language models"),
        ("map qwen3-32b --seq 0", "seq must be between 1 and"),
        ("map qwen3-32b --seq 2000000000", "the limit is"),
        ("map qwen3-7b", "qwen3-0.6b, qwen3-32b"),
        ("check mapping.json", "not a certificate"),
        ("check absent.json", "not a file"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, command, message):
    done = cli(*command.split(), "--json")
    assert done.status == 2
    assert message in done.json["error"]
    assert not Path("out").exists()


def test_the_manuals_examples_hold(cli, checkout):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (checkout / "docs/mapper.md").read_text(), re.DOTALL))
    command, printed = blocks["console"].split("\n", 1)
    assert cli(*command.split()[2:]).out == printed
    Path("mine.toml").write_text(blocks["toml"])
    Path("mapping.json").write_text(blocks["json"])
    given = cli("map", "gemm:197x60x64", "--hw", "mine.toml", "--mapping", "mapping.json", "--json").json
    assert given["total"]["predicted"]["compute_cycles"] == 50 * 12 * 16
