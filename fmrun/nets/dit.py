"""The diffusion transformer (Peebles and Xie, arXiv 2212.09748), with QK-norm."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from fmrun.flow.flow import Cond
from fmrun.nets.conditioner import Conditioner
from fmrun.nets.config import Sizes, check_grid
from fmrun.nets.layers import attend, run
from fmrun.nets.transformer import PatchHead, PatchStem, Stream, TransformerConfig

PUBLISHED = {"patch": 2, "activation": "gelu", "rotary": False}
SIZES: Sizes = {
    "tiny": {"depth": 4, "activation": "swiglu", "rotary": True},
    "small": {"width": 256, "depth": 6, "heads": 4, "activation": "swiglu", "rotary": True},
    "S": {"width": 384, "depth": 12, "heads": 6, **PUBLISHED},
    "B": {"width": 768, "depth": 12, "heads": 12, **PUBLISHED},
    "L": {"width": 1024, "depth": 24, "heads": 16, **PUBLISHED},
    "XL": {"width": 1152, "depth": 28, "heads": 16, **PUBLISHED},
}


class Block(Stream):
    """A stream that attends to itself."""

    def forward(self, tokens: Tensor, embedding: Tensor, rotation: Tensor | None) -> Tensor:
        query_key_value, modulation = self.before_attention(tokens, embedding, rotation)
        return self.after_attention(tokens, attend(*query_key_value), modulation)


class DiT(nn.Module):
    """Maps x (n, C, *sides) with one to three sides, t (n,) and a condition to (n, outputs C, *sides)."""

    def __init__(self, shape: Sequence[int], **given: Any) -> None:
        super().__init__()
        check_grid("dit", shape)
        config = TransformerConfig.of("dit", SIZES, given)
        patch, width, heads = config.fit_to_grid(shape)
        self.options, self.checkpointing = config.model_dump(), config.checkpointing

        self.conditioner = Conditioner(width, **config.conditions)
        self.stem = PatchStem(shape, patch, width, heads, config.rotary)
        self.blocks = nn.ModuleList(Block(width, heads, config.activation, config.dropout) for _ in range(config.depth))
        self.head = PatchHead(shape, patch, width, config.outputs)

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        embedding = self.conditioner(t, cond)
        tokens = self.stem(x)
        for block in self.blocks:
            tokens = run(block, tokens, embedding, self.stem.rotation, checkpointing=self.checkpointing)
        return self.head(tokens, embedding).to(x.dtype)
