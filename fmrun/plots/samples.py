"""The drawing that suits an array of samples, told from its shape."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmrun.plots.pictures import MOST_IMAGES, animate_pictures, draw_pictures
from fmrun.plots.points import MOST_POINTS, animate_points, draw_points
from fmrun.plots.tables import draw_table

__all__ = ["MOST_IMAGES", "MOST_POINTS", "animate", "draw_samples"]


def draw_samples(
    path: Path,
    x: np.ndarray,
    captions: Sequence[str] = (),
    columns: Sequence[str] = (),
    data: np.ndarray | None = None,
    paths: np.ndarray | None = None,
) -> None:
    """`paths` (times, n, ...) and `data` are drawn beside points and tables."""
    if x.ndim == 4:
        draw_pictures(path, x, captions)
    elif x.ndim == 2 and (columns or x.shape[1] > 3):
        draw_table(path, x, columns or [f"column {index}" for index in range(x.shape[1])], captions, data, paths)
    else:
        draw_points(path, x, captions, data, paths)


def animate(path: Path, states: np.ndarray, captions: Sequence[str] = ()) -> None:
    """A GIF of states (times, n, ...) that rests on the last."""
    if states.ndim == 5:
        animate_pictures(path, states, captions)
    else:
        animate_points(path, states)
