"""The generated Verilog against numpy and against the model."""

import random

import numpy as np
import pytest

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.arch.formats import FORMATS
from gridfold.arch.hardware import load_hardware
from gridfold.arch.registers import IDENTITY, Register, Status
from gridfold.arch.shell import STACKED
from gridfold.checks import output_fault
from gridfold.golden.ordered import float64_misses, ordered_sums
from gridfold.golden.reference import reference
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.generated.order import summation_order
from gridfold.mapping.generated.plan import flows_for
from gridfold.mapping.solve import evaluate, solve
from gridfold.runtime import lowering
from gridfold.runtime.device import MAX_MEMORY_BYTES
from gridfold.runtime.driver import Driver, Listed
from gridfold.tb.simulator import Simulator
from gridfold.tb.verify.mappings import random_mapping
from gridfold.tb.verify.shapes import FAMILIES, random_shape
from gridfold.tb.verify.values import random_operands
from gridfold.workload.errors import CheckError
from gridfold.workload.shapes import Gemm

SMALL = {"scratchpad_kib": 2, "accumulator_kib": 1}
ROOMIER = {"scratchpad_kib": 4, "accumulator_kib": 1}
EVERY_FORMAT = {"formats": list(FORMATS), "dtype": "int8"}
SYSTOLIC = [
    ("systolic-4x4", SMALL),
    ("systolic-1x1", {**SMALL, "bus_bits": 32, "memory_latency": 1}),
    ("systolic-7x3", {"scratchpad_kib": 3, "accumulator_kib": 3, "bus_bits": 256, "memory_latency": 100}),
    ("systolic-3x18", {"scratchpad_kib": 5, "accumulator_kib": 2, "bus_bits": 64, "dataflows": ["ws", "is"]}),
    ("systolic-2x5", {**SMALL, "dataflows": ["os"], "memory_latency": 7}),
    ("systolic-16x16", {}),
]
MAVEC = [
    ("mavec-4x4", {**ROOMIER, **EVERY_FORMAT, "bus_bits": 64}),
    ("mavec-4x20", {**SMALL, "dtype": "int8", "bus_bits": 128, "memory_latency": 3}),
    ("mavec-20x8", {**ROOMIER, "bus_bits": 256}),
]
# Each kind of hardware meets the same layers, in a share for each of its builds.
CASES = 360
SUITES = {
    "systolic": (SYSTOLIC, None),
    "floats": (
        [("systolic-5x3", {**ROOMIER, **EVERY_FORMAT}), ("systolic-2x2", {**ROOMIER, "dtype": "bf16"})],
        None,
    ),
    "packed": (MAVEC, ["packed"]),
    "reserved": (MAVEC, ["reserved"]),
}
SHARES = [(suite, index) for suite, (builds, _) in SUITES.items() for index in range(len(builds))]


def expected_output(shape, hw, mapping, a, b):
    if hw.format.is_float:
        return ordered_sums(shape, a, b, summation_order(to_plan(shape, hw, mapping)))
    return reference(shape, a, b)


@pytest.fixture(scope="module")
def small():
    hw = load_hardware("systolic-4x4", SMALL)
    with Simulator(hw) as device:
        yield Driver(device, hw)


def check_case(device, build, rng, shape, flows):
    hw = build.running(rng.choice(build.held_formats).name)
    mapping, operands = random_mapping(rng, shape, hw, flows), random_operands(rng, shape, hw.dtype)
    predicted = evaluate(shape, hw, mapping)
    output, measured = Driver(device, hw).run(shape, mapping, *operands, expected_cycles=predicted.cycles)
    case = f"{hw.dtype} {shape}, {mapping}"
    assert not output_fault("output", output, expected_output(shape, hw, mapping, *operands)), case
    assert not (hw.format.is_float and float64_misses(shape, *operands, output).any()), case
    for figure in ("counts", "bus_beats", "cycles", "compute_cycles"):
        assert getattr(measured, figure) == getattr(predicted, figure), case
    assert sum(measured.stalls.values()) < measured.cycles, case

    # Padding is zero too, so whatever is not a product of two nonzero operands was gated.
    live = reference(shape, *((operand != 0).astype(np.int8) for operand in operands)).sum()
    halo_macs = to_plan(shape, hw, mapping).macs - shape.macs
    assert 0 <= measured.gated_macs - (shape.macs - live) <= halo_macs, case
    saved_pj = measured.gated_macs * hw.format.multiply_pj
    assert measured.energy_pj == pytest.approx(predicted.energy_pj - saved_pj, rel=1e-9), case


@pytest.mark.parametrize(("suite", "index"), SHARES)
def test_random_cases_match_numpy_and_the_prediction(suite, index):
    builds, flows = SUITES[suite]
    build = load_hardware(*builds[index])
    with Simulator(build) as device:
        for seed in range(index, CASES, len(builds)):
            rng = random.Random(seed)
            check_case(device, build, rng, random_shape(rng, max_macs=40_000), flows)


@pytest.mark.parametrize("index", range(len(MAVEC)))
def test_mavecs_other_feeds_match_numpy_and_the_prediction(index):
    build, rng = load_hardware(*MAVEC[index]), random.Random(index)
    with Simulator(build) as device:
        for _ in range(25):
            check_case(device, build, rng, random_shape(rng, max_macs=10_000), ["direct"])
            check_case(device, build, rng, FAMILIES["depthwise"](rng, build, 10_000), ["dw"])
            shape = FAMILIES["few_filters"](rng, build, 20_000)
            if stacked := [flow for flow in flows_for(shape, build) if flow in STACKED]:
                check_case(device, build, rng, shape, stacked[-1:])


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


@pytest.mark.parametrize("build", [SYSTOLIC[0], SUITES["floats"][0][0], MAVEC[0]], ids=lambda build: build[0])
def test_one_start_runs_a_list_and_writes_nothing_past_the_outputs(build):
    """The layers differ in dataflow or layout, and in format."""
    built, layers, predicted, count = load_hardware(*build), [], [], 24
    with Simulator(built) as device:
        free = count * DESCRIPTOR_BYTES
        for index in range(count):
            rng = random.Random(index)
            shape, hw = random_shape(rng, max_macs=5_000), built.running(rng.choice(built.held_formats).name)
            mapping, (a, b) = random_mapping(rng, shape, hw), random_operands(rng, shape, hw.dtype)
            plan = to_plan(shape, hw, mapping)
            at, end = lowering.place(plan, free)
            device.write_memory(
                index * DESCRIPTOR_BYTES, np.frombuffer(lowering.descriptor(plan, at), np.uint8)
            )
            device.write_memory(at.a, lowering.input_bytes(shape, a))
            device.write_memory(at.b, lowering.weight_bytes(shape, plan, b))
            device.write_memory(end, np.full(64, 0xEE, np.uint8))
            layers.append((shape, hw, at.c, end, expected_output(shape, hw, mapping, a, b)))
            predicted.append(evaluate(shape, hw, mapping))
            free = end + 64
        costs = Driver(device, built).run_list(0, [Listed(hw, shape, 10**5) for shape, hw, *_ in layers])
        for shape, hw, start, end, expected in layers:
            written = device.read_memory(start, end - start + 64)
            assert not output_fault("output", lowering.output_tensor(shape, hw, written[:-64]), expected), (
                shape
            )
            assert (written[-64:] == 0xEE).all(), shape

        # A list that the host never looks into counts just the same.
        watched = Driver(device, built).counters()
        device.write_registers([(Register.INTERRUPT_ENABLE, Status.DONE), (Register.START, 1)])
        assert device.wait_for_interrupt(10**6)
        assert Driver(device, built).counters() == watched
    assert [(cost.cycles, cost.counts) for cost in costs] == [
        (cost.cycles, cost.counts) for cost in predicted
    ]


def test_an_empty_list_ends_at_once_and_the_interrupt_clears(small):
    small.device.write_registers(
        [(Register.INTERRUPT_ENABLE, Status.DONE), (Register.DESCRIPTOR_COUNT, 0), (Register.START, 1)]
    )
    assert small.device.wait_for_interrupt(20)
    assert small.counters()["cycles"] == 1
    small.device.write_registers([(Register.STATUS, Status.DONE)])
    assert small.device.read_registers([Register.IDENTITY, Register.STATUS]) == [IDENTITY, 0]
    assert not small.device.wait_for_interrupt(20)


def test_the_interrupt_waits_for_its_enable(small):
    device = small.device
    device.write_registers(
        [(Register.INTERRUPT_ENABLE, 0), (Register.DESCRIPTOR_COUNT, 0), (Register.START, 1)]
    )
    assert not device.wait_for_interrupt(20)
    assert device.read_registers([Register.STATUS]) == [Status.DONE]
    device.write_registers([(Register.INTERRUPT_ENABLE, Status.DONE)])
    assert device.wait_for_interrupt(20)


@pytest.mark.parametrize(("tensor", "access"), [("a", "read"), ("c", "write")])
def test_a_bus_error_is_reported_and_the_next_job_runs(small, tensor, access):
    shape = Gemm(5, 6, 7)
    plan = to_plan(shape, small.hw, solve(shape, small.hw).mapping)
    at = lowering.place(plan, DESCRIPTOR_BYTES)[0]._replace(**{tensor: MAX_MEMORY_BYTES})
    small.device.write_memory(0, np.frombuffer(lowering.descriptor(plan, at), np.uint8))
    with pytest.raises(CheckError, match=f"answered a {access}"):
        small.run_list(0, [Listed(small.hw, shape, 1000)])
    operands = random_operands(random.Random(1), shape)
    assert np.array_equal(run_solved(small, shape, operands)[0], reference(shape, *operands))
