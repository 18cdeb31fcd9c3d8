"""The totals and notes that people put below a table. With empty cells allowed, they would pass for rows."""

import re
from dataclasses import replace

import pyarrow as pa

from fmrun.data.messages import listed, notify
from fmrun.data.tables.cells import Cells
from fmrun.data.tables.dates import is_date
from fmrun.data.tables.numerals import is_number

MOST_ROWS = 5
TOTAL = re.compile(r"(grand )?(totals?|sum|average):?", re.IGNORECASE)


def without_footer(cells: Cells) -> Cells:
    count = end = len(cells.row_numbers)
    while cells.is_csv and end > max(2, count - MOST_ROWS) and _is_footer(cells, end - 1):
        end -= 1
    if end == count:
        return cells
    notify(f"Ignoring the totals or notes below the table, in row {listed(cells.row_numbers[end:])}.")
    return replace(cells, columns=[column[:end] for column in cells.columns], row_numbers=cells.row_numbers[:end])


def _is_footer(cells: Cells, row: int) -> bool:
    """It starts with text that no row above does: the word Total, or anything that stands alone in a wide table."""
    first, *rest = (column[row].as_py() for column in cells.columns)
    alone = pa.chunked_array([[first]])
    is_note = len(rest) > 1 and not any(rest) and not (is_number(alone) | is_date(alone)).any()
    return bool(first and (is_note or TOTAL.fullmatch(first)) and cells.columns[0].index(first).as_py() == row)
