"""Recordings against counters and operands, and the pages in headless Chromium."""

import os
import random
import shutil

import numpy as np
import onnx
import pytest
from model_cases import Net
from playwright.sync_api import expect, sync_playwright

from gridfold.arch.hardware import load_hardware
from gridfold.mapping.solve import evaluate, solve
from gridfold.report.timelines import ENGINES, measured_timeline, predicted_timeline
from gridfold.runtime.driver import Driver
from gridfold.tb import build
from gridfold.tb.recording import BINS, WINDOW_CYCLES
from gridfold.tb.simulator import Simulator
from gridfold.tb.verify.mappings import random_mapping
from gridfold.tb.verify.shapes import random_shape
from gridfold.tb.verify.values import random_operands
from gridfold.workload.shapes import Gemm

SYSTOLIC = ("--hw", "systolic-4x4")
NAMES = ["</script><b>", "=1+1", "<!--<script>", "<img src=x onerror=alert(1)>", "%{x}&amp;{{7*7}}"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def report(cli, browser, tmp_path):
    """Runs a command with `--report`, and opens its page, which must raise nothing and fetch nothing."""
    page, troubles, file = browser.new_page(offline=True), [], tmp_path / "my page.html"
    page.set_default_timeout(120_000)
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on("request", lambda request: request.url == file.as_uri() or troubles.append(request.url))

    def open_page(*arguments):
        run = cli(*arguments, "--report", file, "--json")
        assert run.status == 0, run.err
        page.goto(file.as_uri())
        page.wait_for_selector('body[data-shown]:not([data-shown=""])')
        return page, run.json

    yield open_page
    page.close()
    assert not troubles


@pytest.fixture
def network(tmp_path):
    rows = [
        f'"{name}",{m},12,{k}'
        for name, m, k in zip(NAMES, (9, 300, 1, 40, 20), (5, 30, 7, 64, 3), strict=True)
    ]
    (path := tmp_path / "<i>net.csv").write_text("\n".join(["Layer,M,N,K", *rows]))
    return path


def column(page, number, table="#layers"):
    return page.locator(f"{table} tbody tr:visible td:nth-child({number})").all_inner_texts()


def cells(page, selector):
    return page.locator(selector).evaluate_all(
        "rows => rows.map(row => [...row.cells].map(c => c.textContent))"
    )


def choose(page, index):
    page.click(f'tr[data-layer="{index}"]')
    page.wait_for_selector(f'body[data-shown="{index}"]')


def save(**tensors):
    for name, tensor in tensors.items():
        np.save(f"{name}.npy", np.asarray(tensor, np.int8))
    return [f"--input={name}={name}.npy" for name in tensors]


def test_recordings_equal_the_counters_and_the_predicted_timeline():
    hw = load_hardware("systolic-4x4")
    with Simulator(hw, record=True) as device:
        assert device.recording() is None
        for seed in range(25):
            rng = random.Random(seed)
            shape = random_shape(rng, max_macs=20_000)
            mapping = random_mapping(rng, shape, hw)
            cycles = evaluate(shape, hw, mapping).cycles
            _, cost = Driver(device, hw).run(
                shape, mapping, *random_operands(rng, shape), expected_cycles=cycles
            )
            recording = device.recording()
            counters = {f"stall_{cause}": count for cause, count in cost.stalls.items()} | {
                "macs": shape.macs
            }
            counters |= {f"{way}_beats": count for way, count in cost.bus_beats.items()}
            assert {name: track.sum() for name, track in recording.tracks.items()} == counters, seed
            assert recording.cycles == cycles and len(recording.tracks["macs"]) <= BINS, seed
            assert len(recording.window) == min(WINDOW_CYCLES, cycles - recording.window_start), seed
            if len(recording.window) < WINDOW_CYCLES:
                assert (recording.window[:, :-1, :, -1] & 1).sum() == shape.macs, seed
            measured, predicted = (
                measured_timeline(recording, hw),
                predicted_timeline(shape, hw, mapping, 10**6),
            )
            for engine in ENGINES:
                ahead = np.cumsum(np.subtract(measured["shares"][engine], predicted["shares"][engine]))
                # Beats are counted at the port, which is a register away from where the model has them.
                allowed = 2 * (engine != "compute") + cycles / 2000
                assert abs(ahead).max() * recording.bin_cycles <= allowed, (seed, engine)


def test_a_predicted_timeline_stops_at_its_limit():
    hw, shape = load_hardware("systolic-4x4"), Gemm(2**17, 2**17, 2**17)
    solution = solve(shape, hw, time_limit=0)
    assert 0 < predicted_timeline(shape, hw, solution.mapping, 50)["cycles"] < solution.cost.cycles / 1000


def test_the_page_of_a_network_run(report, network):
    page, result = report("run", network, *SYSTOLIC)
    cycles = [layer["measured"]["cycles"] for layer in result["layers"]]
    assert page.inner_text("h1") == "<i>net on systolic-4x4"
    assert column(page, 2) == page.locator("#layer option").all_inner_texts() == NAMES
    assert column(page, 6) == column(page, 7) == [f"{count:,}" for count in cycles]
    for order in (sorted(cycles), sorted(cycles, reverse=True)):
        page.click('#layers th:has-text("Measured")')
        assert column(page, 7) == [f"{count:,}" for count in order]

    for index, name in enumerate(NAMES):
        page.evaluate("index => Plotly.Fx.hover('roofline', [{curveNumber: 1, pointNumber: index}])", index)
        expect(page.locator("#roofline .hovertext .line").first).to_have_text(name)
    heights = page.evaluate("byId('roofline').data[1].y")
    assert heights == pytest.approx([16 * layer["utilization"] for layer in result["layers"]])
    drawn = page.evaluate("sum(byId('energy').data.flatMap(bars => bars.x))")
    assert drawn * 1e6 == pytest.approx(result["total"]["measured"]["energy_pj"])

    choose(page, shortest := cycles.index(min(cycles)))
    assert page.input_value("#layer") == NAMES[shortest]
    assert page.inner_text("#timeline-source") == "measured"
    assert page.evaluate("byId('timeline').data[0].x.at(-1)") == min(cycles)
    assert page.is_hidden("#player") and page.locator("#player-absent button").count() == 4
    page.locator("#player-absent button").first.click()
    expect(page.locator("#player")).to_be_visible()


def test_the_player_shows_the_operands_in_a_wavefront(report):
    a, b = np.arange(1, 21).reshape(4, 5), -np.arange(31, 51).reshape(5, 4)
    page, _ = report("run", "gemm:4x4x5", *SYSTOLIC, "--dataflow", "os", *save(a=a, b=b))
    assert "the whole array" in page.inner_text("#player-note")
    page.fill("#player-transport input", "0")
    for cycle in range(12):
        working = sum(0 <= cycle - row - col < 5 for row in range(4) for col in range(4))
        assert f"{working} of 16 PEs multiply" in page.inner_text("#player-panel")
        page.click("#player-transport .forward")

    page.fill("#player-transport input", "8")
    size = page.locator("#fabric").bounding_box()
    page.click("#fabric", position={"x": 0.65 * size["width"], "y": 0.4 * size["height"]})
    assert "row 1, column 2" in page.inner_text("#player-panel")
    history = cells(page, "#history tr")[1:]
    assert [(int(row[1]), int(row[2])) for row in history if row[1]] == list(zip(a[1], b[:, 2], strict=True))
    assert str((a @ b)[1, 2]) in [row[3] for row in history]

    page.click("#player-transport .play")
    page.wait_for_function("() => player.transport.position > 9")
    page.click("#player-transport .play")
    assert page.inner_text("#player-transport .play") == "Play"


@pytest.mark.parametrize("rows", [4, pytest.param(8, marks=pytest.mark.slow, id="blocks compiled apart")])
def test_the_player_decodes_mavecs_messages(report, monkeypatch, rows):
    monkeypatch.setitem(build.HIERARCHICAL_PES, ("mavec", False), 32)
    x, w = np.arange(11, 19).reshape(1, 1, 1, 8), -np.arange(1, 1 + 3 * rows).reshape(rows, 1, 1, 3)
    hardware = ("--hw", f"mavec-{rows}x4", "--set", "dtype=int8", "--layout", "packed")
    page, _ = report("run", f"conv:c=1,h=1,w=8,k={rows},r=1,s=3", *hardware, *save(x=x, w=w))
    page.evaluate(f"player.chosen = [{rows - 2}, 2]")
    frames = page.evaluate(
        """() => range(player.window.frames).map(frame => {
            player.transport.show(frame);
            return ['#messages', '#phases'].map(id =>
                [...document.querySelector(id).rows].map(row => [...row.cells].map(c => c.textContent)));
        })"""
    )

    def seen(link):
        return [row[1:] for messages, _ in frames for row in messages if row[0] == link and row[1]]

    # A fold has the kernel's columns in reverse, so the third site holds the first tap.
    assert ["PROGRAM", "here", str(w[-2, 0, 0, 0])] in seen("north")
    inputs = [["MULTIPLY", "column", str(value)] for value in x.ravel()[:6]]
    assert seen("multicast") == [["COMMIT", "column", "0"], *inputs]
    assert seen("leaves east") == [["ADD", "edge", str(y)] for y in np.correlate(x.ravel(), w[-2].ravel())]
    totals = {row[0]: sum(int(phases[at][2]) for _, phases in frames) for at, row in enumerate(frames[0][1])}
    assert (totals["Multicast"], totals["Multiply"], totals["Shift"]) == (7 * 3, 6 * 3 * rows, 5 * 2)
    assert totals["Program"] and totals["Reduce"]


def test_the_box_shows_which_shadow_stays(report, tmp_path):
    (tmp_path / "m.json").write_text(
        '{"loops": {"dram": [["m", 2], ["n", 2], ["k", 2]], "sram": [["k", 2], ["m", 2]],'
        ' "spatial": {"n": 4}}, "keep": {"sram": ["a", "b", "c"], "rf": []}}'
    )
    page, _ = report("map", "gemm:4x8x4", "--hw", "eyeriss-like", "--mapping", "m.json")
    assert "Nothing was simulated" in page.inner_text("#player-section") and page.is_hidden("#timeline")
    for level, stays in enumerate((["c", "", "c", "", "c"], ["b", "", "b", "", "b"])):
        page.select_option("#box-level", index=level)
        page.fill("#box-transport input", "0")
        for tensor in stays:
            before = {name: page.get_attribute(f"#shadow-{name}", "points") for name in "abc"}
            page.click("#box-transport .forward")
            unmoved = [
                name for name in "abc" if page.get_attribute(f"#shadow-{name}", "points") == before[name]
            ]
            assert unmoved == list(tensor)
            assert f"{tensor or 'no shadow'} stays" in page.inner_text("#box-move")
    assert page.inner_text("#box-transport output") == "step 6 of 32"


def test_the_page_of_a_model_has_host_rows_and_each_layers_own_recording(report):
    net = Net(0)
    x = net.qdq(net.input(net.normal(1, 3, 6, 6)), 0.03)
    for before, filters in ((3, 9), (9, 2)):
        x = net.qdq(net.Conv(x, net.weights(filters, before, 3, 3), net.normal(filters), pads=[1] * 4), 0.04)
    net.Softmax(x, axis=1)
    onnx.save(net.model(), "net.onnx")
    page, result = report("run", "net.onnx", *SYSTOLIC)
    layers = [layer for layer in result["layers"] if layer["where"] == "accelerator"]
    assert (len(layers), result["total"]["lists"]) == (2, 1)
    assert column(page, 2) == [layer["name"] for layer in result["layers"]]
    assert "Softmax on the host" in page.inner_text("#layers")
    recorded = page.evaluate("DATA.layers.map(layer => [layer.timeline.source, layer.timeline.cycles])")
    assert recorded == [["measured", layer["measured"]["cycles"]] for layer in layers]


def test_a_model_that_runs_wholly_on_the_host_has_a_page_and_no_explanation(cli, tmp_path):
    net = Net(0)
    net.Softmax(net.input(net.normal(1, 3)), axis=1)
    onnx.save(net.model(), "net.onnx")
    assert cli("map", "net.onnx", "--report", "net.html").status == 0
    assert "Softmax on the host" in (tmp_path / "net.html").read_text(encoding="utf-8")
    assert "nothing to explain" in cli("explain", "net.onnx").err


def test_the_page_of_an_explanation(report):
    page, result = report("explain", "gemm:1x16x16", *SYSTOLIC, "--dataflow", "os", "--clock-mhz", "200")
    assert result["diagnosis"] in page.inner_text("#slots")
    assert column(page, 1, "#suggestions")[0] == result["suggestions"][0]["change"]
    assert "at 200 MHz and 0.9 V" in page.inner_text(".figures")
    assert page.inner_text("#timeline-source") == "predicted"
    assert page.locator("canvas").count() == 0


def test_the_page_of_a_sweep(report, network):
    page, result = report(
        "sweep", network, "--vary", "rows=0,2,8,32", "--vary", "scratchpad_kib=8,256", "--jobs", 1
    )
    solved = [point for point in result["points"] if point["workloads"]]
    assert "<i>net" in page.inner_text("h1") and 0 < len(result["front"]) < len(solved) == 6
    drawn = page.evaluate("byId('area-chart').data.slice(1).flatMap(t => t.x.map((x, at) => [x, t.y[at]]))")
    assert sorted(drawn) == sorted([point["cycles"], point["area_mm2"]] for point in solved)
    page.select_option("#colour", "scratchpad_kib")
    expect(page.locator("#energy-chart .legendtext")).to_have_text(
        ["scratchpad_kib = 8", "scratchpad_kib = 256"]
    )
    page.click('#points th:has-text("Predicted")')
    assert column(page, 7, "#points") == [f"{cycles:,}" for cycles in sorted(p["cycles"] for p in solved)]
    assert column(page, 4, "#points")[-1] == result["points"][1]["error"]
    page.check("#front-only")
    assert sorted(map(int, column(page, 1, "#points"))) == sorted(result["front"])


@pytest.mark.parametrize("command", ["run", "map", "explain", "sweep --vary rows=4"])
@pytest.mark.parametrize(
    ("path", "cause"), [("no/such.html", "cannot write"), ("net.csv", "must end in .html")]
)
def test_a_page_that_cannot_be_written_is_refused_before_the_work(cli, monkeypatch, command, path, cause):
    monkeypatch.setattr("gridfold.mapping.solve.solve", lambda *_, **__: pytest.fail("it solved"))
    run = cli(*command.split(), "gemm:4x4x4", "--report", path)
    assert run.status == 2 and cause in run.err


def test_a_failed_check_is_on_the_page(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("gridfold.checks.output_fault", lambda *_: "c differs <here>")
    assert cli("run", "gemm:2x2x2", *SYSTOLIC, "--report", "run.html").status == 1
    text = (tmp_path / "run.html").read_text(encoding="utf-8")
    assert "c differs &lt;here&gt;" in text and ">wrong<" in text and ">Exact<" not in text


def test_a_failed_command_leaves_an_older_page_alone(cli, tmp_path):
    (old := tmp_path / "old.html").write_text("kept")
    assert (
        cli("map", "gemm:0x1x1", "--report", old).status
        == cli("map", "gemm:0x1x1", "--report", "new.html").status
        == 2
    )
    assert old.read_text() == "kept" and not (tmp_path / "new.html").exists()
