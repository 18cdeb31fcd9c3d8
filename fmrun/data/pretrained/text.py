"""Captions as the token embeddings of a frozen Hugging Face encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.chunks import map_array, write_chunks
from fmrun.data.messages import shortened
from fmrun.data.pretrained.hub import checksums, load_frozen, loading, locate
from fmrun.data.slow_arrays import cached_array
from fmrun.errors import require
from fmrun.files import cached, digest

CAPTIONS_PER_PASS = 64


class TextEncoder:
    """The encoder of a T5, the text tower of a CLIP, or a model like BERT."""

    def __init__(self, model: str, max_tokens: int, device: torch.device | str, truncate: bool = False) -> None:
        require(
            isinstance(max_tokens, int) and max_tokens >= 2,
            f"max_tokens={max_tokens!r} must be a whole number, 2 or more.",
        )
        model = locate(model)
        with loading("transformers", model, "google-t5/t5-small") as library:
            config = library.AutoConfig.from_pretrained(model, trust_remote_code=False)
            self.tokenizer = library.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
            if config.model_type in ("clip", "clip_text_model"):
                network = load_frozen(library.CLIPTextModel, model)
            else:
                network = load_frozen(library.AutoModelForTextEncoding, model, trust_remote_code=False)
        self.network, self.device, self.truncate = network.to(device), device, truncate
        self.width: int = network.config.hidden_size
        positions = getattr(network.config, "max_position_embeddings", None)  # T5's are relative, so unlimited
        self.max_tokens = min(max_tokens, positions, self.tokenizer.model_max_length) if positions else max_tokens

    def tokenize(self, prompts: Sequence[str]) -> list[list[int]]:
        cut: dict[str, Any] = {"truncation": True, "max_length": self.max_tokens} if self.truncate else {}
        tokens = self.tokenizer(list(prompts), verbose=False, **cut)["input_ids"]
        for prompt, ids in zip(prompts, tokens, strict=True):
            require(
                len(ids) <= self.max_tokens,
                f"The text {shortened(prompt)!r} has {len(ids)} tokens, over the "
                f"limit of {self.max_tokens}. Shorten it, or train with a higher condition.max_tokens "
                "or with condition.truncate=true.",
            )
        return tokens

    @torch.no_grad()
    def __call__(self, prompts: Sequence[str]) -> dict[str, Tensor]:
        """`text` (n, L, width), zero where `mask` (n, L) is false. L is the longest prompt's length."""
        tokens = [torch.tensor(ids) for ids in self.tokenize(prompts)]
        ids = torch.nn.utils.rnn.pad_sequence(tokens, True, self.tokenizer.pad_token_id or 0).to(self.device)
        mask = (torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in tokens])[:, None]).to(self.device)
        text = self.network(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        return {"text": text.float().masked_fill(~mask[..., None], 0), "mask": mask}


@dataclass(frozen=True)
class Embeddings:
    """The embeddings of a dataset's captions, stored end to end, without padding or repeats."""

    tokens: np.ndarray  # float16 (all tokens, width), memory-mapped
    starts: np.ndarray  # for each row of the dataset, where its caption starts in `tokens`
    lengths: np.ndarray
    longest: int

    @property
    def width(self) -> int:
        return self.tokens.shape[1]

    def take(self, rows: np.ndarray) -> dict[str, Tensor]:
        """What `TextEncoder` gives for these rows, always padded to the longest caption of all."""
        positions = np.arange(self.longest)
        mask = positions < self.lengths[rows][:, None]
        text = np.zeros((*mask.shape, self.width), self.tokens.dtype)
        text[mask] = self.tokens[(self.starts[rows][:, None] + positions)[mask]]
        return {"text": torch.from_numpy(text).float(), "mask": torch.from_numpy(mask)}


def embed_captions(
    captions: Sequence[str], model: str, max_tokens: int, device: torch.device | str, truncate: bool = False
) -> Embeddings:
    """Encode each distinct caption, unless the cache already has them."""
    distinct = sorted(set(captions), key=lambda caption: (len(caption), caption))  # like lengths pad least
    batches = [distinct[i : i + CAPTIONS_PER_PASS] for i in range(0, len(distinct), CAPTIONS_PER_PASS)]
    encoder = cache(lambda: TextEncoder(model, max_tokens, device, truncate))
    if not checksums(model):
        encoder()  # downloads it
    key = digest(distinct, checksums(model), max_tokens, truncate)

    def count_tokens() -> Iterator[np.ndarray]:
        for batch in batches:
            yield np.array([len(ids) for ids in encoder().tokenize(batch)])

    def encode(numbers: range) -> np.ndarray:
        encoded = encoder()(distinct[numbers.start : numbers.stop])
        tokens = encoded["text"][encoded["mask"]].half()
        require(tokens.isfinite().all(), f"'{model}' gives values beyond float16. Use another encoder.")
        return tokens.cpu().numpy()

    # Counting comes first, so that a long caption is refused before the slow part.
    lengths = np.load(cached(f"text/{key}-lengths.npy", lambda to: write_chunks(to, count_tokens())))
    tokens = map_array(cached_array(f"text/{key}.npy", "Encoding captions", len(distinct), CAPTIONS_PER_PASS, encode))
    index = {caption: number for number, caption in enumerate(distinct)}
    rows = np.array([index[caption] for caption in captions])
    return Embeddings(tokens, (lengths.cumsum() - lengths)[rows], lengths[rows], int(lengths.max()))
