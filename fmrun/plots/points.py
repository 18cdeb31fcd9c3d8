"""Points as a scatter of their first two coordinates."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from fmrun.plots.bins import usual_range
from fmrun.plots.colours import BLUE, DARK_GREY, GREY, ORANGE
from fmrun.plots.names import abbreviations, add_legend, set_text
from fmrun.plots.saving import frame_times, save_animation, save_picture

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS, MOST_PATHS, MOST_CLASSES = 4000, 120, 10
LONGEST_NAME = 30
ANIMATION_SIDE = 400


def draw_points(
    path: Path,
    x: np.ndarray,
    captions: Sequence[str] = (),
    data: np.ndarray | None = None,
    paths: np.ndarray | None = None,
) -> None:
    """Samples (n, ...), coloured by caption, between the real `data` and the trajectories `paths` (times, n, ...)."""
    save_picture(path, scatter(x, captions, (), data, paths))


def animate_points(path: Path, states: np.ndarray) -> None:
    """A GIF of states (times, n, ...)."""
    points = np.stack([_plane(states[time]) for time in frame_times(len(states))])
    low, high = np.transpose([usual_range(*points[..., axis]) for axis in (0, 1)])
    frames = []
    for state in 10 + (ANIMATION_SIDE - 20) * (points - low) / np.where(high > low, high - low, 1):
        frames.append(Image.new("RGB", (ANIMATION_SIDE, ANIMATION_SIDE), "white"))
        pen = ImageDraw.Draw(frames[-1])
        for across, up in state[((state >= 0) & (state <= ANIMATION_SIDE)).all(1)]:
            pen.rectangle((across - 1, ANIMATION_SIDE - up - 1, across, ANIMATION_SIDE - up), BLUE)
    save_animation(path, frames)


def scatter(
    x: np.ndarray,
    captions: Sequence[str],
    axis_names: Sequence[str],
    data: np.ndarray | None,
    paths: np.ndarray | None,
) -> Image.Image:
    from matplotlib.figure import Figure

    clouds = {"samples": _plane(x)} if data is None else {"data": _plane(data), "samples": _plane(x)}
    titles = list(clouds) if paths is None else [*clouds, "trajectories"]
    figure = Figure(figsize=(4 * len(titles), 4.1), dpi=100)
    figure.subplots_adjust(0.2 / len(titles), 0.13, 1 - 0.03 / len(titles), 0.92, wspace=0.26)
    panels = dict(zip(titles, figure.subplots(1, len(titles), squeeze=False)[0], strict=True))

    if data is not None:
        panels["data"].scatter(*clouds["data"].T, c=DARK_GREY, **_dots(len(data)))
    draw_classes(panels["samples"], clouds["samples"], captions, _dots(len(x)))
    if paths is not None:
        draw_trajectories(panels["trajectories"], paths)
    outside = _frame_together(panels, clouds)

    short = abbreviations(axis_names[:2], LONGEST_NAME)
    for title, panel in panels.items():
        remarks = [f"2 of {x[0].size:,} coordinates"] if x[0].size > 2 else []
        if outside.get(title):
            remarks.append(f"{outside[title]} outside")
        panel.set_title(f"{title} ({', '.join(remarks)})" if remarks else title, fontsize=10)
        panel.locator_params(nbins=5)
        for axis, name in zip((panel.xaxis, panel.yaxis), axis_names, strict=False):
            set_text(axis.label, short[name])
    return rendered(figure)


def rendered(figure: Figure) -> Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _dots(count: int) -> dict:
    return {"s": min(20, max(4, 4000 / max(count, 1))), "linewidths": 0, "alpha": 0.7}


def _plane(x: np.ndarray) -> np.ndarray:
    """(n, 2). A single coordinate is spread upwards at random, so that its density shows."""
    x = x[:MOST_POINTS]
    x = x.reshape(len(x), math.prod(x.shape[1:]))[:, :2].astype(np.float64)
    return x if x.shape[1] == 2 else np.column_stack([x, np.random.default_rng(0).random(len(x))])


def draw_classes(panel: Axes, points: np.ndarray, captions: Sequence[str], dot: dict) -> None:
    captions = captions[: len(points)]
    if not 1 < len(set(captions)) <= MOST_CLASSES:
        panel.scatter(points[:, 0], points[:, 1], c=BLUE, **dot)
        return
    entries = [
        (panel.scatter(*points[[caption == name for caption in captions]].T, **dot), text)
        for name, text in abbreviations(captions, LONGEST_NAME).items()
    ]
    add_legend(panel, entries, fontsize=8, markerscale=2, loc="upper right")


def draw_trajectories(panel: Axes, paths: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    lines = np.stack([_plane(state[:MOST_PATHS]) for state in paths], 1)
    # On a map, matplotlib's own search for their limits takes seconds.
    panel.add_collection(LineCollection(list(lines), colors=GREY, linewidths=0.7, zorder=0), autolim=False)
    panel.update_datalim(lines.reshape(-1, 2))
    for end, colour, label in ((0, ORANGE, "start"), (-1, BLUE, "end")):
        panel.scatter(lines[:, end, 0], lines[:, end, 1], s=9, c=colour, label=label)
    panel.legend(fontsize=8, loc="upper right")


def _frame_together(panels: dict[str, Axes], clouds: dict[str, np.ndarray]) -> dict[str, int]:
    """Give the clouds one frame that leaves out far outliers. Returns how many of each cloud it leaves out."""
    low, high = np.transpose([usual_range(*(cloud[:, axis] for cloud in clouds.values())) for axis in (0, 1)])
    margin = np.where(high > low, 0.05 * (high - low), np.maximum(0.5, 1e-9 * abs(low)))
    low, high = low - margin, high + margin
    for title in clouds:
        panels[title].set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return {title: int((~((cloud >= low) & (cloud <= high)).all(1)).sum()) for title, cloud in clouds.items()}
