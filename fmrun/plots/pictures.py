"""Pictures in a grid, with their captions."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fmrun.plots.names import abbreviations, text_width, write
from fmrun.plots.saving import frame_times, save_animation, save_picture

MOST_IMAGES = 100
CELL, GAP, LINE, FONT_SIZE = 96, 4, 13, 10  # pixels
CAPTION_LINES, CHARACTER_WIDTH = 3, 6


def draw_pictures(path: Path, x: np.ndarray, captions: Sequence[str] = (), across: int = 0) -> None:
    """uint8 (n, H, W, C), in the order of their captions."""
    save_picture(path, picture_grids([x], captions, across)[0])


def write_images(folder: Path, x: np.ndarray, numbers: range) -> None:
    """A PNG file for each of uint8 (n, H, W, C), pixel for pixel."""
    folder.mkdir(exist_ok=True)
    for number, picture in zip(numbers, x, strict=True):
        Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture).save(folder / f"{number:05}.png")


def animate_pictures(path: Path, states: np.ndarray, captions: Sequence[str] = (), across: int = 0) -> None:
    """A GIF of states (times, n, ...)."""
    save_animation(path, picture_grids([states[time] for time in frame_times(len(states))], captions, across))


def picture_grids(states: Sequence[np.ndarray], captions: Sequence[str], across: int = 0) -> list[Image.Image]:
    pictures = [as_rgb(state[:MOST_IMAGES]) for state in states]
    count, height, width, _ = pictures[0].shape
    zoom = max(1, CELL // max(height, width))
    height, width, captions = height * zoom, width * zoom, captions[:count]
    cell_width = max(width, CELL // 2) if captions else width  # a narrow picture leaves no room for words
    short = abbreviations(captions, CAPTION_LINES * (cell_width // CHARACTER_WIDTH))
    lines = {caption: _wrapped(text, cell_width) for caption, text in short.items()}
    step_right, step_down = cell_width + GAP, height + GAP + LINE * max(map(len, lines.values()), default=0)
    across = min(across, count) or math.ceil(math.sqrt(count))
    order = sorted(range(count), key=captions.__getitem__) if captions else range(count)
    corners = {
        index: (GAP + place % across * step_right, GAP + place // across * step_down)
        for place, index in enumerate(order)
    }

    background = Image.new("RGB", (across * step_right + GAP, math.ceil(count / across) * step_down + GAP), "white")
    pen = ImageDraw.Draw(background)
    for index, caption in enumerate(captions):
        left, top = corners[index]
        for number, line in enumerate(lines[caption], 1):
            write(pen, left, top + height + number * LINE - 2, line, FONT_SIZE)
    sheets = [background.copy() for _ in pictures]
    for sheet, state in zip(sheets, pictures, strict=True):
        for index, corner in corners.items():
            sheet.paste(Image.fromarray(state[index].repeat(zoom, 0).repeat(zoom, 1)), corner)
    return sheets


def as_rgb(x: np.ndarray) -> np.ndarray:
    return x[..., :3] if x.shape[3] >= 3 else x[..., [0, 0, 0]]


def _wrapped(text: str, width: int) -> list[str]:
    """The longest lines that fit, as measured: a CJK character is twice as wide as a Latin one."""
    for characters in range(width // CHARACTER_WIDTH + 2, 0, -1):
        lines = textwrap.wrap(text, characters)
        if all(text_width(line, FONT_SIZE) <= width for line in lines):
            break
    return lines
