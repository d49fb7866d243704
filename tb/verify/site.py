"""The test of the bench's lone SiteO, which runs no layer."""

from random import Random

from gridfold.arch.mavec import Mavec
from gridfold.tb.verify.job import Model
from gridfold.tb.verify.rig import Rig
from gridfold.tb.verify.site_scenes import INPUTS, OUTPUTS, Ports, Scenes
from gridfold.workload.errors import CheckError, InputError

_RESET_CYCLES = 16


async def test_site(rig: Rig, model: Model, rng: Random) -> None:
    if not isinstance(model.hw, Mavec):
        raise InputError(f"{model.hw.name} has no SiteO to test")
    if not model.exact_cycles:  # The scenes are written cycle by cycle.
        return
    site = rig.bench.lone
    for each in {each.is_float: each for each in model.hw.held_formats}.values():
        scenes = Scenes(model.hw.running(each.name), rng)
        for scene in scenes.every(exact_products=model.products is None):
            site.plays.value, site.resets.value, site.takes_floats.value = 1, 1, each.is_float
            await rig.sleep(_RESET_CYCLES)
            site.resets.value = 0
            seen: Ports = {}
            for cycle in scenes.cycles(scene):
                for link in INPUTS:
                    site[f"next_{link}"].value = scene.inputs.get(cycle, {}).get(link, 0)
                await rig.bench.half.rising_edge
                seen[cycle] = {port: int(site[port].value) for port in (*OUTPUTS, "fault")}
            site.plays.value = 0
            if mismatch := scenes.mismatch(scene, seen):
                raise CheckError(f"wrong message: for {scene.name} in {each.name}, {mismatch}")
