"""Whether a conditional model is as sure as it should be, by the ranks of true values among its draws.

For a calibrated model, a held-out value is one more draw, so its rank is uniform (Talts et al., arXiv 1804.06788).
"""

import math
from typing import Any

import numpy as np
import torch

from fmrun.data.messages import listed
from fmrun.flow.sampler import Sampler
from fmrun.metrics.estimate import Z
from fmrun.model.model import Model
from fmrun.model.pipeline import Pipeline
from fmrun.progress import Progress
from fmrun.world import World

DRAWS, MOST_ROWS, MOST_VALUES = 19, 500, 2**16
BINS = 10
LEVELS = (50, 90)


def measure_calibration(model: Model, pipeline: Pipeline, sampler: Sampler, n: int, world: World) -> dict[str, Any]:
    data = model.data
    rows = data.shuffled(held_out=True)[: min(n, MOST_ROWS, max(8, MOST_VALUES // data.x[0].size))]
    conditions = model.conditioning.with_sources(model.condition.of_examples(data, model.device), rows)
    count = min(DRAWS * len(rows), pipeline.starts.count) // len(rows) * len(rows)
    with Progress("Calibration", count, quiet=not world.main) as progress:
        solved = pipeline.under(conditions).run(sampler, range(count), lambda b: b.samples, world, progress)
        draws = torch.cat(list(solved)).numpy().reshape(-1, len(rows), data.x[0].size)
    truth = data.x[rows].reshape(len(rows), -1).astype(np.float64)
    if conditions.given:
        truth[~np.isnan(conditions.given(conditions.keys(np.arange(len(rows))))).reshape(truth.shape)] = np.nan
    return summarise(uniform_ranks(truth, draws), data.codec.columns)


def uniform_ranks(truth: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """In (0, 1), with ties broken at random so that whole numbers and categories count too. NaN where truth is."""
    below, level, filled = (draws < truth).sum(0), (draws == truth).sum(0), (~np.isnan(draws)).sum(0)
    ranks = (below + np.random.default_rng(0).random(truth.shape) * (level + 1)) / (filled + 1)
    return np.where(np.isnan(truth), np.nan, ranks)


def summarise(ranks: np.ndarray, names: tuple[str, ...]) -> dict[str, Any]:
    def about(values: np.ndarray) -> dict[str, Any]:
        values = values[~np.isnan(values)]
        coverage = {f"coverage_{level}": float((abs(values - 0.5) < level / 200).mean()) for level in LEVELS}
        return coverage | {"ranks": np.histogram(values, BINS, (0, 1))[0].tolist()}

    columns = {name: about(column) for name, column in zip(names, ranks.T, strict=False) if not np.isnan(column).all()}
    # A row's values may be wrong together, so the interval counts rows and not values.
    per_row = [(abs(row[~np.isnan(row)] - 0.5) < 0.45).mean() for row in ranks if not np.isnan(row).all()]
    margin = Z * math.sqrt(max(np.var(per_row), 0.09 / ranks.shape[1]) / len(per_row))
    return {"rows": len(ranks), **about(ranks.ravel()), "margin_90": margin, "columns": columns}


def calibration_finding(found: dict[str, Any]) -> str:
    from scipy.stats import chisquare

    half, ninety, margin = found["coverage_50"], found["coverage_90"], found["margin_90"]
    verdict = "too narrow" if ninety < 0.9 - margin else "too wide" if ninety > 0.9 + margin else "calibrated"
    columns = found["columns"]
    uneven = [name for name, each in columns.items() if chisquare(each["ranks"]).pvalue < 0.01 / len(columns)]
    return (
        f"Intervals are {verdict} on {found['rows']} held-out rows: those of 50% cover {half:.0%}, and those of 90% "
        f"cover {ninety:.0%} ± {margin:.0%}." + (f" Ranks are uneven for {listed(uneven)}." if uneven else "")
    )
