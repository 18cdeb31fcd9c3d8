"""A table's column of classes, and how it differs from a column of measurements."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from fmrun.data.classes import number_classes
from fmrun.data.messages import listed, notify
from fmrun.data.tables.cells import Cells
from fmrun.data.tables.distinct import Distinct
from fmrun.data.tables.identifiers import why_not_words
from fmrun.data.tables.numerals import is_number, parse_numbers
from fmrun.data.tables.values import without_zero_decimals
from fmrun.errors import require
from fmrun.files import from_cell

FEW_CLASSES = 20
ROWS_PER_CHOSEN_CLASS = 20


def is_measurement(column: pa.ChunkedArray, chosen: bool) -> bool:
    """Whether the column's numbers are too varied to be classes. One that the user has `chosen` may vary more."""
    distinct = pa.chunked_array([column.unique()])
    if pa.types.is_string(column.type):
        numbers = np.fmax(*(parse_numbers(distinct, comma, thousands=True) for comma in (False, True)))
    else:
        numbers = distinct.to_numpy()
    numbers = np.unique(numbers[np.isfinite(numbers)])
    if len(numbers) < len(distinct) / 2:  # mostly words
        return False
    mostly_unique = len(numbers) > max(2, len(column) / 2)
    if (numbers == numbers.round()).all():
        return mostly_unique and len(numbers) > FEW_CLASSES
    # A few fractions that recur, such as doses or versions, are classes.
    return mostly_unique or len(numbers) > max(FEW_CLASSES, len(column) / ROWS_PER_CHOSEN_CLASS if chosen else 0)


def names_single_rows(name: str, column: pa.ChunkedArray) -> bool:
    """Whether the column holds identifiers or free text, which samples would repeat if they were taken for classes."""
    distinct = Distinct.of(column)
    if len(distinct.cells) <= FEW_CLASSES or is_number(distinct.cells).mean() > 0.5:
        return False
    return bool(distinct.counts.mean() < ROWS_PER_CHOSEN_CLASS and why_not_words(name, distinct.cells, distinct.counts))


def read_labels(file: Path, cells: Cells, index: int, rules: int) -> tuple[np.ndarray, tuple[str, ...]]:
    values = cells.columns[index].to_pylist()
    empty = cells.row_numbers[[value in ("", None) or value != value for value in values]]
    require(
        not len(empty),
        f"'{file}' has no label in column {cells.names[index]!r} of row {listed(empty)}. "
        "Fill them in or remove those rows. To model it as any other column, set dataset.label=false.",
    )
    names = {value: _class_name(str(value), cells.is_csv and rules > 1) for value in set(values)}
    labels, classes = number_classes([names[value] for value in values])
    if alike := look_alike(classes):
        notify(f"These labels look alike, but count as separate classes: {listed(alike)}.")
    return labels, classes


def look_alike(names: Sequence[str]) -> list[str]:
    """Those that may be slips for one another, quoted."""
    spellings = Counter(map(_plainly, names))
    return [repr(name) for name in names if spellings[_plainly(name)] > 1]


def _plainly(name: str) -> str:
    """A name without its letter case, wide letters, invisible characters or final full stop."""
    return "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name))).casefold().removesuffix(".")


def _class_name(cell: str, is_csv: bool) -> str:
    """Programs that store labels as floats write class 1 as 1.0, and np.savetxt as 1.000e+00."""
    if is_csv:
        cell = str(float(cell)) if re.fullmatch(r"-?\d\.\d+e[+-]\d\d", cell) else from_cell(cell)
    return without_zero_decimals(cell)
