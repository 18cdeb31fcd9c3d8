"""Some of a table's own columns: named ones, or any subset."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Condition, Request, Values
from fmrun.conditions.regression import Regression, fit_regression
from fmrun.data.dataset import Dataset
from fmrun.data.messages import listed
from fmrun.data.tables.column import find_column
from fmrun.errors import UserError, require
from fmrun.flow.flow import Cond
from fmrun.modalities import Table
from fmrun.seeds import uniform_by_key

NOTHING_GIVEN = 0.2  # the share of training rows, without named columns

# By key, two arrays of bool (n, columns): the cells that are given, and those that are known to be empty or filled.
Masks = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(kw_only=True)
class Columns(Condition):
    """The network is told the given slots, and which they are. Those coordinates aren't drawn."""

    columns: list[str] | str | None
    regression: dict[str, Any] | None = None  # of the other numbers on named columns
    modality: Any = field(default=None, repr=False)

    accepts = ("given",)
    is_posterior = True

    def __post_init__(self) -> None:
        self.needs_request = self.singles_out = bool(self.columns)
        self.given_columns = [self.columns] if isinstance(self.columns, str) else self.columns or []

    @property
    def table(self) -> Table:
        require(isinstance(self.modality, Table), "condition=columns needs dataset=table, with codec=dataset.")
        return self.modality

    @cached_property
    def named(self) -> np.ndarray:
        """For each column, whether it is named."""
        known = self.table.codec.columns
        found = {name: find_column(known, name) for name in self.given_columns or []}
        unknown = [name for name, index in found.items() if index is None]
        require(not unknown, f"The table has no column {listed(unknown)}. It has {listed(known)}.")
        named = np.array([index in found.values() for index in range(len(known))])
        require(not named.all(), "condition.columns names every column, which leaves nothing to draw.")
        return named

    @cached_property
    def named_coordinates(self) -> np.ndarray:
        coding = self.table.coding
        return self.named[coding.column_of_slot[coding.slot_of_coordinate]]

    @property
    def inputs(self) -> dict[str, int]:
        coding = self.table.coding
        any_subset = len(coding.slot_of_coordinate) + len(coding.column_of_slot)
        return {"vector_width": int(self.named_coordinates.sum()) or any_subset}

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        drawn = [index for index in self.table.coding.ranks if not self.named[index]]
        if not (self.named.any() and drawn):
            return {}
        x = data.x[data.shuffled()[:100_000]]
        x = x[~np.isnan(x[:, drawn]).any(1)]
        intervals = torch.from_numpy(self.table.coding.intervals(x))
        encoded = self.table.coding.draw(intervals, torch.rand(intervals[:, 0].shape, generator=torch.Generator()))
        given = self.table.encode(torch.from_numpy(x))[:, self.named_coordinates]
        return {"regression": fit_regression(given, encoded[:, : len(self.table.coding.ranks)])}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        if self.named.any():
            return self.for_scoring(data, device)
        columns = data.x.shape[1]

        def subsets(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Each row has its own rate of given cells. Some others are only known to be filled, as in imputing."""
            uniform = uniform_by_key(keys, 2 * columns + 2)
            rate = ((uniform[:, :1] - NOTHING_GIVEN) / (1 - NOTHING_GIVEN)).clip(min=0)
            given = uniform[:, 2 : 2 + columns] < rate
            return given, given | (uniform[:, 2 + columns :] < 2 * uniform[:, 1:2] - 0.5)

        return self.values(data.x, subsets, varies_over=len(data.x))

    def for_scoring(self, data: Dataset, device: torch.device) -> Values:
        empty = self.named & np.isnan(data.x).any(0)
        empty[self.table.coding.incomplete] = False
        require(
            not np.isnan(data.x[data.train][:, empty]).any(),
            f"The model needs a value of {listed(np.array(self.table.codec.columns)[empty])} in every row.",
        )
        return self.values(data.x, self.named_masks)

    def named_masks(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Just the named columns are given, which without any is nothing."""
        given = np.tile(self.named, (len(keys), 1))
        return given, given

    def requested(self, request: Request, device: torch.device) -> Values | None:
        if request.given is None:
            empty_row = np.full((1, len(self.named)), np.nan)
            return None if self.named.any() else self.values(empty_row, self.named_masks)
        cases = self.table.schema.read_cases(Path(request.given) if isinstance(request.given, str) else request.given)
        filled = ~np.isnan(cases.x)
        if self.named.any():
            self.require_just_the_named(filled, np.asarray(cases.present))
            given = known = np.tile(self.named, (len(filled), 1))
        else:
            # An empty cell is to be filled, while a column that the file lacks is drawn as the data has it.
            given, known = filled, filled | np.asarray(cases.present)
        values = self.values(cases.x, lambda keys: (given[keys], known[keys]))
        return replace(values, keys=lambda i: i % len(filled), cases=cases.take, count=len(filled))

    def require_just_the_named(self, filled: np.ndarray, present: np.ndarray) -> None:
        names = np.array(self.table.codec.columns)
        may_be_empty = np.isin(np.arange(len(names)), self.table.coding.incomplete) & present
        for wrong, problem in (
            (self.named & ~filled.all(0) & ~may_be_empty, "lacks values of"),
            (~self.named & filled.any(0), "also has values of"),
        ):
            if wrong.any():
                raise UserError(
                    f"This model is given just {listed(names[self.named])}, and given= {problem} "
                    f"{listed(names[wrong])}. For any subset of the columns, train without condition.columns."
                )

    def values(self, x: np.ndarray, masks: Masks, varies_over: int = 0) -> Values:
        coding, empty = self.table.coding, np.isnan(x)
        slots = coding.middles(x)
        first_flag = len(coding.column_of_slot) - len(coding.incomplete)  # the last slots say whether a cell is empty
        for slot, ranks in enumerate(coding.ranks.values()):  # beyond the training rows, the network knows nothing
            slots[:, slot].clamp_(ranks.z[0], ranks.z[-1])
        regression = Regression(self.regression) if self.regression else None

        def lookup(keys: np.ndarray) -> Cond:
            rows, (given, known) = keys % len(x), masks(keys)
            if self.named.any():
                given_slots = given[:, coding.column_of_slot]
            else:  # an empty cell's slot holds noise, which is drawn like any other
                has_value = given & ~empty[rows]
                given_slots = np.hstack([has_value[:, coding.column_of_slot[:first_flag]], known[:, coding.incomplete]])
            told = slots[rows]
            if not varies_over:  # outside training, a cell that isn't given is one to fill, so it isn't flagged empty
                told[:, first_flag:] *= torch.from_numpy(given[:, coding.incomplete])
            return self.cond(told, torch.from_numpy(given_slots), regression)

        def given_cells(keys: np.ndarray) -> np.ndarray:
            return np.where(masks(keys)[0], x[keys % len(x)], np.nan)

        return Values(np.asarray, lookup, given=given_cells, varies_over=varies_over)

    def cond(self, slots: Tensor, given: Tensor, regression: Regression | None) -> Cond:
        coding = self.table.coding
        drawn = ~given[:, coding.slot_of_coordinate]
        offset, scale = coding.expand(slots).masked_fill_(drawn, 0), drawn.float()
        vector = offset[:, self.named_coordinates] if self.named.any() else torch.cat([offset, given], 1)
        if regression:
            (guess, spread), numbers = regression(vector), len(coding.ranks)
            offset[:, :numbers] += guess * drawn[:, :numbers]
            scale[:, :numbers] *= spread
        return {"vector": vector, "offset": offset[:, coding.modelled], "scale": scale[:, coding.modelled]}

    def position(self, cond: Cond) -> Tensor:
        return cond["vector"]
