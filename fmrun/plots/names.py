"""Users' names for classes and columns, written so that they can be told apart with whatever fonts there are.

A character is drawn in matplotlib's own DejaVu Sans, or else in an installed font, or else as its escape, \\u732b.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import ImageDraw, ImageFont

if TYPE_CHECKING:  # matplotlib is slow to import, and pictures without captions don't need it
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.text import Text


class Font(NamedTuple):
    family: str
    file: str


def legible(name: str) -> str:
    """The name on one line, with an escape for each character that would be drawn as a box or as nothing."""
    start, end = len(name) - len(name.lstrip(" ")), len(name.rstrip(" "))
    marked = (character if start <= place < end else "␣" for place, character in enumerate(name))
    return "".join(each if _font_of(each) else each.encode("unicode_escape").decode() for each in marked)


def abbreviations(names: Iterable[str], longest: int) -> dict[str, str]:
    """Each name, legible and at most `longest` characters long. Those that would read alike are numbered."""
    texts = {name: legible(name) for name in sorted(set(names))}
    short = {name: _without_middle(text, longest) for name, text in texts.items()}
    uses = Counter(short.values())
    for number, name in enumerate((name for name in texts if uses[short[name]] > 1), 1):
        suffix = f" #{number}"
        short[name] = _without_middle(texts[name], longest - len(suffix)) + suffix
    return short


def set_text(artist: Text, text: str) -> None:
    """Give a matplotlib text a user's words. Each line is made legible, and dollar signs stay dollar signs."""
    text = "\n".join(map(legible, text.split("\n")))
    families = dict.fromkeys(font.family for font in (_bundled_font(), *map(_font_of, text)) if font)
    artist.set(text=text, fontfamily=list(families), parse_math=False, usetex=False)


def add_legend(axes: Axes, entries: Sequence[tuple[Artist, str]], **options: Any) -> None:
    # The names go in afterwards, since matplotlib leaves out those that start with an underscore.
    legend = axes.legend([artist for artist, _ in entries], ["name"] * len(entries), **options)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        set_text(text, name)


def write(pen: ImageDraw.ImageDraw, left: float, baseline: float, text: str, size: int, colour: str = "black") -> float:
    """Draw legible text with Pillow. Returns where it ends."""
    for font, run in _runs(text, size):
        pen.text((left, baseline), run, colour, font, anchor="ls")
        left += font.getlength(run)
    return left


def text_width(text: str, size: int) -> float:
    """In pixels, as `write` draws it."""
    return sum(font.getlength(run) for font, run in _runs(text, size))


def _without_middle(text: str, longest: int) -> str:
    tail = max(1, longest // 3)
    return text if len(text) <= longest else f"{text[: max(0, longest - tail - 1)]}…{text[-tail:]}"


def _runs(text: str, size: int) -> list[tuple[ImageFont.FreeTypeFont, str]]:
    runs = groupby(text, lambda character: (_font_of(character) or _bundled_font()).file)
    return [(_pillow_font(file, size), "".join(characters)) for file, characters in runs]


@functools.cache
def _pillow_font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)


@functools.cache
def _font_of(character: str) -> Font | None:
    if not character.isprintable():
        return None
    if ord(character) in _characters_in(_bundled_font().file):
        return _bundled_font()
    return next((font for font in _installed_fonts() if ord(character) in _characters_in(font.file)), None)


def _bundled_font() -> Font:
    from matplotlib import get_data_path

    return Font("DejaVu Sans", str(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf")))


def _installed_fonts() -> list[Font]:
    """Upright ones, without matplotlib's own: those draw mathematics, or a placeholder for any character."""
    from matplotlib import font_manager, get_data_path

    fonts = [
        Font(font.name, font.fname)
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400
        if not font.fname.startswith(get_data_path()) and "lastresort" not in font.fname.lower()
    ]
    return sorted(fonts, key=lambda font: ("Sans" not in font.family, font))


@functools.cache
def _characters_in(file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(file).get_charmap())
    except OSError, RuntimeError:  # matplotlib's list of fonts outlives the fonts
        return frozenset()
