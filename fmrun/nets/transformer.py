"""What DiT and MMDiT share: their options, their first and last layers, and a stream of tokens."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.nets.config import Depth, NetworkConfig, Width, check, round_up
from fmrun.nets.layers import FeedForward, QueryKeyValue, adaptive_norm, zeroed
from fmrun.nets.patches import fitting_patch, grid_waves, patch_size, patchify, unpatchify


class TransformerConfig(NetworkConfig):
    patch: Width | None
    width: Width | None
    depth: Depth
    heads: Width | None
    activation: Literal["gelu", "swiglu"]
    rotary: bool
    checkpointing: bool

    def fit_to_grid(self, shape: Sequence[int]) -> tuple[int, int, int]:
        """(patch, width, heads), choosing those that the size leaves open."""
        patch = self.fill("patch", fitting_patch(shape, patches=64, most_positions=64))
        # A token narrower than its patch can't carry that patch's noise to the output.
        width = self.fill("width", max(64, round_up(1.5 * patch_size(shape, patch), 32)))
        heads = self.fill("heads", max(1, width // 32))
        check("width", width, width % (4 * heads) == 0, f"a multiple of 4 times architecture.heads={heads}")
        return patch, width, heads


class PatchStem(nn.Module):
    """Examples (n, C, *sides) to tokens (n, patches, width) that know their position."""

    positions: Tensor
    rotation: Tensor | None

    def __init__(self, shape: Sequence[int], patch: int, width: int, heads: int, rotary: bool) -> None:
        super().__init__()
        self.patch = patch
        grid = [-(-side // patch) for side in shape[1:]]
        self.projection = nn.Linear(patch_size(shape, patch), width)
        nn.init.normal_(self.projection.weight, std=self.projection.in_features**-0.5)
        positions = grid_waves(grid, width // 2).transpose(0, 1).flatten(1)
        rotation = grid_waves(grid, width // heads // 2) if rotary else None
        self.register_buffer("positions", positions, persistent=False)
        self.register_buffer("rotation", rotation, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.projection(patchify(x, self.patch).flatten(1, -2)) + self.positions


class PatchHead(nn.Module):
    """Tokens (n, patches, width) to examples (n, outputs C, *sides), which are zero at first."""

    def __init__(self, shape: Sequence[int], patch: int, width: int, outputs: int) -> None:
        super().__init__()
        self.patch, self.sides = patch, tuple(shape[1:])
        self.modulation = zeroed(nn.Linear(width, 2 * width))
        self.projection = zeroed(nn.Linear(width, outputs * patch_size(shape, patch)))

    def forward(self, tokens: Tensor, embedding: Tensor) -> Tensor:
        shift, scale = self.modulation(F.silu(embedding))[:, None].chunk(2, -1)
        patches = self.projection(adaptive_norm(tokens, shift, scale))
        grid = patches.unflatten(1, [-(-side // self.patch) for side in self.sides])
        return unpatchify(grid, self.patch, *self.sides)


class Stream(nn.Module):
    """One kind of token's weights in an adaLN-zero block: everything before and after attention.

    A `read_only` stream offers keys and values but is not updated, so it has no weights for that.
    """

    lora_layers = ("projection", "expand", "contract")  # by name, which takes in the stem and the head

    def __init__(self, width: int, heads: int, activation: str, dropout: float, read_only: bool = False) -> None:
        super().__init__()
        self.width, self.read_only = width, read_only
        self.modulation = zeroed(nn.Linear(width, (2 if read_only else 6) * width))
        self.query_key_value = QueryKeyValue(width, heads)
        if not read_only:
            self.projection = nn.Linear(width, width)
            self.feed_forward = FeedForward(width, activation, dropout)

    def before_attention(
        self, tokens: Tensor, embedding: Tensor, rotation: Tensor | None = None
    ) -> tuple[tuple[Tensor, Tensor, Tensor], list[Tensor]]:
        """Queries, keys and values, and the modulation that `after_attention` needs."""
        shift, scale, *modulation = self.modulation(F.silu(embedding))[:, None].split(self.width, -1)
        return self.query_key_value(adaptive_norm(tokens, shift, scale), rotation), modulation

    def after_attention(self, tokens: Tensor, attended: Tensor, modulation: list[Tensor]) -> Tensor:
        attention_gate, shift, scale, gate = modulation
        tokens = torch.addcmul(tokens, attention_gate, self.projection(attended))
        return torch.addcmul(tokens, gate, self.feed_forward(adaptive_norm(tokens, shift, scale)))
