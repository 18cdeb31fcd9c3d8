"""No condition."""

import torch

from fmrun.conditions.condition import Condition, Values
from fmrun.data.dataset import Dataset


class Unconditional(Condition):
    singles_out = False

    @property
    def inputs(self) -> dict[str, int]:
        return {}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        return Values()

    def typical(self) -> Values:
        return Values()
