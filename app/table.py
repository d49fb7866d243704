"""A result as a table for people."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table

from gridfold.mapping.cost import Cost
from gridfold.mapping.nest import Mapping
from gridfold.result import LayerResult, Result
from gridfold.text import printable
from gridfold.workload.shapes import Gemm, Shape

ENERGY_UNITS = ("pJ", "nJ", "uJ", "mJ", "J")
# Wider than any table: a terminal may wrap a line, but no figure is ever cut short.
UNLIMITED_WIDTH = 10_000


def print_result(result: Result) -> None:
    console = Console(file=sys.stdout, markup=False, emoji=False, highlight=False, width=UNLIMITED_WIDTH)
    console.print(printable(f"{result.workload} on {result.hw.name}"), style="bold")
    console.print(_table(result))
    if len(result.layers) == 1:
        console.print("\n".join(_mapping_lines(result.layers[0], result.objective)))
    for note in result.notes:
        console.print(printable(f"Note: {note}"))
    if result.measured and not result.faults:
        console.print("Every output equals numpy's, and every access counter the prediction.", style="green")


def _table(result: Result) -> Table:
    rows = [_layer_cells(result, row) for row in result.layers]
    total = {"Layer": "Total"} | _figures(result.macs, result.predicted, result.measured, result.utilization)
    table = Table(box=box.SIMPLE, pad_edge=False, collapse_padding=True, show_footer=len(rows) > 1)
    headings = [heading for heading in rows[0] if any(cells[heading] for cells in rows)]
    for heading in headings:
        is_figure = heading in total and heading != "Layer"
        table.add_column(heading, total.get(heading, ""), justify="right" if is_figure else "left")
    for row, cells in zip(result.layers, rows, strict=True):
        table.add_row(*(cells[heading] for heading in headings), style="red" if row.faults else None)
    return table


def _layer_cells(result: Result, row: LayerResult) -> dict[str, str]:
    layer, run = row.layer, row.measurement
    cells = {
        "Layer": printable(layer.name) + (f" x{layer.count}" if layer.count > 1 else ""),
        "MxNxK": _as_gemm(layer.shape),
        "Flow": row.solution.mapping.dataflow or "",
    }
    measured = run.cost if run else None
    cells |= _figures(layer.shape.macs, row.solution.cost, measured, result.layer_utilization(row))
    if run:
        cells["Check"] = "WRONG" if run.output_fault else "COUNTS" if run.counter_fault else "exact"
    return cells


def _figures(macs: int, predicted: Cost, measured: Cost | None, utilization: float) -> dict[str, str]:
    cycles = {"Cycles": f"{(measured or predicted).cycles:,}"}
    cycles |= {"Predicted": f"{predicted.cycles:,}"} if measured else {"MACs": f"{macs:,}"}
    return cycles | {"Util": f"{utilization:.1%}", "Energy": _energy((measured or predicted).energy_pj)}


def _as_gemm(shape: Shape) -> str:
    """A convolution's pixels, filters and reduction, each group on its own."""
    if isinstance(shape, Gemm):
        return f"{shape.m}x{shape.n}x{shape.k}"
    reduction = shape.c // shape.groups * shape.r * shape.s
    groups = f" g{shape.groups}" if shape.groups > 1 else ""
    return f"{shape.n * shape.p * shape.q}x{shape.k // shape.groups}x{reduction}{groups}"


def _energy(picojoules: float) -> str:
    step = max(index for index in range(len(ENERGY_UNITS)) if index == 0 or picojoules >= 1000**index)
    return f"{picojoules / 1000**step:,.1f} {ENERGY_UNITS[step]}"


def _mapping_lines(row: LayerResult, objective: str) -> list[str]:
    mapping: Mapping = row.solution.mapping
    lines = [f"Mapping, optimal for {objective}:" if row.solution.optimal else "Mapping:"]
    for level, loops in mapping.loops.items():
        pairs = loops.items() if isinstance(loops, dict) else loops
        steps = " ".join(f"{axis}={trips}" for axis, trips in pairs if trips > 1) or "-"
        keeps = f"  (keeps {', '.join(mapping.keep[level])})" if mapping.keep.get(level) else ""
        lines.append(printable(f"  {level:<8} {steps}{keeps}"))
    return lines
