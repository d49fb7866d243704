"""The cocotb test that runs inside the protocol bench: it takes cases from the host, and gives verdicts."""

import warnings
from multiprocessing.connection import Connection
from random import Random
from typing import Any

import cocotb

from gridfold.tb.protocol import CONNECTION_ARGUMENT
from gridfold.tb.verify.bins import bins_hit
from gridfold.tb.verify.cases import Case
from gridfold.tb.verify.faults import run_with_fault
from gridfold.tb.verify.job import Model
from gridfold.tb.verify.registers import test_registers
from gridfold.tb.verify.rig import Rig
from gridfold.tb.verify.site import test_site
from gridfold.tb.verify.trial import Trial
from gridfold.workload.errors import GridfoldError


async def _run(rig: Rig, model: Model, case: Case) -> set[str]:
    layers = []
    if case.layers:
        trial = Trial(rig, model, case)
        await (run_with_fault(trial, case.fault) if case.fault else trial.run())
        layers = trial.job.layers
    else:
        await rig.begin(case.seed, case.noise, model.hw.memory_latency)
        rng = Random(case.seed)
        await (test_site(rig, model, rng) if case.site else test_registers(rig, model.hw, rng))
    rig.require_rules()
    return bins_hit(case, layers, int(rig.bench.rules.seen.value))


@cocotb.test()
async def serve(bench: Any) -> None:
    """The reply is the bins that the case hit, or its error. Only a failure is followed by a reset."""
    warnings.simplefilter("ignore", DeprecationWarning)  # cocotbext-axi also serves cocotb 1.
    host, rig = Connection(int(cocotb.plusargs[CONNECTION_ARGUMENT])), Rig(bench)
    await rig.sleep(1)
    rig.bench.resets.value = 0
    await rig.sleep(1)
    await rig.reset()
    model = host.recv()
    while case := host.recv():
        try:
            host.send(await _run(rig, model, case))
        except GridfoldError as error:
            host.send(error)
            await rig.reset()
