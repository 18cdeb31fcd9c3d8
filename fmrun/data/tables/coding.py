"""A table's rows in model space: its numbers as normals, and then its categories as one-hot vectors.

Each number, each category, and for a column with empty cells whether the cell is empty, has a slot. An empty cell's own
slot holds noise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy  # which loads `special` only once it is used
import torch
from torch import Tensor

from fmrun.data.codecs import Constant
from fmrun.data.ranks import Ranks
from fmrun.data.tables.schema import Schema
from fmrun.errors import require
from fmrun.flow.categories import ONE_HOT

# A number with so few values is often a code. As a category, its ties to other columns come out exact.
MOST_LEVELS, ROWS_PER_LEVEL = 20, 20


@dataclass(frozen=True)
class Coding:
    ranks: dict[int, Ranks]  # by column
    levels: dict[int, np.ndarray]  # the sorted values of each column that is a category, or has as few
    incomplete: list[int]  # the columns with empty cells

    @classmethod
    def fit(cls, schema: Schema, x: np.ndarray, rows: np.ndarray) -> Self:
        ranks, levels, incomplete = {}, {}, []
        for index, column in enumerate(schema.columns):
            if schema.space and index in schema.space.places:
                continue
            values = x[rows, index]
            filled = values[~np.isnan(values)]
            require(len(filled), f"The column {column.name!r} is empty in all the training rows. Leave it out.")
            if len(filled) < len(values):
                incomplete.append(index)
            if column.categories:
                levels[index] = np.arange(len(column.categories), dtype=np.float64)
            elif len(distinct := np.unique(filled)) <= min(MOST_LEVELS, len(filled) / ROWS_PER_LEVEL):
                levels[index] = distinct
            else:
                ranks[index] = Ranks.fit(filled, column.step)
        return cls(ranks, levels, incomplete)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        ranks = {index: Ranks.restore(each) for index, each in state["ranks"]}
        return cls(ranks, {index: np.array(values) for index, values in state["levels"]}, state["incomplete"])

    def state(self) -> dict[str, Any]:
        ranks = [[index, each.state()] for index, each in self.ranks.items()]
        return {
            "ranks": ranks,
            "levels": [[index, values.tolist()] for index, values in self.levels.items()],
            "incomplete": self.incomplete,
        }

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Of the one-hot vectors."""
        return (*map(len, self.levels.values()), *[2] * len(self.incomplete))

    @property
    def modelled(self) -> slice:
        """The coordinates that make up model space."""
        return slice(None)

    @cached_property
    def column_of_slot(self) -> np.ndarray:
        return np.array([*self.ranks, *self.levels, *self.incomplete])

    @cached_property
    def slot_of_coordinate(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.column_of_slot)), [1] * len(self.ranks) + list(self.sizes))

    @cached_property
    def _starts(self) -> Constant:
        return Constant(np.cumsum([0, *self.sizes])[:-1])

    def intervals(self, x: np.ndarray) -> np.ndarray:
        """float32 (n, 2, slots). A number's slot is a probability between the two, and a category's is rounded down."""
        found = np.empty((len(x), 2, len(self.column_of_slot)), np.float32)
        for slot, (index, ranks) in enumerate(self.ranks.items()):
            empty = np.isnan(x[:, index, None])
            found[..., slot] = np.where(empty, [0, 1], scipy.special.ndtr(np.stack(ranks.interval(x[:, index]), 1)))
        for slot, (index, values) in enumerate(self.levels.items(), len(self.ranks)):
            places = nearest(values, x[:, index, None])
            found[..., slot] = np.where(np.isnan(places), [0, len(values) - 1e-3], places)
        for slot, index in enumerate(self.incomplete, len(self.ranks) + len(self.levels)):
            found[..., slot] = np.isnan(x[:, index, None])
        return found

    def draw(self, intervals: Tensor, uniform: Tensor) -> Tensor:
        """Model space, with each value at its own random place in its interval."""
        slots, numbers = torch.lerp(intervals[:, 0], intervals[:, 1], uniform), len(self.ranks)
        slots[:, :numbers] = torch.special.ndtri(slots[:, :numbers].clamp(1e-7, 1 - 1e-7))
        return self.expand(slots)

    def middles(self, x: np.ndarray) -> Tensor:
        """The slots (n, slots), with each value at the middle of its interval, and 0 for empty cells."""
        numbers = [ranks.middle(x[:, index]) for index, ranks in self.ranks.items()]
        categories = [nearest(values, x[:, index]) for index, values in self.levels.items()]
        slots = np.stack([*numbers, *categories, *np.isnan(x[:, self.incomplete]).T], 1, dtype=np.float32)
        return torch.from_numpy(slots).nan_to_num_(0)

    def expand(self, slots: Tensor) -> Tensor:
        numbers = len(self.ranks)
        places = slots[:, numbers:].long() + self._starts.beside(slots)
        one_hot = slots.new_zeros(len(slots), sum(self.sizes)).scatter_(1, places, ONE_HOT)
        return torch.cat([slots[:, :numbers], one_hot], 1)

    def decode(self, encoded: Tensor) -> np.ndarray:
        encoded, numbers = encoded.detach().cpu(), len(self.ranks)
        x = np.empty((len(encoded), numbers + len(self.levels)))
        for slot, (index, ranks) in enumerate(self.ranks.items()):
            x[:, index] = ranks.decode(encoded[:, slot].double().numpy())
        chosen = [part.argmax(1).numpy() for part in encoded[:, numbers:].split(self.sizes, 1)] if self.sizes else []
        for index, category in zip(self.levels, chosen, strict=False):
            x[:, index] = self.levels[index][category]
        for index, empty in zip(self.incomplete, chosen[len(self.levels) :], strict=True):
            x[empty == 1, index] = np.nan
        return x


def nearest(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's place among the sorted levels, or NaN."""
    return np.where(np.isnan(values), np.nan, np.searchsorted((levels[1:] + levels[:-1]) / 2, values))
