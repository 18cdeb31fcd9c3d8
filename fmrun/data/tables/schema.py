"""A table's modelled columns: how to read more rows of it, and how to write new ones.

pyarrow and pandas are imported on use, since every dataset and model refers to this module.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fmrun.data.tables.cases import Cases, Extra
from fmrun.data.tables.column import Column
from fmrun.data.tables.spaces import Space

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Cases", "Column", "Schema"]


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    left_out: tuple[str, ...] = ()  # only their names, since checkpoints hold the schema
    decimal: str | None = None  # point or comma, if the table's numbers or the user said which
    space: Space | None = None  # if its rows are points on a manifold

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def state(self) -> dict[str, Any]:
        """Plain JSON values, from which `restore` rebuilds the schema."""
        columns = [asdict(column) | {"categories": list(column.categories)} for column in self.columns]
        space = {"space": self.space.state()} if self.space else {}
        return {"columns": columns, "left_out": list(self.left_out), "decimal": self.decimal, **space}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> Self:
        columns = (Column(**{**column, "categories": tuple(column["categories"])}) for column in state["columns"])
        space = Space.restore(state["space"]) if "space" in state else None
        return cls(tuple(columns), tuple(state["left_out"]), state["decimal"], space)

    def read_cases(self, source: Path | pd.DataFrame) -> Cases:
        """Rows with any of these columns, in any order and letter case. Nothing about them is guessed anew."""
        from fmrun.data.tables.matching import read_cases

        cases = read_cases(source, self.columns, self.decimal)
        if self.space:
            self.space.check(cases.x, self.names, f"'{source}'" if isinstance(source, str | Path) else "the DataFrame")
        return cases

    def write_csv(self, path: Path, batches: Iterable[tuple[np.ndarray, Extra, Cases | None]]) -> None:
        """Write batches of (x, extra, cases): the cases' other columns, then x with its given cells, then `extra`."""
        from fmrun.data.tables.writing import write_csv

        write_csv(path, self.columns, batches)

    def frame(self, x: np.ndarray, extra: Extra | None = None, cases: Cases | None = None) -> pd.DataFrame:
        """What `write_csv` writes, with a fitting dtype for each column."""
        from fmrun.data.tables.writing import frame

        return frame(self.columns, x, extra or {}, cases)
