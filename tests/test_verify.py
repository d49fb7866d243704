"""`gridfold verify`: a slice of the regression, and proof that its checks catch bugs."""

import json
import shlex
from xml.etree import ElementTree

import pytest
from sweep_support import dask_cluster
from test_hardware import SMALL

from gridfold.arch.hardware import load_hardware
from gridfold.cli import main
from gridfold.gen.folder import read_folder
from gridfold.rtl.guard import MOST_WRITES
from gridfold.tb.verify.bench import Bench, Design
from gridfold.tb.verify.cases import MANY_BURSTS, Case, Layer, Noise, decode, draw_case, encode
from gridfold.tb.verify.job import layer_shape
from gridfold.tb.verify.shapes import FAMILIES

SETTINGS = [f"--set={key}={value}" for key, value in SMALL.items()]
# One build holds them all. Without a plusarg, it has edge beats that write past the valid bytes.
BUGS = """
  initial begin
    string bug;
    if (!$value$plusargs("bug=%s", bug)) force m_axi_wstrb = '1;
    if (bug == "wlast") force m_axi_wlast = m_axi_wvalid;
    if (bug == "payload") force m_axi_arprot = {3{m_axi_arready}};
    if (bug == "waits") force m_axi_wvalid = 0;
    if (bug == "length") force m_axi_arlen = 255;
    if (bug == "burst") force m_axi_awburst = 0;
    if (bug == "data") force m_axi_wdata = 1;
    if (bug == "leak") force m_axi_wstrb = 1;
    if (bug == "silent") force irq = 0;
    if (bug == "register") force s_axil_rvalid = 0;
    if (bug == "ends") #500 $finish;
  end
endmodule
"""


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my rtl")
    assert main(["gen", "--hw=systolic-2x2", *SETTINGS, "-o", str(folder)]) == 0
    top = folder / "gridfold.v"
    top.write_text(top.read_text().replace("endmodule\n", BUGS))
    return folder


@pytest.mark.parametrize(
    "hw",
    [
        ["systolic-4x4"],
        pytest.param(["mavec-4x4", "--set=dtype=int8", "--set=bus_bits=64"], marks=pytest.mark.slow),
    ],
)
def test_random_cases_and_every_fault_pass_and_hit_every_bin(cli, tmp_path, hw):
    run = cli(
        "verify", "--hw", *hw, *SETTINGS, "--cases=140", "--jobs=1", "--junit", tmp_path / "j.xml", "--json"
    )
    assert (run.status, run.json["failures"], run.json["skipped"]) == (0, [], 0)
    assert [name for name, count in run.json["bins"].items() if not count] == []
    names = [test.get("name") for test in ElementTree.parse(tmp_path / "j.xml").iter("testcase")]
    assert len(names) == sum(run.json["passed"].values()) > 140
    assert all(any(f"({family})" in name for name in names) for family in FAMILIES)


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("wlast", "AXI rule broken: WLAST is 1 in beat 1 of"),
        ("payload", "AXI rule broken: AR's payload changed"),
        ("waits", "hang: no interrupt"),
        ("length", "AXI rule broken: AR crosses a 4 KiB boundary"),
        ("burst", "AXI rule broken: AW is not an aligned, full-width INCR burst"),
        ("data", "wrong output: y[0, 0, 0, 0] of layer 0 is 1"),
        ("leak", "AXI rule broken: WDATA is not 0 where WSTRB is"),
        ("silent", "hang: no interrupt"),
        ("register", "hang: a register access"),
        ("ends", "the simulation ended early"),
    ],
)
def test_a_planted_bug_is_named(edited, bug, message):
    layer = Layer(shape="gemm:5x16x3", dtype="int8", flow="ws")
    with Bench(Design(*read_folder(edited), arguments=[f"+bug={bug}"])) as bench:
        assert message in bench.run(Case(layers=(layer,), noise=Noise(manner="after_valid"))).failure


def find_and_replay(cli, edited, *flags):
    run = cli("verify", "--rtl", edited, "--cases=10", "--faults=0", "--jobs=1", "--json", *flags)
    (failure,) = run.json["failures"]
    assert (run.status, run.json["correct"]) == (1, False)
    return failure, shlex.split(failure["replay"])[1:]


def test_a_failure_is_shrunk_and_its_command_replays_it(cli, edited, tmp_path):
    failure, command = find_and_replay(cli, edited, "--junit", tmp_path / "j.xml")
    assert failure["failure"].startswith(("stray write", "wrong output"))
    (case,) = decode(command[-1])
    assert layer_shape(*case.layers).macs <= 2
    assert not case.noise
    assert ElementTree.parse(tmp_path / "j.xml").find(".//failure").text == failure["replay"]

    again = cli(*(word for word in command if word not in ("--waves", "failure.fst")))
    assert again.status == 1
    assert failure["failure"] in again.out


@pytest.mark.slow
def test_a_replay_records_waves(cli, edited, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli(*find_and_replay(cli, edited)[1]).status == 1
    assert (tmp_path / "failure.fst").stat().st_size > 10_000


@pytest.mark.slow
def test_line_coverage_is_reported(cli, tmp_path):
    run = cli("verify", "--hw", "systolic-4x4", *SETTINGS, "--coverage", tmp_path, "--json")
    assert 0.97 < run.json["lines"]["hit"] / run.json["lines"]["all"] <= 1
    assert "SF:gridfold_guard.v\nDA:" in (tmp_path / "coverage.info").read_text()
    assert "fault: abort" in (tmp_path / "coverage.txt").read_text()


@pytest.mark.slow
def test_the_findings_do_not_depend_on_where_the_batches_run(cli, tmp_path):
    def findings(*flags):
        run = cli("verify", "--hw=systolic-4x4", *SETTINGS, "--cases=130", "--faults=0", "--json", *flags)
        assert (run.status, run.json["passed"]["cases"]) == (0, 131)
        return run.json["bins"]

    pytest.importorskip("distributed")
    with dask_cluster(tmp_path) as (address, _):
        assert findings("--scheduler", address) == findings("--jobs=2")


def test_cases_follow_from_the_seed_and_survive_the_command_line():
    hw = load_hardware("mavec-8x8")
    cases = [draw_case(hw, 7, index)[1] for index in range(50)]
    assert decode(encode(cases)) == cases == [draw_case(hw, 7, index)[1] for index in range(50)]
    assert not {draw_case(hw, 8, index)[1] for index in range(50)} & set(cases)


def test_withheld_responses_reach_the_guards_limit():
    assert MANY_BURSTS > MOST_WRITES


def layer_of(fault=None, **keys):
    layer = {"shape": "gemm:1x1x1", "dtype": "int8", "flow": "ws"} | keys
    return json.dumps([{"layers": [layer], "fault": fault}])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cases=-1"], "between 0 and"),
        (["--jobs=0"], "at least 1"),
        (["--hw=eyeriss-like"], "model"),
        (["--waves=a.fst"], "only in a replay"),
        (["--junit=/no/such/folder/j.xml"], "cannot write"),
        (["--replay=[{"], "not cases"),
        (["--replay", layer_of(dtype="fp32")], "not fp32"),
        (["--replay", layer_of(flow="packed")], "cannot run"),
        (["--replay", layer_of(shape="gemm:9999x9999x9999")], "may have"),
        (["--replay", layer_of(fault="abort_between_layers")], "at least two layers"),
    ],
)
def test_bad_input_is_refused(cli, flags, message):
    run = cli("verify", "--hw=systolic-4x4", *(SETTINGS if "--hw=eyeriss-like" not in flags else ()), *flags)
    assert run.status == 2
    assert message in run.err


@pytest.mark.slow
def test_the_users_multiplier_is_held_to_its_own_model(cli, checkout):
    own = f"--pe={checkout}/examples/truncated_multiplier.py:Truncated"
    run = cli("verify", "--hw=systolic-4x4", *SETTINGS, own, "--cases=40", "--faults=0", "--json")
    assert (run.status, run.json["passed"]["cases"]) == (0, 41)
