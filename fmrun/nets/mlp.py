"""A residual perceptron, for points and tables."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fmrun.errors import require
from fmrun.flow.flow import Cond
from fmrun.nets.conditioner import Conditioner
from fmrun.nets.config import Depth, NetworkConfig, Sizes, Width, round_up
from fmrun.nets.layers import zeroed
from fmrun.nets.recipe import Recipe

SIZES: Sizes = {
    "tiny": {"depth": 3},
    "small": {"depth": 4},
    "base": {"depth": 6},
}
LEAST_WIDTH = {"tiny": 96, "small": 256, "base": 512}
MOST_VALUES = 16_384


class MLPConfig(NetworkConfig):
    width: Width | None
    depth: Depth
    octaves: Annotated[int, Field(ge=0, le=32)] | None
    shortcut: bool | None


class MLP(nn.Module):
    """Maps x (n, *shape), t (n,) and a condition to (n, outputs shape[0], *shape[1:]).

    Points of few dimensions also enter as waves at `octaves` frequencies, without which a perceptron is
    slow to learn sharp edges (arXiv 2006.10739).
    """

    frequencies: Tensor

    recipe = Recipe(
        steps=2000, batch_size=256, optimizer="adamw", adamw_lr=5e-3, teacher_nfe=64, bfloat16=False, dense=True
    )

    def __init__(self, shape: Sequence[int], **given: Any) -> None:
        super().__init__()
        values = math.prod(shape)
        require(
            values <= MOST_VALUES,
            f"architecture=mlp takes up to {MOST_VALUES:,} values, but examples of shape {tuple(shape)} "
            f"have {values:,}. For images use architecture=unet or architecture=dit.",
        )
        config = MLPConfig.of("mlp", SIZES, given)
        # The noise in every coordinate has to reach the output: through wide enough layers, or else past them.
        width = config.fill("width", max(LEAST_WIDTH[config.size], min(round_up(2 * values, 64), 2048)))
        shortcut = config.fill("shortcut", width < 2 * values)
        octaves = config.fill("octaves", 3 if values <= 4 else 0)
        self.options = config.model_dump()

        self.output_shape = (config.outputs * shape[0], *shape[1:])
        self.register_buffer("frequencies", 2.0 ** torch.arange(octaves), persistent=False)
        self.conditioner = Conditioner(width, **config.conditions, time_features=16)
        self.stem = nn.Linear(values * (1 + 2 * octaves), width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(config.depth))
        self.dropout = nn.Dropout(config.dropout)
        self.head = zeroed(nn.Linear(width, config.outputs * values))
        self.gate = zeroed(nn.Linear(width, config.outputs)) if shortcut else None

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        values = x.flatten(1)
        angles = (values[..., None] * self.frequencies).flatten(1)
        embedding = self.conditioner(t, cond)
        hidden = self.stem(torch.cat([values, angles.cos(), angles.sin()], 1)) + embedding
        for layer in self.layers:
            hidden = hidden + self.dropout(F.silu(layer(hidden)))
        output = self.head(hidden)
        if self.gate is not None:
            output = output + (self.gate(embedding)[..., None] * values[:, None]).flatten(1)
        return output.unflatten(1, self.output_shape).to(x.dtype)
