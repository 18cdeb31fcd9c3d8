"""A table as it is: numbers, whole numbers, dates, categories and empty cells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun import options
from fmrun.data.dataset import Dataset
from fmrun.data.messages import listed
from fmrun.data.tables.coding import Coding
from fmrun.data.tables.column import Column, find_column
from fmrun.data.tables.schema import Schema
from fmrun.errors import require
from fmrun.flow.categories import CategoricalFlow
from fmrun.flow.flow import Flow
from fmrun.metrics.scoring import Scoring, with_empty_cells
from fmrun.metrics.suites import TableSuite
from fmrun.modalities.modality import Drawn, Effort, Modality, TrainingEncoder
from fmrun.modalities.scaled_table import ScaledTable
from fmrun.plots.tables import draw_table

MANY_ROWS = 25_000


class Table(ScaledTable):
    architecture, has_empty_values = "resnet", True
    remark = "The checkpoint holds each column's range and categories, and samples aren't private: see docs/tables.md."

    def __init__(
        self,
        codec: dict[str, Any] | None = None,
        schema: dict[str, Any] | None = None,
        coding: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(codec)
        self.schema_state, self.coding_state = schema or {}, coding or {}

    @staticmethod
    def suits(data: Dataset) -> bool:
        return bool(data.schema and not data.schema.space)

    @cached_property
    def schema(self) -> Schema:
        return Schema.restore(self.schema_state)

    @cached_property
    def coding(self) -> Coding:
        return Coding.restore(self.coding_state)

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        assert data.schema
        coding = Coding.fit(data.schema, data.x, data.train)
        return {"codec": data.codec.state(), "schema": data.schema.state(), "coding": coding.state()}

    def encode(self, x: Tensor) -> Tensor:
        return self.coding.expand(self.coding.middles(x.cpu().double().numpy()).to(x.device))

    def decode(self, x: Tensor) -> Tensor:
        """float64, with a category as its place in the list of them, a date in days, and NaN for an empty cell."""
        return torch.from_numpy(self.coding.decode(x))

    def log_jacobian(self, x: Tensor, drawn: Tensor | None = None) -> Tensor:
        coding, names = self.coding, self.codec.columns
        coordinates = np.flatnonzero(np.ones(len(coding.slot_of_coordinate)) if drawn is None else drawn.any(0).cpu())
        slots = np.unique(coding.slot_of_coordinate[coordinates])
        columns = coding.column_of_slot[slots].tolist()
        discrete = [
            names[index]
            for slot, index in zip(slots, columns, strict=True)
            if slot >= len(coding.ranks) or not coding.ranks[index].has_density or x[:, index].isnan().any()
        ]
        require(
            not discrete,
            f"There is no density for {listed(list(dict.fromkeys(discrete)))}: categories, empty cells and numbers "
            "with few values or with spikes have probabilities. Leave those columns out, or give them "
            "with condition.columns.",
        )
        return torch.from_numpy(np.sum([coding.ranks[index].log_slope(x[:, index].numpy()) for index in columns], 0))

    def decode_between(self, other: Modality, x: Tensor, share: float) -> Tensor:
        """Noise, and another table's categories, can't be blended with these columns."""
        if self.coding.sizes:
            return (other if share > 0.5 and isinstance(other, Table) else self).decode(x)
        return torch.lerp(self.decode(x), other.decode(x).cpu().double(), share)

    def specialise(self, flow: Flow) -> Flow:
        if not self.coding.sizes:
            return flow
        # The preconditioning serves the numbers, whose variance is 1.
        flow = replace(flow, variances=flow.variances and (flow.variances[0], 1.0))
        return CategoricalFlow.of(flow, self.coding.sizes)

    def training_examples(self, data: Dataset, device: torch.device) -> tuple[np.ndarray, TrainingEncoder]:
        def encode(intervals: Tensor, uniform: Any) -> Tensor:
            return self.coding.draw(intervals, uniform(intervals.shape[2]))

        return self.coding.intervals(data.x), encode

    def defaults(self, data: Dataset, effort: Effort) -> dict[str, Any]:
        """About 50 passes, and fewer from 40,000 rows on. With many more, a small table is memorised."""
        rows, coordinates = len(data.train), len(self.coding.slot_of_coordinate)
        root = math.sqrt(rows)
        budget = {"steps": min(round(20 * root), 20_000), "batch_size": min(2 ** round(math.log2(2.5 * root)), 512)}
        time = {"name": "late"} | options.defaults("time", "late")
        if rows < MANY_ROWS:
            # The more coordinates, the easier a row is to tell from the others, and to learn by heart.
            return budget | {"time": time, "weight_decay": round(min(1, max(0.01, 25 * coordinates**2 / rows)), 2)}
        # Waves and later times resolve tight relations between numbers. It takes many rows to learn those, and with
        # few, later times cost the coarse structure. Waves also widen the input.
        if coordinates <= 64:
            return budget | {"architecture": {"octaves": 5}, "time": time | {"mean": 1.0}}
        return budget | {"time": time}

    def reader_options(self, shape: tuple[int, ...]) -> dict[str, Any]:
        return super().reader_options(shape) | {"types": {column.name: column.kind for column in self.schema.columns}}

    def from_table(self, file: Path) -> tuple[np.ndarray, list[str] | None]:
        cases = self.schema.read_cases(file)
        absent = np.array(self.schema.names)[~cases.present]
        require(not len(absent), f"'{file}' lacks the columns {listed(absent)}.")
        return cases.x, cases.text(self.codec.label_column or "label")

    def from_array(self, x: np.ndarray, shape: tuple[int, ...], file: Path) -> np.ndarray:
        return super().from_array(x, shape, file).astype(np.float64, copy=False)

    def matching(self, data: Dataset) -> Dataset:
        """Categories are matched by name too."""
        data = super().matching(data)
        x = data.x.astype(np.float64)
        if data.schema:  # whose columns are still in the file's order
            for index, column in enumerate(self.schema.columns):
                theirs = find_column(data.schema.names, column.name)
                assert theirs is not None
                x[:, index] = recoded(x[:, index], data.schema.columns[theirs], column)
        return replace(data, x=x, schema=self.schema)

    def scoring(self, data: Dataset) -> Scoring:
        return Scoring(
            data, with_empty_cells(data), partial(TableSuite, names=data.codec.columns or self.codec.columns)
        )

    def write(self, folder: Path, batches: Iterable[Drawn]) -> None:
        self.schema.write_csv(folder / "samples.csv", ((x, self.labels(names), cases) for x, names, cases in batches))

    def for_python(self, drawn: Drawn) -> Any:
        """A DataFrame, unless nothing was given and the numbers say it all."""
        if drawn.cases is None and all(column.kind in ("number", "whole") for column in self.schema.columns):
            return drawn.x
        return self.schema.frame(drawn.x, self.labels(drawn.names), drawn.cases)

    def labels(self, names: Sequence[str]) -> dict[str, Sequence[str]]:
        return {self.codec.label_column or "label": names} if names else {}

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        draw_table(path, x, self.codec.columns, names, real, trajectories, schema=self.schema)

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None:
        numbers = trajectories[..., list(self.coding.ranks) or slice(None)]
        super().animate(path, np.where(np.isnan(numbers), np.nanmedian(numbers, (0, 1)), numbers), names)


def recoded(values: np.ndarray, theirs: Column, ours: Column) -> np.ndarray:
    """Values of another table's column, with its categories numbered as the model's are."""
    if not theirs.categories:
        require(
            not ours.categories,
            f"The model has categories in {ours.name!r}, and the data doesn't. "
            f"Add {ours.name}:{ours.kind} to dataset.types.",
        )
        return values
    are_booleans = theirs.kind == ours.kind == "boolean"
    found, known = (column.meanings if are_booleans else column.categories for column in (theirs, ours))
    unknown = [name for name, meaning in zip(theirs.categories, found, strict=True) if meaning not in known]
    require(not unknown, f"The column {ours.name!r} has values that the model doesn't know: {listed(unknown)}.")
    codes = np.array([*map(known.index, found), np.nan])
    return codes[np.nan_to_num(values, nan=len(found)).astype(int)]
