"""A layer, model-only hardware and a mapping, as one input file for `timeloop-model`."""

from collections.abc import Iterable
from typing import Any

from gridfold.arch.modelled import Level, Modelled, TensorBits
from gridfold.mapping.modelled.axes import Axes, axes_of
from gridfold.mapping.modelled.tiling import Tiling
from gridfold.mapping.nest import TENSORS, Loop, Mapping, Tensor
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Shape

SIDES = ("H", "W")


def to_timeloop(shape: Shape, hw: Modelled, mapping: Mapping) -> str:
    axes = axes_of(shape)
    if not mapping.divides(shape):
        raise InputError("Timeloop takes only mappings whose tiles divide evenly")
    sections = _problem(axes), _architecture(hw), _energies(hw), _mapping(Tiling(axes, hw, mapping))
    return "".join(f"{line}\n" for section in sections for line in section)


def left_out(hw: Modelled) -> list[str]:
    """The keys of `hw` that affect a cost and have no place in the file."""
    return ["tensor_bits"] * (hw.tensor_bits != TensorBits()) + ["reduction_pj"] * (hw.reduction_pj > 0)


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _table(keys: dict[str, Any]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in keys.items() if value is not None) + "}"


def _name(level: Level) -> str:
    return level.name.upper()


def _problem(axes: Axes) -> list[str]:
    coefficients = {}
    for side, window in zip(SIDES, axes.windows, strict=False):
        coefficients |= {f"{side}stride": window.stride, f"{side}dilation": window.dilation}
    defaults = _list(_table({"name": name, "default": 1}) for name in coefficients)
    spaces = [
        {"name": t.upper(), "projection": _projection(axes, t), "read-write": t == "c" or None}
        for t in TENSORS
    ]
    return [
        "problem:",
        "  shape:",
        f"    name: {'conv' if axes.windows else 'gemm'}",
        f"    dimensions: {_list(axis.upper() for axis in axes.sizes)}",
        *[f"    coefficients: {defaults}"] * bool(coefficients),
        "    data-spaces:",
        *(f"    - {_table(space)}" for space in spaces),
        f"  instance: {_table({axis.upper(): size for axis, size in axes.sizes.items()} | coefficients)}",
    ]


def _projection(axes: Axes, tensor: Tensor) -> str:
    order = {"a": "mk", "b": "kn", "c": "mn"}[tensor] if not axes.windows else axes.sizes
    ranks = {axis: f"[[{axis.upper()}]]" for axis in order if axis not in axes.reusing(tensor)}
    for side, window in zip(SIDES, axes.windows * (tensor == "a"), strict=False):
        del ranks[window.kernel]
        kernel, output = window.kernel.upper(), window.output.upper()
        ranks[window.output] = f"[[{kernel}, {side}dilation], [{output}, {side}stride]]"
    return _list(ranks.values())


def _architecture(hw: Modelled) -> list[str]:
    def storage(level: Level, kind: str, mesh: int | None) -> str:
        attributes = {
            "entries": level.words,
            "word-bits": level.word_bits,
            "block-size": 1,
            "meshX": mesh,
            "shared_bandwidth": level.bandwidth,
            "read_bandwidth": level.read_bandwidth,
            "write_bandwidth": level.write_bandwidth,
        }
        return _table({"name": _name(level), "class": kind, "attributes": _table(attributes)})

    mac = _table({"datawidth": hw.level[-1].word_bits, "meshX": hw.pes})
    return [
        "architecture:",
        "  version: 0.3",
        "  subtree:",
        "  - name: system",
        "    local:",
        f"    - {storage(hw.level[0], 'DRAM', None)}",
        *(f"    - {storage(level, 'SRAM', None)}" for level in hw.level[1 : hw.shared_levels]),
        "    subtree:",
        f"    - name: PE[0..{hw.pes - 1}]",
        "      local:",
        *(f"      - {storage(level, 'regfile', hw.pes)}" for level in hw.level[hw.shared_levels :]),
        f"      - {_table({'name': 'MAC', 'class': 'intmac', 'attributes': mac})}",
    ]


def _energies(hw: Modelled) -> list[str]:
    def table(name: str, **actions: float) -> str:
        priced = _list(_table({"name": action, "energy": float(pj)}) for action, pj in actions.items())
        return f"  - {_table({'name': f'system.{name}', 'actions': priced})}"

    levels = [table(_name(level), read=level.read_pj, write=level.write_pj) for level in hw.level]
    return ["ERT:", "  version: 0.3", "  tables:", *levels, table("MAC", mac_random=hw.mac_pj)]


def _mapping(tiling: Tiling) -> list[str]:
    def directive(level: Level, kind: str, loops: list[Loop]) -> dict[str, object]:
        moving = [(axis, trips) for axis, trips in loops if trips > 1]
        if len(dict(moving)) < len(moving):
            raise InputError(f"Timeloop takes one loop an axis at each level, and {level.name} has more")
        factors = dict(reversed(moving))
        factors |= {axis: 1 for axis in tiling.axes.sizes if axis not in factors}
        return {
            "target": _name(level),
            "type": kind,
            "factors": " ".join(f"{axis.upper()}={trips}" for axis, trips in factors.items()),
            "permutation": "".join(factors).upper(),
        }

    hw = tiling.hw
    directives = [
        directive(level, "temporal", loops) for level, loops in zip(hw.level, tiling.loops, strict=True)
    ]
    directives.append(directive(hw.level[hw.shared_levels - 1], "spatial", list(tiling.split.items())))
    for level, kept in zip(hw.level[1:], tiling.keep[1:], strict=False):
        keep, bypass = (_list(t.upper() for t in TENSORS if (t in kept) == held) for held in (True, False))
        directives.append({"target": _name(level), "type": "datatype", "keep": keep, "bypass": bypass})
    return ["mapping:  # permutations are innermost first", *(f"- {_table(entry)}" for entry in directives)]
