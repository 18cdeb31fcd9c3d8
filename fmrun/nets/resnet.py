"""A residual perceptron with normalised, modulated blocks, for tables."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fmrun.flow.flow import Cond
from fmrun.nets.conditioner import Conditioner
from fmrun.nets.config import Depth, NetworkConfig, Sizes, Width, round_up
from fmrun.nets.layers import adaptive_norm, zeroed
from fmrun.nets.recipe import Recipe
from fmrun.nets.waves import Waves, logarithmic

SIZES: Sizes = {"tiny": {"depth": 3}, "small": {"depth": 4}, "base": {"depth": 6}}
LEAST_WIDTH = {"tiny": 128, "small": 256, "base": 512}
EMBEDDING_WIDTH = 32


class ResNetConfig(NetworkConfig):
    width: Width | None
    depth: Depth
    octaves: Annotated[int, Field(ge=0, le=32)] | None
    waves: Annotated[int, Field(ge=0, le=4096)] | None


class Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.modulation = zeroed(nn.Linear(EMBEDDING_WIDTH, 2 * width))
        self.expand, self.contract = nn.Linear(width, width), zeroed(nn.Linear(width, width))
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        update = F.silu(self.expand(adaptive_norm(hidden, *self.modulation(embedding).chunk(2, 1))))
        return hidden + self.contract(self.dropout(update))


class ResNet(nn.Module):
    """Maps x (n, *shape), t (n,) and a condition to (n, outputs shape[0], *shape[1:])."""

    frequencies: Tensor
    recipe = Recipe(steps=3000, batch_size=512, teacher_nfe=32, bfloat16=False, dense=True)

    def __init__(self, shape: Sequence[int], **given: Any) -> None:
        super().__init__()
        values, config = math.prod(shape), ResNetConfig.of("resnet", SIZES, given)
        width = config.fill("width", max(LEAST_WIDTH[config.size], min(round_up(1.5 * values, 64), 1024)))
        octaves = config.fill("octaves", 3 if values <= 4 else 0)
        waves = config.waves or 0
        self.options, self.vector_width = config.model_dump(), config.vector_width

        self.output_shape = (config.outputs * shape[0], *shape[1:])
        self.register_buffer("frequencies", 2.0 ** torch.arange(octaves), persistent=False)
        self.waves = Waves(values, waves) if waves else None
        # A vector enters beside x and at the full width, since the embedding is too narrow to hold a row.
        others: dict[str, Any] = config.conditions | {"vector_width": 0}
        self.conditioner = Conditioner(EMBEDDING_WIDTH, **others, time_features=16)
        self.stem = nn.Linear(values * (1 + 2 * octaves) + config.vector_width + 2 * waves, width)
        self.blocks = nn.ModuleList(Block(width, config.dropout) for _ in range(config.depth))
        self.head = zeroed(nn.Linear(width, config.outputs * values))
        self.gate = zeroed(nn.Linear(EMBEDDING_WIDTH, config.outputs * values))

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        values = x.flatten(1)
        angles = (values[..., None] * self.frequencies).flatten(1)
        vector = cond["vector"].to(x.dtype) if "vector" in cond else x.new_zeros(len(x), self.vector_width)
        if "keep" in cond:
            vector = vector * cond["keep"][:, None]
        inputs = [values, angles.cos(), angles.sin(), vector]
        if self.waves is not None:
            inputs, t = [*inputs, self.waves(values, t)], logarithmic(t)
        embedding = F.silu(self.conditioner(t, {name: value for name, value in cond.items() if name != "vector"}))
        hidden = self.stem(torch.cat(inputs, 1))
        for block in self.blocks:
            hidden = block(hidden, embedding)
        # The gate carries each coordinate's noise to the output, however narrow the blocks are.
        shortcut = self.gate(embedding).unflatten(1, (-1, values.shape[1])) * values[:, None]
        return (self.head(hidden) + shortcut.flatten(1)).unflatten(1, self.output_shape).to(x.dtype)
