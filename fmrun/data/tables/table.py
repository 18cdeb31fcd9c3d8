"""A user's table: numeric columns, and optionally one of class labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from fmrun.data.assembly import assemble, check_holdout, held_out_rows, number_classes
from fmrun.data.dataset import Dataset
from fmrun.data.messages import MOST_LISTED, listed, notify
from fmrun.data.tables.cells import Cells, read_cells
from fmrun.data.tables.numerals import has_decimal_commas, parse_numbers
from fmrun.errors import UserError, require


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
    require(decimal in (None, "point", "comma"), f"decimal={decimal!r} must be point or comma.")
    file = Path(str(path)).expanduser()
    cells = read_cells(file, separator, header)
    if label is None:
        label = next((name for name in cells.names if name.casefold() in ("label", "class")), None)
    label_index = None if label is None else _find(cells, label)
    if columns is None:
        chosen = [index for index in range(len(cells.names)) if index != label_index and _is_data(cells, index)]
    else:
        chosen = [_find(cells, name) for name in ([columns] if isinstance(columns, str) else columns)]
    require(chosen, f"'{file}' has no columns to model. Give it at least one column of numbers.")
    names = [cells.names[index] for index in chosen]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    require(not repeated, f"More than one column is called {listed(repeated)}. Rename them.")
    x = _numbers(file, cells, chosen, decimal)
    labels, classes = (None, ()) if label_index is None else _labels(file, cells, label_index)
    label_column = None if label_index is None else cells.names[label_index]
    test = held_out_rows(len(x), holdout, labels)
    return assemble(x, test, labels, classes, columns=names, label_column=label_column)


def _find(cells: Cells, name: object) -> int:
    wanted = unicodedata.normalize("NFC", str(name).strip())
    if wanted in cells.names:
        return cells.names.index(wanted)
    folded = [known.casefold() for known in cells.names]
    require(wanted.casefold() in folded, f"There is no column {name!r}. Choose from: {listed(cells.names)}.")
    return folded.index(wanted.casefold())


def _is_data(cells: Cells, index: int) -> bool:
    """False for the nameless columns that programs add: empty ones, and row numbers in front."""
    if cells.names[index]:
        return True
    values = cells.columns[index].to_pylist()
    if not any(values):
        return False
    require(
        index == 0 and all(str(value).isdigit() for value in values) and len(set(values)) == len(values),
        f"Column {index + 1} has no name. Name it, or choose the others with dataset.columns=[A,B].",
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


def _labels(file: Path, cells: Cells, index: int) -> tuple[np.ndarray, tuple[str, ...]]:
    values = cells.columns[index].to_pylist()
    empty = cells.row_numbers[[value in ("", None) or value != value for value in values]]
    require(
        not len(empty),
        f"'{file}' has no label in column {cells.names[index]!r} of row {listed(empty)}. "
        "Fill them in or remove those rows.",
    )
    # Programs that store labels as floats write class 1 as 1.0.
    names = {value: re.sub(r"^(-?\d+)[.,]0+$", r"\1", str(value)) for value in set(values)}
    labels, classes = number_classes([names[value] for value in values])
    spellings = Counter(name.casefold() for name in classes)
    if alike := [name for name in classes if spellings[name.casefold()] > 1]:
        notify(f"These labels differ only in letter case, and count as separate classes: {listed(alike)}.")
    return labels, classes
