"""The multimodal diffusion transformer of Stable Diffusion 3 (Esser et al., arXiv 2403.03206)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.flow.flow import Cond
from fmrun.nets.conditioner import Conditioner
from fmrun.nets.config import Sizes, check_grid
from fmrun.nets.layers import attend, run
from fmrun.nets.transformer import PatchHead, PatchStem, Stream, TransformerConfig

SIZES: Sizes = {
    "tiny": {"depth": 4, "activation": "swiglu", "rotary": True},
    "small": {"width": 256, "depth": 6, "heads": 4, "activation": "swiglu", "rotary": True},
    "sd3": {"patch": 2, "depth": 24, "activation": "gelu", "rotary": False},  # The rest follows the depth.
}


class JointBlock(nn.Module):
    """Image and text tokens keep their own weights and meet in one attention.

    `mask` (n, text length) marks real text tokens. Nothing reads the text after the `last` block.
    """

    def __init__(self, width: int, heads: int, activation: str, dropout: float, last: bool = False) -> None:
        super().__init__()
        self.image = Stream(width, heads, activation, dropout)
        self.text = Stream(width, heads, activation, dropout, read_only=last)

    def forward(
        self, image: Tensor, text: Tensor, embedding: Tensor, mask: Tensor | None, rotation: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        from_image, image_modulation = self.image.before_attention(image, embedding, rotation)
        from_text, text_modulation = self.text.before_attention(text, embedding)
        query, key, value = (torch.cat(pair, 2) for pair in zip(from_image, from_text, strict=True))
        mask = None if mask is None else F.pad(mask, (image.shape[1], 0), value=True)
        to_image, to_text = attend(query, key, value, mask).split([image.shape[1], text.shape[1]], 1)
        image = self.image.after_attention(image, to_image, image_modulation)
        if not self.text.read_only:
            text = self.text.after_attention(text, to_text, text_modulation)
        return image, text


class MMDiT(nn.Module):
    """Maps x (n, C, *sides) with one to three sides, t (n,) and a condition to (n, outputs C, *sides).

    Without text, the second stream is one token: the label's vector, or the null.
    """

    def __init__(self, shape: Sequence[int], **given: Any) -> None:
        super().__init__()
        check_grid("mmdit", shape)
        config = TransformerConfig.of("mmdit", SIZES, given)
        if config.size == "sd3":
            config.fill("width", 64 * config.depth)
            config.fill("heads", config.depth)
        patch, width, heads = config.fit_to_grid(shape)
        self.options, self.checkpointing = config.model_dump(), config.checkpointing

        self.conditioner = Conditioner(width, **config.conditions)
        self.stem = PatchStem(shape, patch, width, heads, config.rotary)
        self.blocks = nn.ModuleList(
            JointBlock(width, heads, config.activation, config.dropout, last=index == config.depth - 1)
            for index in range(config.depth)
        )
        self.head = PatchHead(shape, patch, width, config.outputs)

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        embedding = self.conditioner(t, cond)
        text, mask = self.conditioner.tokens(x.shape[0], cond)
        image = self.stem(x)
        for block in self.blocks:
            image, text = run(block, image, text, embedding, mask, self.stem.rotation, checkpointing=self.checkpointing)
        return self.head(image, embedding).to(x.dtype)
