"""A U-Net in two layouts: DDPM's, and a lean one for short runs."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.nets.conditioner import Condition, Conditioner
from fmrun.nets.convolutions import convolution, group_norm
from fmrun.nets.ddpm import Level
from fmrun.nets.layers import zeroed
from fmrun.nets.lean import LeanLevel
from fmrun.nets.options import (
    Options,
    check,
    check_choice,
    check_counts,
    check_dropout,
    check_flags,
    check_image,
    fill,
    is_count,
    resolve,
    round_up,
)
from fmrun.nets.patches import fitting_patch, patchify, unpatchify

LEAN: Options = {"layout": "lean", "attention": [], "dropout": 0.0}
SIZES: dict[str, Options] = {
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
    """Maps x (n, C, H, W), t (n,) and a condition to (n, outputs C, H, W)."""

    def __init__(
        self,
        shape: Sequence[int],
        *,
        outputs: int = 1,
        classes: int = 0,
        text_width: int = 0,
        size: str = "tiny",
        layout: str | None = None,
        patch: int | None = None,
        width: int | None = None,
        multipliers: Sequence[int] | None = None,
        blocks: int | None = None,
        attention: Sequence[int] | None = None,
        dropout: float | None = None,
        checkpointing: bool = False,
    ) -> None:
        super().__init__()
        check_image("unet", shape)
        self.options = resolve(
            SIZES, size, layout=layout, patch=patch, width=width, multipliers=multipliers, blocks=blocks,
            attention=attention, dropout=dropout, checkpointing=checkpointing,
        )  # fmt: skip
        fit_to_image(self.options, shape, LEAST_WIDTH[size])
        self.patch, width = self.options["patch"], self.options["width"]
        self.reduction = 2 ** (len(self.options["multipliers"]) - 1)
        values = shape[0] * self.patch**2
        lean = self.options["layout"] == "lean"
        embedding_width = (2 if lean else 4) * width
        rows, columns = (round_up(side / self.patch, self.reduction) for side in shape[1:])

        self.conditioner = Conditioner(embedding_width, classes, text_width, time_features=width)
        self.stem = convolution(values, width * self.options["multipliers"][0] if lean else width)
        self.levels = (
            LeanLevel((rows, columns), 0, embedding_width, self.options)
            if lean
            else Level(width, 0, embedding_width, self.options)
        )
        last = zeroed(convolution(self.levels.width, outputs * values))
        self.head = last if lean else nn.Sequential(group_norm(self.levels.width), nn.SiLU(), last)

    def forward(self, x: Tensor, t: Tensor, cond: Condition) -> Tensor:
        embedding = F.silu(self.conditioner(t, cond))
        patches = patchify(x, self.patch, self.reduction).permute(0, 3, 1, 2)
        features = self.stem(patches).contiguous(memory_format=torch.channels_last)
        patches = self.head(self.levels(features, embedding))
        return unpatchify(patches.permute(0, 2, 3, 1), self.patch, x.shape[2], x.shape[3]).to(x.dtype)


def fit_to_image(options: Options, shape: Sequence[int], least_width: int) -> None:
    """Check a U-Net's options, and choose those that its size leaves open."""
    check_choice("layout", options["layout"], ("lean", "ddpm"))
    check_counts(options, "patch", "width", "blocks")
    check_flags(options, "checkpointing")
    check_dropout(options["dropout"])
    patch = fill(options, "patch", fitting_patch(shape, side=16, largest=4))
    # Features narrower than their patch can't carry that patch's noise to the output.
    width = fill(options, "width", max(least_width, round_up(4 / 3 * shape[0] * patch**2, 16)))
    check("width", width, width % 4 == 0, "a multiple of 4")

    halvings = max(1, round(math.log2(shape[1] * shape[2] / (8 * patch) ** 2) / 2))  # Down to about 8x8.
    multipliers = fill(options, "multipliers", [1] + [2] * halvings)
    valid = isinstance(multipliers, Sequence) and multipliers and all(map(is_count, multipliers))
    check("multipliers", multipliers, valid, "a list of positive whole numbers, such as [1,2,2]")
    attention, levels = options["attention"], list(range(len(multipliers)))
    valid = isinstance(attention, Sequence) and all(level in levels for level in attention)
    check("attention", attention, valid, f"a list of levels out of {levels}, where 0 is the finest")
    options.update(multipliers=list(multipliers), attention=list(attention))
