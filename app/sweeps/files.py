"""A sweep as files: CSV tables, and the contents of its folder."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gridfold.sweeps import store
from gridfold.sweeps.result import Point, Sweep, value_text
from gridfold.text import printable


def write_folder(sweep: Sweep, folder: Path) -> None:
    from gridfold.sweeps.plot import write_plots

    (folder / store.RESULT).write_text(json.dumps(sweep.to_json()) + "\n")
    write_points(sweep, folder / store.POINTS)
    layers = (
        (point.number, totals.workload, *layer)
        for point in sweep.points
        for totals in point.workloads
        for layer in totals.layers
    )
    _write(folder / store.LAYERS, ("point", "workload", "layer", "count", "cycles", "energy_pj"), layers)
    write_plots(sweep, [folder / name for name in store.PLOTS])


def write_points(sweep: Sweep, path: Path) -> None:
    rows = [_cells(sweep, point) for point in sweep.points]
    _write(path, rows[0], (row.values() for row in rows))


def _cells(sweep: Sweep, point: Point) -> dict[str, Any]:
    cells = {"point": point.number, **point.values, "pareto": int(sweep.on_front(point))}
    cells |= {"pes": point.pes, "area_mm2": point.area_mm2}
    for key in ("cycles", "energy_pj", "utilization", "gap"):
        cells[key] = getattr(point, key) if point.workloads else None
    for index, name in enumerate(sweep.workloads * (len(sweep.workloads) > 1)):
        for key in ("cycles", "energy_pj"):
            cells[f"{name} {key}"] = getattr(point.workloads[index], key) if point.workloads else None
    run = point.measured
    cells |= {"measured_cycles": run and run.cycles, "measured_energy_pj": run and run.energy_pj}
    return cells | {"error": point.error or (run and "; ".join(run.faults))}


def _write(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    """A spreadsheet takes text that starts with one of a few signs for a formula, unless `'` comes first."""
    if value is None or isinstance(value, int | float):
        return value
    text = printable(value_text(value))
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text
