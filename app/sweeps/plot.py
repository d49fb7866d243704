"""A sweep's points and its Pareto front, as a figure that spans two columns of a paper."""

import textwrap
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from gridfold.sweeps.result import Point, Sweep
from gridfold.text import ENERGY_UNITS, printable

CYCLES, ENERGY, AREA = range(3)
PANELS = ((AREA, CYCLES), (AREA, ENERGY), (CYCLES, ENERGY))
CYCLE_UNITS = ("Cycles", "Cycles (thousands)", "Cycles (millions)", "Cycles (billions)")
FRONT, BEST, OTHERS = "#0072b2", "#d55e00", "#b0b0b0"
STYLE = {
    "font.size": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # Labels hold the user's text.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "gridfold",
}
# Without a date, the same sweep gives the same bytes.
UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def write_plots(sweep: Sweep, paths: Sequence[Path]) -> None:
    with matplotlib.rc_context(STYLE):  # pyright: ignore[reportArgumentType]
        figure = Figure(figsize=(7.0, 2.6), layout="constrained")
        for axes, panel in zip(figure.subplots(1, len(PANELS)), PANELS, strict=True):
            _draw(axes, sweep, *panel)
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(),
            loc="outside upper center",
            ncols=4,
            frameon=False,
            handletextpad=0.1,
            columnspacing=1,
        )
        for path in paths:
            figure.savefig(path, dpi=300, metadata=UNDATED.get(path.suffix.lower()))


def _draw(axes: Axes, sweep: Sweep, across: int, up: int) -> None:
    (x_unit, x_label), (y_unit, y_label) = _unit(sweep, across), _unit(sweep, up)

    def places(points: list[Point]) -> list[tuple[float, float]]:
        return sorted((point.costs[across] / x_unit, point.costs[up] / y_unit) for point in points)

    best = sweep.ranked[0]
    best_label = textwrap.fill(printable(f"Best by {sweep.objective}: {best.label}")[:200], 60)
    for points, label, style in (
        ([point for point in sweep.solved if not sweep.on_front(point)], "Dominated", {"s": 7, "c": OTHERS}),
        (sweep.front, "Pareto front", {"s": 13, "c": FRONT}),
        (
            [point for point in sweep.solved if point.measured and not point.measured.faults],
            "Confirmed in RTL",
            {"s": 55, "facecolors": "none", "edgecolors": "black", "linewidths": 0.6},
        ),
        ([best], best_label, {"s": 50, "c": BEST, "marker": "*"}),
    ):
        if points:
            axes.scatter(
                *zip(*places(points), strict=True), label=label, zorder=3, **{"linewidths": 0} | style
            )
    # The least that each budget across can reach.
    xs, ys = zip(*places(sweep.front), strict=True)
    steps = ys.index(min(ys)) + 1
    axes.step(xs[:steps], list(accumulate(ys[:steps], min)), where="post", color=FRONT, linewidth=0.7)
    xs, ys = zip(*places(sweep.solved), strict=True)
    axes.set(xlabel=x_label, ylabel=y_label, xscale=_scale(xs), yscale=_scale(ys))
    _ticks(axes.xaxis, xs)
    _ticks(axes.yaxis, ys)
    axes.grid(color="#e8e8e8", linewidth=0.5)


def _unit(sweep: Sweep, cost: int) -> tuple[int, str]:
    if cost == AREA:
        return 1, "Estimated area (mm²)"
    labels = (
        CYCLE_UNITS if cost == CYCLES else [f"Energy ({unit.replace('u', 'µ')})" for unit in ENERGY_UNITS]
    )
    least = min(point.costs[cost] for point in sweep.solved)
    step = sum(least >= 1000**power for power in range(1, len(labels)))
    return 1000**step, labels[step]


def _scale(values: Sequence[float]) -> str:
    return "log" if 0 < 10 * min(values) < max(values) else "linear"


def _ticks(axis: Axis, values: Sequence[float]) -> None:
    if _scale(values) == "linear":
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        span = max(values) / min(values)
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 30 else (1, 3) if span < 300 else (1,)))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
