"""A user's table: the columns to model, and optionally one of class labels."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from fmrun.data.assembly import assemble, check_holdout, split
from fmrun.data.dataset import Dataset
from fmrun.data.messages import listed, notify
from fmrun.data.tables.cells import Cells, read_cells, system_allocator
from fmrun.data.tables.footer import without_footer
from fmrun.data.tables.kinds import TYPES, ColumnReader, number_convention, types_setting
from fmrun.data.tables.labels import is_measurement, names_single_rows, read_labels
from fmrun.data.tables.notice import describe
from fmrun.data.tables.placing import in_space
from fmrun.data.tables.released import read_numbers
from fmrun.data.tables.schema import Column, Schema
from fmrun.data.tables.spaces import Name, Unit
from fmrun.errors import UserError, require


@system_allocator()
def read_table(
    path: str,
    holdout: float,
    label: str | bool | None = None,
    columns: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    rules: int = 2,
    types: Mapping[str, str] | Sequence[str] | None = None,
    announce: bool = False,
    space: Name | None = None,
    angles: Unit | None = None,
    given: Sequence[str] | None = None,
    smoothing: Annotated[float, Field(ge=0, le=10)] | None = None,
) -> Dataset:
    """`types` maps names to types, or lists them as NAME:TYPE. `announce` says on stderr how each column was read."""
    check_holdout(holdout)
    require(decimal in (None, "point", "comma"), f"Use dataset.decimal=point or comma, not {decimal!r}.")
    require(
        space or (angles is None and smoothing is None),
        "dataset.angles and dataset.smoothing need dataset.space=sphere or torus.",
    )
    require(
        not (space == "sphere" and given is not None and not given),
        "A point on the sphere is drawn whole. Name the other columns that are given, as in condition.columns=[depth].",
    )
    file = Path(str(path)).expanduser()
    columns = [columns] if isinstance(columns, str) else columns
    cells = read_cells(file, separator, header, columns or (), rules)
    cells = without_footer(cells) if rules > 1 else cells
    types = _find_types(cells, types or {})
    named = [_find(cells, name) for name in columns or ()]
    given_columns = [_find(cells, name) for name in given or ()] if space else []
    named += [index for index in given_columns if named and index not in named]
    label_index = _find_label(
        cells, label, [*named, *(_find(cells, name) for name in types)] if rules > 1 else (), rules
    )
    chosen = named
    if columns is None:
        chosen = [index for index in range(len(cells.names)) if index != label_index and _is_data(cells, index)]
    require(chosen, f"'{file}' has no columns to model. Give it at least one beside the classes.")
    names = [cells.names[index] for index in chosen]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    require(not repeated, f"More than one column is called {listed(repeated)}. Rename them.")
    labels, classes = (None, ()) if label_index is None else read_labels(file, cells, label_index, rules)
    label_column = None if label_index is None else cells.names[label_index]

    schema = None
    if rules == 1:
        x = read_numbers(file, cells, chosen, decimal)
    else:
        x, schema, reasons = _read_columns(file, cells, chosen, types, decimal, insist=columns is not None)
        if space:
            x = x[~np.isnan(x).all(1)] if labels is None else x
            kept = [cells.names[index] for index in given_columns]
            x, schema, unused = in_space(x, schema, space, angles, smoothing, kept, columns is not None, f"'{file}'")
            reasons |= dict.fromkeys(unused, f"not on the {space}")
        names = list(schema.names)
        if len(names) == sum(map(bool, cells.names)) and (empty := np.isnan(x).all(1)).any():
            x = x[~empty]  # a row such as NA,NA is skipped like a blank line
        if announce:
            notify(describe(file.name, schema, x, label_column, reasons, types))
    test = split(x, holdout, labels, rules)
    return assemble(x, test, labels, classes, columns=names, label_column=label_column, schema=schema)


def _read_columns(
    file: Path, cells: Cells, chosen: list[int], types: Mapping[str, str], decimal: str | None, insist: bool
) -> tuple[np.ndarray, Schema, dict[str, str]]:
    """The values, their schema, and why any of the chosen columns were left out. `insist` refuses to leave any."""
    readers = (ColumnReader(f"'{file}'", cells, index, types) for index in chosen)
    mark, thousands = (decimal, True) if decimal else number_convention(readers)
    columns: list[Column] = []
    values, reasons = [], {}
    for index in chosen:
        reader = ColumnReader(f"'{file}'", cells, index, types)
        found = "ignored" if reader.user_type == "ignore" else reader.read(mark == "comma", thousands)
        cells.release(index)
        if not isinstance(found, str):
            columns.append(found[0])
            values.append(found[1])
            continue
        reasons[reader.name] = found
        if insist and not reader.user_type:
            setting = types_setting({**types, reader.name: "whole" if reader.kind == "number" else "category"})
            remedy = "Choose other columns." if found == "no values" else f"To model it anyway, set {setting}"
            raise UserError(f"The column {reader.name!r} holds {found}, so it isn't modelled. {remedy}")
    require(
        columns,
        f"'{file}' has no columns to model: {listed([f'{name} ({why})' for name, why in reasons.items()])}. "
        f"To model one anyway, set {types_setting({'NAME': 'TYPE'})} with whole or category.",
    )
    return np.column_stack(values), Schema(tuple(columns), tuple(reasons), mark), reasons


def _find_types(cells: Cells, types: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    """By the names that the file uses."""
    entries = types.items() if isinstance(types, Mapping) else (entry.rpartition(":")[::2] for entry in types)
    found = {}
    for name, kind in entries:
        require(
            name and kind in TYPES,
            f"There is no type {kind!r} for a column. Set dataset.types={{NAME:TYPE}} with one of {listed(TYPES)}.",
        )
        found[cells.names[_find(cells, name)]] = kind
    return found


def _find_label(cells: Cells, label: str | bool | None, spoken_for: Collection[int], rules: int) -> int | None:
    """The column of classes. Under the rules of 0.1.0 any numbers could be classes."""
    if label is False:
        return None
    if label is not None:
        index = _find(cells, label)
        require(
            rules == 1 or not is_measurement(cells.columns[index], chosen=True),
            f"The column {cells.names[index]!r} holds a measurement, not classes: few of its numbers recur. "
            "To model it as a number, leave out dataset.label.",
        )
        require(
            index not in spoken_for,
            f"The column {cells.names[index]!r} holds the classes. Leave it out of dataset.columns and dataset.types.",
        )
        return index
    for index, name in enumerate(cells.names):
        if name.casefold() in ("label", "class") and index not in spoken_for:
            if rules > 1 and names_single_rows(name, cells.columns[index]):
                continue
            if rules == 1 or not is_measurement(cells.columns[index], chosen=False):
                return index
            notify(f"The column {name!r} holds a measurement, so it isn't taken for classes.")
    return None


def _find(cells: Cells, name: object) -> int:
    if (index := cells.find(name)) is None:
        raise UserError(f"There is no column {name!r}. Choose from: {listed(cells.names)}.")
    return index


def _is_data(cells: Cells, index: int) -> bool:
    """False for the nameless columns that programs add: empty ones, and pandas' index or R's row names in front."""
    if cells.names[index]:
        return True
    if not any(cells.columns[index].unique().to_pylist()):
        return False
    require(index == 0, f"Column {index + 1} has no name. Name it. Or choose the others with dataset.columns=[A,B].")
    notify("Ignoring the nameless first column, which numbers or names the rows.")
    return False
