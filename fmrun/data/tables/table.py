"""A user's table: numeric columns, and optionally one of class labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from fmrun.data.assembly import assemble, check_holdout, split
from fmrun.data.dataset import Dataset
from fmrun.data.messages import MOST_LISTED, listed, notify
from fmrun.data.tables.cells import Cells, read_cells
from fmrun.data.tables.labels import is_measurement, read_labels
from fmrun.data.tables.numerals import has_decimal_commas, parse_numbers
from fmrun.errors import UserError, require
from fmrun.files import from_cell


def read_table(
    path: str,
    holdout: float,
    label: str | None = None,
    columns: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    rules: int = 2,
) -> Dataset:
    check_holdout(holdout)
    require(decimal in (None, "point", "comma"), f"Use dataset.decimal=point or comma, not {decimal!r}.")
    file = Path(str(path)).expanduser()
    columns = [columns] if isinstance(columns, str) else columns
    cells = read_cells(file, separator, header, columns or (), rules)
    label_index = _find_label(cells, label, rules)
    if columns is None:
        chosen = [index for index in range(len(cells.names)) if index != label_index and _is_data(cells, index)]
    else:
        chosen = [_find(cells, name) for name in columns]
    require(chosen, f"'{file}' has no columns to model. Give it at least one column of numbers.")
    names = [cells.names[index] for index in chosen]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    require(not repeated, f"More than one column is called {listed(repeated)}. Rename them.")
    x = _numbers(file, cells, chosen, decimal)
    labels, classes = (None, ()) if label_index is None else read_labels(file, cells, label_index, rules)
    label_column = None if label_index is None else cells.names[label_index]
    test = split(x, holdout, labels, rules)
    return assemble(x, test, labels, classes, columns=names, label_column=label_column)


def _find_label(cells: Cells, label: str | None, rules: int) -> int | None:
    """The column of classes. Under the rules of 0.1.0 any numbers could be classes."""
    if label is not None:
        index = _find(cells, label)
        require(
            rules == 1 or not is_measurement(cells.columns[index], chosen=True),
            f"The column {cells.names[index]!r} holds a measurement, not classes: few of its numbers recur. "
            "To model it as a number, leave out dataset.label.",
        )
        return index
    for index, name in enumerate(cells.names):
        if name.casefold() in ("label", "class"):
            if rules == 1 or not is_measurement(cells.columns[index], chosen=False):
                return index
            notify(f"The column {name!r} holds a measurement, so it isn't taken for classes.")
    return None


def _find(cells: Cells, name: object) -> int:
    wanted = unicodedata.normalize("NFC", str(name).strip())
    for spelling in (str, str.casefold, lambda text: from_cell(text).lstrip("# ").casefold()):
        if spelling(wanted) in (known := list(map(spelling, cells.names))):
            return known.index(spelling(wanted))
    raise UserError(f"There is no column {name!r}. Choose from: {listed(cells.names)}.")


def _is_data(cells: Cells, index: int) -> bool:
    """False for the nameless columns that programs add: empty ones, and row numbers in front."""
    if cells.names[index]:
        return True
    values = cells.columns[index].to_pylist()
    if not any(values):
        return False
    require(
        index == 0 and all(str(value).isdigit() for value in values) and len(set(values)) == len(values),
        f"Column {index + 1} has no name. Name it. Or choose the others with dataset.columns=[A,B].",
    )
    notify("Ignoring the nameless first column, which numbers the rows.")
    return False


def _numbers(file: Path, cells: Cells, chosen: list[int], decimal: str | None) -> np.ndarray:
    columns = [cells.columns[index] for index in chosen]
    texts = [column for column in columns if pa.types.is_string(column.type)]
    comma = decimal == "comma" if decimal else has_decimal_commas(texts)
    x = np.empty((len(cells.row_numbers), len(columns)))
    for index, column in enumerate(columns):
        is_text = pa.types.is_string(column.type)
        x[:, index] = parse_numbers(column, comma, thousands=bool(decimal)) if is_text else column.to_numpy()
    wrong = ~np.isfinite(x)
    if not wrong.any():
        return x
    lines, remedy = [], "Write plain numbers such as -1.5 there, or remove those rows."
    for row, index in np.argwhere(wrong)[:MOST_LISTED].tolist():
        name, value = cells.names[chosen[index]], columns[index][row].as_py()
        shown = "empty" if value in ("", None) else repr(value)
        lines.append(f"  row {cells.row_numbers[row]}, column {name!r}: {shown}")
        if re.fullmatch(r"[+-]?\d+(\W\d+)+", str(value)) and not decimal and re.search(r"\D\d{3}\b", value):
            remedy = "To allow thousands separators, set dataset.decimal=point or dataset.decimal=comma."
        elif wrong[:, index].all():
            remedy = (
                f"If {name!r} holds classes, set dataset.label to its name. "
                "To leave it out, choose the others with dataset.columns=[A,B]."
            )
    summary = f"'{file}' has cells that aren't finite numbers ({wrong.sum():,} in all):"
    raise UserError("\n".join([summary, *lines, remedy]))
