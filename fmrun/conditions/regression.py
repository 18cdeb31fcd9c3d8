"""The best linear guess of an example from its condition, so that the flow need draw only what is left."""

from typing import Any

import torch
from torch import Tensor

ROWS_PER_WEIGHT = 20
MOST_WEIGHTS = 100_000
LEAST_SCALE = 1e-3


def fit_regression(given: Tensor, x: Tensor) -> dict[str, Any] | None:
    """Of x (n, d) on `given` (n, c), as plain values. None where there are too few rows to trust it."""
    inputs = torch.cat([given, torch.ones(len(given), 1)], 1).double()
    if len(inputs) < ROWS_PER_WEIGHT * inputs.shape[1] or inputs.shape[1] * x.shape[1] > MOST_WEIGHTS:
        return None
    gram = inputs.T @ inputs + 1e-3 * torch.eye(inputs.shape[1])  # one-hot inputs make it singular
    weights = torch.linalg.solve(gram, inputs.T @ x.double())
    scale = (x - inputs @ weights).square().mean(0).sqrt().clamp(min=LEAST_SCALE)
    return {"weights": weights[:-1].tolist(), "bias": weights[-1].tolist(), "scale": scale.tolist()}


class Regression:
    def __init__(self, state: dict[str, Any]) -> None:
        self.weights, self.bias, self.scale = (torch.tensor(state[key]) for key in ("weights", "bias", "scale"))

    def __call__(self, given: Tensor) -> tuple[Tensor, Tensor]:
        """(offset, scale), each (n, d)."""
        return torch.addmm(self.bias, given, self.weights), self.scale.expand(len(given), -1)
