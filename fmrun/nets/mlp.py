"""A residual perceptron, for points and tables."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.errors import require
from fmrun.nets.conditioner import Condition, Conditioner
from fmrun.nets.layers import zeroed
from fmrun.nets.options import Options, check_counts, check_dropout, fill, resolve, round_up

SIZES: dict[str, Options] = {
    "tiny": {"depth": 3},
    "small": {"depth": 4},
    "base": {"depth": 6},
}
LEAST_WIDTH = {"tiny": 96, "small": 256, "base": 512}
MOST_VALUES = 16_384


class MLP(nn.Module):
    """Maps x (n, *shape), t (n,) and a condition to (n, outputs shape[0], *shape[1:]).

    Points of few dimensions also enter as waves at `octaves` frequencies, without which a perceptron is
    slow to learn sharp edges (arXiv 2006.10739).
    """

    frequencies: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        *,
        outputs: int = 1,
        classes: int = 0,
        text_width: int = 0,
        size: str = "tiny",
        width: int | None = None,
        depth: int | None = None,
        octaves: int | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        values = math.prod(shape)
        require(
            values <= MOST_VALUES,
            f"architecture=mlp takes up to {MOST_VALUES:,} values, but examples of shape {tuple(shape)} "
            f"have {values:,}. For images use architecture=unet or architecture=dit.",
        )
        self.options = resolve(SIZES, size, width=width, depth=depth, octaves=octaves, dropout=dropout)
        check_counts(self.options, "width", "depth")
        check_counts(self.options, "octaves", least=0)
        check_dropout(dropout)
        # The noise in every coordinate has to pass through the hidden layers, with room to spare.
        width = fill(self.options, "width", max(LEAST_WIDTH[size], min(round_up(2 * values, 64), 2048)))
        octaves = fill(self.options, "octaves", 3 if values <= 4 else 0)

        self.output_shape = (outputs * shape[0], *shape[1:])
        self.register_buffer("frequencies", 2.0 ** torch.arange(octaves), persistent=False)
        self.conditioner = Conditioner(width, classes, text_width, time_features=16)
        self.stem = nn.Linear(values * (1 + 2 * octaves), width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(self.options["depth"]))
        self.dropout = nn.Dropout(dropout)
        self.head = zeroed(nn.Linear(width, outputs * values))

    def forward(self, x: Tensor, t: Tensor, cond: Condition) -> Tensor:
        values = x.flatten(1)
        angles = (values[..., None] * self.frequencies).flatten(1)
        hidden = self.stem(torch.cat([values, angles.cos(), angles.sin()], 1)) + self.conditioner(t, cond)
        for layer in self.layers:
            hidden = hidden + self.dropout(F.silu(layer(hidden)))
        return self.head(hidden).unflatten(1, self.output_shape).to(x.dtype)
