"""A result as a table for people."""

from gridfold.listing import energy_table, loop_nest
from gridfold.mapping.cost import Cost
from gridfold.result import LayerResult, Result
from gridfold.text import aligned, energy, printable
from gridfold.workload.shapes import Gemm, Shape


def print_result(result: Result) -> None:
    notes = [f"Note: {note}" for note in result.notes]
    if result.measured and result.measured.gated_macs:
        share = result.measured.gated_macs / result.macs
        notes.append(f"A zero operand left the multiplier still in {share:.1%} of the MACs.")
    if result.measured and not result.faults:
        notes.append("Every output equals numpy's, and every access counter the prediction.")
    paragraphs = [
        [f"{result.workload} on {result.hw.name}"],
        _table(result),
        _mapping_lines(result) if len(result.layers) == 1 else [],
        _fold_lines(result) if len(result.layers) == 1 else [],
        energy_table(result.measured or result.predicted),
        notes,
    ]
    print(printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines)))


def _table(result: Result) -> list[str]:
    rows = [_layer_cells(result, row) for row in result.layers]
    if len(rows) > 1:
        rows.append(
            {"Layer": "Total"} | _figures(result.macs, result.predicted, result.measured, result.utilization)
        )
    return aligned(rows, left=["Layer", "MxNxK", "Flow", "Check"])


def _layer_cells(result: Result, row: LayerResult) -> dict[str, str]:
    layer, run = row.layer, row.measurement
    cells = {
        "Layer": printable(layer.name) + (f" x{layer.count}" if layer.count > 1 else ""),
        "MxNxK": _as_gemm(layer.shape),
        "Flow": row.solution.mapping.flow or "",
    }
    measured = run.cost if run else None
    cells |= _figures(layer.shape.macs, row.solution.cost, measured, result.layer_utilization(row))
    if run:
        cells["Check"] = "WRONG" if run.output_fault else "COUNTS" if run.counter_fault else "exact"
    return cells


def _figures(macs: int, predicted: Cost, measured: Cost | None, utilization: float) -> dict[str, str]:
    cycles = {"Cycles": f"{(measured or predicted).cycles:,}"}
    cycles |= {"Predicted": f"{predicted.cycles:,}"} if measured else {"MACs": f"{macs:,}"}
    return cycles | {"Util": f"{utilization:.1%}", "Energy": energy((measured or predicted).energy_pj)}


def _as_gemm(shape: Shape) -> str:
    """A convolution's pixels, filters and reduction, each group on its own."""
    if isinstance(shape, Gemm):
        return f"{shape.m}x{shape.n}x{shape.k}"
    reduction = shape.c // shape.groups * shape.r * shape.s
    groups = f" g{shape.groups}" if shape.groups > 1 else ""
    return f"{shape.n * shape.p * shape.q}x{shape.k // shape.groups}x{reduction}{groups}"


def _fold_lines(result: Result) -> list[str]:
    if not (folds := result.folds(result.layers[0])):
        return []
    return [
        "Folds: {filter_folds:,} Filter Folds, {image_blocks:,} Image Blocks of {image_folds:,} Image Folds; "
        "a full fold occupies {occupancy:.2%} of the sites".format(**folds),
        "Reuse: weight temporal {weight_temporal_reuse:,}, input spatial {input_spatial_reuse:,}, "
        "spatial parallelism {spatial_parallelism:,}, spatial reduction {spatial_reduction:,}".format(
            **folds
        ),
    ]


def _mapping_lines(result: Result) -> list[str]:
    (row,), goal = result.layers, result.goal
    claim = f", optimal for {goal.objective}" + " among tiles that divide evenly" * goal.divisors_only
    return [
        f"Mapping{claim * row.solution.optimal}:",
        *loop_nest(row.layer.shape, result.hw, row.solution.mapping),
    ]
