"""The top of a CSV file: its comments and titles, and the row that names its columns."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from fmrun.data.messages import listed, notify
from fmrun.data.tables.numerals import NUMBER
from fmrun.data.tables.spreadsheet import ROWS_TO_INSPECT, SEPARATORS, Row, read_lines, read_rows
from fmrun.errors import require
from fmrun.files import from_cell

COMMENT = re.compile(r"#+(\s|$)")


def leading_comments(path: Path) -> dict[int, str]:
    """The lines above the table that start with #, by their number."""
    top = list(takewhile(lambda line: line[:1] in ("", "#"), map(str.strip, read_lines(path))))
    below = list(islice(read_lines(path), len(top), len(top) + ROWS_TO_INSPECT))
    if not below or any(re.match(r"#\w", line) for line in below):  # cells start with # here, as in #ff0000
        top = list(takewhile(lambda line: not line or COMMENT.match(line), top))
    return {number: line for number, line in enumerate(top, 1) if line}


@dataclass(frozen=True)
class Remarks:
    """The rows among or below the data that are comments."""

    path: Path
    first_rows: list[list[str]]  # of data
    width: int
    separator: str
    rules: int

    def __contains__(self, row: Row) -> bool:
        number, cells = row
        if cells[0][:1] != "#" or not COMMENT.match(cells[0]) or any(map(NUMBER.fullmatch, cells[1:])):
            return False  # with a number in it, it might be data
        if self.rules == 1:
            return True
        is_full = self.separator != " " and len(cells) == self.width and any(cells[1:])
        if is_full and not any(NUMBER.fullmatch(other[0]) for other in self.first_rows):
            return False  # a row like the others, in a table that starts with words
        return number - sum(cell.count("\n") for cell in cells) not in self._quoted_lines

    @cached_property
    def _quoted_lines(self) -> set[int]:
        return {number for number, line in enumerate(read_lines(self.path), 1) if line.startswith('"#')}


def is_one_column_of_words(path: Path, comments: Container[int]) -> bool:
    """Whether the spaces are inside the cells, as in New York: no row names columns above one with a number."""
    rows = [cells for _, cells in islice(read_rows(path, " ", comments), ROWS_TO_INSPECT)]
    return len(rows[0]) == 1 and not any(NUMBER.fullmatch(cell) for cells in rows for cell in cells)


def find_header(
    path: Path,
    rows: list[Row],
    comments: dict[int, str],
    separator: str,
    header: int | None,
    expected: Sequence[str],
    rules: int,
) -> Row:
    """The line that names the columns, or 0, and the names. `rows` are the first that aren't among `comments`."""
    if header == 0:
        return 0, [f"x{number}" for number in range(len(rows[0][1]))]
    if header in comments:
        named = _names_in(comments[header], separator + SEPARATORS, rows)
        require(named, f"'{path}', row {header}, doesn't name each column. Use dataset.header=0 if no row does.")
        return header, named
    if header is not None:
        chosen = [row for row in rows if row[0] == header]
        require(chosen, f"'{path}' has no row {header} near its top. Rows count from 1, as in dataset.header=1.")
        return chosen[0]

    # Titles are the rows at the top that are narrower than the table. A first row that still starts with # was quoted.
    rows = [row for row in rows if (row is rows[0] and rules > 1) or not row[1][0].startswith("# ")] or rows
    width = _usual_width(rows)
    number, names = next(row for row in rows if _width(row[1]) >= width)
    named = [name for name in names if name]
    if not any(map(NUMBER.fullmatch, named)):
        return number, names
    if expected and set(expected) <= {unicodedata.normalize("NFC", name) for name in named} and rules > 1:
        return number, names
    numbered = named == list(map(str, range(len(named))))  # as pandas names columns
    # np.savetxt writes its header as a comment, and leaves it as typed whatever the separator.
    for line in reversed(comments):
        if commented := _names_in(comments[line], separator if numbered else separator + SEPARATORS, rows):
            notify(f"Taking the columns' names from the comment in row {line}: {listed(commented)}.")
            return line, commented
        if re.search(r"\w", comments[line]):  # only a ruled line may come between the names and the numbers
            break
    require(
        numbered,
        f"'{path}', row {number}, should name the columns but holds numbers: {names[:6]}. Use "
        "dataset.header=0 if no row names them, or dataset.header=ROW to say which does.",
    )
    return number, names


def find_named_row(path: Path, names: Sequence[str]) -> tuple[str, int] | None:
    """The separator and the line, near the top, that give the most of these names in any letter case."""
    wanted = {name.casefold() for name in names}
    most, best = 0, None
    for separator in ",\t;| ":  # a tie goes to the comma, which is what fmrun writes
        for number, cells in islice(read_rows(path, separator, leading_comments(path)), ROWS_TO_INSPECT):
            found = len(wanted & {unicodedata.normalize("NFC", from_cell(cell)).casefold() for cell in cells})
            if found > most:
                most, best = found, (separator, number)
        if best and separator == "|":  # spaces would also find names among the words of a title
            break
    return best


def _names_in(comment: str, separators: str, rows: list[Row]) -> list[str]:
    """The names in a comment, if it has one for each column of `rows`."""
    widths = range(_usual_width(rows), max(len(cells) for _, cells in rows[:2]) + 1)  # the last may be left empty
    for separator in separators:
        # The mark is no part of a name, unless it is joined to one or is itself the name of a column of numbers.
        for text in (re.sub(r"^#+\s+", "", comment), *([comment] if separator != " " else [])):
            names = [name.strip() for name in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
            if any(re.search(r"[^\W\d]", name) for name in names) and _width(names) in widths:
                return names
    return []


def _usual_width(rows: list[Row]) -> int:
    return Counter(_width(cells) for _, cells in rows[1:] or rows).most_common(1)[0][0]


def _width(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell) + 1
