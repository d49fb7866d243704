"""A mapping as loops over the box of m × n × k MACs."""

from typing import Any

from gridfold.arch.hardware import Hardware
from gridfold.arch.modelled import Modelled
from gridfold.arch.shell import DEPTHWISE
from gridfold.mapping.modelled.axes import axes_of
from gridfold.mapping.nest import Mapping
from gridfold.workload.shapes import Gemm, Shape


def box(shape: Shape, hw: Hardware, mapping: Mapping) -> dict[str, Any]:
    """Loops come outermost first, each with the side of the box that it walks and its step along that.

    A convolution's short tiles end each of its seven axes, so its `sides` are those of whole tiles.
    """
    axes = axes_of(shape)
    sizes = dict.fromkeys("mnkg", 1)
    for axis, size in axes.sizes.items():
        sizes[axes.classes[axis]] *= size
    if isinstance(hw, Modelled):
        classes = axes.classes
        levels = [(level.name, mapping.temporal(level.name)) for level in hw.level]
        levels.insert(hw.shared_levels, ("spatial", list(mapping.spatial.items())))
    else:
        classes = {side: side for side in sizes}
        if mapping.flow in DEPTHWISE:
            sizes |= {"n": sizes["g"], "g": 1}
        levels = [
            ("dram", [("g", sizes["g"]), *mapping.temporal("dram")]),
            *((level, mapping.temporal(level)) for level in ("sram", "rf")),
            ("spatial", list(mapping.spatial.items())),
        ]
    loops, reach = [], dict.fromkeys(sizes, 1)
    for level, nest in reversed(levels):
        for axis, trips in reversed(nest):
            side = classes[axis]
            if trips > 1:
                loops.insert(
                    0, {"level": level, "axis": axis, "side": side, "trips": trips, "step": reach[side]}
                )
                reach[side] *= trips
    return {"sizes": sizes, "sides": sizes if isinstance(shape, Gemm) else reach, "loops": loops}
