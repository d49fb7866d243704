"""An explanation as text for people."""

import textwrap
from typing import Any

from gridfold.diagnosis import CAUSE_LABELS, LABELS
from gridfold.explanation import Explanation
from gridfold.listing import energy_table
from gridfold.mapping.slots import CLASSES
from gridfold.suggestions import LEAST_GAIN
from gridfold.table import short_name
from gridfold.text import aligned, printable

WIDTH = 100
_PREFIXES = {-12: "p", -9: "n", -6: "u", -3: "m", 0: "", 3: "k", 6: "M", 9: "G", 12: "T", 15: "P"}


def print_explanation(explanation: Explanation) -> None:
    result, fields = explanation.result, explanation.to_json()
    total = fields["total"]
    hw, cycles = result.hw, result.predicted.cycles
    gains, no_gains = suggestion_rows(fields)
    paragraphs = [
        [f"{result.workload} on {hw.name}: {cycles:,} cycles of {hw.pes:,} PEs, predicted"],
        _slot_table(total),
        textwrap.wrap(f"Bottleneck: {LABELS[total['bottleneck']]}. {total['diagnosis']}", WIDTH),
        _layer_table(fields["layers"], cycles),
        energy_table(result.predicted),
        _operating_lines(explanation.operating_point),
        aligned(gains, left=["Solved again with", "Options"]) if gains else [],
        textwrap.wrap(no_gains, WIDTH),
        [f"Note: {note}" for note in notes_of(fields)],
    ]
    print(printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines)))


def notes_of(fields: dict[str, Any]) -> list[str]:
    """A result's notes, and one on the host's work."""
    host = fields["total"].get("host", {})
    if not host.get("nodes"):
        return fields["notes"]
    work = f"{host['nodes']:,} nodes, with {host['bytes']:,} bytes and {host['macs']:,} MACs"
    return [*fields["notes"], f"The host's work is in no time or energy here: {work}."]


def _slot_table(total: dict[str, Any]) -> list[str]:
    everything, rows = sum(total["slots"].values()), []
    for name, causes in CLASSES.items():
        parts = [
            (f"  {CAUSE_LABELS[c]}", total["causes"][c])
            for c in causes
            if c != name and total["causes"].get(c)
        ]
        for label, slots in [(LABELS[name], total["slots"][name]), *parts]:
            rows.append({"Slots": label, "Count": f"{slots:,}", "Share": f"{slots / everything:.1%}"})
    return aligned(rows, left=["Slots"])


def _layer_table(layers: list[dict[str, Any]], all_cycles: int) -> list[str]:
    headings = {"useful": "Useful", "edge": "Edge", "fill_drain": "Fill", "memory": "Memory"}
    rows = []
    for layer in filter(lambda layer: "slots" in layer, layers):
        cycles, everything = layer["predicted"]["cycles"], sum(layer["slots"].values())
        rows.append(
            {
                "Layer": short_name(layer["name"]) + (f" x{layer['count']}" if layer["count"] > 1 else ""),
                "Cycles": f"{cycles:,}",
                "Time": f"{layer['count'] * cycles / all_cycles:.1%}",
                **{headings[name]: f"{slots / everything:.1%}" for name, slots in layer["slots"].items()},
                "Bottleneck": LABELS[layer["bottleneck"]],
            }
        )
    return aligned(rows, left=["Layer", "Bottleneck"]) if len(rows) > 1 else []


def scaled(value: float, unit: str) -> str:
    power = max((power for power in _PREFIXES if value >= 10.0**power), default=0)
    return f"{value / 10.0**power:,.4g} {_PREFIXES[power]}{unit}"


def operating_figures(point: dict[str, float]) -> dict[str, tuple[str, str]]:
    """Each figure, and a remark on it."""
    return {
        "Time": (
            scaled(point["time_s"], "s"),
            f"{point['runs_per_s']:,.{0 if point['runs_per_s'] >= 100 else 3}f} runs a second",
        ),
        "Energy": (scaled(point["energy_j"], "J"), "without leakage"),
        "Power": (scaled(point["power_w"], "W"), f"{scaled(point['off_chip_power_w'], 'W')} of it off chip"),
        "Throughput": (scaled(point["ops_per_s"], "op/s"), "two operations a MAC"),
    }


def _operating_lines(point: dict[str, float]) -> list[str]:
    lines = [f"  {name:<12}{value} ({remark})" for name, (value, remark) in operating_figures(point).items()]
    return [f"At {point['clock_mhz']:g} MHz and {point['voltage']:g} V:", *lines]


def suggestion_rows(fields: dict[str, Any]) -> tuple[list[dict[str, str]], str]:
    """A table of the changes that gain, and a sentence on the rest. `fields` is an explanation's JSON."""
    suggestions = fields.get("suggestions", [])
    gaining = [each for each in suggestions if max(each["speedup"], each["energy_gain"]) >= LEAST_GAIN]
    rows = [
        {
            "Solved again with": each["change"],
            "Speedup": f"{each['speedup']:.2f}x",
            "Energy": f"{1 / each['energy_gain'] - 1:+.1%}",
            "Area": f"{each['area_mm2'] / fields['area_mm2'] - 1:+.0%}",
            "Util": f"{each['utilization']:.1%}",
            "Options": each["options"],
        }
        for each in gaining
    ]
    rest = "; ".join(
        each["change"][0].lower() + each["change"][1:] for each in suggestions if each not in gaining
    )
    return rows, rest and f"These gain under {LEAST_GAIN - 1:.0%}: {rest}."
