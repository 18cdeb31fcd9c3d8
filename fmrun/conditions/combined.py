"""Several conditions at once: condition=[class,text]."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Condition, Request, Values
from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.flow import Cond
from fmrun.metrics.obedience import Obedience
from fmrun.options import Options, as_stored, build


class Combined(Condition):
    """The network is told all of them, and training withholds them together, at the highest of their rates."""

    def __init__(self, **options: Options) -> None:
        self.options = {name: as_stored("condition", part) for name, part in options.items()}
        self.parts: dict[str, Condition] = {name: build("condition", part) for name, part in self.options.items()}
        parts = self.parts.values()
        inputs = [name for part in parts for name in part.inputs]
        require(len(parts) > 1, "condition=[...] combines two or more. For one, leave out the brackets.")
        require(len(set(inputs)) == len(inputs), f"Conditions that are combined must fill different inputs: {inputs}.")
        self.dropout = max(part.dropout for part in parts)
        self.accepts = tuple(field for part in parts for field in part.accepts)
        self.private = tuple(key for part in parts for key in part.private)

    @property
    def inputs(self) -> dict[str, int]:
        return {name: size for part in self.parts.values() for name, size in part.inputs.items()}

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        return {name: self.options[name] | part.fit(data, device) for name, part in self.parts.items()}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        return together([part.of_examples(data, device) for part in self.parts.values()])

    def requested(self, request: Request, device: torch.device) -> Values | None:
        if request == Request():
            return None
        found = {name: part.requested(request, device) or part.typical() for name, part in self.parts.items()}
        missing = [name for name, values in found.items() if values is None]
        require(not missing, f"This model is also conditioned on {', '.join(missing)}. Ask for all of them, or none.")
        return together([values for values in found.values() if values])

    def position(self, cond: Cond) -> Tensor | None:
        positions = [position for part in self.parts.values() if (position := part.position(cond)) is not None]
        return torch.cat(positions, 1) if positions else None

    def obedience(self) -> Obedience | None:
        return None


def together(parts: Sequence[Values]) -> Values:
    """An example's key is its own number."""

    def lookup(examples: np.ndarray) -> Cond:
        return {name: value for part in parts for name, value in part.lookup(part.keys(examples)).items()}

    return Values(np.asarray, lookup)
