"""A table's rows with their angles as unit vectors, which alone make up model space. Other columns are only given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fmrun.data.tables.coding import Coding
from fmrun.data.tables.spaces import Space


@dataclass(frozen=True)
class AngleCoding(Coding):
    """Each angle has a slot, in radians, after those of the categories. Their vectors are the last coordinates."""

    space: Space
    vectors: Callable[[Tensor], Tensor]  # of angles (n, places)

    @cached_property
    def angle_slots(self) -> slice:
        first = len(self.ranks) + len(self.levels)
        return slice(first, first + len(self.space.places))

    @cached_property
    def width(self) -> int:
        return self.vectors(torch.zeros(1, len(self.space.places))).shape[1]

    @property
    def modelled(self) -> slice:
        return slice(-self.width, None)

    @cached_property
    def column_of_slot(self) -> np.ndarray:
        return np.array([*self.ranks, *self.levels, *self.space.places, *self.incomplete])

    @cached_property
    def slot_of_coordinate(self) -> np.ndarray:
        slots = np.arange(len(self.column_of_slot))
        others = np.repeat(np.delete(slots, self.angle_slots), [1] * len(self.ranks) + list(self.sizes))
        return np.append(others, slots[self.angle_slots][np.arange(self.width) * len(self.space.places) // self.width])

    def middles(self, x: np.ndarray) -> Tensor:
        angles, first = torch.from_numpy(self.space.radians(x)).float().nan_to_num(0), self.angle_slots.start
        others = super().middles(x) if first else angles[:, :0]
        return torch.cat([others[:, :first], angles, others[:, first:]], 1)

    def expand(self, slots: Tensor) -> Tensor:
        others = torch.cat([slots[:, : self.angle_slots.start], slots[:, self.angle_slots.stop :]], 1)
        return torch.cat([super().expand(others), self.vectors(slots[:, self.angle_slots])], 1)
