import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image

from fmrun.plots import names
from fmrun.plots.pictures import animate_pictures, draw_pictures
from fmrun.plots.points import draw_points
from fmrun.plots.tables import draw_table

POINTS = np.random.default_rng(0).normal(size=(8, 2))
PICTURES = np.zeros((2, 8, 8, 1), np.uint8)
DRAWINGS = {
    "grid.png": lambda path, name: draw_pictures(path, PICTURES, [name, "~"]),
    "grid.gif": lambda path, name: animate_pictures(path, PICTURES[None], [name, "~"]),
    "legend.png": lambda path, name: draw_points(path, POINTS, [name, "~"] * 4),
    "third-column.png": lambda path, name: draw_table(path, POINTS[:, [0, 1, 1]], ["x", "y", name]),
}


@pytest.fixture(params=["installed fonts", "no fonts"])
def fonts(request, monkeypatch):
    if request.param == "no fonts":
        bundled = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
        monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    names._font_of.cache_clear()
    yield
    names._font_of.cache_clear()


@pytest.mark.filterwarnings("error::UserWarning")  # matplotlib warns of each character that it draws as a box
@pytest.mark.parametrize("file", DRAWINGS)
def test_different_names_are_drawn_differently(tmp_path, fonts, file):
    given, drawn = ["é", "è", "猫", "狗", "_a", "_b", "$\\x{$"], set()
    for name in given:
        DRAWINGS[file](tmp_path / file, name)
        with Image.open(tmp_path / file) as picture:
            drawn.add(picture.convert("RGB").tobytes())
    assert len(drawn) == len(given)


def test_characters_that_show_nothing_are_spelled_out():
    given = ["a b", "a\xa0b", " a b", "a\u200b b", "caf\udce9"]
    assert list(map(names.legible, given)) == ["a b", "a\\xa0b", "␣a b", "a\\u200b b", "caf\\udce9"]


def test_long_names_stay_apart_when_shortened():
    short = names.abbreviations([f"{'a' * 40}{middle}{'z' * 40}" for middle in range(12)] + ["cat"], 20)
    assert len(set(short.values())) == 13 and max(map(len, short.values())) == 20
    assert short["cat"] == "cat"
