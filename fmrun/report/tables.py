"""The report's tables, before they are given a file format."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from fmrun.report.folders import Run
from fmrun.report.scores import Comparison, Estimate, estimates, title
from fmrun.report.variants import Variant, columns_of
from fmrun.training.curves import final_loss

HIGHER_IS_BETTER = ("precision", "recall")
UNRANKED = ("memorisation", "seconds_per_sample", "passes")


@dataclass(frozen=True)
class Row:
    variant: Variant
    values: dict[str, Estimate]
    solver: str | None = None  # None if the values don't depend on it

    @property
    def seeds(self) -> int:
        return max(value.seeds for value in self.values.values())

    def setting(self, key: str) -> str:
        return (self.solver or "") if key == "solver" else self.variant.settings.get(key, "")


@dataclass(frozen=True)
class Cell:
    mean: str = ""
    deviation: str = ""
    note: str = ""
    best: bool = False


@dataclass(frozen=True)
class Table:
    name: str  # starts its columns' names in the CSV file
    title: str
    caption: str
    settings: list[str]
    rows: list[Row]
    columns: dict[str, str] = field(default_factory=dict)  # key: heading
    best: Callable[[list[float]], float] | None = None
    floor: float | None = None
    protocol: str | None = None

    def cell(self, row: Row, column: str) -> Cell:
        if column not in row.values:
            return Cell()
        value = row.values[column]
        means = [other.values[column].mean for other in self.rows if column in other.values]
        means = [mean for mean in means if math.isfinite(mean)]
        sizes = [abs(mean) for mean in means if mean] or [0]
        typical = max(min(median(sizes), 10 * min(sizes)), median(sizes) / 100)  # small values keep two digits
        return Cell(
            format_number(value.mean, typical),
            format_number(value.deviation, typical) if value.deviation else "",
            "" if value.seeds == row.seeds else f"({value.seeds} of {row.seeds} seeds)",
            self.best is not None and len(set(means)) > 1 and value.mean == self.best(means),
        )


def format_number(value: float, typical: float) -> str:
    """With the decimals that give `typical` three digits, so that a column lines up."""
    decimals = max(0, 2 - math.floor(math.log10(typical))) if typical else 2
    lost = 0 < abs(value) < 10**-decimals and decimals > 3
    return f"{value:.1e}" if decimals > 5 or lost or abs(value) >= 1e7 else f"{value:.{decimals}f}"


def score_table(comparison: Comparison, metric: str) -> Table:
    rows = [
        Row(curve.variant, values, curve.solver)
        for curve in comparison.curves
        if (values := {budget: point[metric] for budget, point in curve.points.items() if metric in point})
    ]
    best = None if metric in UNRANKED else max if metric in HIGHER_IS_BETTER else min
    caption = f"{title(metric)} of {comparison.n:,} samples" + _on(comparison)
    caption += f", solver {comparison.solvers[0]}." if len(comparison.solvers) == 1 else "."
    caption += " Mean ± standard deviation over seeds."
    if best:
        caption += f" The {'highest' if best is max else 'lowest'} mean in each column is bold."
    if metric == "memorisation":
        caption += " Above 0.5, training examples are nearer to the samples than held-out ones are."
    elif metric in comparison.floor:
        floor = comparison.floor[metric]
        count = comparison.protocol.get("floor", {}).get("n", comparison.n)
        caption += f" {count:,} real examples score {floor:.3g}."
    settings = comparison.columns + ["solver"] * (len(comparison.solvers) > 1)
    columns = {budget: budget for budget in comparison.budgets(metric)}
    return Table(
        metric,
        title(metric),
        caption,
        settings,
        rows,
        columns,
        best,
        comparison.floor.get(metric),
        comparison.id,
    )


def geometry_table(comparison: Comparison) -> Table:
    rows = [
        Row(variant, values)
        for variant, evaluations in comparison.evaluations.items()
        if (values := estimates((seed, each.get("geometry") or {}) for seed, each in evaluations))
    ]
    columns = {key: title(key) for row in rows for key in row.values}
    caption = f"Properties of the flow itself{_on(comparison)}. The lowest mean in each column is bold."
    return Table("geometry", "Geometry", caption, comparison.columns, rows, columns, min, None, comparison.id)


def training_table(variants: Sequence[Variant]) -> Table:
    rows = [
        Row(variant, values)
        for variant in variants
        if (values := estimates((seed, _training(run)) for seed, run in variant.runs))
    ]
    columns = {key: title(key) for row in rows for key in row.values}
    caption = "The final loss is the mean over the last tenth of the run. Losses of different paths, couplings "
    caption += "and targets have different minima, so they don't rank models."
    return Table("training", "Training", caption, columns_of([row.variant for row in rows]), rows, columns)


def _on(comparison: Comparison) -> str:
    return comparison.data and f" on {comparison.data}"


def _training(run: Run) -> dict[str, float]:
    if run.history.empty:
        return {}
    steps, seconds, _ = run.history.iloc[-1]

    speed = {"steps_per_second": steps / seconds} if seconds else {}
    return {"steps": steps, "seconds": seconds, **speed, "final_loss": final_loss(run.folder / "metrics.csv")}
