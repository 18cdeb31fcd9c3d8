"""A U-Net in two layouts: DDPM's, and a lean one for short runs."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.flow.flow import Cond
from fmrun.nets.conditioner import Conditioner
from fmrun.nets.config import Sizes, check_grid, round_up
from fmrun.nets.convolutions import CHANNELS_LAST, UNetConfig, channels_last, convolution, group_norm
from fmrun.nets.ddpm import Level
from fmrun.nets.layers import zeroed
from fmrun.nets.lean import LeanLevel
from fmrun.nets.patches import patch_size, patchify, unpatchify

LEAN = {"layout": "lean", "attention": [], "dropout": 0.0}
SIZES: Sizes = {
    "tiny": {"blocks": 1, **LEAN},
    "small": {"blocks": 2, **LEAN},
    "base": {"layout": "ddpm", "blocks": 2, "attention": [], "dropout": 0.0},
    "cifar": {
        "layout": "ddpm", "patch": 1, "width": 128, "multipliers": [1, 2, 2, 2], "blocks": 2,
        "attention": [1], "dropout": 0.1,
    },
}  # fmt: skip
LEAST_WIDTH = {"tiny": 32, "small": 64, "base": 96, "cifar": 128}


class UNet(nn.Module):
    """Maps x (n, C, *sides) with one to three sides, t (n,) and a condition to (n, outputs C, *sides)."""

    def __init__(self, shape: Sequence[int], **given: Any) -> None:
        super().__init__()
        check_grid("unet", shape)
        config = UNetConfig.of("unet", SIZES, given)
        self.patch, width = config.fit_to_grid(shape, LEAST_WIDTH[config.size])
        self.options, self.reduction = config.model_dump(), 2 ** (len(config.widths) - 1)

        axes, values, lean = len(shape) - 1, patch_size(shape, self.patch), config.layout == "lean"
        embedding_width = (2 if lean else 4) * width
        grid = [round_up(side / self.patch, self.reduction) for side in shape[1:]]
        self.conditioner = Conditioner(embedding_width, **config.conditions, time_features=width)
        self.stem = convolution(axes, values, config.widths[0] if lean else width)
        self.levels = (
            LeanLevel(grid, 0, embedding_width, config) if lean else Level(axes, width, 0, embedding_width, config)
        )
        last = zeroed(convolution(axes, self.levels.width, config.outputs * values))
        self.head = last if lean else nn.Sequential(group_norm(self.levels.width), nn.SiLU(), last)
        channels_last(self, axes)

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        embedding = F.silu(self.conditioner(t, cond))
        patches = patchify(x, self.patch, self.reduction).movedim(-1, 1)
        features = self.stem(patches).contiguous(memory_format=CHANNELS_LAST[x.ndim - 2])
        patches = self.head(self.levels(features, embedding))
        return unpatchify(patches.movedim(1, -1), self.patch, *x.shape[2:]).to(x.dtype)
