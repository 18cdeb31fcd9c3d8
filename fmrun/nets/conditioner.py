"""Time, classes and text, as the vectors and tokens that steer a network."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.errors import require

Condition = dict[str, Tensor]
# Radians per unit of time. Faster waves leave ripples in the field, which solvers with few steps alias.
FASTEST = 12.0


class Conditioner(nn.Module):
    """Embeds times (n,) in [0, 1] and a condition, which is one of

        {}                                                  the null condition
        {"label": (n,)}                                     with `classes`
        {"text": (n, length, text_width), "mask": (n, length)}    with `text_width`

    Rows where the optional "keep" (n,) is false get the null condition too: a learned vector of its own.
    """

    frequencies: Tensor

    def __init__(self, width: int, classes: int = 0, text_width: int = 0, time_features: int = 256) -> None:
        super().__init__()
        require(not (classes and text_width), "A network takes classes or text, not both.")
        frequencies = torch.logspace(-0.5, math.log10(FASTEST), time_features // 2)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.time = nn.Sequential(nn.Linear(time_features, width), nn.SiLU(), nn.Linear(width, width))
        self.null = nn.Parameter(torch.zeros(width))
        self.labels = nn.Parameter(torch.randn(classes, width)) if classes else None
        self.text = nn.Linear(text_width, width) if text_width else None

    def forward(self, t: Tensor, cond: Condition) -> Tensor:
        """One vector (n, width) for time and condition together."""
        angles = t[:, None] * self.frequencies  # Not a matrix product, which autocast would round.
        return self.time(torch.cat([angles.cos(), angles.sin()], 1)) + self.summary(cond)

    def summary(self, cond: Condition) -> Tensor:
        """The label's vector or the mean of the text's tokens, (n, width); the null alone is (1, width)."""
        if "label" in cond:
            assert self.labels is not None, "This network was built without classes."
            keep = kept(cond, "label")
            # An embedding's compiled backward pass adds in no fixed order. A matrix product is repeatable.
            chosen = F.one_hot(torch.where(keep, cond["label"], 0), len(self.labels))
            vector = chosen.to(self.labels.dtype) @ self.labels
        elif "text" in cond:
            assert self.text is not None, "This network was built without text."
            keep = kept(cond, "text")
            text, mask = self.visible_text(cond)
            vector = self.text(text.sum(1) / mask.sum(1, keepdim=True).clamp(min=1))
        else:
            return self.null[None]
        return torch.where(keep[:, None], vector, self.null)

    def tokens(self, n: int, cond: Condition) -> tuple[Tensor, Tensor | None]:
        """The summary and then the text, (n, 1 + length, width), with a mask if there is text.

        The summary is never masked, so a label, the null and an empty caption each leave one token.
        """
        summary = self.summary(cond).expand(n, -1)[:, None]
        if self.text is None or "text" not in cond:
            return summary, None
        text, mask = self.visible_text(cond)
        return torch.cat([summary, self.text(text).to(summary.dtype)], 1), F.pad(mask, (1, 0), value=True)

    def visible_text(self, cond: Condition) -> tuple[Tensor, Tensor]:
        """The text and its mask, blank where padded or dropped, and normalised: encoders differ in scale."""
        mask = cond["mask"] & kept(cond, "text")[:, None]
        text = torch.where(mask[..., None], cond["text"], 0).to(self.null.dtype)
        return F.layer_norm(text, text.shape[-1:]), mask


def kept(cond: Condition, name: str) -> Tensor:
    return cond["keep"] if "keep" in cond else cond[name].new_ones(cond[name].shape[0], dtype=torch.bool)
