"""A mapping as a loop nest, and a cost as energy by level and tensor."""

from gridfold.arch.hardware import Hardware
from gridfold.arch.modelled import Modelled
from gridfold.mapping.cost import Cost
from gridfold.mapping.modelled.axes import axes_of
from gridfold.mapping.modelled.tiling import Tiling
from gridfold.mapping.nest import TENSORS, Loop, Mapping
from gridfold.text import aligned, energy
from gridfold.workload.shapes import Gemm, Shape

# A comment, the keyword of the loops that follow it, and those loops.
Stage = tuple[str, str, list[Loop]]


def loop_nest(shape: Shape, hw: Hardware, mapping: Mapping) -> list[str]:
    """Loops of one trip are left out."""
    stages = _modelled(shape, hw, mapping) if isinstance(hw, Modelled) else _generated(mapping)
    lines, indent = [], "  "
    for comment, keyword, loops in stages:
        lines += [f"{indent}# {comment}"] * bool(comment)
        for axis, trips in loops:
            if trips > 1:
                lines.append(f"{indent}{keyword} {axis} in range({trips}):")
                indent += "  "
    by_axis = isinstance(hw, Modelled) and not isinstance(shape, Gemm)
    statement = "c[n, g, k, p, q] += a[n, g, c, p, q, r, s] * b[g, k, c, r, s]"
    return [*lines, indent + (statement if by_axis else "c[m, n] += a[m, k] * b[k, n]")]


def _keeps(level: str, tensors: list[str]) -> str:
    return f"{level} keeps {', '.join(tensors) or 'nothing'}"


def _sizes(sizes: dict[str, int]) -> str:
    return " ".join(f"{axis}={size}" for axis, size in sizes.items() if size > 1) or "one element"


def _modelled(shape: Shape, hw: Modelled, mapping: Mapping) -> list[Stage]:
    tiling, stages = Tiling(axes_of(shape), hw, mapping), []
    for index, level in enumerate(hw.level):
        comment = _keeps(level.name, list(tiling.keep[index]))
        if index and tiling.keep[index]:
            room = f"{tiling.words_held(index):,} of {level.words:,} words"
            comment += f" for a tile of {_sizes(tiling.extents(index))}, in {room}"
        stages.append((comment, "for", tiling.loops[index]))
    stages.insert(hw.shared_levels, ("", "parallel for", list(tiling.split.items())))
    return stages


def _generated(mapping: Mapping) -> list[Stage]:
    split = " and ".join(f"{size:,} bytes for {name}" for name, size in (mapping.split_bytes or {}).items())
    block = f", on a block of {_sizes(mapping.block)}" if mapping.block else ""
    overlap = ", no overlap" if mapping.overlap is False else ""
    sram, rf = (_keeps(level, list(mapping.keep.get(level, []))) for level in ("sram", "rf"))
    return [
        (_keeps("dram", list(TENSORS)), "for", mapping.temporal("dram")),
        (f"{sram}, with {split}", "for", mapping.temporal("sram")),
        ("", "parallel for", list(mapping.spatial.items())),
        (f"{rf} ({mapping.flow}{overlap}){block}", "for", mapping.temporal("rf")),
    ]


def energy_table(cost: Cost) -> list[str]:
    def row(name: str, tensors: dict[str, float], total: float) -> dict[str, str]:
        cells = {tensor: energy(tensors[tensor]) if tensors.get(tensor) else "-" for tensor in TENSORS}
        share = f"{total / cost.energy_pj:.1%}" if cost.energy_pj else ""
        return {"Energy": name, **cells, "Total": energy(total), "Share": share}

    totals = {level: sum(tensors.values()) for level, tensors in cost.energy_by_level.items()}
    rows = [row(level, cost.energy_by_level[level], total) for level, total in totals.items()]
    rows.append(row("MACs", {}, max(cost.energy_pj - sum(totals.values()), 0)))
    return aligned(rows, left=["Energy"])
