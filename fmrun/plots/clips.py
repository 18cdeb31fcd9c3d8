"""Clips as strips of frames, and as an animation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmrun.plots.pictures import animate_pictures, draw_pictures, picture_grids
from fmrun.plots.saving import save_animation

MOST_CLIPS, MOST_STRIPS, FRAMES_IN_A_STRIP = 36, 16, 8
MILLISECONDS_A_FRAME, SIDE = 120, 72


def draw_clips(path: Path, x: np.ndarray, captions: Sequence[str] = ()) -> None:
    """uint8 (n, frames, H, W, C) as strips at `path`, and playing side by side in a GIF beside it."""
    draw_pictures(path, _strips(x), captions, across=2)
    frames = picture_grids(list(x[:MOST_CLIPS].swapaxes(0, 1)), captions)
    save_animation(path.with_suffix(".gif"), frames, MILLISECONDS_A_FRAME)


def animate_clips(path: Path, states: np.ndarray, captions: Sequence[str] = ()) -> None:
    """A GIF of the strips of states (times, n, ...)."""
    animate_pictures(path, np.stack([_strips(state) for state in states]), captions, across=2)


def _strips(x: np.ndarray) -> np.ndarray:
    """Evenly spaced frames from left to right, with a grey line between them."""
    shown = np.unique(np.linspace(0, x.shape[1] - 1, FRAMES_IN_A_STRIP).round().astype(int))
    zoom = max(1, SIDE // max(x.shape[2:4]))
    enlarged = x[:MOST_STRIPS, shown].repeat(zoom, 2).repeat(zoom, 3)
    framed = np.pad(enlarged, [(0, 0), (0, 0), (0, 0), (0, 1), (0, 0)], constant_values=128)
    return np.concatenate(list(framed.swapaxes(0, 1)), 2)[:, :, :-1]
