"""Vectors, and arrays with no layout that a network could use."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.metrics.scoring import Scoring, raw_values
from fmrun.metrics.suites import PointSuite
from fmrun.modalities.modality import Modality
from fmrun.plots.points import MOST_POINTS, animate_points, draw_points
from fmrun.plots.tables import draw_table

MOST_SCATTERED = 3  # dimensions. Of more, a scatter of the first two would hide nearly all


class Points(Modality):
    architecture = "mlp"
    usual_count, most_drawn, draws_trajectories = 2000, MOST_POINTS, True

    def noise(self) -> Modality:
        return Points(Standardize(0, 1).state())

    def scoring(self, data: Dataset) -> Scoring:
        if not suits_w2(data):
            return super().scoring(data)
        return Scoring(data, raw_values(data, "the data's own", lambda x: x), PointSuite)

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        if x.ndim == 2 and x.shape[1] > MOST_SCATTERED:
            draw_table(path, x, [f"column {index}" for index in range(x.shape[1])], names, real, trajectories)
        else:
            draw_points(path, x, names, real, trajectories)

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None:
        animate_points(path, trajectories)


def suits_w2(data: Dataset) -> bool:
    """Two or three coordinates on like scales, near enough to the origin for float32, with no outliers to rule W2."""
    if data.x.shape[1:] not in ((2,), (3,)):
        return False
    points = data.x[np.concatenate([data.train, data.test])].astype(np.float64)
    deviations, (low, high) = points.std(axis=0), np.quantile(points, [0.1, 0.9], axis=0)
    alike = max(deviations.max() / 4, np.abs(points.mean(axis=0)).max() / 1000) <= deviations.min()
    return bool(alike and (deviations <= high - low).all())
