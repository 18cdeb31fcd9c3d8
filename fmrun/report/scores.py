"""Scores averaged over seeds, and kept apart by protocol."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fmrun.report.estimates import SeedMean, estimates
from fmrun.report.evaluations import ROW_DESCRIPTION, Evaluation
from fmrun.report.settings import shared
from fmrun.report.variants import Seed, Variant, columns_of

OLD_DEFINITIONS = "old definitions, of fmrun 0.1.0"
# For the numbers that an evaluation gives no title.
TITLES = {
    "adaptive_nfe": "Adaptive NFE",
    "nll": "NLL",
    "nll_examples": "Examples for NLL",
    "passes": "Network passes",
}


@dataclass(frozen=True)
class Curve:
    """One variant under one solver and guidance."""

    variant: Variant
    solver: str
    points: dict[str, dict[str, SeedMean]]  # by budget ("4 NFE", "adaptive", "samples"), then by metric
    methods: dict[str, list[str]]  # by budget, what the solver really was; several if the seeds differ in it


class Comparison:
    """All that was scored under one protocol, by one generation of definitions."""

    def __init__(self, identity: str, old: bool, variants: Sequence[Variant]) -> None:
        self.id, self.old = identity, old
        self.evaluations = {
            variant: own
            for variant in variants
            if (own := [(seed, each) for seed, each in variant.evaluations if _protocol_key(each) == (identity, old)])
        }
        self.columns = columns_of(list(self.evaluations))
        self.data = _data_name(list(self.evaluations), variants)
        everything = [each for own in self.evaluations.values() for _, each in own]
        self.primary, self.n = everything[0]["primary"], everything[0]["n"]
        self.protocol = {key: value for key, value in everything[0]["protocol"].items() if key != "seed"}
        self.floor = estimates(((), each["floor"] | {"intervals": each["floor_intervals"]}) for each in everything)
        self.better = {metric: way for each in everything for metric, way in each["better"].items()}
        self.titles = TITLES | {metric: name for each in everything for metric, name in each["titles"].items()}

        rows = [row for each in everything for row in each["rows"]]
        self.curves = [curve for variant in self.evaluations for curve in self._curves(variant, rows)]
        self.solvers = list(dict.fromkeys(curve.solver for curve in self.curves if curve.solver))
        measured = dict.fromkeys([self.primary, *self.floor, *(key for row in rows for key in row)])
        if all(row.get("passes") == row["nfe"] for row in rows):
            measured.pop("passes", None)
        self.metrics = [key for key in measured if key not in ROW_DESCRIPTION and self.budgets(key)]

    def title(self, metric: str) -> str:
        """The name that a reader knows a metric by."""
        return self.titles.get(metric) or metric.replace("_", " ").capitalize()

    def budgets(self, metric: str) -> list[str]:
        """The budgets at which any curve has this metric: the fixed ones in order, then the others."""
        found = {budget for curve in self.curves for budget, point in curve.points.items() if metric in point}
        return sorted(found, key=lambda budget: (not budget[0].isdigit(), len(budget), budget))

    def _curves(self, variant: Variant, all_rows: Sequence[dict[str, Any]]) -> Iterator[Curve]:
        adaptive = {"dopri5"} | {row["solver"] for row in all_rows if (row["nfe"] or 0) % 1}
        grouped: dict[str, dict[str, list[tuple[Seed, Evaluation]]]] = defaultdict(lambda: defaultdict(list))
        for seed, evaluation in self.evaluations[variant]:
            for row in evaluation["rows"]:
                if row["nfe"] is None:
                    budget = "samples"
                else:
                    budget = "adaptive" if row["solver"] in adaptive else f"{row['nfe']:.0f} NFE"
                grouped[_curve_name(row)][budget].append((seed, row))
        for solver, budgets in grouped.items():
            points = {budget: estimates(rows) for budget, rows in budgets.items()}
            methods = {budget: sorted({row["method"] for _, row in rows} - {None}) for budget, rows in budgets.items()}
            yield Curve(variant, solver, points, methods)


def compare(variants: Sequence[Variant]) -> list[Comparison]:
    """Those under today's definitions first."""
    keys = dict.fromkeys(_protocol_key(each) for variant in variants for _, each in variant.evaluations)
    comparisons = [Comparison(*key, variants) for key in sorted(keys, key=lambda each: each[1])]
    for comparison in comparisons:
        if comparison.old and (comparison.id, False) in keys:  # ids name files and CSV columns
            comparison.id += "-old"
    return comparisons


def _protocol_key(evaluation: Evaluation) -> tuple[str, bool]:
    return evaluation["protocol"]["id"], evaluation["format"] == 1


def _data_name(scored: Sequence[Variant], everyone: Sequence[Variant]) -> str:
    """What tells protocols apart for a reader."""
    common = shared([variant.settings for variant in scored if variant.runs] or [{}])
    keys = ["dataset", *(key for key in columns_of(everyone) if key.startswith("dataset."))]
    if common.get("dataset") in ("folder", "array", "table") and "dataset.path" in common:
        common["dataset"] = Path(common.pop("dataset.path")).name
    return Variant(common).label(keys) if "dataset" in common else ""


def _curve_name(row: dict[str, Any]) -> str:
    solver, guidance = " ".join(filter(None, [row["solver"], row.get("options")])), row.get("guidance")
    return solver if guidance in (None, 1) else f"{solver}, guidance {guidance:g}"
