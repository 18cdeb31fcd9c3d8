"""A CSV or Parquet file as named columns, before their cells are given a meaning."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from fmrun.data.tables.spreadsheet import ROWS_TO_INSPECT, Row, read_rows
from fmrun.errors import UserError, require

MOST_BYTES = 2**31
CELLS_PER_BLOCK = 2**18
NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Cells:
    names: list[str]
    columns: list[pa.ChunkedArray]  # numbers, or text in which an empty cell is ""
    row_numbers: np.ndarray  # where the user finds each row in the file


def read_cells(path: Path, separator: str | None, header: int | None) -> Cells:
    require(path.is_file(), f"There is no file '{path}'. Give the path of a CSV or Parquet file.")
    require(
        path.stat().st_size <= MOST_BYTES,
        f"'{path}' is over the 2 GiB limit for tables. Save it as .npy and use dataset=array.",
    )
    suffix = path.suffix.lower()
    require(suffix not in (".xlsx", ".xls", ".ods"), f"'{path}' is a workbook. Save it as CSV.")
    require(suffix not in (".npy", ".npz"), f"'{path}' is a NumPy file. Use dataset=array.")
    cells = _read_parquet(path) if suffix in (".parquet", ".pq") else _read_csv(path, separator, header)
    require(len(cells.row_numbers), f"'{path}' has no rows of data. Add some below the column names.")
    return cells


def _read_parquet(path: Path) -> Cells:
    from pyarrow import parquet

    try:
        table = parquet.read_table(path)
        names = [name for name in table.column_names if not name.startswith("__index_level_")]
        columns = [table[name] for name in names]
        filled = np.any([column.is_valid().to_numpy() for column in columns], axis=0)
        return Cells(names, [_plain(column.filter(filled)) for column in columns], np.flatnonzero(filled) + 1)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"Can't read '{path}' as Parquet: {str(error).splitlines()[0]}") from error


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column
    return pa.chunked_array([["" if cell is None else str(cell).strip() for cell in column.to_pylist()]], "string")


def _read_csv(path: Path, separator: str | None, header: int | None) -> Cells:
    rows = read_rows(path, separator)
    first = list(islice(rows, ROWS_TO_INSPECT))
    require(first, f"'{path}' is empty. Give a table with column names and rows of numbers.")
    if header == 0:
        start, names = 0, [f"x{number}" for number in range(len(first[0][1]))]
    else:
        start, names = _find_header(path, first, header)
    rows = (row for row in chain(first, rows) if row[0] > start)
    blocks, row_numbers = [], []
    while block := list(islice(rows, CELLS_PER_BLOCK // len(names) + 1)):
        for number, cells in block:
            if any(cells[len(names) :]):
                raise UserError(
                    f"'{path}', row {number}, has {len(cells)} cells but row {start or first[0][0]} names "
                    f"{len(names)} columns. Fix the row, or set dataset.header or dataset.separator."
                )
            cells += [""] * (len(names) - len(cells))
            row_numbers.append(number)
        flat = pa.array(list(chain.from_iterable(cells[: len(names)] for _, cells in block)), "string")
        blocks.append([flat[index :: len(names)] for index in range(len(names))])
    columns = [pa.chunked_array([block[index] for block in blocks], "string") for index in range(len(names))]
    return Cells([unicodedata.normalize("NFC", name) for name in names], columns, np.array(row_numbers))


def _find_header(path: Path, rows: list[Row], header: int | None) -> Row:
    if header is not None:
        chosen = [row for row in rows if row[0] == header]
        require(chosen, f"header={header!r} isn't a row near the top of '{path}'. Rows count from 1.")
        return chosen[0]
    # Titles and comments are the rows at the top that are narrower than the table.
    rows = [row for row in rows if not row[1][0].startswith("# ")] or rows
    width = Counter(_width(cells) for _, cells in rows[1:] or rows).most_common(1)[0][0]
    number, names = next(row for row in rows if _width(row[1]) >= width)
    named = [name for name in names if name]
    require(
        not any(map(NUMBER.fullmatch, named)) or named == list(map(str, range(len(named)))),
        f"'{path}', row {number}, should name the columns but holds numbers: {names[:6]}. Use "
        "dataset.header=0 if no row names them, or dataset.header=ROW to say which does.",
    )
    return number, names


def _width(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell) + 1
