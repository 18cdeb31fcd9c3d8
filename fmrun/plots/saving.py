"""Drawings as PNG and GIF files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from fmrun.files import atomic

MOST_FRAMES = 50


def save_picture(path: Path, picture: Image.Image) -> None:
    with atomic(path) as draft:
        picture.save(draft, compress_level=1)


def frame_times(count: int) -> np.ndarray:
    """Which of `count` states an animation shows."""
    return np.unique(np.linspace(0, count - 1, MOST_FRAMES).round().astype(int))


def save_animation(path: Path, frames: Sequence[Image.Image], milliseconds: int | None = None) -> None:
    """A GIF with these `milliseconds` a frame, or else one that rests on its last."""
    durations = milliseconds or [2000 // len(frames)] * (len(frames) - 1) + [1500]
    with atomic(path) as draft:
        frames[0].save(draft, save_all=True, append_images=frames[1:], duration=durations, loop=0)
