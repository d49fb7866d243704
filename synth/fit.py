"""Whether a build fits a board, and the largest that does. An estimate refuses the hopeless at once."""

from itertools import product
from math import ceil
from typing import Any

from gridfold.arch.generated import Generated
from gridfold.arch.hardware import generated, load_hardware
from gridfold.arch.post import PARAMETER_BYTES
from gridfold.synth.boards import Board, Resources
from gridfold.synth.netlist import WIDEST_LUT_QUEUE
from gridfold.workload.errors import InputError

LEAST_MEMORY_KIB, USUAL_MEMORY_KIB = 8, 128
# Fuller than this, the router does not finish.
USABLE_LOGIC = 0.92
# With more of the RAMs in use, a wide word's lie too far apart.
_ROOMY_RAMS = 0.9
# A build is refused without synthesis only if its estimate is this many times too large.
DOUBT = 1.15
# The room that a suggested build leaves beyond its estimate.
_MARGIN = 1.05
_BLOCK_SHAPES = ((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36))
# Yosys gives a block RAM the price of this many LUT RAMs of 16 by 4 bits.
_LUT_RAMS_A_BLOCK = 32
_MULTIPLIERS = {"pe": (1, 4), "post_lane": (6, 4)}
# LUTs for each of `_logic_terms`: rough shares of Yosys' counts for a whole board of each fabric.
_LUTS = {
    "shell": 15800,
    "bank_bytes": 30,
    "bus_bytes": 330,
    "sum_lanes": 330,
    "integer_pes": 80,
    "output_stationary_pes": 85,
    "routers": 650,
    "float_units": 560,
    "integer_post_lanes": 950,
}
# What is tried beside a smaller array: the buffers as they are, and then leaner and leaner ones.
_LEANER: tuple[dict[str, Any], ...] = (
    {},
    {"bus_bits": 64, "post_lanes": 2, "scratchpad_kib": 64, "scratchpad_banks": 4, "accumulator_kib": 16},
    {"bus_bits": 32, "post_lanes": 1, "scratchpad_kib": 16, "scratchpad_banks": 4, "accumulator_kib": 4},
)
_LONGEST_SIDE = 32


def estimate(hw: Generated, memory_kib: int) -> Resources:
    """Of a whole ECP5 board. DSPs and block RAMs are counted, LUTs are fitted, and flip-flops left out."""
    kinds = {each.is_float for each in hw.held_formats}
    dsps = sum(
        hw.pes * _MULTIPLIERS["pe"][kind] + hw.post_width * _MULTIPLIERS["post_lane"][kind] for kind in kinds
    )
    parameter_rams = max(hw.post_width, hw.bus_bytes // PARAMETER_BYTES)
    beat_queues = (hw.bus_bits + 1, hw.bus_bits + hw.bus_bytes + 1)
    blocks = (
        2 * hw.banks * _blocks(hw.bank_bytes // (2 * hw.word_bytes), 8 * hw.word_bytes)
        + 2 * hw.accumulator_lanes * _blocks(hw.accumulator_half_rows, 32)
        + parameter_rams * _blocks(hw.post_filters // parameter_rams, 32 if kinds == {True} else 62)
        + max(memory_kib // 2, hw.bus_bytes // 4)
        + sum(ceil(bits / _BLOCK_SHAPES[-1][1]) for bits in beat_queues if bits > WIDEST_LUT_QUEUE)
        + 1  # The bridge's frame.
    )
    return Resources(sum(_LUTS[term] * count for term, count in _logic_terms(hw).items()), 0, dsps, blocks)


def _logic_terms(hw: Generated) -> dict[str, int]:
    has_integers = not hw.held_formats[0].is_float
    return {
        "shell": 1,
        "bank_bytes": hw.word_bytes * (hw.banks + 2),
        "bus_bytes": hw.bus_bytes,
        "sum_lanes": hw.accumulator_lanes,
        "integer_pes": hw.pes * has_integers,
        "output_stationary_pes": hw.pes * ("os" in hw.flows),
        "routers": hw.pes * (hw.fabric == "mavec"),
        "float_units": (2 * hw.pes + hw.sum_adders + 4 * hw.post_width) * hw.has_floats,
        "integer_post_lanes": hw.post_width * has_integers,
    }


def _blocks(rows: int, bits: int) -> int:
    blocks = min(ceil(rows / deep) * ceil(bits / wide) for deep, wide in _BLOCK_SHAPES)
    return blocks if ceil(rows / 16) * ceil(bits / 4) >= _LUT_RAMS_A_BLOCK * blocks else 0


def memory_kib(hw: Generated, board: Board) -> int:
    """The most that the accelerator leaves room for, up to `USUAL_MEMORY_KIB`."""
    kib = USUAL_MEMORY_KIB
    while kib > LEAST_MEMORY_KIB and estimate(hw, kib).brams > _ROOMY_RAMS * board.capacity.brams:
        kib //= 2
    return kib


def check(hw: Generated, board: Board, memory: int, counted: Resources | None = None) -> None:
    """Raises InputError if the build does not fit: by Yosys' `counted` resources, or else by the estimate."""
    guess, held = estimate(hw, memory), board.capacity
    usable = held._replace(luts=int(USABLE_LOGIC * held.luts), ffs=int(USABLE_LOGIC * held.ffs))
    if counted:
        excess = counted.excess(usable)
    else:
        excess = guess._replace(luts=0 if guess.luts / DOUBT <= usable.luts else guess.luts).excess(usable)
    if not excess:
        return
    shortfall = max(counted.luts, counted.ffs) / guess.luts if counted else 1
    usable = usable._replace(luts=int(usable.luts / (max(shortfall, 1) * _MARGIN)))
    needs = f"it needs {'' if counted else 'about '}{', '.join(excess)} usable"
    raise InputError(
        f"{hw.name} does not fit the {board.name}: {needs}. {_advice(hw, board, memory, usable)}"
    )


def _advice(hw: Generated, board: Board, memory: int, usable: Resources) -> str:
    if not estimate(hw, memory_kib(hw, board)).excess(usable):
        return f"It fits with --memory-kib {memory_kib(hw, board)}"
    best: tuple[tuple[int, int], Generated, dict[str, Any]] | None = None
    sides = (range(1, min(side, _LONGEST_SIDE) + 1) for side in (hw.rows, hw.cols))
    flows: list[Any] = [{}, {"dataflows": ["ws", "dw"]}] if hw.fabric == "systolic" else [{}]
    for (rows, cols), fewer, lean in product(product(*sides), flows, _LEANER):
        rank = (rows * cols, -abs(rows - cols))
        if best and rank <= best[0]:
            continue
        keys = {"rows": rows, "cols": cols} | lean | fewer
        try:
            smaller = generated(load_hardware(hw, keys))
        except InputError:
            continue
        if not estimate(smaller, memory_kib(smaller, board)).excess(usable):
            best = rank, smaller, keys
    if not best:
        return f"No {hw.fabric} array in these formats fits it"
    _, smaller, keys = best
    changed = {key: value for key, value in keys.items() if value != getattr(hw, key)}
    flags = (
        f"--set {key}={','.join(value) if isinstance(value, list) else value}"
        for key, value in changed.items()
    )
    return f"The largest that fits is {smaller.name}, with {' '.join(flags)}"
