"""A sweep as a table for people."""

from gridfold.sweeps.result import Point, Sweep, value_text
from gridfold.text import aligned, energy, printable

FAILURES_SHOWN = 10


def print_sweep(sweep: Sweep, every_point: bool) -> None:
    failed = [point for point in sweep.points if point.error]
    counts = [f"{len(sweep.solved):,} of {len(sweep.points) + sweep.over_cap:,} points solved"]
    counts += [f"{len(failed):,} failed"] * bool(failed) + [f"{sweep.over_cap:,} over the cap"] * bool(
        sweep.over_cap
    )
    counts.append(f"{len(sweep.front):,} on the Pareto front")
    shown = [point for point in sweep.solved if every_point or sweep.on_front(point) or point.measured]
    rows = [_cells(sweep, point) for point in sorted(shown, key=lambda point: point.costs)]
    failures = [f"Failed at {point.label}: {point.error}" for point in failed]
    if len(failures) > FAILURES_SHOWN and not every_point:
        failures[FAILURES_SHOWN:] = [f"... and {len(failures) - FAILURES_SHOWN:,} more, which --all lists"]
    paragraphs = [
        [f"{', '.join(sweep.workloads)} on {sweep.hw}: {', '.join(counts)}"],
        aligned(rows, left=["Check", "Pareto"]),
        [f"Best on the front by {sweep.objective}: point {sweep.ranked[0].number}, {sweep.ranked[0].label}"],
        failures,
        [f"Note: {note}" for note in sweep.notes],
    ]
    print(printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines)))


def _cells(sweep: Sweep, point: Point) -> dict[str, str]:
    run = point.measured
    return {
        "Point": str(point.number),
        **{key: value_text(value) for key, value in point.values.items()},
        "PEs": f"{point.pes:,}",
        "Area mm²": f"{point.area_mm2:,.3f}",
        "Cycles": f"{point.cycles:,}",
        "Util": f"{point.utilization:.1%}",
        "Energy": energy(point.energy_pj),
        "Measured": f"{run.cycles:,}" if run and run.cycles else "",
        "Check": ("FAILED" if run.faults else "exact") if run else "",
        "Pareto": "" if sweep.on_front(point) else "no",
    }
