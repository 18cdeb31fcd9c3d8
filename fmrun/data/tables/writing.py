"""Values as cells of a CSV file or a DataFrame, on each column's grid and in its spelling."""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fmrun.data.tables.cases import Cases, Extra
from fmrun.data.tables.column import Column
from fmrun.data.tables.dates import moments, spell_dates
from fmrun.files import as_cell, atomic

if TYPE_CHECKING:
    import pandas as pd

CELLS_PER_BLOCK = 2**18


def write_csv(path: Path, columns: Sequence[Column], batches: Iterable[tuple[np.ndarray, Extra, Cases | None]]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for number, (x, extra, cases) in enumerate(batches):
            others = _other_names(cases, extra)
            if number == 0:
                names = [*others, *(column.name for column in columns), *extra]
                file.write(",".join(_quoted(as_cell(name)) for name in names) + "\n")
            step = CELLS_PER_BLOCK // len(columns) + 1
            for start in range(0, len(x), step):
                rows = slice(start, start + step)
                given = None if cases is None else cases.take(rows)
                cells = [_text_cells(given.text(name) or ()) for name in others if given is not None]
                cells += [_cells(column, x[rows, index], given, index) for index, column in enumerate(columns)]
                cells += [_text_cells(texts[rows]) for texts in extra.values()]
                # A single empty cell is quoted, since a blank line is no row.
                file.writelines((",".join(row) or '""') + "\n" for row in zip(*cells, strict=True))


def frame(columns: Sequence[Column], x: np.ndarray, extra: Extra, cases: Cases | None) -> pd.DataFrame:
    import pandas as pd

    series = {name: cases.others[name].to_pandas() for name in _other_names(cases, extra) if cases is not None}
    for index, column in enumerate(columns):
        series[column.name] = _series(column, _final_values(column, x[:, index], cases, index))
    return pd.DataFrame(series | {name: list(texts) for name, texts in extra.items()})


def on_grid(column: Column, values: np.ndarray) -> np.ndarray:
    """The nearest values that the column can hold, in float64."""
    if values.dtype == np.float32 and not column.step:
        values = values.astype(str)  # 0.3, and not the 0.30000001192092896 that float32 holds
    values = values.astype(np.float64)
    if column.categories:
        return values.round().clip(0, len(column.categories) - 1)
    step = column.step or float(column.kind == "whole")
    if not step:
        return values
    values = (values / step).round() * step + 0.0  # -0.0 becomes 0.0
    return values if column.kind == "date" else values.round(max(0, -int(Decimal(repr(step)).as_tuple().exponent)))


def _other_names(cases: Cases | None, extra: Extra) -> list[str]:
    replaced = {name.casefold() for name in extra}
    return [] if cases is None else [name for name in cases.others if name.casefold() not in replaced]


def _final_values(column: Column, values: np.ndarray, cases: Cases | None, index: int) -> np.ndarray:
    values = on_grid(column, values)
    return values if cases is None else np.where(np.isnan(cases.x[:, index]), values, cases.x[:, index])


def _cells(column: Column, values: np.ndarray, cases: Cases | None, index: int) -> list[str]:
    values = _final_values(column, values, cases, index)
    filled = ~np.isnan(values)
    distinct, places = np.unique(values[filled], return_inverse=True)
    cells = np.full(len(values), _text_cells([column.empty])[0], object)
    cells[filled] = np.array(_spelled(column, distinct), object)[places]
    if cases is not None and index in cases.as_typed:
        given = ~np.isnan(cases.x[:, index])
        cells[given] = list(map(_quoted_if_needed, cases.as_typed[index].filter(given).to_pylist()))
    return cells.tolist()


def _spelled(column: Column, values: np.ndarray) -> list[str]:
    if column.categories:
        return _text_cells([column.categories[int(value)] for value in values])
    if column.kind == "date":
        return list(map(_quoted_if_needed, spell_dates(values, column.date_format, column.utc_offset)))
    numerals = [repr(value).removesuffix(".0") for value in values.tolist()]
    if column.digits:
        numerals = [numeral.zfill(column.digits) for numeral in numerals]
    if column.prefix or column.suffix:
        return _text_cells([re.sub("^-?", rf"\g<0>{column.prefix}", numeral) + column.suffix for numeral in numerals])
    return numerals


def _text_cells(texts: Sequence[str]) -> list[str]:
    cells = {text: _quoted_if_needed(as_cell(text)) for text in set(texts)}
    return [cells[text] for text in texts]


def _quoted_if_needed(text: str) -> str:
    """Also around what could be taken for a comment or for another separator."""
    return _quoted(text) if re.search(r'[\s,;|"#]', text) else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _series(column: Column, values: np.ndarray) -> Any:
    import pandas as pd

    empty = np.isnan(values)
    if column.categories:
        codes = np.where(empty, -1, values).astype(np.int64)
        if column.kind == "boolean" and column.categories[0].casefold() in ("true", "false"):
            truths = np.array(column.meanings)[codes]
            return pd.arrays.BooleanArray(truths, empty) if empty.any() else truths
        return pd.Categorical.from_codes(codes, list(column.categories))
    if column.kind == "date":
        times = pd.Series(moments(values))
        has_zone = re.search(r"(Z|UTC|GMT|[+-][\d:]+)$", column.date_format, re.IGNORECASE)
        zone = timezone(timedelta(minutes=column.utc_offset))
        return times.dt.tz_localize("UTC").dt.tz_convert(zone) if has_zone else times
    filled = values[~empty]
    if column.kind == "whole" and (filled == filled.round()).all() and (np.abs(filled) < 2**63).all():
        return pd.array(values, "Int64") if empty.any() else values.astype(np.int64)
    return values
