"""A table as a histogram per column, of sampled values over real ones.

Pillow draws the histograms: a matplotlib axis for each of hundreds of columns would take many seconds.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fmrun.data.tables.schema import Column, Schema
from fmrun.plots.bins import common_edges, shares
from fmrun.plots.colours import BLUE, DARK_GREY, LIGHT_GREY
from fmrun.plots.names import abbreviations, text_width, write
from fmrun.plots.points import MOST_POINTS, scatter
from fmrun.plots.saving import save_picture

MOST_COLUMNS = 300
SPIKE = 0.1  # the share of the rows from which one repeated value is remarked on
LONGEST_NAME = 26
MOST_BARS, LONGEST_CATEGORY = 10, 18
NAMED_BARS_LEFT, NAMED_BARS_TOP = 96, 26
WIDTH, HEIGHT, HEADING = 200, 138, 44  # pixels of a column's cell, and above the first
BARS_LEFT, BARS_RIGHT, BARS_TOP, BARS_BOTTOM = 22, 178, 36, 110  # within a cell


def draw_table(
    path: Path,
    x: np.ndarray,
    columns: Sequence[str],
    captions: Sequence[str] = (),
    data: np.ndarray | None = None,
    paths: np.ndarray | None = None,
    schema: Schema | None = None,
) -> None:
    """Samples (n, columns) against the real `data`, under a scatter of the first two numbers that vary.

    Of more than MOST_COLUMNS, those that differ most from the real ones are drawn, or without `data` the first.
    """
    x, data = x[:MOST_POINTS], None if data is None else data[:MOST_POINTS]
    described = schema.columns if schema else [Column(name, "number") for name in columns]
    top = _scatter(x, described, captions, data, paths)
    shown, heading = _shown_columns(x, data)
    across = max(top.width // WIDTH, min(len(shown), 4), math.ceil(math.sqrt(len(shown) * HEIGHT / WIDTH)))
    size = max(across, 3) * WIDTH, top.height + HEADING + math.ceil(len(shown) / across) * HEIGHT
    sheet = Image.new("RGB", size, "white")
    sheet.paste(top, ((sheet.width - top.width) // 2, 0))

    pen = ImageDraw.Draw(sheet)
    left = write(pen, BARS_LEFT, top.height + 18, f"{heading}:  ", 13)
    if data is not None:
        left = write(pen, left, top.height + 18, "■ real  ", 13, DARK_GREY)
    write(pen, left, top.height + 18, "□ sampled", 13, BLUE)
    key = "A histogram's heights are square roots of the shares of rows. A bar set apart holds far outliers."
    write(pen, BARS_LEFT, top.height + 34, key, 10, DARK_GREY)

    names = abbreviations((columns[index] for index in shown), LONGEST_NAME)
    for place, index in enumerate(shown):
        draw = _bars if described[index].categories else _histogram
        cell = draw(names[columns[index]], x[:, index], None if data is None else data[:, index], described[index])
        sheet.paste(cell, (place % across * WIDTH, top.height + HEADING + place // across * HEIGHT))
    save_picture(path, sheet)


def _scatter(
    x: np.ndarray, columns: Sequence[Column], captions: Sequence[str], data: np.ndarray | None, paths: np.ndarray | None
) -> Image.Image:
    """Of the rows that have both values. A table without numbers has none."""
    numbers = [index for index, column in enumerate(columns) if column.kind in ("number", "whole")]
    pair = sorted(numbers, key=lambda index: _is_constant(x[:, index]))[:2]  # such as a posterior's observation
    filled = ~np.isnan(x[:, pair]).any(1)
    if not pair or not filled.any():
        return Image.new("RGB", (1, 1), "white")
    order = pair + [index for index in range(len(columns)) if index not in pair and len(pair) == 2]
    if data is not None:
        data = data[~np.isnan(data[:, pair]).any(1)][:, order]
    captions = [caption for caption, keep in zip(captions, filled, strict=False) if keep]
    names = [columns[index].name for index in pair]
    # Noise decodes as an empty cell half of the time, which would leave only pieces of trajectories.
    paths = None if paths is None or np.isnan(paths[..., pair]).any() else paths[..., order]
    return scatter(x[filled][:, order], captions, names, data, paths)


def _is_constant(values: np.ndarray) -> bool:
    return len(np.unique(values[~np.isnan(values)])) < 2


def _shown_columns(x: np.ndarray, data: np.ndarray | None) -> tuple[list[int], str]:
    count = x.shape[1]
    if count <= MOST_COLUMNS:
        return list(range(count)), "Every column"
    if data is None:
        return list(range(MOST_COLUMNS)), f"The first {MOST_COLUMNS} of {count:,} columns"
    gaps = np.array([_largest_gap(np.sort(x[:, index]), np.sort(data[:, index])) for index in range(count)])
    worst = np.argsort(-gaps, kind="stable")[:MOST_COLUMNS].tolist()
    return worst, f"The {MOST_COLUMNS} of {count:,} columns that differ most, worst first"


def _largest_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance between sorted values, at about 100 of them."""
    probes = np.concatenate([values[:: 1 + len(values) // 50] for values in (first, second)])
    gaps = first.searchsorted(probes, "right") / len(first) - second.searchsorted(probes, "right") / len(second)
    return float(np.abs(gaps).max())


def _titled_cell(name: str) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    cell = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(cell)
    size = next((size for size in range(12, 6, -1) if text_width(name, size) <= WIDTH - BARS_LEFT), 6)
    write(pen, BARS_LEFT, 18, name, size)
    return cell, pen


def _bars(name: str, sampled: np.ndarray, real: np.ndarray | None, column: Column) -> Image.Image:
    """A named bar for each of the commonest categories, one for the rest, and one for empty cells."""
    cell, pen = _titled_cell(name)
    groups = [sampled] if real is None else [sampled, real]
    has_empty = any(np.isnan(values).any() for values in groups)
    count, room = len(column.categories), MOST_BARS - has_empty
    named = count if count <= room else room - 1
    short = abbreviations(column.categories[:named], LONGEST_CATEGORY)
    labels = [short[category] for category in column.categories[:named]]
    labels += [f"({count - named:,} others)"] if named < count else []
    labels += ["(empty)"] if has_empty else []
    places = [np.nan_to_num(values.round().clip(0, named), nan=len(labels) - 1).astype(int) for values in groups]
    lengths = [np.bincount(each, minlength=len(labels)) / len(each) for each in places]

    height = min(16, (HEIGHT - NAMED_BARS_TOP - 4) // len(labels))
    scale = (BARS_RIGHT + 12 - NAMED_BARS_LEFT) / max(each.max() for each in lengths)
    for place, label in enumerate(labels):
        top = NAMED_BARS_TOP + place * height
        size = next((size for size in (10, 9, 8) if text_width(label, size) <= NAMED_BARS_LEFT - 8), 7)
        write(pen, NAMED_BARS_LEFT - 4 - text_width(label, size), top + height // 2 + 3, label, size, DARK_GREY)
        boxes = [
            (NAMED_BARS_LEFT, top, NAMED_BARS_LEFT + math.ceil(scale * each[place]), top + height - 3)
            for each in lengths
        ]
        if real is not None and lengths[1][place]:
            pen.rectangle(boxes[1], LIGHT_GREY)
        if lengths[0][place]:
            pen.rectangle(boxes[0], outline=BLUE)
    return cell


def _histogram(name: str, sampled: np.ndarray, real: np.ndarray | None, column: Column) -> Image.Image:
    cell, pen = _titled_cell(name)
    _write_spike(pen, sampled, real, column)
    if np.isnan(sampled).any() or (real is not None and np.isnan(real).any()):
        _write_shares(pen, HEIGHT - 2, "empty", np.isnan(sampled), None if real is None else np.isnan(real))

    edges = common_edges(sampled if real is None else real, sampled)
    sampled_shares = shares(sampled, edges)
    real_shares = np.zeros_like(sampled_shares) if real is None else shares(real, edges)
    tallest = max(sampled_shares.max(), real_shares.max()) or 1
    sampled_tops, real_tops = (
        BARS_BOTTOM - np.ceil((BARS_BOTTOM - BARS_TOP) * np.sqrt(each / tallest))
        for each in (sampled_shares, real_shares)
    )
    sides = np.linspace(BARS_LEFT, BARS_RIGHT, len(edges)).round()
    below, above = np.array([BARS_LEFT - 12, BARS_LEFT - 6]), np.array([BARS_RIGHT + 6, BARS_RIGHT + 12])
    for part, bins in ((below, slice(0, 1)), (sides, slice(1, -1)), (above, slice(-1, None))):
        if real_shares[bins].any():
            pen.polygon(_outline(part, real_tops[bins]), LIGHT_GREY)
        if sampled_shares[bins].any():
            pen.line(_outline(part, sampled_tops[bins]), BLUE)
    pen.line((BARS_LEFT, BARS_BOTTOM, BARS_RIGHT, BARS_BOTTOM), DARK_GREY)

    label = _date_label if column.kind == "date" else _edge_label
    ends = (np.ceil(edges[0]), np.floor(edges[-1])) if column.kind == "whole" else edges[[0, -1]]
    low, high = (label(end, edges[-1] - edges[0]) for end in ends)
    size = 10 if len(low + high) <= 22 else 7
    write(pen, BARS_LEFT, BARS_BOTTOM + 13, low, size, DARK_GREY)
    write(pen, BARS_RIGHT - text_width(high, size), BARS_BOTTOM + 13, high, size, DARK_GREY)
    return cell


def _outline(sides: np.ndarray, tops: np.ndarray) -> list[float]:
    """x and y in turn, from the baseline over the bars and back down."""
    heights = np.pad(tops.repeat(2), 1, constant_values=BARS_BOTTOM)
    return np.column_stack([sides.repeat(2), heights]).ravel().tolist()


def _write_spike(pen: ImageDraw.ImageDraw, sampled: np.ndarray, real: np.ndarray | None, column: Column) -> None:
    """How often the commonest value is hit exactly. Near misses share its bin, so the bars can't show that."""
    values, counts = np.unique(sampled if real is None else real, return_counts=True, equal_nan=False)
    if counts.max() < max(3, SPIKE * counts.sum()):
        return
    value = values[counts.argmax()]
    shown = _date_label(value, math.inf if column.step == 1 else 0) if column.kind == "date" else f"{value:.6g}"
    _write_shares(
        pen, 31, f"exactly {shown}", sampled == value.astype(sampled.dtype), None if real is None else real == value
    )


def _write_shares(
    pen: ImageDraw.ImageDraw, baseline: int, what: str, sampled: np.ndarray, real: np.ndarray | None
) -> None:
    """The shares of the real and the sampled rows that are marked True."""
    left = write(pen, BARS_LEFT, baseline, f"{what}: ", 10, DARK_GREY)
    if real is not None:
        left = write(pen, left, baseline, f"{_percentage(real.mean())} / ", 10, DARK_GREY)
    write(pen, left, baseline, _percentage(sampled.mean()), 10, BLUE)


def _percentage(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def _date_label(days: float, span: float) -> str:
    if not abs(days) < 1e6:  # a sample that went astray
        return _edge_label(days, 0)
    moment = np.datetime64(round(days * 1440), "m")
    return str(moment.astype("datetime64[D]") if span > 5 else moment).replace("T", " ")


def _edge_label(value: float, span: float) -> str:
    """With the digits that tell the two ends apart, however far they are from zero."""
    decimals = 2 - math.floor(math.log10(span)) if span > 0 else 0
    rounded = round(float(value), decimals) + 0.0
    return f"{rounded:.15g}" if abs(rounded) < 1e7 or abs(rounded) > 1000 * span else f"{rounded:.4g}"
