"""Rows that a model is asked about."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from fmrun.data.tables.column import find_column

if TYPE_CHECKING:
    import pyarrow as pa

Extra = Mapping[str, Sequence[str]]  # further columns of text, by name


@dataclass(frozen=True)
class Cases:
    x: np.ndarray  # float64 (rows, the schema's columns), NaN where a cell is empty or absent
    present: np.ndarray  # bool (the schema's columns,): whether the file has it
    others: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # the file's other columns, by name
    as_typed: dict[int, pa.ChunkedArray] = field(default_factory=dict)  # numbers and dates, by their column in x

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Sequence[int] | np.ndarray | slice) -> Cases:
        """These rows, which may repeat."""
        chosen = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows, np.int64)
        return Cases(
            self.x[chosen],
            self.present,
            {name: cells.take(chosen) for name, cells in self.others.items()},
            {index: cells.take(chosen) for index, cells in self.as_typed.items()},
        )

    def text(self, name: str) -> list[str] | None:
        """One of the other columns, named in any letter case. An empty cell is ""."""
        index = find_column(list(self.others), name)
        return None if index is None else list(map(_as_text, list(self.others.values())[index].to_pylist()))


def _as_text(cell: object) -> str:
    if isinstance(cell, float):  # as pandas holds whole numbers beside an empty cell
        return "" if math.isnan(cell) else repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
