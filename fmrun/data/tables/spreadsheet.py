"""Delimited text, as people and spreadsheets save it."""

import csv
from collections import Counter
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path

from fmrun.errors import UserError, require

SEPARATORS = "\t;|, "  # a tie goes to the earlier, since commas and spaces also occur inside cells
ROWS_TO_INSPECT = 200

Row = tuple[int, list[str]]  # its line in the file, counting from 1, and its cells


def read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise UserError(f"'{path}' isn't UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from error
    except OSError as error:
        raise UserError(f"Can't read '{path}': {error.strerror}.") from error


def read_rows(
    path: Path, separator: str | None = None, comments: Container[int] = (), keep_empty: bool = False
) -> Iterator[Row]:
    """The rows that hold anything, with the space around their cells removed. Lines in `comments` aren't parsed.

    With `keep_empty`, only blank lines are passed over, and a row of empty cells is kept.
    """
    separator = separator or detect_separator(path, comments)
    require(len(separator) == 1, f"The separator {separator!r} isn't one character. Give one with dataset.separator.")
    lines: Iterator[str] = ("" if number in comments else line for number, line in enumerate(read_lines(path), 1))
    if separator == " ":
        lines = map(str.strip, lines)
    elif keep_empty:  # to the parser, a line of spaces is one empty cell
        lines = (line if line.strip(" \r\n") else line.lstrip(" ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := list(map(str.strip, cells))) or (keep_empty and cells):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise UserError(f"'{path}', row {reader.line_num}: {error}. Is a quotation mark unclosed?") from error


def detect_separator(path: Path, comments: Container[int]) -> str:
    return max(SEPARATORS, key=lambda candidate: _agreement(path, candidate, comments))


def _agreement(path: Path, separator: str, comments: Container[int]) -> int:
    """How many of the first rows `separator` splits into the same number of cells, if most are split."""
    widths = Counter(len(cells) for _, cells in islice(read_rows(path, separator, comments), ROWS_TO_INSPECT))
    unsplit = widths.pop(1, 0)
    return max(widths.values(), default=0) if widths.total() >= unsplit else 0
