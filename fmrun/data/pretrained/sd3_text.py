"""Prompts as Stable Diffusion 3 reads them: through two CLIPs and, if its pipeline has one, a T5."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fmrun.data.chunks import map_array
from fmrun.data.messages import shortened
from fmrun.data.pretrained.hub import load_frozen, loading
from fmrun.data.pretrained.pipelines import EXAMPLE, Part, checked_folder
from fmrun.data.slow_arrays import cached_array
from fmrun.errors import require
from fmrun.files import cache_folder, digest
from fmrun.limits import CPU, memory, require_disk

# Each tokenizer's encoder, and that one's class.
ENCODERS = {
    "tokenizer": ("text_encoder", "CLIPTextModelWithProjection"),
    "tokenizer_2": ("text_encoder_2", "CLIPTextModelWithProjection"),
    "tokenizer_3": ("text_encoder_3", "T5EncoderModel"),
}
T5, T5_TOKENS = "tokenizer_3", 256
PROMPTS_PER_PASS = 8
SHARE_OF_GPU = 0.5  # the transformer is there too


class SD3TextEncoder:
    """A prompt becomes one row: its tokens' embeddings, and then as a last token the CLIPs' pooled vectors.

    The encoders are loaded when first needed, which for prompts in the cache is never.
    """

    def __init__(self, parts: dict[str, Part], width: int, device: torch.device, truncate: bool = False) -> None:
        self.parts, self.width, self.device, self.truncate = parts, width, device, truncate

    @cached_property
    def tokenizers(self) -> dict[str, Any]:
        tokenizers = {}
        for name in (name for name in ENCODERS if name in self.parts):
            with loading("transformers", self.parts[name]["part"], EXAMPLE) as library:
                folder = checked_folder(self.parts[name])
                tokenizers[name] = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return tokenizers

    @cached_property
    def networks(self) -> dict[str, Any]:
        networks = {}
        for name in self.tokenizers:
            part, kind = self.parts[ENCODERS[name][0]], ENCODERS[name][1]
            with loading("transformers", part["part"], EXAMPLE) as library:
                networks[name] = load_frozen(getattr(library, kind), checked_folder(part))
        size = sum(weight.nbytes for network in networks.values() for weight in network.parameters())
        device = self.device if size <= SHARE_OF_GPU * memory(self.device) else CPU
        return {name: network.to(device) for name, network in networks.items()}

    def tokenize(self, name: str, prompts: Sequence[str]) -> Tensor:
        """Padded, since the transformer was trained without a mask."""
        options = {"padding": "max_length", "max_length": self.length(name), "truncation": True}
        return self.tokenizers[name](list(prompts), return_tensors="pt", **options)["input_ids"]

    def length(self, tokenizer: str) -> int:
        return T5_TOKENS if tokenizer == T5 else self.tokenizers["tokenizer"].model_max_length

    def require_short(self, prompts: Sequence[str]) -> None:
        """The CLIPs are meant to see only the start of a text that T5 reads whole."""
        name = T5 if T5 in self.parts else "tokenizer"
        for prompt in () if self.truncate else prompts:
            count = len(self.tokenizers[name](prompt, verbose=False)["input_ids"])
            require(
                count <= self.length(name),
                f"The text {shortened(prompt)!r} has {count} tokens, over the limit of "
                f"{self.length(name)}. Shorten it, or train with condition=text condition.truncate=true.",
            )

    @torch.no_grad()
    def __call__(self, prompts: Sequence[str]) -> Tensor:
        """(n, tokens + 1, width), on the CPU."""

        def read(name: str, **options: bool) -> Any:
            network = self.networks[name]
            return network(self.tokenize(name, prompts).to(network.device), **options)

        def widened(x: Tensor) -> Tensor:
            return F.pad(x.cpu(), (0, self.width - x.shape[-1]))

        clips = [read(name, output_hidden_states=True) for name in self.networks if name != T5]
        by_clips = torch.cat([clip.hidden_states[-2] for clip in clips], -1)
        pooled = torch.cat([clip.text_embeds for clip in clips], -1)
        by_t5 = read(T5).last_hidden_state if T5 in self.networks else torch.zeros(len(prompts), T5_TOKENS, self.width)
        return torch.cat([widened(by_clips), by_t5.cpu(), widened(pooled)[:, None]], 1)

    def cached_rows(self, prompts: Sequence[str], dtype: type[np.floating]) -> np.ndarray:
        """Memory-mapped."""

        def encode(numbers: range) -> np.ndarray:
            rows = self(prompts[numbers.start : numbers.stop])
            require(
                rows.abs().max() <= float(np.finfo(dtype).max), f"The encoders give values beyond {dtype.__name__}."
            )
            return rows.numpy().astype(dtype)

        checksums = {name: part["sha256"] for name, part in self.parts.items()}
        name = f"text/{digest(list(prompts), checksums, self.truncate, dtype.__name__)}.npy"
        if not (cache_folder() / name).exists():
            self.require_short(prompts)
            size = len(prompts) * (self.length("tokenizer") + T5_TOKENS + 1) * self.width * np.dtype(dtype).itemsize
            require_disk(size, cache_folder(), f"{len(prompts):,} encoded texts", "Point FMRUN_CACHE to a larger disk.")
        return map_array(cached_array(name, "Encoding text", len(prompts), PROMPTS_PER_PASS, encode))
