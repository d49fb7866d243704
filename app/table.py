"""A result as a table for people."""

from collections import Counter

from gridfold.listing import energy_table, loop_nest
from gridfold.mapping.cost import Cost
from gridfold.result import HostResult, LayerResult, Result
from gridfold.text import aligned, energy, printable
from gridfold.workload.shapes import Gemm, Shape

# Host nodes that are counted under the table, and get no row in it.
_PLUMBING = ("QuantizeLinear", "DequantizeLinear", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze")
# Converters make names of hundreds of characters. A longer one than this loses its middle.
_NAME_WIDTH = 48


def print_result(result: Result) -> None:
    notes = [*_host_lines(result), *(f"Note: {note}" for note in result.notes)]
    if result.measured and result.measured.gated_macs and not any(row.role for row in result.layers):
        share = result.measured.gated_macs / result.macs
        notes.append(f"A zero operand left the multiplier still in {share:.1%} of the MACs.")
    if result.layers and result.measured and not result.faults:
        notes.append("Every output equals numpy's, and every access counter the prediction.")
    if any(row.measurement and row.measurement.deviation for row in result.layers):
        notes.append("numpy used your multiplier's model. Error is the RMS off exact arithmetic, in its RMS.")
    paragraphs = [
        [f"{result.workload} on {result.hw.name}"],
        _table(result),
        _mapping_lines(result) if len(result.layers) == 1 else [],
        _fold_lines(result) if len(result.layers) == 1 else [],
        energy_table(result.measured or result.predicted) if result.layers else [],
        notes,
    ]
    print(printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines)))


def _table(result: Result) -> list[str]:
    rows = [
        _layer_cells(result, row) if isinstance(row, LayerResult) else _host_cells(row)
        for row in result.rows
        if isinstance(row, LayerResult) or row.op not in _PLUMBING
    ]
    if len(result.layers) > 1:
        rows.append(
            {"Layer": "Total"} | _figures(result.macs, result.predicted, result.measured, result.utilization)
        )
    if rows and result.layers:
        rows[0] = dict.fromkeys(_layer_cells(result, result.layers[0]), "") | rows[0]
    return aligned(rows, left=["Layer", "MxNxK", "Flow", "Fused", "Check"]) if rows else []


def short_name(name: str) -> str:
    half = (_NAME_WIDTH - len("...")) // 2
    return printable(name if len(name) <= _NAME_WIDTH else f"{name[:half]}...{name[-half:]}")


def _host_cells(node: HostResult) -> dict[str, str]:
    return {"Layer": short_name(node.name), "MxNxK": printable(node.op), "Flow": "host"}


def _host_lines(result: Result) -> list[str]:
    lines = []
    if result.lists:
        lines.append(
            f"The accelerator's layers make {result.lists} descriptor list{'s' * (result.lists > 1)}."
        )
    if host := result.host:
        ops = ", ".join(f"{count} {op}" for op, count in Counter(node.op for node in host).most_common())
        moved = sum(node.bytes for node in host)
        lines.append(f"The host's nodes move {moved:,} bytes, in time that is not counted: {ops}.")
    for reason in dict.fromkeys(node.reason for node in host if node.reason):
        first, *others = nodes = [node for node in host if node.reason == reason]
        macs = sum(node.macs for node in nodes)
        which = first.name + f" and {len(others)} more" * bool(others) + f" ({macs:,} MACs)" * bool(macs)
        lines.append(f"On the host, because {reason}: {which}.")
    return lines


def _layer_cells(result: Result, row: LayerResult) -> dict[str, str]:
    layer, run = row.layer, row.measurement
    cells = {
        "Layer": short_name(layer.name) + (f" x{layer.count}" if layer.count > 1 else ""),
        "MxNxK": _as_gemm(layer.shape) if row.macs else "helper",
        "Flow": row.solution.mapping.flow or "",
        "Fused": _fused(layer.shape),
    }
    measured = run.cost if run else None
    cells |= _figures(row.macs, row.solution.cost, measured, result.layer_utilization(row))
    if run:
        cells["Check"] = "WRONG" if run.output_fault else "COUNTS" if run.counter_fault else "exact"
        if run.deviation:
            cells["Error"] = f"{run.deviation.rms:.3g} in {run.deviation.exact_rms:.3g}"
    return cells


def _figures(macs: int, predicted: Cost, measured: Cost | None, utilization: float) -> dict[str, str]:
    cycles = {"Cycles": f"{(measured or predicted).cycles:,}"}
    cycles |= {"Predicted": f"{predicted.cycles:,}"} if measured else {"MACs": f"{macs:,}"}
    return cycles | {"Util": f"{utilization:.1%}", "Energy": energy((measured or predicted).energy_pj)}


def _fused(shape: Shape) -> str:
    pool = shape.setting.pool
    return f"{pool.kind} pool" if pool else "add" * shape.setting.residual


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
        *loop_nest(row.layer.shape, result.hardware_of(row), row.solution.mapping),
    ]
