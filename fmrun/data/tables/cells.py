"""A CSV or Parquet file as named columns, before their cells are given a meaning."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyarrow.compute import call_function

from fmrun.data.tables.distinct import replaced
from fmrun.data.tables.header import find_header, find_named_row, is_remark, leading_comments
from fmrun.data.tables.spreadsheet import ROWS_TO_INSPECT, detect_separator, read_rows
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

    def find(self, name: object) -> int | None:
        """The column with this name, or failing that with this name in another letter case."""
        wanted = unicodedata.normalize("NFC", str(name).strip())
        for spelling in (str, str.casefold, lambda text: from_cell(text).lstrip("# ").casefold()):
            if spelling(wanted) in (known := list(map(spelling, self.names))):
                return known.index(spelling(wanted))
        return None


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


def frame_cells(frame: "pd.DataFrame") -> Cells:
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
            table = parquet.ParquetFile(file).read()
        table = table.select([i for i, name in enumerate(table.column_names) if not name.startswith("__index_level_")])
        filled = np.any([column.is_valid().to_numpy() for column in table.columns], axis=0) | keep_empty
        table = table if filled.all() else table.filter(filled)
        names = [unicodedata.normalize("NFC", name.strip()) if rules > 1 else name for name in table.column_names]
        return Cells(names, [_plain(column, rules) for column in table.columns], np.flatnonzero(filled) + 1)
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
        text = replaced(column.cast(pa.string()).fill_null(""), r"(?:(\.\d*[1-9])|\.)0*($|[Z+-])", r"\1\2")
        return replaced(text, " 00:00:00$", "")  # neither zeros after the seconds nor midnight say anything
    return pa.chunked_array([["" if cell is None else str(cell).strip() for cell in column.to_pylist()]], "string")


def _read_csv(
    path: Path, separator: str | None, header: int | None, expected: Sequence[str], rules: int, cases: bool
) -> Cells:
    comments = leading_comments(path) if rules > 1 else {}
    if cases and (named := find_named_row(path, expected)):
        separator, header = named
    separator = separator or detect_separator(path, comments)
    first = list(islice(read_rows(path, separator, comments), ROWS_TO_INSPECT))
    require(first, f"'{path}' is empty. Give a table with column names and rows.")
    start, names = find_header(path, first, comments, separator, header, expected, rules)
    rows = (row for row in read_rows(path, separator, comments, cases) if row[0] > start and not is_remark(row[1]))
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
    return Cells(names, columns, np.array(row_numbers), separator)
