"""Signals as curves."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fmrun.plots.colours import BLUE, DARK_GREY, GREY, ORANGE
from fmrun.plots.names import abbreviations, write
from fmrun.plots.saving import frame_times, save_animation, save_picture

MOST_CURVES, ACROSS = 16, 4
COLOURS = (BLUE, ORANGE, "#2e9e5b", "#c23b4b", "#7d5ab5", "#8a5a44")  # of the first channels
WIDTH, HEIGHT, GAP, LINE, FONT_SIZE = 256, 88, 8, 14, 11  # pixels
LONGEST_CAPTION = 38
OVERSAMPLING = 3  # Pillow's lines are jagged, which would pass for roughness


def draw_curves(path: Path, x: np.ndarray, captions: Sequence[str] = (), real: np.ndarray | None = None) -> None:
    """Samples (n, channels, length), above some `real` signals on the same scale."""
    groups = [("samples", x[:MOST_CURVES], captions)]
    if real is not None:
        groups.append(("data", real[: MOST_CURVES // 2], ()))
    save_picture(path, _sheet(groups, _limits(np.concatenate([signals for _, signals, _ in groups]))))


def animate_curves(path: Path, states: np.ndarray, captions: Sequence[str] = ()) -> None:
    """A GIF of states (times, n, channels, length)."""
    states = states[frame_times(len(states)), :MOST_CURVES]
    limits = _limits(np.concatenate(list(states)))
    save_animation(path, [_sheet([("samples", state, captions)], limits) for state in states])


def _limits(x: np.ndarray) -> np.ndarray:
    """Each channel's least and greatest value, (2, channels). Channels may be in different units."""
    x = np.nan_to_num(x[:, : len(COLOURS)].astype(np.float64), posinf=0, neginf=0)
    return np.stack([x.min((0, 2)), x.max((0, 2))])


def _sheet(groups: Sequence[tuple[str, np.ndarray, Sequence[str]]], limits: np.ndarray) -> Image.Image:
    across = min(ACROSS, max(len(x) for _, x, _ in groups))
    steps = [HEIGHT + GAP + (LINE if captions else 0) for _, _, captions in groups]
    heights = [LINE + GAP + step * -(-len(x) // across) for step, (_, x, _) in zip(steps, groups, strict=True)]
    sheet = Image.new("RGB", (GAP + across * (WIDTH + GAP), sum(heights) + LINE + GAP), "white")
    pen, top = ImageDraw.Draw(sheet), 0
    for (title, x, captions), step, height in zip(groups, steps, heights, strict=True):
        write(pen, GAP, top + LINE + 2, title, FONT_SIZE + 2)
        short = abbreviations(captions[: len(x)], LONGEST_CAPTION)
        for index, signal in enumerate(x):
            left, above = GAP + index % across * (WIDTH + GAP), top + LINE + GAP + index // across * step
            sheet.paste(_panel(signal, limits), (left, above))
            if captions:
                write(pen, left, above + HEIGHT + LINE - 2, short[captions[index]], FONT_SIZE)
        top += height
    end = float(GAP)
    for channel, (colour, (low, high)) in enumerate(zip(COLOURS, limits.T, strict=False)):
        end = write(pen, end, top + LINE, f"{channel}: {low:.3g} to {high:.3g}", FONT_SIZE, colour) + 2 * GAP
    if hidden := groups[0][1].shape[1] - limits.shape[1]:
        write(pen, end, top + LINE, f"and {hidden} more channels", FONT_SIZE, DARK_GREY)
    return sheet


def _panel(signal: np.ndarray, limits: np.ndarray) -> Image.Image:
    width, height = OVERSAMPLING * WIDTH, OVERSAMPLING * HEIGHT
    panel = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(panel)
    pen.rectangle((0, 0, width - 1, height - 1), outline=GREY, width=OVERSAMPLING)
    across = np.linspace(0, width, signal.shape[1])
    for values, (low, high), colour in zip(signal, limits.T, COLOURS, strict=False):
        share = np.nan_to_num((values.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)
        pen.line(np.stack([across, height * (0.95 - 0.9 * share)], 1).ravel().tolist(), colour, OVERSAMPLING)
    return panel.reduce(OVERSAMPLING)
