"""Quality against NFE, and loss against time."""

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

from fmrun.files import atomic
from fmrun.report.scores import Comparison, Curve, title
from fmrun.report.variants import Variant, columns_of

# Okabe and Ito's colours, then Tol's: readers with a colour deficiency can tell them apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#332288", "#999933", "#882255")
MARKERS = "osD^vPX"
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1, 1, 1, 1, 1)))
GREY = "#59636e"
POINTS_PER_LOSS_CURVE = 120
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
    variant = Variant({"stage": "samples"}, evaluations=[((), evaluation)])
    comparison = Comparison(evaluation["protocol"]["id"], [variant])
    with atomic(path) as draft:
        draft.write_bytes(render(quality_figure(comparison, comparison.primary), path.suffix[1:]))


@matplotlib.rc_context(STYLE)
def render(figure: Figure, extension: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=extension, dpi=180, bbox_inches="tight")
    return content.getvalue()


@matplotlib.rc_context(STYLE)
def quality_figure(comparison: Comparison, metric: str) -> Figure:
    figure, axes = _canvas("Function evaluations (NFE)", f"{title(metric)}, {comparison.n:,} samples")
    axes.set_title(comparison.data, fontsize="medium")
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
        legend.append((_draw_curve(axes, curve, metric, number, dashes), label))

    points = [point for curve in curves for point in curve.points.values()]
    values = [point[metric].mean for point in points]
    if metric in comparison.floor:
        values.append(comparison.floor[metric])
        legend.append((axes.axhline(values[-1], color=GREY, linestyle=":", linewidth=1.2), "real data"))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    if budgets := [point["nfe"].mean for point in points if "nfe" in point]:
        axes.set_xlim(2 ** np.floor(np.log2(min(budgets))) / 1.15, 1.15 * max(budgets))
    else:
        axes.xaxis.set_visible(False)
    _finish(axes, values, legend)
    return figure


@matplotlib.rc_context(STYLE)
def loss_figure(variants: Sequence[Variant]) -> Figure:
    figure, axes = _canvas("Seconds of training", "Loss")
    columns, legend, values = columns_of(variants), [], []
    for variant in variants:
        for _, run in variant.runs:
            bins = np.arange(len(run.history)) * POINTS_PER_LOSS_CURVE // max(1, len(run.history))
            smooth = run.history.groupby(bins).mean()
            marker = "o" if len(smooth) == 1 else ""
            (line,) = axes.plot(smooth["seconds"], smooth["loss"], color=colour(variant), lw=1, marker=marker)
            values += list(smooth["loss"])
        legend.append((line, variant.label(columns)))
    axes.set_xlim(left=0)
    _finish(axes, values, legend)
    return figure


def _draw_curve(axes: Axes, curve: Curve, metric: str, number: int, dashes: int) -> Artist:
    shade, linestyle = COLOURS[number % len(COLOURS)], DASHES[dashes % len(DASHES)]
    if "samples" in curve.points:  # made elsewhere, at an unknown cost
        return axes.axhline(curve.points["samples"][metric].mean, color=shade, linestyle="--")
    nfe, mean, deviation = np.transpose(
        sorted((p["nfe"].mean, p[metric].mean, p[metric].deviation or 0) for p in curve.points.values())
    )
    axes.fill_between(nfe, mean - deviation, mean + deviation, color=shade, alpha=0.15, linewidth=0)
    return axes.plot(nfe, mean, color=shade, linestyle=linestyle, marker=MARKERS[number % len(MARKERS)])[0]


def _canvas(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.8, 3.2))
    return figure, figure.add_axes((0.13, 0.14, 0.85, 0.84), xlabel=x_label, ylabel=y_label)


def _finish(axes: Axes, values: Sequence[float], legend: Sequence[tuple[Artist, str]]) -> None:
    """Use a logarithmic scale if the values span a wide range, and put the legend under the plot."""
    finite = [value for value in values if np.isfinite(value)]
    if finite and 0 < 5 * min(finite) < max(finite):
        axes.set_yscale("log")
        axes.set_ylim(min(finite) / 1.25, max(finite) * 1.25)
        wide = max(finite) > 1000 * min(finite)
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1,) if wide else (1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    longest = max((len(label) for _, label in legend), default=0)
    axes.legend(
        [artist for artist, _ in legend],
        [textwrap.fill(label, 60) for _, label in legend],
        ncols=3 if longest <= 16 else 2 if longest <= 32 else 1,
        loc="upper center",
        bbox_to_anchor=(0.45, -0.17),
        frameon=False,
        fontsize=8,
        columnspacing=1.2,
    )
