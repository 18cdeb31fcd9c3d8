"""The values of a column whose kind is known, and the complaint about cells that have none."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from fmrun.data.messages import MOST_LISTED, shortened
from fmrun.data.tables.column import TRUTH, Column
from fmrun.data.tables.dates import needs_order, order_of, read_days
from fmrun.data.tables.distinct import Distinct, matches
from fmrun.data.tables.numerals import SPACED_THOUSANDS, parse_numbers, without_affixes
from fmrun.errors import UserError

UNREADABLE = np.inf  # no cell has this value, and NaN is taken: it marks an empty one
LONGEST_SHOWN = 40


def number_values(column: Column, distinct: Distinct, decimal_comma: bool, thousands: bool) -> np.ndarray:
    """For each distinct cell, as in the functions below."""
    values = np.full(len(distinct.cells), np.nan)
    filled = ~distinct.is_no_value
    cells = without_affixes(distinct.cells.filter(filled), column.prefix, column.suffix)
    thousands = thousands or bool(matches(cells, SPACED_THOUSANDS).any())
    values[filled] = _or_unreadable(parse_numbers(cells, decimal_comma, thousands))
    return values


def date_values(column: Column, distinct: Distinct) -> np.ndarray:
    """Day and month are in the column's own order. If it has none, they are in the only order that fits every cell."""
    order, filled = order_of(column.date_format), ~distinct.is_no_value
    if order is None and needs_order(distinct.cells):
        fitting = [order for order in ("dmy", "mdy") if np.isfinite(read_days(distinct.cells, order)[filled]).all()]
        order = fitting[0] if len(fitting) == 1 else None
    return np.where(filled, _or_unreadable(read_days(distinct.cells, order, column.utc_offset)), np.nan)


def category_values(column: Column, distinct: Distinct, is_csv: bool) -> np.ndarray:
    """A cell that isn't spelled as any category is may still mean just one, as MALE does male and 1.0 does 1."""
    exact = {name: float(index) for index, name in enumerate(column.categories)}
    loose: dict[object, float] = {}
    for name, index in exact.items():
        meaning = _meaning(name, column)
        loose[meaning] = UNREADABLE if meaning in loose else index
    empty = distinct.is_no_value if column.kind == "boolean" else distinct.is_empty
    return np.array(
        [
            exact.get(
                word, np.nan if is_empty or word == column.empty else loose.get(_meaning(word, column), UNREADABLE)
            )
            for word, is_empty in zip(distinct.words(is_csv), empty, strict=True)
        ]
    )


def refusal(
    source: str, name: str, distinct: Distinct, wrong: np.ndarray, rows: np.ndarray, fault: str, remedy: str
) -> UserError:
    """Lists the rows that hold the `wrong` ones of the distinct cells."""
    places = np.flatnonzero(wrong[distinct.places])
    cells = distinct.cells.take(pa.array(distinct.places[places[:MOST_LISTED]])).to_pylist()
    lines = [
        f"  row {rows[at]}, column {name!r}: {shortened(cell, LONGEST_SHOWN)!r}"
        for at, cell in zip(places, cells, strict=False)
    ]
    return UserError("\n".join([f"{source} has cells that {fault} ({len(places):,} in all):", *lines, remedy]))


def without_zero_decimals(word: str) -> str:
    """pandas writes 1 as 1.0 in a column that has an empty cell."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", word)


def _meaning(word: str, column: Column) -> object:
    if column.kind == "boolean":
        return TRUTH.get(without_zero_decimals(word).casefold(), word)
    with suppress(ValueError):
        return int(without_zero_decimals(word))
    with suppress(ValueError):
        return float(word.replace(",", "."))
    return word.casefold()


def _or_unreadable(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, UNREADABLE)
