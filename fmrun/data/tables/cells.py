"""A CSV or Parquet file as named columns, before their cells are given a meaning."""

import unicodedata
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyarrow.compute import call_function

from fmrun.data.tables.header import Remarks, find_header, find_named_row, is_one_column_of_words, leading_comments
from fmrun.data.tables.spreadsheet import ROWS_TO_INSPECT, Row, detect_separator, read_rows
from fmrun.errors import UserError, require
from fmrun.files import from_cell
from fmrun.limits import require_memory

if TYPE_CHECKING:
    import pandas as pd

MOST_BYTES = 2**31
BYTES_PER_CELL = 16  # once as read, and once as float64
CELLS_PER_BLOCK = 2**18


@dataclass(frozen=True)
class Cells:
    names: list[str]
    columns: list[pa.ChunkedArray]  # numbers, or text in which an empty cell is ""
    row_numbers: np.ndarray  # where the user finds each row in the file
    separator: str | None = None  # of a CSV file
    typed: list[pa.ChunkedArray] | None = None  # a DataFrame's columns, with their own types

    @property
    def is_csv(self) -> bool:
        return self.separator is not None

    def release(self, index: int) -> None:
        """Give back the memory of a column that has been read."""
        self.columns[index] = pa.chunked_array([], pa.string())
        pa.default_memory_pool().release_unused()

    def find(self, name: object) -> int | None:
        """The column with this name, or failing that with this name in another letter case."""
        wanted = unicodedata.normalize("NFC", str(name).strip())
        for spelling in (str, str.casefold, lambda text: from_cell(text).lstrip("# ").casefold()):
            if spelling(wanted) in (known := list(map(spelling, self.names))):
                return known.index(spelling(wanted))
        return None


@contextmanager
def system_allocator() -> Iterator[None]:
    """Arrow's own allocator holds on to what is freed, which doubles the peak while a table is read."""
    before = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(before)


def read_cells(
    path: Path, separator: str | None, header: int | None, expected: Sequence[str], rules: int, cases: bool = False
) -> Cells:
    """`expected` are names that the header holds. That of `cases` may hold only some, and its empty rows count."""
    require(path.is_file(), f"There is no file '{path}'. Give the path of a CSV or Parquet file.")
    require(
        path.stat().st_size <= MOST_BYTES,
        f"'{path}' is over the 2 GiB limit for tables. Save it as .npy and use dataset=array.",
    )
    suffix = path.suffix.lower()
    require(suffix not in (".xlsx", ".xls", ".ods"), f"'{path}' is a workbook. Save it as CSV.")
    require(suffix not in (".npy", ".npz"), f"'{path}' is a NumPy file. Use dataset=array.")
    if suffix in (".parquet", ".pq"):
        cells = _read_parquet(path, rules, cases)
    else:
        cells = _read_csv(path, separator, header, expected, rules, cases)
    require(len(cells.row_numbers), f"'{path}' has no rows of data. Add some below the column names.")
    return cells


def frame_cells(frame: pd.DataFrame) -> Cells:
    """A DataFrame's columns, and its index if that has a name."""
    require(len(frame), "The DataFrame has no rows. Give it at least one.")
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    columns = []
    for _, series in frame.items():
        mixed = series.dtype == object and series.dropna().map(type).nunique() > 1  # Arrow's columns have one type
        columns.append(pa.chunked_array(pa.table({"cells": series.astype("string") if mixed else series})["cells"]))
    names = [unicodedata.normalize("NFC", str(name).strip()) for name in frame.columns]
    return Cells(names, list(map(_plain, columns)), np.arange(len(frame)) + 1, typed=columns)


def _read_parquet(path: Path, rules: int, keep_empty: bool) -> Cells:
    from pyarrow import parquet

    try:
        with path.open("rb") as file:  # Arrow takes only paths that are UTF-8
            about = parquet.read_metadata(file)
            remedy = "Save it as .npy and use dataset=array."
            require_memory(BYTES_PER_CELL * about.num_rows * about.num_columns, f"Unpacking '{path}'", remedy)
            reader = parquet.ParquetFile(file)
            names = [name for name in reader.schema_arrow.names if not name.startswith("__index_level_")]
            columns, filled = [], np.full(about.num_rows, keep_empty)
            for name in names:  # one at a time, or all would be held twice
                column = reader.read([name], use_threads=False).column(0)
                filled |= column.is_valid().to_numpy()
                columns.append(_plain(column, rules))
        columns = columns if filled.all() else [column.filter(filled) for column in columns]
        names = [unicodedata.normalize("NFC", name.strip()) if rules > 1 else name for name in names]
        return Cells(names, columns, np.flatnonzero(filled) + 1)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"Can't read '{path}' as Parquet: {str(error).splitlines()[0]}") from error


def _plain(column: pa.ChunkedArray, rules: int = 2) -> pa.ChunkedArray:
    """Numbers, or else text as a CSV file would hold it."""
    if pa.types.is_dictionary(column.type) and rules > 1:
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return call_function("utf8_trim_whitespace", [column.cast(pa.string()).fill_null("")])
    if pa.types.is_boolean(column.type):
        return call_function("if_else", [column, "True", "False"]).fill_null("")
    if (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)) and rules > 1:
        return _coarsest(column).cast(pa.string()).fill_null("")
    return pa.chunked_array([["" if cell is None else str(cell).strip() for cell in column.to_pylist()]], "string")


def _coarsest(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """As dates, or in whole seconds, if that loses nothing. Their text then has no needless zeros."""
    if pa.types.is_timestamp(times.type):
        zone = times.type.tz
        for coarser in ([] if zone else [pa.date32()]) + [pa.timestamp(unit, zone) for unit in ("s", "ms", "us")]:
            if (rounded := times.cast(coarser, safe=False)).cast(times.type).equals(times):
                return rounded
    return times


def _read_csv(
    path: Path, separator: str | None, header: int | None, expected: Sequence[str], rules: int, cases: bool
) -> Cells:
    comments = leading_comments(path) if rules > 1 else {}
    if cases and (named := find_named_row(path, expected)):
        separator, header = named
    if not separator:
        separator = detect_separator(path, comments)
        if separator == " " and rules > 1 and header is None and is_one_column_of_words(path, comments):
            separator = ","
    first = list(islice(read_rows(path, separator, comments), ROWS_TO_INSPECT))
    require(first, f"'{path}' is empty. Give a table with column names and rows.")
    start, names = find_header(path, first, comments, separator, header, expected, rules)
    remarks = Remarks(path, [cells for number, cells in first if number > start], len(names), separator, rules)
    rows = (row for row in read_rows(path, separator, comments, cases) if row[0] > start and row not in remarks)
    columns, row_numbers = _as_columns(path, rows, len(names), start or first[0][0])
    names = [unicodedata.normalize("NFC", from_cell(name) if rules > 1 else name) for name in names]
    return Cells(names, columns, row_numbers, separator)


def _as_columns(path: Path, rows: Iterator[Row], width: int, header: int) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """A block at a time, since Python's strings take several times the memory of Arrow's."""
    blocks, row_numbers = [], array("q")
    while True:
        block: list[str] = []
        for number, cells in islice(rows, CELLS_PER_BLOCK // width + 1):
            if len(cells) != width:
                require(
                    not any(cells[width:]),
                    f"'{path}', row {number}, has {len(cells)} cells but row {header} names "
                    f"{width} columns. Fix the row. Or set dataset.header or dataset.separator.",
                )
                cells = (cells + [""] * width)[:width]
            block += cells
            row_numbers.append(number)
        if not block:
            break
        blocks.append([pa.array(block[index::width], "string") for index in range(width)])
    columns = [pa.chunked_array([block[index] for block in blocks], "string") for index in range(width)]
    return columns, np.asarray(row_numbers)
