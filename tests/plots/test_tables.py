import numpy as np
import pytest
from PIL import Image

from fmrun.data.tables.schema import Column, Schema
from fmrun.plots import tables
from fmrun.plots.bins import BINS, common_edges, shares, usual_range
from fmrun.plots.points import animate_points
from fmrun.plots.tables import draw_table


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def drawn(tmp_path, x, data):
    draw_table(tmp_path / "table.png", x, [f"c{index}" for index in range(x.shape[1])], data=data)
    return np.asarray(Image.open(tmp_path / "table.png"))


def test_a_change_to_any_column_shows(tmp_path):
    x, data = normal(200, 5), normal(200, 5, seed=1)
    before = drawn(tmp_path, x, data)
    for column in 2, 4:
        shift = np.arange(5) == column
        assert not np.array_equal(before, drawn(tmp_path, x + shift, data))
        assert not np.array_equal(before, drawn(tmp_path, x, data + shift))


def test_of_too_many_columns_the_worst_come_first(tmp_path, monkeypatch):
    shown, histogram = [], tables._histogram
    monkeypatch.setattr(tables, "MOST_COLUMNS", 4)
    monkeypatch.setattr(tables, "_histogram", lambda name, *values: shown.append(name) or histogram(name, *values))
    x = normal(300, 500)
    x[:, 432] += 3
    x[:, 77] *= 0.1
    drawn(tmp_path, x, normal(300, 500, seed=1))
    assert shown[:2] == ["c432", "c77"] and len(shown) == 4


@pytest.mark.parametrize("outlier", [999999, -1e30, np.inf])
def test_outliers_get_a_bar_of_their_own(outlier):
    real = np.append(50 + 10 * normal(497), [outlier] * 3)
    heights = shares(real, common_edges(real, 50 + 10 * normal(500, seed=1)))
    assert heights[-1 if outlier > 0 else 0] == 3 / 500
    assert heights.sum() == pytest.approx(1) and heights.max() < 0.12


def test_bins_end_where_the_values_do():
    real = np.linspace(0, 1, 500, dtype=np.float32)
    edges = common_edges(real, real)
    assert edges[[0, -1]] == pytest.approx([0, 1])
    assert shares(real, edges)[[0, -1]].tolist() == [0, 0]


def test_a_spike_doesnt_make_outliers_of_the_rest():
    real = np.append(np.zeros(980), np.linspace(1000, 9000, 20))
    assert usual_range(real) == (0, 9000)


def test_near_misses_of_a_spike_show(tmp_path):
    real = np.column_stack([normal(200, 2), np.append(np.full(180, 0.5), np.linspace(-5.1, 5, 20))])
    nearly = real + np.outer(np.arange(200) < 180, [0, 0, 1e-9])
    assert not np.array_equal(drawn(tmp_path, real, real), drawn(tmp_path, nearly, real))


@pytest.mark.parametrize("count", [2, 7, 60, 1000])
def test_whole_numbers_fill_their_bins_evenly(count):
    real = np.arange(2000.0, 2000 + count)
    heights = shares(real, common_edges(real, real))
    assert heights[0] == heights[-1] == 0 and len(heights) <= BINS + 4
    assert len(set(heights[heights > 0][1:-1])) <= 1


@pytest.mark.filterwarnings("error")
def test_awkward_columns_are_drawn(tmp_path):
    noise = normal(50)
    x = np.column_stack([np.where(noise > 1, np.inf, noise), noise * 0 + 1e18, 1e12 + noise, noise * np.nan])
    drawn(tmp_path, x, x)
    drawn(tmp_path, x[:1].astype(np.float32), None)
    animate_points(tmp_path / "table.gif", np.stack([x, x]))


MIXED = (
    Column("pet", "category", tuple(f"kind {index}" for index in range(30)), 1),
    Column("day", "date", step=1),
    Column("mass", "number"),
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 3])
def test_categories_dates_and_empty_cells_are_named(tmp_path, monkeypatch, count):
    texts, write = [], tables.write
    monkeypatch.setattr(tables, "write", lambda *args: texts.append(args[3]) or write(*args))
    real = np.column_stack([np.arange(60) % 30, np.arange(60) + 19730.0, normal(60)])[:, :count]
    sampled = np.where(np.arange(60)[:, None] < 15, np.nan, real)
    schema = Schema(MIXED[:count])
    draw_table(tmp_path / "table.png", sampled, schema.names, ["a", "b"] * 30, real, schema=schema)
    assert {"kind 0", "(22 others)", "(empty)"} <= set(texts)
    assert count == 1 or ({"empty: ", "0% / ", "25%"} <= set(texts) and any(text[:7] == "2024-01" for text in texts))


def test_the_scatter_leaves_out_a_given_column_and_broken_trajectories(tmp_path, monkeypatch):
    calls, scatter = [], tables.scatter
    monkeypatch.setattr(tables, "scatter", lambda *values: calls.append(values) or scatter(*values))
    x, paths = normal(50, 3), normal(4, 50, 3)
    x[:, 0] = 9
    draw_table(tmp_path / "table.png", x, ["observed", "a", "b"], paths=paths)
    paths[0, 0, 1] = np.nan
    draw_table(tmp_path / "table.png", x, ["observed", "a", "b"], paths=paths)
    whole, broken = calls
    assert whole[2] == ["a", "b"] and whole[4] is not None and broken[4] is None


def test_columns_that_are_never_both_filled_in_the_data_are_drawn(tmp_path):
    data = np.where(np.arange(50)[:, None] % 2 == [0, 1], normal(50, 2), np.nan)
    assert drawn(tmp_path, normal(50, 2), data).size
