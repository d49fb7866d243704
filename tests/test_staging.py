"""Workloads on a board, and on any device whose memory is too small for them."""

import random

import numpy as np
import pytest
from test_board import HW, SMALL
from test_hardware import SYSTOLIC

import gridfold
from gridfold.arch.hardware import load_hardware
from gridfold.golden.post import integer_post
from gridfold.golden.reference import reference
from gridfold.runtime.splitting import least_bytes, split
from gridfold.synth.simulated import simulated_board
from gridfold.tb.simulator import Simulator
from gridfold.tb.verify.shapes import random_fused_shape, random_shape
from gridfold.tb.verify.values import random_operands
from gridfold.workload.errors import InputError
from gridfold.workload.numerics import Post

KWS = "inputs/onnx/kws_dscnn_int8_qdq.onnx"
ON_BOARD = ["--hw", "ulx3s", *(f"--set={key}={value}" for key, value in SMALL.items())]


def result_of(shape, a, b):
    sums = reference(shape, a, b)
    if not shape.setting.post:
        return sums
    filters = sums.shape[1]
    post = Post(bias=np.zeros(filters, int), scale=np.full(filters, 0.002), clip=(-128, 127), gain=0.5)
    return integer_post(
        shape, sums, post, np.zeros(shape.result_size, np.int8) if shape.setting.residual else None
    )


def test_parts_fit_and_together_give_the_whole_result():
    most_parts = 0
    for seed in range(300):
        rng = random.Random(seed)
        shape = random_fused_shape(rng) if seed % 2 else random_shape(rng, max_macs=20_000)
        (a, b), room = random_operands(rng, shape), least_bytes(shape, 1) - rng.choice([1, 128, 500, 2000])
        try:
            parts = split(shape, 1, room)
        except InputError as error:
            assert "smallest part" in str(error)
            continue
        whole, covered = result_of(shape, a, b), np.zeros(shape.result_size, int)
        for part in parts:
            assert least_bytes(part.shape, 1) <= room, seed
            assert np.array_equal(result_of(part.shape, a[part.a], b[part.b]), whole[part.c]), seed
            covered[part.c] += 1
        assert (covered == 1).all(), seed
        most_parts = max(most_parts, len(parts))
    assert most_parts > 8


class SmallMemory(Simulator):
    """Refuses what lies past `size`, and counts the bytes that it is sent."""

    def __init__(self, hw, size):
        super().__init__(hw)
        self.size, self.sent = size, 0

    def write_memory(self, address, data):
        assert address + data.size <= self.size
        self.sent += data.size
        super().write_memory(address, data)

    def read_memory(self, address, size):
        assert address + size <= self.size
        return super().read_memory(address, size)


@pytest.mark.parametrize(
    "workload", ["gemm:70x50x90", "conv:n=2,c=6,h=21,w=17,k=10,r=3,s=3,pad=1,stride=2,groups=2"]
)
def test_a_layer_past_the_memory_runs_in_parts(workload):
    hw = load_hardware(*SYSTOLIC[0])
    with gridfold.Accelerator(hw) as roomy:
        whole = roomy.run(workload)
    with SmallMemory(hw, 4096) as device, gridfold.Accelerator(hw, device=device, memory_bytes=4096) as small:
        result = small.run(workload)
        with pytest.raises(InputError, match="smallest part"):
            small.run("gemm:1x1x5000")
    assert (result.faults, "parts" in result.notes[-1]) == ([], True)
    assert result.measured.cycles == result.predicted.cycles
    assert all(np.array_equal(result.outputs[name], value) for name, value in whole.outputs.items())


@pytest.mark.slow
def test_a_model_past_the_memory_runs_in_parts_and_keeps_weights(shared):
    hw, size = load_hardware(*SYSTOLIC[-1]), 16 * 1024
    with gridfold.Accelerator(hw) as roomy:
        whole = roomy.run(shared / KWS)
    with SmallMemory(hw, size) as device, gridfold.Accelerator(hw, device=device, memory_bytes=size) as small:
        first, first_sent = small.run(shared / KWS), device.sent
        second = small.run(shared / KWS)
        assert 2 * first_sent - device.sent > size // 8
    for result in (first, second):
        assert result.faults == []
        assert all(np.array_equal(result.outputs[name], value) for name, value in whole.outputs.items())


def test_a_board_refuses_another_description(cli):
    with simulated_board(HW) as port:
        run = ["run", "gemm:5x6x7", "--device", f"serial:{port}"]
        assert cli(*run, *ON_BOARD, "--json").json["total"]["correct"]
        for flags, cause in [
            ([], "holds the build"),
            ([*ON_BOARD, "--set", "cols=2"], "holds the build"),
            ([*ON_BOARD, "--set", "memory_latency=20"], "memory_latency = 10"),
            ([*ON_BOARD, "--waves", "waves.fst"], "simulator"),
        ]:
            refused = cli(*run, *flags)
            assert (refused.status, cause in refused.err) == (2, True), refused.err
    assert cli("run", "gemm:5x6x7", "--device", "usb").status == 2


@pytest.mark.slow
@pytest.mark.parametrize("damage", [0, 0.0005])
def test_keyword_spotting_on_the_board_equals_the_fast_bench(cli, shared, tmp_path, damage):
    run = ["run", shared / KWS, "--hw", "ulx3s", "--json", "--output"]
    fast = cli(*run, tmp_path / "fast.npz")
    with simulated_board(load_hardware("ulx3s"), damage=damage) as port:
        board = cli(*run, tmp_path / "board.npz", "--device", f"serial:{port}")
    assert (board.status, fast.status) == (0, 0)
    assert "had to be sent again" in board.err or not damage
    assert board.json["total"]["measured"] == fast.json["total"]["measured"]
    found, expected = np.load(tmp_path / "board.npz"), np.load(tmp_path / "fast.npz")
    assert expected.files and all(np.array_equal(found[name], expected[name]) for name in expected.files)
