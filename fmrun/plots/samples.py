"""Pictures of samples: a grid of images, or a scatter of points."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fmrun.files import atomic

MOST_IMAGES, MOST_POINTS, MOST_PATHS = 100, 4000, 120
CELL, GAP, LINE = 96, 4, 13
BLUE, ORANGE, GREY = "#1f6fb5", "#e08a1e", "#b5b5b5"


def draw_samples(
    path: Path,
    x: np.ndarray,
    captions: Sequence[str] = (),
    columns: Sequence[str] = (),
    data: np.ndarray | None = None,
    paths: np.ndarray | None = None,
) -> None:
    """`paths` (times, n, ...) and `data` are drawn beside points."""
    with atomic(path) as draft:
        if x.ndim == 4:
            image_grid(x, captions).save(draft, compress_level=1)
        else:
            scatter(draft, x, captions, columns, data, paths)


def as_pictures(x: np.ndarray) -> np.ndarray:
    """uint8 RGB. Float arrays (n, C, H, W) are stretched over the grey scale."""
    if x.dtype != np.uint8:
        low, high = np.quantile(x, [0.005, 0.995])
        x = (255 * ((x - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8).transpose(0, 2, 3, 1)
    return x[..., :3] if x.shape[3] >= 3 else x[..., [0, 0, 0]]


def image_grid(x: np.ndarray, captions: Sequence[str] = ()) -> Image.Image:
    x = as_pictures(x[:MOST_IMAGES])
    zoom = max(1, CELL // max(x.shape[1:3]))
    x = x.repeat(zoom, 1).repeat(zoom, 2)
    order = sorted(range(len(x)), key=lambda i: captions[i]) if captions else range(len(x))
    texts = [
        textwrap.wrap(text, max(8, x.shape[2] // 6), max_lines=3, placeholder="...") for text in captions[: len(x)]
    ]
    width, height = x.shape[2] + GAP, x.shape[1] + GAP + LINE * max(map(len, texts), default=0)
    across = math.ceil(math.sqrt(len(x)))
    sheet = Image.new("RGB", (across * width + GAP, math.ceil(len(x) / across) * height + GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for place, i in enumerate(order):
        left, top = GAP + place % across * width, GAP + place // across * height
        sheet.paste(Image.fromarray(x[i]), (left, top))
        for number, line in enumerate(texts[i] if texts else ()):
            pen.text((left, top + x.shape[1] + number * LINE), line, "black", font)
    return sheet


def plane(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two coordinates. A single one is spread upwards at random, so that its density shows."""
    x = x.reshape(len(x), -1)[:MOST_POINTS]
    return x[:, 0], x[:, 1] if x.shape[1] > 1 else np.random.default_rng(0).random(len(x))


def scatter(
    path: Path,
    x: np.ndarray,
    captions: Sequence[str],
    columns: Sequence[str],
    data: np.ndarray | None,
    paths: np.ndarray | None,
) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    titles = ["data"] * (data is not None) + ["samples"] + ["trajectories"] * (paths is not None)
    figure = Figure(figsize=(4 * len(titles), 4.1))
    figure.subplots_adjust(0.2 / len(titles), 0.13, 1 - 0.03 / len(titles), 0.92, wspace=0.22)
    axes = dict(zip(titles, figure.subplots(1, len(titles), squeeze=False)[0], strict=True))
    dot = {"s": min(20, max(4, 4000 / len(x))), "linewidths": 0, "alpha": 0.7}
    if data is not None:
        axes["data"].scatter(*plane(data), c="#555555", **dot)
        axes["data"].sharex(axes["samples"])
        axes["data"].sharey(axes["samples"])
    first, second = plane(x)
    names = np.array(captions[: len(first)])
    if 1 < len(set(names)) <= 10:
        for name in sorted(set(names)):
            axes["samples"].scatter(first[names == name], second[names == name], label=name, **dot)
        for text in axes["samples"].legend(fontsize=7, markerscale=2, loc="upper right").get_texts():
            text.set_parse_math(False)
    else:
        axes["samples"].scatter(first, second, c=BLUE, **dot)
    if paths is not None:
        lines = np.stack([np.stack(plane(state[:MOST_PATHS]), 1) for state in paths], 1)
        axes["trajectories"].add_collection(LineCollection(list(lines), colors=GREY, linewidths=0.7, zorder=0))
        for end, colour, label in ((0, ORANGE, "start"), (-1, BLUE, "end")):
            axes["trajectories"].scatter(*lines[:, end].T, s=9, c=colour, label=label)
        axes["trajectories"].legend(fontsize=7, loc="upper right")
    for title, panel in axes.items():
        more = f" (2 of {x[0].size} coordinates)" if x[0].size > 2 else ""
        panel.set_title(title + more, fontsize=11)
        panel.locator_params(nbins=5)
        for set_label, column in zip((panel.set_xlabel, panel.set_ylabel), columns, strict=False):
            set_label(column, parse_math=False)
    figure.savefig(path, dpi=100, pil_kwargs={"compress_level": 1})


def animate(path: Path, states: np.ndarray, captions: Sequence[str] = ()) -> None:
    """A GIF of states (times, n, ...) that rests on the last."""
    states = states[np.unique(np.linspace(0, len(states) - 1, 50).round().astype(int))]
    frames = [image_grid(state, captions) for state in states] if states.ndim == 5 else moving_points(states)
    durations = [2000 // len(frames)] * (len(frames) - 1) + [1500]
    with atomic(path) as draft:
        frames[0].save(draft, save_all=True, append_images=frames[1:], duration=durations, loop=0)


def moving_points(states: np.ndarray, side: int = 400) -> list[Image.Image]:
    points = np.stack([np.stack(plane(state), 1) for state in states])
    low, high = points.min((0, 1)), points.max((0, 1))
    frames = []
    for state in 10 + (side - 20) * (points - low) / np.where(high > low, high - low, 1):
        frames.append(Image.new("RGB", (side, side), "white"))
        pen = ImageDraw.Draw(frames[-1])
        for across, up in state:
            pen.rectangle((across - 1, side - up - 1, across, side - up), BLUE)
    return frames
