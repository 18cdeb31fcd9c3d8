"""Reading more rows of a table whose columns are known."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fmrun.data.messages import listed, options_under
from fmrun.data.tables.cases import Cases
from fmrun.data.tables.cells import Cells, frame_cells, read_cells
from fmrun.data.tables.column import Column
from fmrun.data.tables.dates import needs_order, order_of
from fmrun.data.tables.distinct import Distinct, matches
from fmrun.data.tables.numerals import LIKE_THOUSANDS, PLAIN, WITH_COMMA, mark_beside_thousands, without_affixes
from fmrun.data.tables.values import category_values, date_values, number_values, refusal
from fmrun.errors import require
from fmrun.files import from_cell

if TYPE_CHECKING:
    import pandas as pd


def read_cases(source: Path | pd.DataFrame, columns: Sequence[Column], decimal: str | None) -> Cases:
    names = [column.name for column in columns]
    if isinstance(source, str | Path):
        with options_under(None):  # the dataset's settings don't apply to this file
            cells = read_cells(Path(source).expanduser(), None, None, names, rules=2, cases=True)
        described = f"'{source}'"
    else:
        cells, described = frame_cells(source), "The DataFrame"
    places = _places(cells, names, described)
    found = {index: Distinct.of(cells.columns[place]) for index, place in places.items()}
    numerals = [
        without_affixes(distinct.cells, columns[index].prefix, columns[index].suffix)
        for index, distinct in found.items()
        if columns[index].kind in ("number", "whole")
    ]
    decimal_comma, thousands = _convention(numerals, decimal, cells.separator)

    x, as_typed = np.full((len(cells.row_numbers), len(columns)), np.nan), {}
    for index, distinct in found.items():
        column, text = columns[index], cells.columns[places[index]]
        is_text = pa.types.is_string(text.type)
        if column.categories:
            values = category_values(column, distinct, cells.is_csv)
            fault, remedy = "the model has never seen", f"Choose from: {listed(column.categories)}. Or empty them."
        elif column.kind == "date":
            values = date_values(column, distinct)
            # Without an order in the schema, some of these cells could not be read again apart from the rest.
            if is_text and (order_of(column.date_format) or not needs_order(distinct.cells)):
                as_typed[index] = text
            fault, remedy = "aren't dates, or are ambiguous", "Write them as 2024-12-31, or empty them."
        else:
            values = number_values(column, distinct, is_text and decimal_comma, thousands)
            fault, remedy = "aren't finite numbers", "Write plain numbers such as -1234.5, or empty them."
            if is_text and not decimal_comma and (matches(distinct.cells, PLAIN) | distinct.is_no_value).all():
                as_typed[index] = text
        if (wrong := np.isinf(values)).any():
            raise refusal(described, cells.names[places[index]], distinct, wrong, cells.row_numbers, fault, remedy)
        x[:, index] = values[distinct.places]
    present = np.isin(np.arange(len(columns)), list(places))
    return Cases(x, present, _others(cells, set(places.values())), as_typed)


def _places(cells: Cells, names: Sequence[str], described: str) -> dict[int, int]:
    """Where the file has each of the names that it has. A and a may be two columns."""
    repeated = [name for name, count in Counter(cells.names).items() if name and count > 1]
    require(not repeated, f"{described} has more than one column called {listed(repeated)}. Rename them.")
    exact = {name: place for place, name in enumerate(cells.names)}
    places = {index: exact[name] for index, name in enumerate(names) if name in exact}
    for index, name in enumerate(names):
        if index not in places and (place := cells.find(name)) is not None and place not in places.values():
            places[index] = place
    require(places, f"{described} has none of the model's columns: {listed(names)}. It has: {listed(cells.names)}.")
    return places


def _convention(
    numerals: Sequence[pa.ChunkedArray], trained_on: str | None, separator: str | None
) -> tuple[bool, bool]:
    """Whether commas mark decimals, and whether thousands are marked: as the numbers show, or else as in training."""
    if mark := mark_beside_thousands(numerals):
        return mark == "comma", True
    if any((matches(cells, WITH_COMMA) & ~matches(cells, LIKE_THOUSANDS)).any() for cells in numerals):
        return True, False
    if trained_on != "comma":
        return False, trained_on == "point"
    # fmrun writes decimal points between commas, whatever it was trained on. Between semicolons 1.234 is in doubt.
    in_doubt = r"^\D?[1-9]\d{0,2}\.\d{3}$" if separator == ";" else "^$"
    return not any((matches(cells, r"\d\.\d") & ~matches(cells, in_doubt)).any() for cells in numerals), False


def _others(cells: Cells, taken: set[int]) -> dict[str, pa.ChunkedArray]:
    others = {}
    for place, (name, column) in enumerate(zip(cells.names, cells.typed or cells.columns, strict=True)):
        if place in taken or not (name or any(column.to_pylist())):
            continue
        if cells.is_csv and matches(column, "^'").any():
            column = pa.chunked_array([list(map(from_cell, column.to_pylist()))])
        others[name] = column
    return others
