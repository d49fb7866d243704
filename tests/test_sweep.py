import csv
import json
import random
import shlex
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from sweep_support import dask_cluster, saved_points, sweep_and_kill

import gridfold
from gridfold.sweeps.api import sweep
from gridfold.sweeps.result import Point, Sweep, Totals
from gridfold.sweeps.store import open_journal
from gridfold.workload.errors import InputError

GEMM, CONV = "gemm:24x20x12", "conv:c=3,h=9,w=9,k=5,r=3,s=3"
SMALL = [GEMM, "--vary", "rows=2,4", "--jobs", 1]
LONGER = ["resnet50", "--layers", "conv5_1*", "--vary", "rows=8:32:8", "--vary", "cols=8,16,32"]
FILES = ("result.json", "points.csv", "layers.csv", "front.svg", "front.pdf")


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def files_of(folder):
    return [(folder / name).read_bytes() for name in FILES]


def test_each_point_costs_what_map_gives():
    vary = {"rows": np.array([2, 8]), "dataflows": [["os"], ("ws", "is")]}
    result = sweep([GEMM, CONV], "systolic-4x4", vary=vary, overrides={"bus_bits": 64}, objective="cycles")
    assert [point.label for point in result.points[:2]] == ["rows=2, dataflows=os", "rows=2, dataflows=ws+is"]
    for point in result.points:
        keys = {"bus_bits": 64} | point.values
        alone = [
            gridfold.solve(each, "systolic-4x4", overrides=keys, objective="cycles").predicted
            for each in (GEMM, CONV)
        ]
        assert [(w.cycles, w.energy_pj) for w in point.workloads] == [(c.cycles, c.energy_pj) for c in alone]
        assert (point.cycles, point.pes) == (alone[0].cycles + alone[1].cycles, 4 * point.values["rows"])
    assert result.ranked[0].cycles == min(point.cycles for point in result.points)


@pytest.mark.parametrize("seed", range(20))
def test_the_front_is_what_no_point_beats(seed):
    rng = random.Random(seed)

    def point(number):
        totals = Totals(workload="w", macs=1, cycles=rng.randint(1, 5), energy_pj=rng.randint(1, 5))
        return Point(number=number, values={}, area_mm2=rng.randint(1, 5), workloads=(totals,))

    points = [point(number) for number in range(30)]
    unbeaten = {
        p.number
        for p in points
        if not any(q.costs != p.costs and all(np.less_equal(q.costs, p.costs)) for q in points)
    }
    failed = Point(number=30, values={}, error="no")
    assert {p.number for p in Sweep(("w",), "hw", {}, "edp", (*points, failed)).front} == unbeaten


def test_a_point_that_leaves_work_to_the_host_is_kept_off_the_front():
    def point(number, macs):
        totals = Totals(workload="w", macs=macs, cycles=macs, energy_pj=macs)
        return Point(number=number, values={}, area_mm2=1, workloads=(totals,))

    assert [p.number for p in Sweep(("w",), "hw", {}, "edp", (point(0, 50), point(1, 100))).front] == [1]


def test_a_model_file_is_sized_and_told_apart_by_its_content(cli, tmp_path, monkeypatch):
    def save(width):
        weights = numpy_helper.from_array(np.ones((8, width), np.float32), "w")
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", 8])
        y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["rows", width])
        graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "g", [x], [y], [weights])
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "net.onnx")

    monkeypatch.chdir(tmp_path)
    save(4)
    arguments = ("sweep", "net.onnx", *SMALL, "--dim", "rows=5", "--set", "dtype=fp32", "-o", "out", "--json")
    assert [each["macs"] for each in cli(*arguments).json["points"][0]["workloads"]] == [5 * 8 * 4, 5760]
    save(6)
    assert "differs in the workloads" in cli(*arguments).err


def test_failing_points_and_caps_do_not_end_a_sweep(cli):
    vary = ("--vary", "hw=systolic-4x4,mavec-4x4", "--vary", "rows=2,4,64")
    done = cli("sweep", GEMM, *vary, "--dataflow", "ws", "--max-pes", 16, "--jobs", 1, "--json")
    errors = {point["number"]: point["error"] for point in done.json["points"]}
    assert (done.status, done.json["over_cap"], list(errors)) == (0, 2, [0, 1, 3, 4])
    assert (errors[0], errors[1]) == (None, None)
    assert "rows" in errors[3] and "has no dataflow" in errors[4]
    cap = done.json["points"][0]["area_mm2"]
    table = cli(
        "sweep", GEMM, "--hw", "systolic-4x4", "--vary", "rows=0,2,4", "--max-area", cap, "--jobs", 1
    ).out
    for shown in ("1 of 3 points solved, 1 failed, 1 over the cap", "Failed at rows=0", "fitted to Yosys"):
        assert shown in table


def test_seq_goes_to_the_workloads_that_have_one():
    options = {"vary": {"sram.words": [4096]}, "seq": 8, "layers": "[gq][e_]*", "jobs": 1}
    (point,) = sweep([GEMM, "qwen3-0.6b", GEMM], "gemmini-like", **options).points
    found = {each.workload: each.macs for each in point.workloads}
    assert found == {GEMM: 5760, "qwen3-0.6b": 28 * 8 * 2048 * 1024, f"{GEMM}#2": 5760}


def test_a_stopped_search_stops_at_the_same_place_whatever_the_clock_says(monkeypatch):
    from gridfold.hardware import resolve_hardware
    from gridfold.mapping import search
    from gridfold.sweeps.job import make_job

    layer = "conv:c=96,h=57,w=57,k=200,r=3,s=3"
    job = make_job([layer], layers=None, batch=None, seq=None, phase=None, dims=None, time_limit=0.01)
    unloaded = job.solve(resolve_hardware("eyeriss-like"))
    ticks = iter(range(0, 10**12, 1000))
    monkeypatch.setattr(search.time, "perf_counter", lambda: next(ticks))
    assert job.solve(resolve_hardware("eyeriss-like")) == unloaded
    assert unloaded.workloads[0].gap > 0


def test_the_best_points_are_confirmed_in_rtl(cli, tmp_path):
    arguments = ("sweep", GEMM, CONV, "--hw", "systolic-4x4", "--vary", "dram_pj=100,50,200", "--jobs", 1)
    arguments += ("--objective", "cycles")
    done = cli(*arguments, "--confirm", 2, "-o", tmp_path, "--json")
    *confirmed, other = done.json["points"]
    assert (done.status, done.json["best"], other["measured"]) == (0, 1, None)
    for point in confirmed:
        assert point["measured"] == {
            "cycles": point["cycles"],
            "energy_pj": pytest.approx(point["energy_pj"]),
            "faults": [],
        }

    journal = tmp_path / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"faults":[]', '"faults":["a wrong sum"]', 1))
    again = cli(*arguments, "--confirm", 2, "-o", tmp_path)
    assert (again.status, "FAILED" in again.out, "dram_pj=50: a wrong sum" in again.err) == (1, True, True)


def test_the_users_text_stays_text(cli, tmp_path):
    (net := tmp_path / "=2+2.csv").write_text("Layer,M,N,K\n=1+1,4,4,4\n</script><b>,8,4,4\n")
    vary = ("--hw", "gemmini-like", "--vary", "name=@a$\\b$</text>")
    files = ("-o", tmp_path / "out", "--csv", tmp_path / "all.csv", "--plot", tmp_path / "out/plot.png")
    assert cli("sweep", net, GEMM, *vary, *files, "--jobs", 1).status == 0
    layers = [(row["workload"], row["layer"]) for row in rows_of(tmp_path / "out/layers.csv")]
    assert layers == [("'=2+2", "'=1+1"), ("'=2+2", "</script><b>"), (GEMM, "gemm")]
    (row,) = rows_of(tmp_path / "all.csv")
    assert row["name"] == "'@a$\\b$</text>"
    assert int(row["'=2+2 cycles"]) + int(row[f"{GEMM} cycles"]) == int(row["cycles"])
    assert "name=@a$\\b$</text>" in "".join(
        ElementTree.parse(tmp_path / "out/front.svg").getroot().itertext()
    )
    assert (tmp_path / "out/plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    from gridfold.cli import main

    folder = tmp_path_factory.mktemp("sweep")
    assert main(["sweep", *LONGER, "-o", str(folder)]) == 0
    return files_of(folder)


def test_a_killed_sweep_resumes(cli, tmp_path, undisturbed):
    assert 3 <= sweep_and_kill([*LONGER, "--jobs", 1], tmp_path, after=3) < 12
    kept = saved_points(tmp_path)
    with (tmp_path / "journal.jsonl").open("ab") as journal:
        journal.write(b'{"point":11,"sol')
    assert f"Resuming: {kept} of 12" in cli("sweep", *LONGER, "-o", tmp_path).err
    assert files_of(tmp_path) == undisturbed
    assert saved_points(tmp_path) == 12 + 1  # None twice, and the torn line.


def test_a_dask_cluster_survives_a_workers_death(tmp_path, undisturbed):
    pytest.importorskip("distributed")
    with dask_cluster(tmp_path) as (address, workers):
        assert 3 <= sweep_and_kill([*LONGER, "--scheduler", address], tmp_path / "out", 3, workers[0]) < 12
    assert files_of(tmp_path / "out") == undisturbed


def test_only_the_same_sweep_resumes(cli, tmp_path):
    (net := tmp_path / "net.csv").write_text("fc,4,4,4")
    arguments = ("sweep", net, "--vary", "rows=2,4", "--jobs", 1, "-o", tmp_path / "out")
    assert cli(*arguments, "--max-pes", 32).status == 0
    assert "Resuming: 1 of 2" in cli(*arguments).err
    before = (journal := tmp_path / "out/journal.jsonl").read_bytes()
    for change, named in (
        (("--vary", "cols=2"), "the varied keys"),
        (("--set", "bus_bits=64"), "the hardware"),
        (("--objective", "energy"), "the option objective"),
        (("--batch", 2), "the workloads"),
    ):
        refused = cli(*arguments, *change)
        assert (refused.status, f"differs in {named}" in refused.err) == (2, True)
    net.write_text("fc,4,4,5")
    assert "differs in the workloads" in cli(*arguments).err
    assert journal.read_bytes() == before
    journal.write_text(json.dumps({"format": 2}))
    assert "is in format 2" in cli(*arguments).err


def test_a_folder_that_is_in_other_use_is_left_alone(cli, tmp_path):
    with open_journal(tmp_path / "busy", {}), pytest.raises(InputError, match="another sweep is running"):
        sweep(GEMM, vary={"rows": [2]}, output=tmp_path / "busy")
    (mine := tmp_path / "points.csv").write_text("mine")
    assert "but no sweep" in cli("sweep", *SMALL, "-o", tmp_path).err
    assert "would be overwritten" in cli("sweep", mine, "--vary", "rows=2", "--csv", mine).err
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "--vary"),
        ("--vary row=2,4", "did you mean rows?"),
        ("--vary rows=,", "0 of rows"),
        ("--vary rows=8:4", "a range is"),
        ("--vary rows=1:999999999999", "from 1 to 20,000 points"),
        ("--vary rows=2 --vary rows=4", "same key twice"),
        ("--vary rows=2 --set rows=4", "both given and varied"),
        ("--vary rows=0,-1", "no point is valid hardware; at rows=0"),
        ("--vary rows=2,4 --max-pes 8", "over the cap; the smallest has 32 PEs"),
        ("--vary rows=2 --layout packed", "no point could be solved; at rows=2: systolic-2x16 has no layout"),
        ("--vary rows=2 --layers x", "no layer matches"),
        ("--vary rows=2 --seq 4", "apply to language models"),
        ("--vary rows=2 --plot front.gif", "ends in .svg"),
        ("--vary rows=2 --csv absent/all.csv", "cannot write"),
        ("--vary mac_pj=1 --hw eyeriss-like --confirm 1", "has no Verilog"),
    ],
)
def test_bad_sweeps_name_the_cause(cli, arguments, cause):
    done = cli("sweep", GEMM, *shlex.split(arguments))
    assert (done.status, cause in done.err) == (2, True), done.err
