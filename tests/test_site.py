"""One SiteO in Amaranth's own simulator, through the scenes that `verify` plays on its Verilog."""

from random import Random

import pytest
from amaranth.sim import Simulator

from gridfold.arch.mavec import Mavec
from gridfold.rtl.mavec.site import SiteO
from gridfold.tb.verify.site_scenes import INPUTS, OUTPUTS, Scenes


class Inline:
    """A library that places a module as Amaranth's own simulator can run it."""

    def place(self, m, name, module, **inputs):
        m.submodules[name] = module
        m.d.comb += [getattr(module, port).eq(value) for port, value in inputs.items()]
        return {port: getattr(module, port) for port in module.signature.members}


@pytest.mark.parametrize("dtype", ["int8", "fp32"])
def test_a_site_plays_every_scene(dtype):
    hw = Mavec(rows=4, cols=4, dtype=dtype)
    site, scenes, seen = SiteO(hw, Inline()), Scenes(hw, Random(0)), {}

    async def bench(ctx):
        ctx.set(site.is_float, hw.has_floats)
        for cycle in scenes.cycles(scene):
            for link in INPUTS:
                ctx.set(getattr(site, link), scene.inputs.get(cycle, {}).get(link, 0))
            seen[cycle] = {port: ctx.get(getattr(site, port)) for port in (*OUTPUTS, "fault")}
            await ctx.tick()

    simulator = Simulator(site)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    for scene in scenes.every():
        if seen:
            seen.clear()
            simulator.reset()
        simulator.run()
        assert scenes.mismatch(scene, seen) is None, scene.name
        silent = dict.fromkeys(seen, dict.fromkeys((*OUTPUTS, "fault"), 0))
        assert scenes.mismatch(scene, silent) or scene.leaving == {}, scene.name
