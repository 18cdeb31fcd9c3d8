"""Sequences as lines of text, in columns."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from fmrun.plots.colours import BLUE, DARK_GREY
from fmrun.plots.names import abbreviations, legible, text_width, write
from fmrun.plots.saving import save_animation, save_picture

MOST_SEQUENCES, ROWS = 48, 24
LONGEST_SHOWN, LONGEST_CAPTION = 60, 16
FONT_SIZE, LINE, GAP = 14, 20, 24  # pixels


def draw_sequences(path: Path, texts: Sequence[str], captions: Sequence[str], real: Sequence[str] | None) -> None:
    """Samples, beside some `real` sequences."""
    save_picture(path, _sheet(texts, captions, real or (), _width([*texts, *(real or ())])))


def animate_sequences(path: Path, states: Sequence[Sequence[str]], captions: Sequence[str]) -> None:
    width = _width([text for texts in states for text in texts])
    save_animation(path, [_sheet(texts, captions, (), width) for texts in states])


def _shown(text: str) -> str:
    return legible(text[:LONGEST_SHOWN]) + "…" * (len(text) > LONGEST_SHOWN)


def _width(texts: Sequence[str]) -> int:
    return round(max(text_width(_shown(text), FONT_SIZE) for text in {"samples", *texts}))


def _sheet(texts: Sequence[str], captions: Sequence[str], real: Sequence[str], width: int) -> Image.Image:
    texts = texts[:MOST_SEQUENCES]
    short = abbreviations(captions[: len(texts)], LONGEST_CAPTION)
    indent = max((round(text_width(name, FONT_SIZE)) + GAP // 2 for name in short.values()), default=0)
    step, columns = indent + width + GAP, -(-len(texts) // ROWS)
    rows = min(ROWS, max(len(texts), len(real)))
    sheet = Image.new("RGB", (GAP + columns * step + (width + GAP if real else 0), (rows + 2) * LINE), "white")
    pen = ImageDraw.Draw(sheet)
    write(pen, GAP, LINE, "samples", FONT_SIZE, BLUE)
    for index, text in enumerate(texts):
        left, baseline = GAP + index // ROWS * step, (index % ROWS + 2) * LINE
        write(pen, left, baseline, short[captions[index]] if captions else "", FONT_SIZE, BLUE)
        write(pen, left + indent, baseline, _shown(text), FONT_SIZE)
    for row, text in enumerate(["data", *real[:ROWS]] if real else ()):
        write(pen, GAP + columns * step, (row + 1) * LINE, _shown(text), FONT_SIZE, DARK_GREY if row else BLUE)
    return sheet
