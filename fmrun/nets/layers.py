"""The layers that the networks share."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

LONGEST_UNFUSED = 512  # tokens. Beyond, the weights kept for the backward pass would dominate memory


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    """`layer` with all its parameters at zero, so that a residual branch starts as the identity."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def run(block: nn.Module, *inputs: Tensor | None, checkpointing: bool) -> Any:
    """Call `block`. With `checkpointing`, the backward pass recomputes its activations to save memory."""
    if checkpointing and torch.is_grad_enabled():
        return checkpoint(block, *inputs, use_reentrant=False)
    return block(*inputs)


def adaptive_norm(tokens: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """adaLN: LayerNorm(tokens) (1 + scale) + shift, for tokens (n, length, width) and (n, 1, width)."""
    return torch.addcmul(shift, F.layer_norm(tokens, tokens.shape[-1:], eps=1e-6), 1 + scale)


class QueryKeyValue(nn.Module):
    """One projection to queries, keys and values, with RMSNorm on the first two (arXiv 2302.05442).

    Tokens (n, length, width) become three tensors (n, heads, length, width / heads). `rotation` holds
    the cosines and sines of rotary positions, (2, length, width / heads / 2) (arXiv 2104.09864).
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projection = nn.Linear(width, 3 * width)
        self.query_norm = nn.RMSNorm(width // heads, eps=1e-6)
        self.key_norm = nn.RMSNorm(width // heads, eps=1e-6)

    def forward(self, tokens: Tensor, rotation: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = self.projection(tokens).unflatten(-1, (3, self.heads, -1)).unbind(2)
        precision = self.query_norm.weight.dtype
        query, key = self.query_norm(query.to(precision)), self.key_norm(key.to(precision))
        if rotation is not None:
            query, key = rotate(query, rotation), rotate(key, rotation)
        return query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)


def rotate(x: Tensor, rotation: Tensor) -> Tensor:
    """Turn each pair of features (i, i + half) of x (n, length, heads, 2 half) by its token's angle."""
    cos, sin = rotation[:, :, None]
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    """Attention, (n, heads, length, d) to (n, length, heads d). `mask` (n, length) marks real keys."""
    mask = None if mask is None else mask[:, None, None]
    if not (query.is_cpu and query.requires_grad and torch.is_autocast_enabled("cpu")):
        attended = F.scaled_dot_product_attention(query, key, value, mask)
    # The CPU kernel's backward pass is slower in bfloat16 than in float32, and than plain products.
    elif key.shape[2] <= LONGEST_UNFUSED:
        logits = (query * query.shape[-1] ** -0.5) @ key.mT
        attended = (logits if mask is None else logits.masked_fill(~mask, -torch.inf)).softmax(-1) @ value
    else:
        with torch.autocast("cpu", enabled=False):
            attended = F.scaled_dot_product_attention(query, key, value.to(query.dtype), mask)
    return attended.transpose(1, 2).flatten(2)


class FeedForward(nn.Module):
    """Four times as wide with GELU, or SwiGLU with about as many parameters (arXiv 2002.05202)."""

    def __init__(self, width: int, activation: str, dropout: float) -> None:
        super().__init__()
        self.gated = activation == "swiglu"
        hidden = 8 * -(-width // 3) if self.gated else 4 * width
        self.expand = nn.Linear(width, 2 * hidden if self.gated else hidden)
        self.dropout = nn.Dropout(dropout)
        self.contract = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.expand(tokens)
        if self.gated:
            gate, hidden = hidden.chunk(2, -1)
            hidden = F.silu(gate) * hidden
        else:
            hidden = F.gelu(hidden, approximate="tanh")
        return self.contract(self.dropout(hidden))
