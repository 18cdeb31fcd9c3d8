"""A caption, as an imported Stable Diffusion 3 reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Condition, Dropout, Request, Values
from fmrun.conditions.text import asked_prompts, captions_of, example_prompts
from fmrun.data.dataset import Dataset
from fmrun.data.pretrained.sd3_text import SD3TextEncoder
from fmrun.flow.flow import Cond
from fmrun.metrics.obedience import PromptMatch

MOST_CACHED_PROMPTS = 64  # of a request. Each takes megabytes


@dataclass(kw_only=True)
class SD3Text(Condition):
    """Gives "text" (n, tokens, width) and "pooled" (n, width), which is padded with zeros."""

    dropout: Dropout
    truncate: bool
    parts: dict[str, dict[str, Any]]
    width: int
    prompts: Sequence[str] = ()  # to draw when none is asked for

    accepts, private, singles_out = ("prompt",), ("prompts",), False
    stands_for = "text"  # in the settings of a run that is fine-tuned from it

    @property
    def inputs(self) -> dict[str, int]:
        return {"text_width": self.width}

    def encoder(self, device: torch.device) -> SD3TextEncoder:
        return SD3TextEncoder(self.parts, self.width, device, self.truncate)

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        encoder, prompts = self.encoder(device), example_prompts(data)
        embedded_captions(encoder, data)
        encoder.cached_rows(prompts, np.float32)  # or a snapshot's picture would load the encoders amid training
        return {"prompts": prompts}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        rows, places = embedded_captions(self.encoder(device), data)
        return Values(np.asarray, lambda keys: as_cond(torch.from_numpy(rows[places[keys]])), captions_of(data))

    def requested(self, request: Request, device: torch.device) -> Values:
        texts, encoder = asked_prompts(request, self.prompts), self.encoder(device)
        if len(texts) <= MOST_CACHED_PROMPTS:
            rows = encoder.cached_rows(texts, np.float32)
            return Values(lambda i: i % len(texts), lambda keys: as_cond(torch.from_numpy(rows[keys])), texts)
        encoder.require_short(texts)
        return Values(lambda i: i % len(texts), lambda keys: as_cond(encoder([texts[key] for key in keys])), texts)

    def position(self, cond: Cond) -> Tensor:
        return cond["pooled"]

    def obedience(self) -> PromptMatch:
        return PromptMatch()


def embedded_captions(encoder: SD3TextEncoder, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """A row for each distinct caption, and each example's place among those."""
    captions = captions_of(data)
    places = {caption: place for place, caption in enumerate(sorted(set(captions)))}
    return encoder.cached_rows(list(places), np.float16), np.array([places[caption] for caption in captions])


def as_cond(rows: Tensor) -> Cond:
    return {"text": rows[:, :-1].float().contiguous(), "pooled": rows[:, -1].float().contiguous()}
