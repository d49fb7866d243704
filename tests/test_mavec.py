"""MAVeC and the number formats, as users meet them."""

import re

import ml_dtypes
import numpy as np
import pytest

import gridfold
from gridfold.arch.hardware import load_hardware
from gridfold.mapping.generated.notation import to_mapping, to_plan
from gridfold.mapping.generated.plan import Block, Fold, Plan, Schedule
from gridfold.mapping.generated.volume import Volume
from gridfold.workload.spec import parse_conv

LAYER = "conv:c=256,h=28,w=28,k=256,r=3,s=3,pad=1"
SMALL = {"scratchpad_kib": 4, "accumulator_kib": 1, "bus_bits": 64}
EVERY_FORMAT = SMALL | {"formats": ["int8", "fp16", "bf16", "fp32"], "dtype": "int8"}


@pytest.mark.parametrize(("side", "occupancy"), [(16, 0.75), (32, 0.75), (64, 0.9375)])
@pytest.mark.parametrize("channels", [64, 256])
def test_the_reserved_layout_has_the_published_figures(cli, side, occupancy, channels):
    workload = LAYER.replace("c=256", f"c={channels}")
    (layer,) = cli("map", workload, "--hw", f"mavec-{side}x{side}", "--layout", "reserved", "--json").json[
        "layers"
    ]
    g, p, q, r, s = side // 12, 28, 28, 3, 3
    assert layer["folds"] == {
        "layout": "reserved",
        "occupancy": occupancy,
        "channels_per_fold": g,
        "filter_folds": 256 // side * -(-channels // g),
        "image_blocks": -(-channels // g),
        "image_folds": p,
        "weight_temporal_reuse": p * q * side * g * r * s,
        "input_spatial_reuse": q * side * g * r * s,
        "spatial_parallelism": side * g * r * (s + 1),
        "spatial_reduction": p * q * side * g * s,
    }


@pytest.mark.parametrize("side", [16, 32, 64])
def test_packed_folds_fill_the_array_and_shift(cli, side):
    (layer,) = cli("map", LAYER, "--hw", f"mavec-{side}x{side}", "--layout=packed", "--json").json["layers"]
    assert (layer["folds"]["layout"], layer["folds"]["occupancy"]) == ("packed", 1)
    assert layer["folds"]["filter_folds"] == (256 // side) * (256 * 9 // side)
    assert layer["utilization"] > 0.8
    # Only new values leave the scratchpad: about a third of what the sites are sent.
    counts = layer["predicted"]["counts"]
    assert counts["sram"]["a"]["reads"] < 0.4 * layer["macs"] / side


@pytest.mark.parametrize(
    ("workload", "feed", "least"),
    [
        ("conv:c=128,h=28,w=28,k=128,r=3,s=3,stride=2,pad=1", "direct", 0.9),
        ("conv:c=256,h=7,w=7,k=256,r=3,s=3,pad=1", "direct", 0.9),
        # Without a stack, these could use 1/16 and 1/4 of the sites at most.
        ("conv:c=64,h=28,w=28,k=64,r=3,s=3,pad=1,groups=64", "stacked_dw", 0.1),
        ("conv:c=64,h=56,w=56,k=4,r=3,s=3,pad=1", "stacked", 0.6),
        ("conv:c=64,h=28,w=28,k=64,r=3,s=3,stride=2,pad=1,groups=64", "dw", 0.04),
    ],
)
def test_layers_that_the_shift_would_slow_take_another_feed(cli, tmp_path, workload, feed, least):
    proof = tmp_path / "proof.json"
    (layer,) = cli("map", workload, "--hw", "mavec-16x16", "--json", "--certificate", proof).json["layers"]
    assert (layer["mapping"]["layout"], layer["mapping"]["feed"]) == ("packed", feed)
    assert layer["utilization"] > least
    assert cli("check", proof).status == 0
    (shifting,) = cli("map", workload, "--hw", "mavec-16x16", "--layout", "packed", "--json").json["layers"]
    fed, shifted = (
        each["predicted"]["cycles"] * each["predicted"]["energy_pj"] for each in (layer, shifting)
    )
    assert "feed" not in shifting["mapping"] and fed < shifted


@pytest.mark.parametrize(
    ("block", "rule"),
    [
        ({"kernel_rows": 1}, "block.kernel_rows is from 2 to 8"),
        ({"cols": 9}, "at least 6 cols"),
    ],
)
def test_an_illegal_stack_names_its_rule(block, rule):
    shape, hw = parse_conv("c=16,h=14,w=14,k=4,r=3,s=3,pad=1"), load_hardware("mavec-16x16")
    whole = Block(1, 14, 14, 4, 3, 3, 16)
    schedule = Schedule(
        "stacked", whole._replace(**block), Fold(196, 5, 16), False, False, False, 2**16, True
    )
    with pytest.raises(gridfold.InputError, match=rule):
        to_plan(shape, hw, to_mapping(shape, Plan(Volume.of(shape), hw, schedule)))


@pytest.mark.parametrize(
    ("side", "kib", "bus"), [(4, 256, 256), (16, 256, 256), (32, 1024, 512), (64, 4096, 1024)]
)
def test_presets_keep_to_their_budget(side, kib, bus):
    hw = load_hardware(f"mavec-{side}x{side}")
    assert (hw.scratchpad_kib + hw.accumulator_kib + hw.fabric_kib, hw.bus_bits, hw.dtype) == (
        kib,
        bus,
        "fp32",
    )


@pytest.mark.parametrize("layout", ["packed", "reserved"])
def test_a_certificate_holds(cli, tmp_path, layout):
    file = tmp_path / "proof.json"
    assert cli("map", LAYER, "--hw", "mavec-16x16", "--layout", layout, "--certificate", file).status == 0
    assert cli("check", file).status == 0


@pytest.mark.parametrize("layout", ["packed", "reserved"])
def test_a_kernel_wider_than_the_array_runs(layout):
    with gridfold.Accelerator("mavec-4x4", overrides=EVERY_FORMAT) as accelerator:
        for kernel in ("r=7,s=7,pad=3", "r=1,s=19"):
            result = accelerator.run(f"conv:c=3,h=8,w=20,k=5,{kernel}", layout=layout, dtype="fp32")
            assert not result.faults


def test_one_build_runs_each_format_that_its_operands_have():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-8, 8, (5, 9)), rng.integers(-8, 8, (9, 6))
    with gridfold.Accelerator("mavec-4x4", overrides=EVERY_FORMAT) as accelerator:
        for name, kind in (
            ("int8", np.int8),
            ("fp16", np.float16),
            ("bf16", ml_dtypes.bfloat16),
            ("fp32", np.float32),
        ):
            result = accelerator.run("gemm:5x6x9", {"a": a.astype(kind), "b": b.astype(kind)})
            assert (result.hw.dtype, result.faults) == (name, [])
            assert result.outputs["c"].dtype == (np.int32 if name == "int8" else np.float32)
            assert np.array_equal(result.outputs["c"], a @ b)

        # Gating a zero changes nothing that IEEE 754 asks for.
        left, right = np.float32([[0], [-0.0], [2]]), np.float32([[np.inf, np.nan, 3, -3]])
        got = accelerator.matmul(left, right)
        assert np.isnan(got[:2, :2]).all()
        assert np.signbit(got[:2, 2:]).tolist() == [[False, True], [True, False]]
        with pytest.raises(gridfold.InputError, match=r"a\[0, 0\] is 100000.0, but the hardware takes fp16"):
            accelerator.matmul([[1e5]], [[1]], dtype="fp16")


def test_the_trace_shows_programs_multicasts_and_hops(cli, tmp_path):
    for name, values in (("a", [[2, 3]]), ("b", [[5, 7], [11, -13]])):
        np.save(tmp_path / f"{name}.npy", np.int8(values))
    inputs = [f"--input={name}={tmp_path}/{name}.npy" for name in "ab"]
    trace = tmp_path / "messages.txt"
    run = cli(
        "run", "gemm:1x2x2", "--hw", "mavec-4x4", "--set", "dtype=int8", *inputs, "--trace-messages", trace
    )
    assert run.status == 0
    seen = {" ".join(line.split()[1:]) for line in trace.read_text().splitlines()}
    assert seen >= {
        "0 1 north PROGRAM down+1 -13 ADD to edge",
        "1 1 north PROGRAM here -13 ADD to edge",
        "1 0 multicast COMMIT_MULTIPLY column 2",
        "1 1 west MULTIPLY_ADD here 14",
        "1 3 west ADD edge -25",
    }


def test_each_level_is_one_module(cli, tmp_path):
    assert cli("gen", "--hw", "mavec-32x32", "--set", "dtype=int8", "-o", tmp_path).status == 0
    levels = ["core", "quad", "tile", "site_m", "site_o"]
    for outer, inner, count in zip(levels, levels[1:], (1, 4, 16, 16), strict=False):
        text = (tmp_path / f"gridfold_{outer}.v").read_text()
        assert len(re.findall(rf"^ *gridfold_{inner} ", text, re.MULTILINE)) == count


def test_a_folder_of_one_fabric_refuses_the_other(cli, tmp_path):
    assert cli("gen", "--hw", "systolic-1x1", "-o", tmp_path).status == 0
    run = cli("run", "gemm:2x2x2", "--rtl", tmp_path, "--hw", "mavec-4x4")
    assert run.status == 2
    assert "fabric = systolic, not mavec" in run.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--hw", "mavec-6x8"], "multiple of 4"),
        (["--hw", "mavec-0x8"], ">= 4"),
        (["--hw", "mavec-516x8"], "<= 512"),
        (["--hw", "mavec-512x512"], "a run's limit is 16,384"),
        (["--hw", "mavec-4x4", "--dataflow", "ws"], "has no dataflow; it has a layout"),
        (["--layout", "packed"], "has no layout"),
        (["--set", "dtype=fp32", "--dataflow", "os"], "must be one of ws, is"),
        (["--set", "dtype=fp16", "--set", "dataflows=os"], "cannot feed itself"),
        (["--dtype", "bf16"], "holds int8, not bf16"),
        (["--set", "formats=fp16,bf16"], "not among formats"),
        (["--trace-messages", "trace.txt"], "only MAVeC has messages"),
    ],
)
def test_bad_input_names_its_cause(cli, arguments, cause):
    run = cli("run", "gemm:4x4x4", *arguments)
    assert run.status == 2
    assert cause in run.err
