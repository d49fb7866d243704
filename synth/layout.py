"""From Yosys' netlist to a routed ECP5: nextpnr packs it, `place` places it, and nextpnr routes it."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gridfold.synth.boards import Board, Resources
from gridfold.synth.pins import CHIP_TOP, platform_of
from gridfold.synth.replicate import replicate_registers
from gridfold.synth.tools import run_tool
from gridfold.workload.errors import InputError

log = logging.getLogger(__name__)

NETLIST, CONFIGURATION = f"{CHIP_TOP}.json", f"{CHIP_TOP}.config"
_PLACED, _TIMING, _LOG = "gridfold_placed.json", "gridfold_nextpnr.json", "gridfold_nextpnr.log"
_DEVICES = {"LFE5U-12F": "--12k", "LFE5U-45F": "--45k", "LFE5U-85F": "--85k", "LFE5UM5G-85F": "--um5g-85k"}
_CELLS = ("TRELLIS_COMB", "TRELLIS_FF", "MULT18X18D", "DP16KD")
# A bolder estimate of the way still to go makes each search quicker.
_ROUTER = {"router": "router2", "router2/estimateWeight": "1.7"}
_FOR_TIMING = "router/tmg_ripup"
_ROUND = re.compile(r"iter=(\d+) wires=\d+ overused=(\d+) overuse=\d+(?: tmgfail=(\d+))?")
# The router never gives up by itself. After so many rounds, it is stopped if it has this many faults left.
_PATIENCE = {30: 3000, 100: 300, 400: 1}


class Unroutable(InputError):
    def __init__(self, rounds: int, overused: int, late: int) -> None:
        super().__init__(
            f"the design is too crowded to route: {overused:,} wires are overused after {rounds} rounds. "
            "Try another --seed, a smaller --memory-kib or a smaller build"
        )
        self.is_late = late > 0


class CriticalPath(NamedTuple):
    start: str
    end: str
    logic_ns: float
    routing_ns: float


def lay_out(board: Board, folder: Path, mhz: float, seed: int) -> tuple[Resources, float, CriticalPath]:
    """Makes the `CONFIGURATION` from the `NETLIST`. Gives the resources, Fmax and critical path as routed."""
    from gridfold.synth.place.placer import place

    platform = platform_of(board)
    package = platform.package.replace("BG", "CABGA")
    chip = [_DEVICES[platform.device], "--package", package, "--speed", platform.speed]
    common = [*chip, "--lpf", f"{CHIP_TOP}.lpf", "--log", _LOG, "--timing-allow-fail"]
    log.info(f"Placing for {mhz:g} MHz")
    with _edited(folder / NETLIST, CHIP_TOP) as module:
        replicate_registers(module)
    run_tool("nextpnr-ecp5", [*common, "--json", NETLIST, "--pack-only", "--write", _PLACED], folder)
    with _edited(folder / _PLACED, "top") as module:
        estimate = place(module, platform.device, mhz, seed)
        # nextpnr would drop a port with no bits, and then miss it on a multiplier.
        for cell in module["cells"].values():
            cell["connections"] = {port: bits or ["x"] for port, bits in cell["connections"].items()}
        # The file's settings overrule the command line's, and it has lost the PLL's frequency.
        module["settings"] |= _ROUTER | {
            "target_freq": f"{mhz * 1e6:f}",
            _FOR_TIMING: str(int(estimate > mhz)),
        }
    log.info(f"Routing; the placement allows about {estimate:.0f} MHz (see {folder / _LOG})")

    def route() -> None:
        results = ["--textcfg", CONFIGURATION, "--report", _TIMING]
        run_tool("nextpnr-ecp5", [*common, "--json", _PLACED, "--no-pack", *results], folder, watch_router)

    try:
        route()
    except Unroutable as stopped:
        if not stopped.is_late:
            raise
        log.info("The clock is out of reach: routing again without it")
        with _edited(folder / _PLACED, "top") as module:
            module["settings"][_FOR_TIMING] = "0"
        route()
    return read_timing(json.loads((folder / _TIMING).read_text()))


def watch_router(line: str) -> None:
    if found := _ROUND.search(line):
        rounds, overused, late = map(int, found.groups("0"))
        if any(rounds >= after and overused + late >= most for after, most in _PATIENCE.items()):
            raise Unroutable(rounds, overused, late)


@contextmanager
def _edited(path: Path, name: str) -> Iterator[dict[str, Any]]:
    design = json.loads(path.read_text())
    yield design["modules"][name]
    path.write_text(json.dumps(design))


def read_timing(report: dict[str, Any]) -> tuple[Resources, float, CriticalPath]:
    """The resources, Fmax and critical path in nextpnr's report of a design with one clock."""
    ((clock, fmax),) = report["fmax"].items()
    (steps,) = (
        each["path"] for each in report["critical_paths"] if each["from"] == each["to"] == f"posedge {clock}"
    )
    routing = sum(step["delay"] for step in steps if step["type"] == "routing")
    logic = sum(step["delay"] for step in steps) - routing
    path = CriticalPath(steps[0]["to"]["cell"], steps[-1]["to"]["cell"], round(logic, 2), round(routing, 2))
    used = Resources(*(report["utilization"][cell]["used"] for cell in _CELLS))
    return used, int(fmax["achieved"] * 100) / 100, path
