"""Scores averaged over seeds, and kept apart by protocol."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fmrun.report.evaluations import ROW_DESCRIPTION, Evaluation
from fmrun.report.settings import shared
from fmrun.report.variants import Seed, Variant, columns_of

TITLES = {
    "w2": "W2",
    "sliced_w2": "Sliced W2",
    "mmd": "Squared MMD",
    "fid": "FID",
    "kid": "KID",
    "adaptive_nfe": "Adaptive NFE",
    "nll": "NLL",
    "nll_examples": "Examples for NLL",
    "paths": "Trajectories",
    "passes": "Network passes",
}


def title(metric: str) -> str:
    """The name that a reader knows a metric by."""
    if metric.startswith(("fd_", "kd_")):
        return f"{metric[:2].upper()} ({metric[3:].replace('_', ' ').replace('dinov2', 'DINOv2')})"
    return TITLES.get(metric, metric.replace("_", " ").capitalize())


@dataclass(frozen=True)
class Estimate:
    mean: float
    deviation: float | None  # the sample standard deviation over seeds, if there are several
    seeds: int

    @classmethod
    def of(cls, measurements: Iterable[tuple[Seed, float]]) -> Self:
        """Measurements of one seed are averaged first: a repeat is not a new seed."""
        repeats = defaultdict(list)
        for seed, value in measurements:
            repeats[seed].append(value)
        values = [np.mean(each) for each in repeats.values()]
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)) if values[1:] else None, len(values))


def estimates(records: Iterable[tuple[Seed, dict[str, Any]]]) -> dict[str, Estimate]:
    """An estimate of each number in the records."""
    measurements = defaultdict(list)
    for seed, record in records:
        for key, value in record.items():
            if isinstance(value, int | float):
                measurements[key].append((seed, value))
    return {key: Estimate.of(values) for key, values in measurements.items()}


@dataclass(frozen=True)
class Curve:
    """One variant under one solver and guidance."""

    variant: Variant
    solver: str
    points: dict[str, dict[str, Estimate]]  # by budget ("4 NFE", "adaptive", "samples"), then by metric


class Comparison:
    """All that was scored under one protocol."""

    def __init__(self, identity: str, variants: Sequence[Variant]) -> None:
        self.id = identity
        self.evaluations = {
            variant: own
            for variant in variants
            if (own := [(seed, each) for seed, each in variant.evaluations if each["protocol"]["id"] == identity])
        }
        self.columns = columns_of(list(self.evaluations))
        common = shared([variant.settings for variant in self.evaluations])
        keys = ["dataset", *(key for key in columns_of(variants) if key.startswith("dataset."))]
        if common.get("dataset") in ("folder", "array", "table") and "dataset.path" in common:
            common["dataset"] = Path(common.pop("dataset.path")).name
        self.data = Variant(common).label(keys) if "dataset" in common else ""  # tells protocols apart for a reader
        everything = [each for own in self.evaluations.values() for _, each in own]
        self.primary, self.n = everything[0]["primary"], everything[0]["n"]
        self.protocol = {key: value for key, value in everything[0]["protocol"].items() if key != "seed"}
        self.floor = {key: value.mean for key, value in estimates(((), e["floor"]) for e in everything).items()}

        rows = [row for each in everything for row in each["rows"]]
        self.curves = [curve for variant in self.evaluations for curve in self._curves(variant, rows)]
        self.solvers = list(dict.fromkeys(curve.solver for curve in self.curves if curve.solver))
        measured = dict.fromkeys([self.primary, *self.floor, *(key for row in rows for key in row)])
        if all(row.get("passes") == row["nfe"] for row in rows):
            measured.pop("passes", None)
        self.metrics = [key for key in measured if key not in ROW_DESCRIPTION and self.budgets(key)]

    def budgets(self, metric: str) -> list[str]:
        """The budgets at which any curve has this metric: the fixed ones in order, then the others."""
        found = {budget for curve in self.curves for budget, point in curve.points.items() if metric in point}
        return sorted(found, key=lambda budget: (not budget[0].isdigit(), len(budget), budget))

    def _curves(self, variant: Variant, all_rows: Sequence[dict[str, Any]]) -> list[Curve]:
        adaptive = {"dopri5"} | {row["solver"] for row in all_rows if (row["nfe"] or 0) % 1}
        grouped: dict[str, dict[str, list[tuple[Seed, Evaluation]]]] = defaultdict(lambda: defaultdict(list))
        for seed, evaluation in self.evaluations[variant]:
            for row in evaluation["rows"]:
                if row["nfe"] is None:
                    budget = "samples"
                else:
                    budget = "adaptive" if row["solver"] in adaptive else f"{row['nfe']:.0f} NFE"
                grouped[_curve_name(row)][budget].append((seed, row))
        return [
            Curve(variant, solver, {budget: estimates(rows) for budget, rows in points.items()})
            for solver, points in grouped.items()
        ]


def compare(variants: Sequence[Variant]) -> list[Comparison]:
    identities = (each["protocol"]["id"] for variant in variants for _, each in variant.evaluations)
    return [Comparison(identity, variants) for identity in dict.fromkeys(identities)]


def _curve_name(row: dict[str, Any]) -> str:
    solver, guidance = " ".join(filter(None, [row["solver"], row.get("options")])), row.get("guidance")
    return solver if guidance in (None, 1) else f"{solver}, guidance {guidance:g}"
