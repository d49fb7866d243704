"""What the page of a result shows, beyond the result's JSON."""

from typing import Any

from gridfold.arch.hardware import Hardware, generated
from gridfold.arch.modelled import Modelled
from gridfold.diagnosis import CAUSE_LABELS, LABELS, diagnosed
from gridfold.explanation import Explanation
from gridfold.explanation_text import notes_of, operating_figures, suggestion_rows
from gridfold.listing import loop_nest
from gridfold.mapping.slots import CLASSES
from gridfold.report.box import box
from gridfold.report.signals import signal_format, signals
from gridfold.report.timelines import measured_timeline, predicted_timeline
from gridfold.result import Result
from gridfold.text import printable

# To bound the page's size, only the layers that take longest get these.
MOST_TIMELINES = 100
MOST_WINDOWS = 4
# Blocks that a predicted timeline follows: in a layer, and in all layers.
MOST_STEPS, MOST_STEPS_IN_ALL = 20_000, 100_000


def result_page(subject: Result | Explanation) -> dict[str, Any]:
    """The template's variables. Its scripts get `data`."""
    result, fields = (
        (subject, diagnosed(subject)) if isinstance(subject, Result) else (subject.result, subject.to_json())
    )
    hw, point = result.hw, fields.get("operating_point")
    layers = [layer for layer in fields["layers"] if layer["where"] == "accelerator"]
    for index, (row, layer) in enumerate(zip(result.layers, layers, strict=True)):
        shape, mapping = row.layer.shape, row.solution.mapping
        layer |= {
            "index": index,
            "name": printable(layer["name"]),
            "text": str(shape),
            "flow": mapping.flow,
            "listing": "\n".join(line.removeprefix("  ") for line in loop_nest(shape, hw, mapping)),
            "box": box(shape, hw, mapping),
            "dram_bytes": _dram_bytes(hw, layer.get("measured", layer["predicted"])),
        }
    longest = sorted(range(len(layers)), key=lambda at: -layers[at]["count"] * result.layers[at].cycles)
    windows = 0
    for index in [] if isinstance(hw, Modelled) else longest[:MOST_TIMELINES]:
        row, layer = result.layers[index], layers[index]
        build, mapping = generated(result.hardware_of(row)), row.solution.mapping
        if recording := row.measurement and row.measurement.recording:
            layer["timeline"] = measured_timeline(recording, build)
            if windows < MOST_WINDOWS and recording.window_shape[0]:
                layer["signals"], windows = signals(recording, mapping), windows + 1
        else:
            steps = min(MOST_STEPS, MOST_STEPS_IN_ALL // min(len(layers), MOST_TIMELINES))
            layer["timeline"] = predicted_timeline(row.layer.shape, build, mapping, steps)
    return {
        "result": fields,
        "point": point and point | {"figures": operating_figures(point)},
        "suggestions": suggestion_rows(fields),
        "notes": notes_of(fields),
        "macs": result.macs,
        "pes": hw.pes,
        "windows": windows,
        "labels": LABELS | CAUSE_LABELS,
        "classes": CLASSES,
        "data": {
            "layers": layers,
            "total": fields["total"],
            "first": next(iter(longest), None),
            "pes": hw.pes,
            "bytes_per_cycle": _bytes_per_cycle(hw),
            "modelled": isinstance(hw, Modelled),
            "most_timelines": MOST_TIMELINES,
            "format": None if isinstance(hw, Modelled) else signal_format(hw),
        },
    }


def _dram_bytes(hw: Hardware, cost: dict[str, Any]) -> float:
    if not isinstance(hw, Modelled):
        return sum(cost["bus_beats"].values()) * hw.bus_bytes
    level = hw.level[0]
    counts = cost["counts"][level.name]
    return sum(sum(count.values()) * hw.element_bits(level, tensor) for tensor, count in counts.items()) / 8


def _bytes_per_cycle(hw: Hardware) -> float | None:
    """To and from the outermost level together. None if that has no limit."""
    if not isinstance(hw, Modelled):
        return hw.bus_bytes
    level = hw.level[0]
    apart = level.read_bandwidth and level.write_bandwidth and level.read_bandwidth + level.write_bandwidth
    return min((words * level.word_bits / 8 for words in (level.bandwidth, apart) if words), default=None)
