"""Time, classes and text, as the vectors and tokens that steer a network."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.flow.flow import Cond
from fmrun.nets.layers import zeroed

# Radians per unit of time. Faster waves leave ripples in the field, which solvers with few steps alias.
FASTEST = 12.0


class Conditioner(nn.Module):
    """Embeds times (n,) in [0, 1] and a condition, which holds any of

        "label": (n,)                                           with `classes`
        "text": (n, length, text_width), "mask": (n, length)    with `text_width`
        "vector": (n, vector_width)                             with `vector_width`
        "augmentation": (n, augmentation_width)                 with `augmentation_width`; it is zero if left out
        "span": (n,), from t to a flow map's second time        with `two_times`; it is zero if left out

    With none of the first three, and in rows where the optional "keep" (n,) is false, it is the null condition:
    a learned vector.
    """

    frequencies: Tensor

    def __init__(
        self,
        width: int,
        classes: int = 0,
        text_width: int = 0,
        vector_width: int = 0,
        augmentation_width: int = 0,
        two_times: bool = False,
        time_features: int = 256,
    ) -> None:
        super().__init__()
        frequencies = torch.logspace(-0.5, math.log10(FASTEST), time_features // 2)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.time = perceptron(time_features, width)
        self.null = nn.Parameter(torch.zeros(width))
        self.labels = nn.Parameter(torch.randn(classes, width)) if classes else None
        self.text = nn.Linear(text_width, width) if text_width else None
        self.vector = perceptron(vector_width, width) if vector_width else None
        self.augmentation = nn.Linear(augmentation_width, width, bias=False) if augmentation_width else None
        self.span = SpanEmbedding(width) if two_times else None

    def forward(self, t: Tensor, cond: Cond) -> Tensor:
        """One vector (n, width) for time and condition together."""
        embedding = self.time(waves(t, self.frequencies)) + self.summary(cond)
        # Zeros keep a layer in use, or DDP would wait for its gradient.
        if self.span is not None:
            embedding = embedding + self.span(cond["span"] if "span" in cond else t.new_zeros(1))
        if self.augmentation is not None:
            moves = cond["augmentation"] if "augmentation" in cond else t.new_zeros(1, self.augmentation.in_features)
            embedding = embedding + self.augmentation(moves)
        return embedding

    def summary(self, cond: Cond) -> Tensor:
        """The summed embeddings of the label, the mean token and the vector, (n, width); or the null, (1, width)."""
        embeddings = []
        if "label" in cond:
            assert self.labels is not None, "This network was built without classes."
            # An embedding's compiled backward pass adds in no fixed order. A matrix product is repeatable.
            chosen = F.one_hot(torch.where(kept(cond, "label"), cond["label"], 0), len(self.labels))
            embeddings.append(chosen.to(self.labels.dtype) @ self.labels)
        if "text" in cond:
            assert self.text is not None, "This network was built without text."
            text, mask = self.visible_text(cond)
            embeddings.append(self.text(text.sum(1) / mask.sum(1, keepdim=True).clamp(min=1)))
        if "vector" in cond:
            assert self.vector is not None, "This network was built without vector_width."
            embeddings.append(self.vector(cond["vector"].to(self.null.dtype)))
        if not embeddings:
            return self.null[None]
        total = sum(embeddings[1:], embeddings[0])
        keep = cond["keep"] if "keep" in cond else total.new_ones(len(total), dtype=torch.bool)
        return torch.where(keep[:, None], total, self.null)

    def tokens(self, n: int, cond: Cond) -> tuple[Tensor, Tensor | None]:
        """The summary and then the text, (n, 1 + length, width), with a mask if there is text.

        The summary is never masked, so a label, the null and an empty caption each leave one token.
        """
        summary = self.summary(cond).expand(n, -1)[:, None]
        if self.text is None or "text" not in cond:
            return summary, None
        text, mask = self.visible_text(cond)
        return torch.cat([summary, self.text(text).to(summary.dtype)], 1), F.pad(mask, (1, 0), value=True)

    def visible_text(self, cond: Cond) -> tuple[Tensor, Tensor]:
        """The text and its mask, blank where padded or dropped, and normalised: encoders differ in scale."""
        mask = cond["mask"] & kept(cond, "text")[:, None]
        text = torch.where(mask[..., None], cond["text"], 0).to(self.null.dtype)
        return F.layer_norm(text, text.shape[-1:]), mask

    @torch.no_grad()
    def continue_from(self, old: Conditioner, classes: Sequence[str], old_classes: Sequence[str]) -> None:
        """Take `old`'s weights, with classes by name. Conditions that it lacks start with no effect."""
        self.time.load_state_dict(old.time.state_dict())
        self.null.copy_(old.null)
        if self.span is not None and old.span is not None:
            self.span.load_state_dict(old.span.state_dict())
        carried_over(self.augmentation, old.augmentation)

        parts = [(self.text, old.text), (self.vector, old.vector)]
        were_carried = [carried_over(layers, before) for layers, before in parts]
        fresh = (layers for (layers, _), carried in zip(parts, were_carried, strict=True) if not carried)
        starts: list[Tensor] = [last_layer_zeroed(layers).bias for layers in fresh if layers is not None]
        if self.labels is not None and old.labels is not None:
            for number, name in enumerate(classes):
                self.labels[number] = old.labels[old_classes.index(name)] if name in old_classes else old.null
        elif self.labels is not None:
            starts.insert(0, self.labels.zero_())
        # Embeddings are summed, so only one may stand in for the null, and only where none of the parent's is left.
        if starts and not any(were_carried) and (self.labels is None or old.labels is None):
            starts[0].copy_(old.null)


def carried_over(layers: nn.Module | None, before: nn.Module | None) -> bool:
    """Loads the weights that were there before, if they fit."""
    if layers is None or before is None or next(before.parameters()).shape != next(layers.parameters()).shape:
        return False
    layers.load_state_dict(before.state_dict())
    return True


def last_layer_zeroed(layers: nn.Module) -> nn.Linear:
    return zeroed([layer for layer in layers.modules() if isinstance(layer, nn.Linear)][-1])


class SpanEmbedding(nn.Module):
    """Of the length of a flow map's jump. It starts at zero, so a trained flow is unchanged by gaining one."""

    frequencies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.linspace(0.5, FASTEST / 2, 8), persistent=False)
        self.layers = nn.Sequential(nn.Linear(16, width), nn.SiLU(), zeroed(nn.Linear(width, width)))

    def forward(self, span: Tensor) -> Tensor:
        return self.layers(waves(span, self.frequencies))


def waves(t: Tensor, frequencies: Tensor) -> Tensor:
    angles = t[:, None] * frequencies  # Not a matrix product, which autocast would round.
    return torch.cat([angles.cos(), angles.sin()], 1)


def perceptron(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))


def kept(cond: Cond, name: str) -> Tensor:
    return cond["keep"] if "keep" in cond else cond[name].new_ones(cond[name].shape[0], dtype=torch.bool)
