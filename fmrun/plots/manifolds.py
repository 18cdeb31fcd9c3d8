"""Points on the sphere as a world map, and on a torus as plots of pairs of angles."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fmrun.plots.colours import DARK_GREY
from fmrun.plots.names import abbreviations, set_text
from fmrun.plots.points import LONGEST_NAME, MOST_POINTS, draw_classes, draw_trajectories, rendered
from fmrun.plots.saving import save_picture

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.axes import Axes

MOST_PAIRS = 6
DOT: dict = {"s": 4, "linewidths": 0, "alpha": 0.7}


def draw_world(
    path: Path, x: np.ndarray, captions: Sequence[str], data: np.ndarray | None, paths: np.ndarray | None
) -> None:
    """Latitudes and longitudes in radians. Mollweide's projection keeps areas, so equal densities look equal."""
    from matplotlib.figure import Figure

    def on_map(angles: np.ndarray) -> np.ndarray:
        return np.stack([(angles[..., 1] + np.pi) % (2 * np.pi) - np.pi, angles[..., 0]], -1)

    shown = _shown(x, data, paths)
    figure = Figure(figsize=(7, 3.8 * len(shown)), dpi=100, layout="constrained")
    panels = figure.subplots(len(shown), 1, squeeze=False, subplot_kw={"projection": "mollweide"})[:, 0]
    for panel, (title, points) in zip(panels, shown.items(), strict=True):
        _fill(panel, title, on_map(points), captions, 2 * np.pi)
        panel.set_title(title, fontsize=10)
        panel.set(xticks=np.radians(range(-120, 121, 60)), yticks=np.radians(range(-60, 61, 30)))
        panel.tick_params(labelsize=7, labelcolor=DARK_GREY)
        panel.grid(alpha=0.4)
    save_picture(path, rendered(figure))


def draw_angles(
    path: Path,
    x: np.ndarray,
    columns: Sequence[str],
    lowest: Sequence[float],
    turn: float,
    captions: Sequence[str],
    data: np.ndarray | None,
    paths: np.ndarray | None,
) -> None:
    """A row of plots for each pair of angles, over a whole turn. A single angle is spread upwards at random."""
    from matplotlib.figure import Figure

    shown, count, names = _shown(x, data, paths), len(columns), abbreviations(columns, LONGEST_NAME)
    pairs = [[0]] if count == 1 else [[i, (i + 1) % count] for i in range(0, min(count, 2 * MOST_PAIRS), 2)]
    figure = Figure(figsize=(4 * len(shown), 3.9 * len(pairs)), dpi=100, layout="constrained")
    for pair, panels in zip(pairs, figure.subplots(len(pairs), len(shown), squeeze=False), strict=True):
        for panel, (title, points) in zip(panels, shown.items(), strict=True):
            points = points[..., pair]
            if count == 1:
                heights = np.random.default_rng(0).random((points.shape[-2], 1))
                points = np.concatenate([points, np.broadcast_to(heights, points.shape)], -1)
            _fill(panel, title, points, captions, turn)
            panel.set_title(f"{title} ({2 * MOST_PAIRS} of {count})" if count > 2 * MOST_PAIRS else title, fontsize=10)
            panel.set_yticks([])
            for letter, index in zip("xy", pair, strict=False):
                ticks = lowest[index] + np.linspace(0, turn, 5)
                panel.set(**{f"{letter}lim": ticks[[0, -1]], f"{letter}ticks": ticks.round(2)})
                set_text(getattr(panel, f"{letter}axis").label, names[columns[index]])
    save_picture(path, rendered(figure))


def _shown(x: np.ndarray, data: np.ndarray | None, paths: np.ndarray | None) -> dict[str, np.ndarray]:
    named = {"data": data, "samples": x, "trajectories": paths}
    return {title: points[..., :MOST_POINTS, :] for title, points in named.items() if points is not None}


def _fill(panel: Axes, title: str, points: np.ndarray, captions: Sequence[str], turn: float) -> None:
    if title == "data":
        panel.scatter(points[:, 0], points[:, 1], c=DARK_GREY, **DOT)
    elif title == "samples":
        draw_classes(panel, points, captions, DOT)
    else:
        draw_trajectories(panel, _broken_at_seams(points, turn))


def _broken_at_seams(paths: np.ndarray, turn: float) -> np.ndarray:
    """With a gap between any two states (times, n, 2) that lie on either side of one."""
    crosses = (np.abs(np.diff(paths, axis=0)) > turn / 2).any(2, keepdims=True)
    broken = np.repeat(paths, 2, axis=0)[:-1]
    broken[1::2] = np.where(crosses, np.nan, broken[1::2])
    return broken
