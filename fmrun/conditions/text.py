"""A caption, as the token embeddings of a frozen encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Condition, Dropout, Request, Values
from fmrun.data.dataset import Dataset
from fmrun.data.pretrained.hub import checksums, locate, require_unchanged
from fmrun.data.pretrained.text import CAPTIONS_PER_PASS, TextEncoder, embed_captions
from fmrun.errors import UserError, require
from fmrun.flow.flow import Cond
from fmrun.metrics.obedience import PromptMatch

EXAMPLE_PROMPTS = 16


@dataclass(kw_only=True)
class Text(Condition):
    dropout: Dropout
    encoder: str
    max_tokens: int
    truncate: bool
    width: int = 0
    prompts: Sequence[str] = ()  # some training captions, to draw when none is asked for
    sha256: dict[str, str] | None = None  # of the encoder's files

    accepts = ("prompt",)
    private = ("prompts",)
    singles_out = False  # a caption can, but the search for copies allows for that by held-out examples' captions

    @property
    def inputs(self) -> dict[str, int]:
        return {"text_width": self.width}

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        values = self.of_examples(data, device)
        return {
            "encoder": locate(self.encoder),
            "width": values.lookup(data.train[:1])["text"].shape[-1],
            "prompts": example_prompts(data),
            "sha256": checksums(self.encoder),
        }

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        captions = captions_of(data)
        require_unchanged(self.encoder, self.sha256)  # before the slow part, and again if that has downloaded it
        embeddings = embed_captions(captions, self.encoder, self.max_tokens, device, self.truncate)
        require_unchanged(self.encoder, self.sha256)
        return Values(np.asarray, embeddings.take, captions)

    def requested(self, request: Request, device: torch.device) -> Values:
        texts = asked_prompts(request, self.prompts)
        encoder = TextEncoder(self.encoder, self.max_tokens, device, self.truncate)
        require_unchanged(self.encoder, self.sha256)
        encoder.tokenize(texts)
        together = cache(lambda: encoder(texts))

        def encode(keys: np.ndarray) -> Cond:
            if len(texts) <= CAPTIONS_PER_PASS:  # so few recur in every batch, and are encoded once
                return {name: value[keys] for name, value in together().items()}
            distinct, places = np.unique(keys, return_inverse=True)
            return {name: value[places] for name, value in encoder([texts[key] for key in distinct]).items()}

        return Values(lambda i: i % len(texts), encode, texts)

    def position(self, cond: Cond) -> Tensor:
        """The mean of the tokens' embeddings."""
        mask = cond["mask"][..., None]
        return (cond["text"] * mask).sum(1) / mask.sum(1).clamp(min=1)

    def obedience(self) -> PromptMatch:
        return PromptMatch()


def captions_of(data: Dataset) -> Sequence[str]:
    if data.captions is None:
        raise UserError(
            "condition=text needs captions: dataset=folder with .txt files, metadata.csv or metadata.jsonl."
        )
    return data.captions


def example_prompts(data: Dataset) -> list[str]:
    captions = captions_of(data)
    return list(dict.fromkeys(captions[row] for row in data.shuffled()[: 64 * EXAMPLE_PROMPTS]))[:EXAMPLE_PROMPTS]


def asked_prompts(request: Request, examples: Sequence[str]) -> list[str]:
    texts = list(request.prompt or examples)
    require(texts, "This model draws from text. Give prompt=... or prompts=FILE.")
    return texts
