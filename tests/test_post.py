"""Zero points, strided tensors, the depthwise dataflow and the post-ops, on the generated Verilog."""

import random

import numpy as np
import pytest
from test_hardware import MAVEC, SUITES, SYSTOLIC

from gridfold.arch.hardware import load_hardware
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.generated.plan import flows_for
from gridfold.mapping.solve import evaluate
from gridfold.runtime.driver import Driver, Listed
from gridfold.tb.simulator import Simulator
from gridfold.tb.verify.job import Job, Planned
from gridfold.tb.verify.mappings import random_mapping
from gridfold.tb.verify.shapes import random_fused_shape

BUILDS = [*SYSTOLIC, *SUITES["floats"][0], *MAVEC]
CASES = 30


def run_case(device, build, seed):
    """The measured and the predicted cost, once the whole memory has been checked."""
    rng = random.Random(seed)
    hw = build.running(rng.choice(build.held_formats).name)
    while not flows_for(shape := random_fused_shape(rng), hw):
        pass
    mapping = random_mapping(rng, shape, hw)
    predicted = evaluate(shape, hw, mapping)
    job = Job(rng, [Planned(rng, shape, to_plan(shape, hw, mapping), extreme=False, zero_points=True)])
    before, case = job.image(0), f"seed {seed}: {hw.dtype} {shape!r}, {mapping}"

    device.write_memory(0, before)
    (measured,) = Driver(device, hw).run_list(job.list_address, [Listed(hw, shape, predicted.cycles)])
    job.check(before, device.read_memory(0, before.size), ended=1, begun=1)
    assert (measured.counts, measured.bus_beats) == (predicted.counts, predicted.bus_beats), case
    assert shape.setting.post or measured.cycles == predicted.cycles, case
    return measured, predicted


@pytest.mark.parametrize("index", range(len(BUILDS)))
def test_random_fused_layers_match_numpy_and_the_prediction(index):
    build = load_hardware(*BUILDS[index])
    with Simulator(build) as device:
        costs = [run_case(device, build, seed) for seed in range(index * CASES, (index + 1) * CASES)]
    # The model places the post-ops' reads only roughly, which tells in blocks of a few pixels.
    errors = [
        max(abs(measured.cycles - predicted.cycles) - 50, 0) / measured.cycles
        for measured, predicted in costs
    ]
    assert np.mean(errors) < 0.02
