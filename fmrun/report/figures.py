"""Quality against NFE, and losses and scores over a run."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fmrun.files import atomic
from fmrun.plots.names import add_legend, set_text
from fmrun.report.estimates import SeedMean
from fmrun.report.evaluations import upgraded
from fmrun.report.folders import NAMED_LOSS
from fmrun.report.scores import OLD_DEFINITIONS, Comparison, Curve, compare
from fmrun.report.variants import Variant, columns_of

# Okabe and Ito's colours, then Tol's: readers with a colour deficiency can tell them apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#332288", "#999933", "#882255")
MARKERS = "osD^vPX"
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1, 1, 1, 1, 1)))
GREY = "#59636e"
POINTS_PER_LOSS_CURVE, MOST_MARKED_POINTS = 120, 20
MARGIN = 0.1  # inches
COSTS = {"nfe": "Function evaluations (NFE)", "passes": "Network passes"}
CLOCKS = {"seconds": "Seconds of training", "step": "Steps"}
LOSSES = {"loss": "Loss", "val_loss": "Held-out loss"}
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a user's setting is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "grid.color": "#e8ebee",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


def colour(variant: Variant) -> str:
    return COLOURS[variant.number % len(COLOURS)]


def plot_evaluation(evaluation: dict[str, Any], path: Path) -> None:
    """Draw one eval.json: its headline metric against NFE, with a line per solver and guidance."""
    (comparison,) = compare([Variant({"stage": "samples"}, evaluations=[((), upgraded(evaluation))])])
    with atomic(path) as draft:
        draft.write_bytes(render(quality_figure(comparison, comparison.primary), path.suffix[1:])[0])


@matplotlib.rc_context(STYLE)
def render(figure: Figure, *extensions: str) -> list[bytes]:
    """Its frame is found once, where `bbox_inches="tight"` would draw each file twice."""
    frame, files = figure.get_tightbbox().padded(MARGIN), [io.BytesIO() for _ in extensions]
    for extension, file in zip(extensions, files, strict=True):
        figure.savefig(file, format=extension, dpi=180, bbox_inches=frame)
    return [file.getvalue() for file in files]


@matplotlib.rc_context(STYLE)
def quality_figure(comparison: Comparison, metric: str) -> Figure:
    """Bars are the evaluations' 95% intervals, and a band is the standard deviation over seeds."""
    cost = "passes" if "passes" in comparison.metrics else "nfe"  # guidance takes several passes an evaluation
    figure, axes = _canvas(COSTS[cost], f"{comparison.title(metric)}, {comparison.n:,} samples")
    title = f"{comparison.data} ({OLD_DEFINITIONS})".strip() if comparison.old else comparison.data
    set_text(axes.set_title("", fontsize="medium"), textwrap.fill(title, 70))
    curves = [
        replace(curve, points=scored)
        for curve in comparison.curves
        if (scored := {budget: point for budget, point in curve.points.items() if metric in point})
    ]
    legend = []
    for index, curve in enumerate(curves):
        variant = curve.variant
        if len(comparison.evaluations) == 1:  # colour is free to tell solvers apart
            label, number, dashes = curve.solver or variant.label([]), variant.number + index, 0
        else:
            label, number = variant.label(comparison.columns), variant.number
            dashes = comparison.solvers.index(curve.solver) if curve.solver else 0
            label += f", {curve.solver}" if comparison.solvers[1:] and curve.solver else ""
        legend.append((_draw_curve(axes, curve, metric, cost, number, dashes), label))

    points = [point for curve in curves for point in curve.points.values()]
    drawn = [point[metric] for point in points]
    if floor := comparison.floor.get(metric):
        drawn.append(floor)
        legend.append((_draw_level(axes, floor, GREY, ":"), "real data"))
    intervals = [end for estimate in drawn for end in estimate.interval or ()]
    if intervals:
        legend.append((Line2D([], [], color=GREY, linestyle="", marker="|", markersize=9), "95% interval"))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    if budgets := [_cost(point, cost) for point in points if "nfe" in point]:
        axes.set_xlim(2 ** np.floor(np.log2(min(budgets))) / 1.15, 1.15 * max(budgets))
    else:
        axes.xaxis.set_visible(False)
    _finish(axes, [estimate.mean for estimate in drawn], legend, intervals)
    return figure


@matplotlib.rc_context(STYLE)
def loss_figure(variants: Sequence[Variant], column: str = "loss", clock: str = "seconds") -> Figure:
    """A column of metrics.csv against another, for the variants that have it."""
    name = f"Loss: {column.removeprefix(NAMED_LOSS)}" if column.startswith(NAMED_LOSS) else LOSSES.get(column, column)
    figure, axes = _canvas(CLOCKS[clock], name)
    columns, legend, values = columns_of(variants), [], []
    for variant in variants:
        lines = []
        for _, run in variant.runs:
            history = run.history.reindex(columns=[clock, column]).dropna()
            if history.empty:
                continue
            smooth = history.groupby(np.arange(len(history)) * POINTS_PER_LOSS_CURVE // len(history)).mean()
            # A snapshot's curve is the start of its extension's, which would hide it.
            layer, marker = 2 + 1 / (1 + len(run.earlier_budgets)), "o" if len(smooth) <= MOST_MARKED_POINTS else ""
            lines += axes.plot(smooth[clock], smooth[column], c=colour(variant), lw=1, marker=marker, zorder=layer)
            values += list(smooth[column])
        if lines:
            legend.append((lines[0], variant.label(columns)))
    axes.set_xlim(left=0)
    _finish(axes, values, legend)
    return figure


def _draw_curve(axes: Axes, curve: Curve, metric: str, cost: str, number: int, dashes: int) -> Artist:
    shade, linestyle = COLOURS[number % len(COLOURS)], DASHES[dashes % len(DASHES)]
    if "samples" in curve.points:  # made elsewhere, at an unknown cost
        return _draw_level(axes, curve.points["samples"][metric], shade, "--")
    nfe, mean, deviation = np.transpose(
        sorted((_cost(p, cost), p[metric].mean, p[metric].deviation or 0) for p in curve.points.values())
    )
    axes.fill_between(nfe, mean - deviation, mean + deviation, color=shade, alpha=0.15, linewidth=0)
    for point in curve.points.values():
        if interval := point[metric].interval:
            axes.vlines(_cost(point, cost), interval[0], interval[1], color=shade, linewidth=1)
    return axes.plot(nfe, mean, color=shade, linestyle=linestyle, marker=MARKERS[number % len(MARKERS)])[0]


def _cost(point: dict[str, SeedMean], cost: str) -> float:
    return point.get(cost, point["nfe"]).mean


def _draw_level(axes: Axes, estimate: SeedMean, shade: str, linestyle: str) -> Artist:
    """A score that has no NFE."""
    if estimate.interval:
        axes.axhspan(*estimate.interval, color=shade, alpha=0.12, linewidth=0)
    return axes.axhline(estimate.mean, color=shade, linestyle=linestyle, linewidth=1.2)


def _canvas(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.8, 3.2))
    axes = figure.add_axes((0.13, 0.14, 0.85, 0.84), xlabel=x_label)
    set_text(axes.yaxis.label, y_label)
    return figure, axes


def _finish(
    axes: Axes, values: Sequence[float], legend: Sequence[tuple[Artist, str]], intervals: Sequence[float] = ()
) -> None:
    """Use a logarithmic scale if the values span a wide range, and put the legend under the plot."""
    finite = [value for value in values if np.isfinite(value)]
    if finite and 0 < 5 * min(finite) < max(finite):
        axes.set_yscale("log")
        # An interval that reaches zero runs off the bottom.
        shown = finite + [end for end in intervals if min(finite) / 10 < end < np.inf]
        axes.set_ylim(min(shown) / 1.25, max(shown) * 1.25)
        wide = max(finite) > 1000 * min(finite)
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1,) if wide else (1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    longest = max((len(label) for _, label in legend), default=0)
    add_legend(
        axes,
        [(artist, textwrap.fill(label, 60)) for artist, label in legend],
        ncols=3 if longest <= 16 else 2 if longest <= 32 else 1,
        loc="upper center",
        bbox_to_anchor=(0.45, -0.17),
        frameon=False,
        fontsize=8,
        columnspacing=1.2,
        handlelength=3.4,  # or a marker hides whether its line is dashed
    )
