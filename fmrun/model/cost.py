"""What a network costs to run, and how many examples it should take at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import nn

from fmrun.limits import memory, require_memory
from fmrun.nets.frozen import frozen_weights
from fmrun.nets.recipe import Recipe, recipe_of

# Input values per sampling batch: on a CPU, few enough that the activations stay in its cache.
VALUES_PER_CPU_BATCH, GPU_BYTES_PER_VALUE = 2**16, 2**13
LEAST_DENSE_BATCH = 256  # with fewer rows, a matrix product spends its time reading the weights
BYTES_PER_SAMPLED_VALUE = 128  # a solver's states and slopes, and a network's widest layer


@dataclass(frozen=True, eq=False)
class Cost:
    network: nn.Module
    shape: Sequence[int]  # of an example, in model space
    device: torch.device

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_of(self.network)

    @cached_property
    def parameters(self) -> int:
        return self.trained_parameters + sum(weight.numel() for weight in frozen_weights(self.network).values())

    @cached_property
    def trained_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters())

    @property
    def multiply_adds(self) -> float:
        """Roughly, of one example's pass. On a grid, each weight serves about one position in sixteen."""
        return self.parameters * (1 if self.recipe.dense else math.prod(self.shape[1:]) / 16)

    @property
    def batch_size(self) -> int:
        """For sampling. Activations grow with the input's size, and with the network's width."""
        width = max(1, math.sqrt(self.parameters / 1e6))
        values = memory(self.device) / GPU_BYTES_PER_VALUE if self.device.type == "cuda" else VALUES_PER_CPU_BATCH
        fitting = int(values / math.prod(self.shape) / width)
        return min(4096, max(LEAST_DENSE_BATCH if self.recipe.dense else 1, fitting))

    @property
    def batch_size_with_gradients(self) -> int:
        """A backward pass keeps every layer's activations, for which a CPU's small batches leave room."""
        return max(1, self.batch_size // 8) if self.device.type == "cuda" and not self.recipe.dense else self.batch_size

    def require_room_for(self, batch_size: int) -> None:
        needed = BYTES_PER_SAMPLED_VALUE * batch_size * math.prod(self.shape)
        require_memory(needed, f"batch_size={batch_size:,}", "Lower it, or leave it out.", self.device)
