"""The diffusion transformer (Peebles and Xie, arXiv 2212.09748), with QK-norm."""

from collections.abc import Sequence

from torch import Tensor, nn

from fmrun.nets.conditioner import Condition, Conditioner
from fmrun.nets.layers import attend, run
from fmrun.nets.options import Options, check_image, resolve
from fmrun.nets.transformer import PatchHead, PatchStem, Stream, fit_to_image

PUBLISHED: Options = {"patch": 2, "activation": "gelu", "rotary": False}
SIZES: dict[str, Options] = {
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
    """Maps x (n, C, H, W), t (n,) and a condition to (n, outputs C, H, W)."""

    def __init__(
        self,
        shape: Sequence[int],
        *,
        outputs: int = 1,
        classes: int = 0,
        text_width: int = 0,
        size: str = "tiny",
        patch: int | None = None,
        width: int | None = None,
        depth: int | None = None,
        heads: int | None = None,
        activation: str | None = None,
        rotary: bool | None = None,
        dropout: float = 0.0,
        checkpointing: bool = False,
    ) -> None:
        super().__init__()
        check_image("dit", shape)
        self.options = resolve(
            SIZES, size, patch=patch, width=width, depth=depth, heads=heads,
            activation=activation, rotary=rotary, dropout=dropout, checkpointing=checkpointing,
        )  # fmt: skip
        fit_to_image(self.options, shape)
        patch, width, heads = self.options["patch"], self.options["width"], self.options["heads"]

        self.checkpointing = checkpointing
        self.conditioner = Conditioner(width, classes, text_width)
        self.stem = PatchStem(shape, patch, width, heads, self.options["rotary"])
        self.blocks = nn.ModuleList(
            Block(width, heads, self.options["activation"], dropout) for _ in range(self.options["depth"])
        )
        self.head = PatchHead(shape, patch, width, outputs)

    def forward(self, x: Tensor, t: Tensor, cond: Condition) -> Tensor:
        embedding = self.conditioner(t, cond)
        tokens = self.stem(x)
        for block in self.blocks:
            tokens = run(block, tokens, embedding, self.stem.rotation, checkpointing=self.checkpointing)
        return self.head(tokens, embedding).to(x.dtype)
