"""A CSV or Parquet file as named columns, before their cells are given a meaning."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from fmrun.data.tables.header import find_header, is_remark, leading_comments
from fmrun.data.tables.spreadsheet import ROWS_TO_INSPECT, detect_separator, read_rows
from fmrun.errors import UserError, require
from fmrun.files import from_cell
from fmrun.limits import require_memory

MOST_BYTES = 2**31
BYTES_PER_CELL = 16  # once as read, and once as float64
CELLS_PER_BLOCK = 2**18


@dataclass(frozen=True)
class Cells:
    names: list[str]
    columns: list[pa.ChunkedArray]  # numbers, or text in which an empty cell is ""
    row_numbers: np.ndarray  # where the user finds each row in the file
    is_csv: bool = False


def read_cells(path: Path, separator: str | None, header: int | None, expected: Sequence[str], rules: int) -> Cells:
    """`expected` are names that the header is known to hold."""
    require(path.is_file(), f"There is no file '{path}'. Give the path of a CSV or Parquet file.")
    require(
        path.stat().st_size <= MOST_BYTES,
        f"'{path}' is over the 2 GiB limit for tables. Save it as .npy and use dataset=array.",
    )
    suffix = path.suffix.lower()
    require(suffix not in (".xlsx", ".xls", ".ods"), f"'{path}' is a workbook. Save it as CSV.")
    require(suffix not in (".npy", ".npz"), f"'{path}' is a NumPy file. Use dataset=array.")
    if suffix in (".parquet", ".pq"):
        cells = _read_parquet(path)
    else:
        cells = _read_csv(path, separator, header, expected, rules)
    require(len(cells.row_numbers), f"'{path}' has no rows of data. Add some below the column names.")
    return cells


def _read_parquet(path: Path) -> Cells:
    from pyarrow import parquet

    try:
        with path.open("rb") as file:  # Arrow takes only paths that are UTF-8
            about = parquet.read_metadata(file)
            remedy = "Save it as .npy and use dataset=array."
            require_memory(BYTES_PER_CELL * about.num_rows * about.num_columns, f"Unpacking '{path}'", remedy)
            table = parquet.ParquetFile(file).read()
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


def _read_csv(path: Path, separator: str | None, header: int | None, expected: Sequence[str], rules: int) -> Cells:
    comments = leading_comments(path) if rules > 1 else {}
    separator = separator or detect_separator(path, comments)
    rows = read_rows(path, separator, comments)
    first = list(islice(rows, ROWS_TO_INSPECT))
    require(first, f"'{path}' is empty. Give a table with column names and rows of numbers.")
    start, names = find_header(path, first, comments, separator, header, expected, rules)
    rows = (row for row in chain(first, rows) if row[0] > start and not is_remark(row[1]))
    blocks, row_numbers = [], []
    while block := list(islice(rows, CELLS_PER_BLOCK // len(names) + 1)):
        for number, cells in block:
            if any(cells[len(names) :]):
                raise UserError(
                    f"'{path}', row {number}, has {len(cells)} cells but row {start or first[0][0]} names "
                    f"{len(names)} columns. Fix the row. Or set dataset.header or dataset.separator."
                )
            cells += [""] * (len(names) - len(cells))
            row_numbers.append(number)
        flat = pa.array(list(chain.from_iterable(cells[: len(names)] for _, cells in block)), "string")
        blocks.append([flat[index :: len(names)] for index in range(len(names))])
    columns = [pa.chunked_array([block[index] for block in blocks], "string") for index in range(len(names))]
    names = [unicodedata.normalize("NFC", from_cell(name) if rules > 1 else name) for name in names]
    return Cells(names, columns, np.array(row_numbers), is_csv=True)
