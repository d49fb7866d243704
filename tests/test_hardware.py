"""The generated Verilog against numpy and against the model."""

import random

import numpy as np
import pytest
from random_cases import random_mapping, random_operands, random_shape

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.hardware import load_hardware
from gridfold.arch.registers import IDENTITY, Register, Status
from gridfold.golden.reference import reference
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.solve import evaluate, solve
from gridfold.runtime import lowering
from gridfold.runtime.device import MAX_MEMORY_BYTES
from gridfold.runtime.driver import Driver
from gridfold.tb.simulator import Simulator
from gridfold.workload.errors import CheckError
from gridfold.workload.shapes import Gemm

SMALL = {"scratchpad_kib": 2, "accumulator_kib": 1}
BUILDS = [
    ("systolic-4x4", SMALL),
    ("systolic-1x1", {**SMALL, "bus_bits": 32, "memory_latency": 1}),
    ("systolic-7x3", {"scratchpad_kib": 3, "accumulator_kib": 3, "bus_bits": 256, "memory_latency": 100}),
    ("systolic-3x10", {"scratchpad_kib": 5, "accumulator_kib": 2, "bus_bits": 64, "dataflows": ["ws", "is"]}),
    ("systolic-2x5", {**SMALL, "dataflows": ["os"], "memory_latency": 7}),
    ("systolic-16x16", {}),
]
CASES_PER_BUILD = 60


@pytest.fixture(scope="module")
def small():
    hw = load_hardware("systolic-4x4", SMALL)
    with Simulator(hw) as device:
        yield Driver(device, hw)


@pytest.mark.parametrize("build", range(len(BUILDS)), ids=[name for name, _ in BUILDS])
def test_random_cases_match_numpy_and_the_prediction(build):
    hw = load_hardware(*BUILDS[build])
    with Simulator(hw) as device:
        for seed in range(build * CASES_PER_BUILD, (build + 1) * CASES_PER_BUILD):
            rng = random.Random(seed)
            shape = random_shape(rng, max_macs=20_000 * min(hw.pes, 16))
            mapping, operands = random_mapping(rng, shape, hw), random_operands(rng, shape)
            predicted = evaluate(shape, hw, mapping)
            output, measured = Driver(device, hw).run(
                shape, mapping, *operands, expected_cycles=predicted.cycles
            )
            case = f"seed {seed}: {shape}, {mapping}"
            assert np.array_equal(output, reference(shape, *operands)), case
            for figure in ("counts", "bus_beats", "cycles", "compute_cycles", "energy_pj"):
                assert getattr(measured, figure) == getattr(predicted, figure), case
            assert sum(measured.stalls.values()) < measured.cycles, case


@pytest.mark.parametrize(("shape", "serial"), [("4x4x16", 22), ("1x16x16", 76), ("16x16x1", 112)])
def test_folds_take_their_textbook_cycles_and_overlap(cli, shape, serial):
    def compute_cycles(*flags):
        run = cli("run", f"gemm:{shape}", "--hw", "systolic-4x4", "--dataflow", "os", "--json", *flags)
        assert run.status == 0
        return run.json["total"]["measured"]["compute_cycles"]

    assert compute_cycles("--no-overlap") == serial
    assert compute_cycles() == serial if shape == "4x4x16" else compute_cycles() < serial


@pytest.mark.parametrize(
    ("workload", "least"),
    [
        ("gemm:512x512x512", 0.98),
        ("gemm:197x768x768", 0.95),
        ("conv:c=64,h=56,w=56,k=64,r=3,s=3,pad=1", 0.95),
    ],
)
def test_utilization_with_memory_time(cli, workload, least):
    total = cli("run", workload, "--hw", "systolic-16x16", "--json").json["total"]
    assert total["correct"]
    assert total["macs"] / (256 * total["measured"]["cycles"]) >= least


def run_solved(driver, shape, operands, **options):
    solution = solve(shape, driver.hw, **options)
    return driver.run(shape, solution.mapping, *operands, expected_cycles=solution.cost.cycles)


@pytest.mark.parametrize("dataflow", ["os", "ws", "is"])
def test_a_reduction_far_larger_than_the_chip_reaches_the_edge_of_int32(small, dataflow):
    shape = Gemm(2, 2, 2**17 - 1)
    a, b = np.full((2, shape.k), -128, np.int8), np.tile(np.array([-128, 127], np.int8), (shape.k, 1))
    output, _ = run_solved(small, shape, (a, b), dataflow=dataflow)
    assert output.tolist() == [[128 * 128 * shape.k, -128 * 127 * shape.k]] * 2


@pytest.mark.parametrize(("shape", "cause"), [(Gemm(64, 64, 1), "store"), (Gemm(16, 16, 2048), "load")])
def test_stalls_name_their_cause(shape, cause):
    hw = load_hardware("systolic-16x16")
    with Simulator(hw) as device:
        _, measured = run_solved(Driver(device, hw), shape, random_operands(random.Random(0), shape))
    assert max(measured.stalls, key=measured.stalls.get) == cause


def load_layers(driver, seeds):
    """Puts a list of random layers in memory, and returns each with its addresses and its result."""
    layers, free = [], len(seeds) * DESCRIPTOR_BYTES
    for index, seed in enumerate(seeds):
        rng = random.Random(seed)
        shape = random_shape(rng, max_macs=5_000)
        plan, (a, b) = (
            to_plan(shape, driver.hw, random_mapping(rng, shape, driver.hw)),
            random_operands(rng, shape),
        )
        at = lowering.place(plan, free)
        driver.device.write_memory(
            index * DESCRIPTOR_BYTES, np.frombuffer(lowering.descriptor(plan, at), np.uint8)
        )
        driver.device.write_memory(at.a, lowering.input_bytes(shape, a))
        driver.device.write_memory(at.b, lowering.weight_bytes(shape, plan, b))
        driver.device.write_memory(at.end, np.full(64, 0xEE, np.uint8))
        layers.append((shape, at, reference(shape, a, b)))
        free = at.end + 64
    return layers


def test_one_start_runs_a_list_and_writes_nothing_past_the_outputs(small):
    layers = load_layers(small, range(24))
    measured = small.run_descriptors(0, len(layers), expected_cycles=10**6)
    for shape, at, expected in layers:
        written = small.device.read_memory(at.c, at.end - at.c + 64)
        assert np.array_equal(lowering.output_tensor(shape, written[:-64]), expected), shape
        assert (written[-64:] == 0xEE).all(), shape
    assert measured.counts["dram"]["c"]["updates"] == sum(expected.size for _, _, expected in layers)


def test_an_empty_list_ends_at_once_and_the_interrupt_clears(small):
    assert small.run_descriptors(0, 0, expected_cycles=0).cycles == 1
    assert small.device.read_registers([Register.IDENTITY, Register.STATUS]) == [IDENTITY, 0]
    assert not small.device.wait_for_interrupt(20)


def test_the_interrupt_waits_for_its_enable(small):
    device = small.device
    device.write_registers(
        [(Register.INTERRUPT_ENABLE, 0), (Register.DESCRIPTOR_COUNT, 0), (Register.START, 1)]
    )
    assert not device.wait_for_interrupt(20)
    assert device.read_registers([Register.STATUS]) == [Status.DONE]
    device.write_registers([(Register.INTERRUPT_ENABLE, 1)])
    assert device.wait_for_interrupt(20)


@pytest.mark.parametrize(("tensor", "access"), [("a", "read"), ("c", "write")])
def test_a_bus_error_is_reported_and_the_next_job_runs(small, tensor, access):
    shape = Gemm(5, 6, 7)
    plan = to_plan(shape, small.hw, solve(shape, small.hw).mapping)
    at = lowering.place(plan, DESCRIPTOR_BYTES)._replace(**{tensor: MAX_MEMORY_BYTES})
    small.device.write_memory(0, np.frombuffer(lowering.descriptor(plan, at), np.uint8))
    with pytest.raises(CheckError, match=f"answered a {access}"):
        small.run_descriptors(0, 1, expected_cycles=1000)
    operands = random_operands(random.Random(1), shape)
    assert np.array_equal(run_solved(small, shape, operands)[0], reference(shape, *operands))
