"""A transformer for sequences, with a token for each position."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.errors import require
from fmrun.flow.flow import Cond
from fmrun.nets.conditioner import Conditioner
from fmrun.nets.config import Depth, NetworkConfig, Sizes, Width, check
from fmrun.nets.layers import FeedForward, run, zeroed
from fmrun.nets.patches import grid_waves
from fmrun.nets.recipe import Recipe

SIZES: Sizes = {
    "tiny": {"width": 64, "depth": 4},
    "small": {"width": 256, "depth": 6},
    "base": {"width": 768, "depth": 12},
}
WINDOW = 5  # positions that a convolution sees
BIAS_GAIN = 3.0  # attention's biases learn this much faster than other weights
LOWEST_BIAS = -15.0


class CharacterConfig(NetworkConfig):
    width: Width
    depth: Depth
    heads: Width | None
    checkpointing: bool


class Stem(nn.Module):
    """(n, C, length) to tokens (n, length, width) that know their neighbours, their position and its parity."""

    def __init__(self, channels: int, length: int, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(channels, width, WINDOW, padding=WINDOW // 2)
        nn.init.normal_(self.convolution.weight, std=(channels * WINDOW) ** -0.5)
        waves = grid_waves([length], width // 2).transpose(0, 1).flatten(1)
        parity = (1 - 2 * (torch.arange(length)[:, None] % 2)) * torch.randn(width)
        self.positions = nn.Parameter((waves + parity) / 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.convolution(x).mT.contiguous() + self.positions


class Block(nn.Module):
    """Attention with a learned bias for each offset, then a convolution of each feature and a feed-forward layer.

    The biases and the kernel are stored flat, since Muon is for matrices.
    """

    lora_layers = ("query_key_value", "projection", "expand", "contract")

    def __init__(self, length: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.biases = nn.Parameter(one_sided_biases(length, heads).flatten() / BIAS_GAIN)
        self.projection = zeroed(nn.Linear(width, width, bias=False))
        self.kernel = nn.Parameter(torch.randn(width * WINDOW) / math.sqrt(3 * WINDOW))
        self.feed_forward = FeedForward(width, "swiglu", dropout)
        zeroed(self.feed_forward.contract)

    def forward(self, tokens: Tensor) -> Tensor:
        length, width = tokens.shape[1:]
        projected = self.query_key_value(F.layer_norm(tokens, [width]))
        query, key, value = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        bias = (BIAS_GAIN * self.biases).view(1, self.heads, -1).unfold(2, length, 1).flip(2).contiguous()
        tokens = tokens + self.projection(attend(query, key, value, bias).transpose(1, 2).flatten(2))

        hidden = F.layer_norm(tokens, [width])
        row = hidden[:, None].movedim(-1, 1)  # as a picture with channels last, the convolution needs no copy
        mixed = F.conv2d(row, self.kernel.view(width, 1, 1, WINDOW), padding=(0, WINDOW // 2), groups=width)
        return tokens + self.feed_forward(hidden + mixed.movedim(1, -1)[:, 0])


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    if query.is_cpu and bias.requires_grad:  # there, torch has no fused kernel, and its fallback is slower than this
        return ((query * query.shape[-1] ** -0.5) @ key.mT + bias).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value, bias)


def one_sided_biases(length: int, heads: int) -> Tensor:
    """(heads, offsets). Half look back and half ahead, as far as their slopes let them (arXiv 2108.12409).

    The first of each half has no slope, and so can count what lies to its side.
    """
    head, offsets = torch.arange(heads)[:, None], torch.arange(1 - length, length)
    slopes = (head >= 2) * 4.0 ** (1 - head // 2)
    is_other_side = offsets * (1 - 2 * (head % 2)) > 0
    return (-slopes * offsets.abs()).clamp(min=LOWEST_BIAS).masked_fill(is_other_side, LOWEST_BIAS)


class CharacterTransformer(nn.Module):
    """Maps x (n, C, length), t (n,) and a condition to (n, outputs C, length)."""

    recipe = Recipe(steps=4000, batch_size=32, muon_lr=7e-3, adamw_lr=3e-3)

    def __init__(self, shape: Sequence[int], **given: Any) -> None:
        super().__init__()
        require(
            len(shape) == 2,
            f"architecture=transformer needs sequences or signals, and these examples have shape {tuple(shape)}. "
            "Use architecture=dit for pictures, or else architecture=mlp.",
        )
        config, (channels, length) = CharacterConfig.of("transformer", SIZES, given), shape
        width, heads = config.width, config.fill("heads", 4 * max(1, config.width // 256))
        check("width", width, width % (2 * heads) == 0, f"a multiple of twice architecture.heads={heads}")
        self.options, self.checkpointing = config.model_dump(), config.checkpointing

        self.conditioner = Conditioner(width, **config.conditions)
        self.stem = Stem(channels, length, width)
        self.blocks = nn.ModuleList(Block(length, width, heads, config.dropout) for _ in range(config.depth))
        self.head = zeroed(nn.Linear(width, config.outputs * channels))

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        tokens = self.stem(x) + self.conditioner(t, cond)[:, None]
        for block in self.blocks:
            tokens = run(block, tokens, checkpointing=self.checkpointing)
        return self.head(F.layer_norm(tokens, tokens.shape[-1:])).mT.to(x.dtype)
