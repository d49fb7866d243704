"""An estimate of area at 45 nm, from a fit to the gates and the memory bits that Yosys counts."""

import math

from gridfold.arch import area_fit
from gridfold.arch.generated import Generated
from gridfold.arch.hardware import Hardware
from gridfold.arch.mavec import Mavec
from gridfold.arch.modelled import Modelled

# Assumed round figures: a NAND of four transistors takes 0.8 µm², and a RAM's bit 0.5 with its periphery.
TRANSISTOR_MM2 = 0.2e-6
RAM_BIT_MM2 = 0.5e-6


def area_mm2(hw: Hardware) -> float:
    """Model-only hardware has no Verilog. It is priced as int8 systolic PEs and its inner levels' bits."""
    if isinstance(hw, Modelled):
        bits = sum((level.words or 0) * level.word_bits * level.instances for level in hw.level[1:])
        return priced(area_fit.TRANSISTORS["systolic_pes"] * hw.pes, bits)
    transistors = weighted(area_fit.TRANSISTORS, logic_terms(hw))
    return priced(transistors, buffer_bits(hw) + weighted(area_fit.SMALL_RAM_BITS, small_ram_terms(hw)))


def area_note(hw: Hardware) -> str:
    if isinstance(hw, Modelled):
        return (
            "The area of model-only hardware is a rough guide: int8 PEs and inner levels' bits, at 45 nm. "
            "It has no Verilog, so the error is not known."
        )
    return (
        "Area is an estimate at 45 nm, fitted to Yosys' counts of gates and RAM bits. Its error against "
        f"them is {area_fit.MEAN_ERROR:.1%} on average and {area_fit.WORST_ERROR:.1%} at worst, "
        f"on the builds kept out of the fit ({area_fit.HELD_OUT})."
    )


def priced(transistors: float, ram_bits: float) -> float:
    return transistors * TRANSISTOR_MM2 + ram_bits * RAM_BIT_MM2


def weighted(weights: dict[str, float], terms: dict[str, float]) -> float:
    return sum(weight * terms.get(name, 0) for name, weight in weights.items())


def buffer_bits(hw: Generated) -> int:
    return 8 * hw.scratchpad_bytes + 32 * hw.accumulator_words


def logic_terms(hw: Generated) -> dict[str, float]:
    """What the logic grows with. The fit gives each term its transistors."""
    floats = "float_" * hw.has_floats
    return {
        "shell": 1,
        f"{hw.fabric}_{floats}pes": hw.pes,
        "output_stationary_pes": hw.pes * ("os" in hw.flows),
        "skew_bits": 0 if isinstance(hw, Mavec) else (hw.rows**2 + hw.cols**2) * hw.operand_bits,
        "mavec_columns": hw.cols * isinstance(hw, Mavec),
        "word_shifters": hw.word_bytes * math.log2(hw.word_bytes),
        "bus_bits": hw.bus_bits,
        f"{floats}sum_lanes": hw.sum_adders,
        "integer_post_lanes": hw.post_width * (not hw.held_formats[0].is_float),
        "float_post_lanes": hw.post_width * hw.has_floats,
    }


def small_ram_terms(hw: Generated) -> dict[str, float]:
    """The same for queues and delay lines."""
    return {
        "shell": 1,
        "reads_in_flight": hw.reads_in_flight,
        "bus_bits_in_flight": hw.bus_bits * hw.reads_in_flight,
        "integer_post_filters": hw.post_filters * (not hw.held_formats[0].is_float),
        "mavec_kib": hw.fabric_kib if isinstance(hw, Mavec) else 0,
    }
