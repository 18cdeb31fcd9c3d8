"""Tables as 0.1.0 read them, which its checkpoints still need: a finite number in every cell."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from fmrun.data.tables.cells import Cells
from fmrun.data.tables.numerals import has_decimal_commas, parse_numbers
from fmrun.errors import require


def read_numbers(file: Path, cells: Cells, chosen: list[int], decimal: str | None) -> np.ndarray:
    columns = [cells.columns[index] for index in chosen]
    texts = [column for column in columns if pa.types.is_string(column.type)]
    comma = decimal == "comma" if decimal else has_decimal_commas(texts)
    x = np.empty((len(cells.row_numbers), len(columns)))
    for index, column in enumerate(columns):
        is_text = pa.types.is_string(column.type)
        x[:, index] = parse_numbers(column, comma, thousands=bool(decimal)) if is_text else column.to_numpy()
    require(np.isfinite(x).all(), f"'{file}' has cells that aren't finite numbers.")
    return x
