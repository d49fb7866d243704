import numpy as np
import pytest

import gridfold
from gridfold.golden.reference import reference
from gridfold.runtime.driver import Driver
from gridfold.workload.shapes import Conv, Gemm, Layer, Workload


@pytest.fixture(scope="module")
def accelerator():
    with gridfold.Accelerator("systolic-4x4") as live:
        yield live


def random(*shape):
    return np.random.default_rng(shape).integers(-128, 128, shape)


def test_solve_gives_what_map_gives(cli):
    best = gridfold.solve("gemm:20x30x40", "systolic-4x8", objective="cycles")
    printed = cli("map", "gemm:20x30x40", "--hw", "systolic-4x8", "--objective", "cycles", "--json").json
    assert best["layers"][0]["mapping"] == printed["layers"][0]["mapping"]
    assert best["total"] == printed["total"]


def test_totals_weigh_a_layer_by_its_count():
    once, thrice = (gridfold.solve(Workload("net", (Layer("fc", Gemm(9, 9, 9), n),))) for n in (1, 3))
    assert (thrice.macs, thrice.predicted.cycles) == (3 * once.macs, 3 * once.predicted.cycles)
    assert thrice.predicted.counts["dram"]["a"]["reads"] == 3 * once.predicted.counts["dram"]["a"]["reads"]


def test_matmul(accelerator):
    a, b = random(7, 13), random(5, 13).T
    np.testing.assert_array_equal(accelerator.matmul(a, b), (a @ b).astype(np.int32), strict=True)
    assert accelerator.matmul([[1, 2]], [[3], [4]], dataflow="ws").tolist() == [[11]]


def test_conv2d(accelerator):
    x, w = random(2, 4, 7, 9), random(6, 2, 3, 2)
    shape = Conv(
        n=2, c=4, h=7, w=9, k=6, r=3, s=2, stride=(2, 1), pad=(1, 2, 1, 2), dilation=(2, 2), groups=2
    )
    y = accelerator.conv2d(x, w, stride=(2, 1), padding=(1, 2), dilation=2, groups=2)
    np.testing.assert_array_equal(y, reference(shape, x, w))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda acc: acc.matmul(random(2, 3), random(4, 2)), r"b must have the shape \(3, 2\)"),
        (lambda acc: acc.matmul(random(3), random(3, 2)), "2 dimensions"),
        (lambda acc: acc.matmul([[1], [1, 2]], [[1]]), "not an array"),
        (lambda acc: acc.matmul([[0.5]], [[1]]), r"a\[0, 0\] is 0.5"),
        (lambda acc: acc.matmul([[np.nan]], [[1]]), "is nan"),
        (lambda acc: acc.matmul([["1"]], [[1]]), "real numbers"),
        (lambda acc: acc.matmul([[1]], [[1]], objective="speed"), "objective"),
        (lambda acc: acc.conv2d(random(1, 1, 3, 3), random(1, 1, 1, 1), padding="same"), "pad must be"),
        (lambda acc: acc.conv2d(random(1, 2, 3, 3), random(1, 1, 1, 1)), "w must have the shape"),
    ],
)
def test_bad_operands(accelerator, call, cause):
    with pytest.raises(gridfold.InputError, match=cause):
        call(accelerator)


def test_the_call_after_an_interrupt_starts_afresh(accelerator):
    def interrupt(label, done, total):
        if done:
            raise KeyboardInterrupt

    accelerator.close()  # A new simulator reports its progress early.
    with pytest.raises(KeyboardInterrupt):
        accelerator.run("gemm:64x64x64", progress=interrupt)
    result = accelerator.run("gemm:3x3x3", {"a": np.eye(3), "b": random(3, 3)})
    assert not result.faults
    np.testing.assert_array_equal(result.outputs["c"], random(3, 3))


def test_layers_side_by_side_give_what_they_give_in_turn(accelerator):
    net = Workload("net", tuple(Layer(f"fc{n % 3}", Gemm(3 + 5 * n, 9, 20 - n)) for n in range(5)))
    alone, shared = (accelerator.run(net, jobs=jobs) for jobs in (1, 3))
    assert not shared.faults
    assert [row["measured"] for row in shared["layers"]] == [row["measured"] for row in alone["layers"]]
    assert list(shared.outputs) == list(alone.outputs)
    np.testing.assert_equal(shared.outputs, alone.outputs)


def test_a_failure_or_an_interrupt_stops_every_simulator(accelerator, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def fail_the_smaller(driver, shape, *arguments, **options):
        if shape.m == 1:
            raise gridfold.CheckError("it broke")
        return run(driver, shape, *arguments, **options)

    minutes, run = Layer("long", Gemm(1024, 1024, 1024)), Driver.run
    with pytest.raises(KeyboardInterrupt):
        accelerator.run(Workload("net", (minutes, minutes)), jobs=2, progress=interrupt)
    monkeypatch.setattr(Driver, "run", fail_the_smaller)
    with pytest.raises(gridfold.CheckError, match="short: it broke"):
        accelerator.run(Workload("net", (minutes, Layer("short", Gemm(1, 1, 1)))), jobs=2)
    assert accelerator.matmul([[2], [3]], [[4]]).tolist() == [[8], [12]]


def test_a_repeated_call_is_not_solved_again(accelerator, monkeypatch):
    accelerator.matmul(random(2, 9), random(9, 2))
    monkeypatch.setattr("gridfold.accelerator.solve", lambda *_, **__: pytest.fail("it searched"))
    a, b = -random(2, 9) // 2, random(9, 2)
    np.testing.assert_array_equal(accelerator.matmul(a, b), a @ b)
    with pytest.raises(pytest.fail.Exception):
        accelerator.matmul(a, b, dataflow="is")
