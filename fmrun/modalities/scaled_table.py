"""Named columns of numbers, which are only shifted and scaled."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.data.messages import listed
from fmrun.data.tables.column import find_column
from fmrun.errors import require
from fmrun.files import as_cell, atomic, digest
from fmrun.metrics.scoring import Scoring, standardised
from fmrun.metrics.suites import TableSuite
from fmrun.modalities.modality import Drawn
from fmrun.modalities.points import Points
from fmrun.plots.tables import draw_table


class ScaledTable(Points):
    @staticmethod
    def suits(data: Dataset) -> bool:
        return data.x.ndim == 2 and bool(data.codec.columns) and data.schema is None

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        require(data.codec.columns, "codec=scaled needs a table. Give dataset=table.")
        columns = data.schema.columns if data.schema else ()
        others = [f"{column.name} ({column.kind})" for column in columns if column.kind not in ("number", "whole")]
        require(
            not others,
            f"codec=scaled needs a table of numbers, without {listed(others)}. "
            "Write those as numbers, or ignore them with dataset.types.",
        )
        incomplete = np.array(data.codec.columns)[np.isnan(data.x).any(0)]
        require(not len(incomplete), f"codec=scaled needs a table with no empty cells, unlike {listed(incomplete)}.")
        return super().fit(data, device)

    def reader_options(self, shape: tuple[int, ...]) -> dict[str, Any]:
        return {"columns": list(self.codec.columns)}

    def matching(self, data: Dataset) -> Dataset:
        known, found = self.codec.columns, data.codec.columns
        if found in (known, ()):  # an array's columns have only their places
            return data
        order = [index for name in known if (index := find_column(found, name)) is not None]
        require(
            len(known) == len(found) and sorted(order) == list(range(len(found))),
            f"The model has the columns {listed(known)}, and the data {listed(found)}. They are matched by name.",
        )
        x = data.x[:, order]
        codec = Standardize.fit(x, data.train, known, data.codec.label_column)
        same_order = order == sorted(order)
        return replace(
            data, x=x, codec=codec, fingerprint=data.fingerprint if same_order else digest(data.fingerprint, order)
        )

    def scoring(self, data: Dataset) -> Scoring:
        return Scoring(data, standardised(data), partial(TableSuite, names=data.codec.columns or self.codec.columns))

    def write(self, folder: Path, batches: Iterable[Drawn]) -> None:
        import pyarrow as pa
        from pyarrow.csv import CSVWriter

        with atomic(folder / "samples.csv") as draft, ExitStack() as stack:
            writer = None
            for x, names, _ in batches:
                columns, header = list(x.T), list(self.codec.columns)
                if names:
                    columns.append(list(map(as_cell, names)))
                    header.append(self.codec.label_column or "label")
                rows = pa.table(columns, names=list(map(as_cell, header)))
                writer = writer or stack.enter_context(CSVWriter(draft, rows.schema))
                writer.write(rows)

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        draw_table(path, x, self.codec.columns, names, real, trajectories)
