"""Pictures that belong together, side by side: what was given, the sample, and the truth."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ImageDraw, ImageOps

from fmrun.plots.names import write
from fmrun.plots.pictures import CELL, FONT_SIZE, GAP, LINE, as_rgb, picture_grids
from fmrun.plots.saving import save_picture

MOST_COMPARED = 32
HIDDEN, WHITE = (230, 60, 160), 255
BETWEEN_PANELS, BETWEEN_CASES = 2, 12  # pixels


def draw_comparisons(path: Path, panels: dict[str, np.ndarray], captions: Sequence[str] = ()) -> None:
    """By title, uint8 (n, H, W, C) of one size. Where one is a masked array, its hidden pixels are pink."""
    shown = [with_hidden_marked(x[:MOST_COMPARED]) for x in panels.values()]
    count, height, width, _ = shown[0].shape
    zoom = max(1, CELL // max(height, width))
    margins = [BETWEEN_PANELS] * (len(shown) - 1) + [BETWEEN_CASES]
    padded = [
        np.pad(x.repeat(zoom, 1).repeat(zoom, 2), ((0, 0), (0, 0), (0, margin), (0, 0)), constant_values=WHITE)
        for x, margin in zip(shown, margins, strict=True)
    ]
    cases, across = np.concatenate(padded, 2), math.ceil(math.sqrt(count / len(shown)))

    sheet = ImageOps.expand(picture_grids([cases], captions, across)[0], (0, LINE, 0, 0), "white")
    pen = ImageDraw.Draw(sheet)
    for column in range(across):
        for place, title in enumerate(panels):
            left = GAP + column * (cases.shape[2] + GAP) + place * (zoom * width + BETWEEN_PANELS)
            write(pen, left, LINE, title, FONT_SIZE)
    save_picture(path, sheet)


def with_hidden_marked(x: np.ndarray) -> np.ndarray:
    hidden = np.ma.getmaskarray(x).any(-1, keepdims=True)
    return np.where(hidden, np.array(HIDDEN, np.uint8), as_rgb(np.ma.getdata(x)))
