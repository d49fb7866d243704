"""The FPGA flow. Those tests that run Yosys or nextpnr are slow."""

import re
import shlex
from itertools import permutations

import pytest

from gridfold.arch.hardware import load_hardware
from gridfold.synth import fit, flow, layout, netlist
from gridfold.synth.boards import BOARDS, Resources
from gridfold.synth.replicate import replicate_registers
from gridfold.synth.tools import run_tool
from gridfold.workload.errors import InputError

TINY = {"rows": 2, "cols": 2, "bus_bits": 32, "post_lanes": 1, "scratchpad_kib": 8, "accumulator_kib": 4}
FLAGS = ["--hw", "ulx3s", *(f"--set={key}={value}" for key, value in TINY.items())]


@pytest.mark.parametrize("board", ["ulx3s-12f", "ulx3s-45f", "ecp5-evn"])
def test_a_build_that_cannot_fit_is_refused_with_one_that_does(cli, tmp_path, board):
    refused = cli("synth", "--hw", "systolic-32x32", "--board", board, "-o", tmp_path / "out")
    assert (refused.status, (tmp_path / "out").exists()) == (2, False)
    assert f"DSPs of {BOARDS[board].capacity.dsps}" in refused.err
    advice = shlex.split(re.findall(r"largest that fits is \S+, with (.*)", refused.err)[0])
    keys = dict(each.split("=") for each in advice[1::2])
    smaller = load_hardware("systolic-32x32", {k: v.split(",") if "," in v else v for k, v in keys.items()})
    fit.check(smaller, BOARDS[board], fit.memory_kib(smaller, BOARDS[board]))
    assert smaller.pes > BOARDS[board].capacity.dsps / 4


def test_yosys_count_overrules_the_estimate():
    hw, board = load_hardware("ulx3s"), BOARDS["ulx3s-85f"]
    fit.check(hw, board, 128)
    with pytest.raises(InputError, match=r"needs 90,000 LUTs.*largest that fits"):
        fit.check(hw, board, 128, Resources(90_000, 1, 1, 1))
    with pytest.raises(InputError, match="fits with --memory-kib 128"):
        fit.check(hw, board, 512)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--mhz 5", "--mhz"),
        ("--mhz nan", "--mhz"),
        ("--memory-kib 100", "power of two"),
        ("--target xc7 --program", "needs a --board"),
        ("--program", "openFPGALoader on PATH"),
        ("--set memory_latency=3", "memory_latency of at least"),
        ("--hw eyeriss-like", "model-only"),
    ],
)
def test_bad_options_are_refused_before_any_work(cli, tmp_path, monkeypatch, flags, cause):
    monkeypatch.setenv("PATH", str(tmp_path))
    refused = cli("synth", *flags.split(), "-o", tmp_path / "out")
    assert (refused.status, cause in refused.err, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize(("fmax", "status"), [(100.0, 0), (99.9, 1)])
def test_only_a_bitstream_that_meets_timing_is_loaded(cli, tmp_path, monkeypatch, fmax, status):
    loader = tmp_path / "openFPGALoader"
    loader.write_text('#!/bin/sh\necho "$@" > "$0.log"\n')
    loader.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    path = flow.CriticalPath("a", "b", 3.0, 7.0)
    report = flow.Report(Resources(1, 2, 3, 4), 128, 100.0, fmax, path, tmp_path / "top.bit")
    monkeypatch.setattr(flow, "build_bitstream", lambda *_: report)
    done = cli("synth", "--program", "--json")
    assert (done.status, done.json["fmax_mhz"], done.json["dsps"]) == (status, fmax, 3)
    calls = [log.read_text().split() for log in tmp_path.glob("*.log")]
    assert calls == [["--board", "ulx3s", str(tmp_path / "top.bit")]] * (not status)


def test_a_register_is_copied_for_each_module_that_it_feeds():
    def register(source, output):
        directions = {"CLK": "input", "DI": "input", "Q": "output"}
        connections = {"CLK": [2], "DI": [source], "Q": [output]}
        return {"type": "TRELLIS_FF", "port_directions": directions, "connections": connections}

    users = [f"{module}.r{number}" for module in ("left", "right") for number in range(9)]
    cells = {"setting": register(3, 4)} | {name: register(4, 5 + n) for n, name in enumerate(users)}
    assert replicate_registers({"cells": cells, "netnames": {"unused": {"bits": [50, "x"]}}}) == 1
    assert cells["setting_copy1"] == register(3, 51)
    assert [cells[name]["connections"]["DI"] for name in users] == [[4]] * 9 + [[51]] * 9


def test_our_comparisons_and_shifts_are_proved_equal_to_yosys_own(tmp_path):
    values = ["a", "b", "5'd9", "$signed(a)", "$signed(b)", "-5'sd3"]
    results = [f"{x} {test} {y}" for x, y in permutations(values, 2) for test in ("<", "<=", ">", ">=")]
    results += ["a >> b", "b >> a", "a >> b[0]", "$signed(a) >> b", "a >> {a, b, a}"]
    outputs = "".join(f", output [8:0] y{n}, output [1:0] z{n}" for n in range(len(results)))
    body = "".join(f"assign y{n} = {each}, z{n} = {each};\n" for n, each in enumerate(results))
    (tmp_path / "ours.v").write_text(f"module ours(input [6:0] a, input [3:0] b{outputs});\n{body}endmodule")
    (tmp_path / "rules.v").write_text(netlist.scripts("ecp5", "ours", [], 100)[netlist.ARITHMETIC])
    script = (
        "read_verilog ours.v; copy ours theirs; wreduce ours; techmap -map rules.v ours; "
        "select -assert-none ours/t:$lt ours/t:$ge; miter -equiv -flatten -make_assert ours theirs both; "
        "sat -verify -prove-asserts both"
    )
    assert "SUCCESS" in run_tool("yosys", ["-p", script], tmp_path)


def test_a_router_that_gets_nowhere_is_stopped():
    line = "Info:     iter={} wires=845035 overused={} overuse=9 tmgfail={} archfail=NA"
    for hopeful in [(1, 90_000, 50), (60, 2000, 0), (399, 2, 2), (400, 0, 0)]:
        layout.watch_router(line.format(*hopeful))
    for hopeless in [(30, 7000, 0), (100, 10, 500), (400, 0, 1)]:
        with pytest.raises(layout.Unroutable) as stopped:
            layout.watch_router(line.format(*hopeless))
        assert stopped.value.is_late == bool(hopeless[2])


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "mhz"), [("ulx3s", 100), ("mavec-4x4", 25)])
def test_a_preset_meets_its_clock(cli, tmp_path, preset, mhz):
    done = cli("synth", "--hw", preset, "-o", tmp_path, "--json")
    assert (done.status, done.json["clock_mhz"]) == (0, mhz), done.err
    assert done.json["fmax_mhz"] >= mhz
    assert b"LFE5U-85F" in (tmp_path / flow.BITSTREAM).read_bytes()[:64]


@pytest.mark.slow
def test_a_small_build_becomes_a_bitstream(cli, tmp_path):
    done = cli("synth", *FLAGS, "--board", "ulx3s-12f", "--mhz", 50, "-o", tmp_path, "--json")
    assert done.status == 0, done.err
    guess = fit.estimate(load_hardware("ulx3s", TINY), done.json["memory_kib"])
    assert (done.json["dsps"], done.json["brams"]) == (guess.dsps, guess.brams)
    assert done.json["luts"] == pytest.approx(guess.luts, rel=fit.DOUBT - 1)
    path = done.json["critical_path"]
    assert 1000 / (path["logic_ns"] + path["routing_ns"]) == pytest.approx(done.json["fmax_mhz"], rel=0.03)
    assert b"LFE5U-12F" in (tmp_path / flow.BITSTREAM).read_bytes()[:64]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["xc7", "ice40"])
def test_other_families_give_counts(cli, tmp_path, target):
    found = cli("synth", *FLAGS, "--target", target, "-o", tmp_path, "--json").json
    assert min(found["luts"], found["ffs"]) > 1000 and found["dsps"] >= 4 and found["brams"]
    if target == "xc7":
        project = (tmp_path / "gridfold_top.tcl").read_text()
        added = re.findall(r"add_files \"?([\w.]+)", project)
        assert "gridfold_board.v" in added and all((tmp_path / name).is_file() for name in added)
