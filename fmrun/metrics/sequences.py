"""Scores of sequences: their runs of characters, their lengths, and whether they are copies."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.alphabet import as_texts
from fmrun.data.dataset import Dataset
from fmrun.metrics.copies import SIGNIFICANCE, Copies, CopySearch
from fmrun.metrics.distances import gaussian_mmd
from fmrun.metrics.estimate import Estimate, subsampled
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.suites import BLOCK, Scores

LONGEST_RUN, BUCKETS, ROWS_AT_ONCE = 5, 1024, 256
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def ngram_counts(x: Tensor) -> Tensor:
    """Each row's length, then how many of its runs of up to five characters hash to each bucket. Both ends count."""
    codes = np.pad(x.numpy().astype(np.uint64), ((0, 0), (1, 1)))
    lengths = np.count_nonzero(codes, 1)[:, None]
    hashes, counts = np.zeros_like(codes), np.zeros(len(x) * BUCKETS)
    for last in range(min(LONGEST_RUN, codes.shape[1])):  # a run's last place, from its first
        hashes = (hashes[:, : codes.shape[1] - last] + codes[:, last:] + np.uint64(1)) * MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
        buckets = (hashes % np.uint64(BUCKETS)).astype(np.int64) + BUCKETS * np.arange(len(x))[:, None]
        counts += np.bincount(buckets[np.arange(last, codes.shape[1]) <= lengths + 1], minlength=len(counts))
    return torch.from_numpy(np.hstack([lengths, counts.reshape(len(x), BUCKETS)]))


def ngram_extractor() -> Extractor:
    protocol = {"name": "raw", "units": f"counts of runs of 1 to {LONGEST_RUN} characters, in {BUCKETS} buckets"}
    return Extractor(protocol, ngram_counts, torch.device("cpu"), ROWS_AT_ONCE, 1 + BUCKETS)


class SequenceSuite:
    """Of `ngram_counts`."""

    primary, unbiased, against_training = "ngram_error", "mmd", False
    unranked: tuple[str, ...] = ()

    def __init__(self, training: Tensor) -> None:
        self.protocol: dict[str, Any] = {"block": BLOCK}

    def compare(self, samples: Tensor, real: Tensor, seed: int) -> Scores:
        errors = {"ngram_error": ngram_error, "length_error": length_error}
        values = {name: subsampled(error(samples, real), error, samples, real) for name, error in errors.items()}
        return Scores(values | {"mmd": gaussian_mmd(samples[:BLOCK, 1:].double(), real[:BLOCK, 1:].double())})


def ngram_error(x: Tensor, y: Tensor) -> float:
    """The total variation distance between the two sets' runs."""
    first, second = (each[:, 1:].sum(0, dtype=torch.float64) for each in (x, y))
    return float((first / first.sum() - second / second.sum()).abs().sum() / 2)


def length_error(x: Tensor, y: Tensor) -> float:
    """The Kolmogorov-Smirnov statistic."""
    size = 1 + int(max(x[:, 0].max(), y[:, 0].max()))
    first, second = (each[:, 0].long().bincount(minlength=size).cumsum(0) / len(each) for each in (x, y))
    return float((first - second).abs().max())


class ExactCopies(CopySearch):
    """A short sequence is often a training example by chance. It is then as likely to be any held-out one."""

    def __init__(self, data: Dataset, raw: Callable[[Tensor], Tensor]) -> None:
        super().__init__(data, raw)
        self.training, self.held_out = (set(as_texts(data.x[rows])) for rows in (data.train, data.test))

    def embed(self, x: Tensor) -> Tensor:
        return x

    def __call__(self, sketches: Tensor, prompts: Sequence[str] = ()) -> Copies:
        from scipy.stats import binom

        texts = as_texts(sketches.numpy())
        share = Estimate.share(sum(text in self.training for text in texts), len(texts))
        if not self.held_out:
            return Copies(share, self.floor, share.exceeds(self.floor, errors=3))
        # Whole groups of repeats are held out, so each different sequence is one trial.
        seen, unseen = (len(known.intersection(texts)) for known in (self.training, self.held_out))
        odds = len(self.training) / len(self.held_out)
        beyond = binom.sf(seen - 1, seen + unseen, odds / (1 + odds)) < SIGNIFICANCE
        return Copies(share, Estimate(min(1, share * odds * unseen / max(1, seen))), bool(beyond))

    @cached_property
    def floor(self) -> Estimate:
        """The share of training examples that another repeats."""
        counts = np.unique(as_texts(self.data.x[self.data.train]), return_counts=True)[1]
        return Estimate.share(int(counts[counts > 1].sum()), int(counts.sum()))

    def independent(self, rows: np.ndarray) -> np.ndarray:
        """None, where most examples repeat: the held-out rows then have too many of some and none of the others."""
        return rows[:0] if self.floor > 0.5 else rows
