"""The codec of sequences. In their own units they are rows of Unicode code points, padded with zeros."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.codecs import Constant
from fmrun.data.messages import listed
from fmrun.errors import UserError, require
from fmrun.flow.discrete import END, one_hot

GAPS = "_?□\N{REPLACEMENT CHARACTER}"  # no alphabet has the last, which the reader refuses
GOES_ON = "..."


def as_codes(texts: Sequence[str], length: int | None = None) -> np.ndarray:
    return np.array(texts, f"U{length or ''}").view(np.int32).reshape(len(texts), -1)


def as_texts(x: np.ndarray) -> list[str]:
    return np.ascontiguousarray(x, np.int32).view(f"U{x.shape[1]}").ravel().tolist()


@dataclass
class Alphabet:
    """In model space, (n, tokens, longest), each position is a one-hot vector. Token 0 is the padding."""

    characters: str  # in order
    shortest: int
    longest: int

    columns: tuple[str, ...] = ()
    label_column: str | None = None
    log_jacobian = 0.0

    @classmethod
    def fit(cls, x: np.ndarray) -> Alphabet:
        """To held-out rows too, or some of those would be impossible."""
        codes = np.flatnonzero(np.bincount(x.ravel())[1:]) + 1
        return cls("".join(map(chr, codes)), int(np.count_nonzero(x, 1).min()), x.shape[1])

    def state(self) -> dict[str, Any]:
        return {"characters": self.characters, "shortest": self.shortest, "longest": self.longest}

    @property
    def tokens(self) -> int:
        return 1 + len(self.characters)

    @property
    def gap(self) -> str:
        """What stands for a character that is yet to be drawn."""
        return next(gap for gap in GAPS if gap not in self.characters)

    @cached_property
    def codes(self) -> Constant:
        return Constant(np.array([0, *map(ord, self.characters)], np.int32))

    def encode(self, x: Tensor) -> Tensor:
        return self.embed(torch.searchsorted(self.codes.beside(x), x.contiguous()))

    def embed(self, tokens: Tensor) -> Tensor:
        """At a mean square of 1, which networks are initialised for."""
        return one_hot(tokens, self.tokens) * self.tokens**0.5

    def decode(self, x: Tensor) -> Tensor:
        """Up to the first end. A mask becomes a gap."""
        largest, tokens = x.max(1)
        codes = torch.where(largest > 0, self.codes.beside(x)[tokens], ord(self.gap))
        return codes.masked_fill((codes == 0).cumsum(1) > 0, 0)

    def allowed(self, device: torch.device) -> Tensor:
        """(1, tokens, longest): anything but an end before the shortest sequence's."""
        is_end = torch.arange(self.tokens, device=device)[:, None] == END
        return ~(is_end & (torch.arange(self.longest, device=device) < self.shortest))[None]

    def allowed_by(self, cases: Sequence[str]) -> Tensor:
        """The same for each case: its own character, any character for a gap, and after it an end unless it goes on."""
        x = torch.from_numpy(as_codes([case.removesuffix(GOES_ON) for case in cases], self.longest))
        goes_on = torch.tensor([case.endswith(GOES_ON) for case in cases])[:, None]
        is_gap, is_open = (x == ord(self.gap))[:, None], ((x == 0) & goes_on)[:, None]
        is_character = torch.arange(self.tokens)[:, None] != END
        return torch.where(is_gap, is_character, (self.encode(x) > 0) | is_open) & self.allowed(x.device)

    def spelled(self, texts: Sequence[str], where: str) -> np.ndarray:
        """As rows of this model's, if it could have made them."""
        self.require_possible(texts, where)
        return as_codes(texts, self.longest)

    def require_possible(self, texts: Sequence[str], where: str, as_cases: bool = False) -> None:
        known = set(self.characters + (self.gap if as_cases else ""))
        hint = f" A gap is written {self.gap!r}, and an open end {GOES_ON!r}." if as_cases else ""
        for number, text in enumerate(texts, 1):
            stem = text.removesuffix(GOES_ON) if as_cases else text
            if not known.issuperset(stem):
                unknown = listed([repr(character) for character in sorted(set(stem) - known)])
                raise UserError(f"Sequence {number:,} of {where} has {unknown}, which the model never saw.{hint}")
            require(
                len(stem) <= self.longest and (len(stem) >= self.shortest or stem != text),
                f"Sequence {number:,} of {where} has {len(stem):,} characters, and the model's have "
                f"{self.shortest:,} to {self.longest:,}.{hint}",
            )
