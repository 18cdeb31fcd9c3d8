"""Finding samples that are copies, among all of the training examples however many those are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fmrun.data.chunks import chunks
from fmrun.data.dataset import Dataset
from fmrun.metrics.estimate import Estimate
from fmrun.metrics.search import Search
from fmrun.metrics.vectors import sketch
from fmrun.progress import Progress

RATIO = 1 / 3  # of a copy's distances to the nearest training example and to the next (Yoon et al. 2023)
WIDTH, TRIALS, QUERIES_AT_ONCE = 96, 2000, 2000
SIGNIFICANCE = 1e-3
MEMORISED = 0.65  # of the membership test: any model fits its training examples a little better than others
PROTOCOL = {"ratio": round(RATIO, 3), "width": WIDTH}


@dataclass(frozen=True)
class Copies:
    share: Estimate
    by_chance: Estimate
    beyond_chance: bool

    def verdict(self, memorisation: Estimate | None) -> tuple[bool, str]:
        """Whether to raise the alarm, and what to say."""
        shares = f"{self.share:.1%} of the samples match one training example, where chance gives {self.by_chance:.1%}"
        if self.beyond_chance:
            return True, f"Samples are copies: {shares}."
        if memorisation is not None and memorisation > max(MEMORISED, 0.5 + 3 * memorisation.error):
            nearer = "they lie nearer to training examples than to held-out ones"
            return True, f"Samples are partly memorised: {nearer} (memorisation {memorisation:.2f}, where 0.5 is none)."
        if min(self.share, self.by_chance) > 0.5:
            return False, f"Copying can't be told from chance in this data: {shares}."
        return False, f"No sign of copying: {shares}."


class CopySearch:
    """A copy is far nearer to one training example than to any other. In few dimensions many points are by chance."""

    def __init__(self, data: Dataset, raw: Callable[[Tensor], Tensor]) -> None:
        self.data, self.raw = data, raw

    def embed(self, x: Tensor) -> Tensor:
        return sketch(self.raw(x), WIDTH)

    def __call__(self, sketches: Tensor, prompts: Sequence[str] = ()) -> Copies:
        distances, originals = self._nearest(sketches.numpy(), 2)
        copied = distances[:, 0] < RATIO * distances[:, 1]
        hits, trials = self._chance_matches
        matched, prompted = self._caption_matches(sketches, prompts, distances[:, 0])
        if matched * trials > hits * prompted:
            hits, trials = matched, prompted
        # Samples that crowd on one spot are a single trial, since that spot may be near an example by luck.
        cluster_sizes = np.unique(originals[:, 0], return_counts=True)[1]
        independent = round(len(copied) ** 2 / np.square(cluster_sizes).sum())
        beyond = _fisher_test(round(copied.mean() * independent), independent, hits, trials) < SIGNIFICANCE
        return Copies(Estimate.share(int(copied.sum()), len(copied)), Estimate.share(hits, trials), beyond)

    @cached_property
    def floor(self) -> Estimate:
        return Estimate.share(*self._chance_matches)

    def independent(self, rows: np.ndarray) -> np.ndarray:
        """Those of the held-out `rows` that can stand for fresh draws, given that repeats are held out together."""
        if not len(rows):
            return rows
        first, counts = _first_and_counts(self._sketches(rows))
        if np.square(counts).sum() < 1.5 * len(rows):
            return rows
        # Where common values repeat by chance, the held-out rows have too many of some and none of the others.
        return rows[:0] if self._is_coarse else rows[np.sort(first)]

    @cached_property
    def _is_coarse(self) -> bool:
        examples, counts = self._distinct
        return _repeats_by_chance(examples[np.random.default_rng(0).permutation(len(examples))[:TRIALS]], counts.sum())

    @cached_property
    def _chance_matches(self) -> tuple[int, int]:
        """How many of how many fresh examples would pass for copies: each training example against the others."""
        examples, counts = self._distinct
        if self._is_coarse:
            pool = np.repeat(np.arange(len(examples)), counts)
        else:  # the repeats were stored more than once, and a fresh example would be none of them
            pool, counts = np.arange(len(examples)), np.ones_like(counts)
        chosen = np.random.default_rng(0).permutation(pool)[:TRIALS]
        distances, _ = self._nearest(examples[chosen], 3)  # the nearest is itself
        return int(((counts[chosen] > 1) | (distances[:, 1] < RATIO * distances[:, 2])).sum()), len(chosen)

    def _caption_matches(self, sketches: Tensor, prompts: Sequence[str], to_training: np.ndarray) -> tuple[int, int]:
        """The same for samples of held-out captions and their own examples: a caption may leave little to draw."""
        own = self._held_out_captions if prompts else {}
        chosen = [index for index, prompt in enumerate(prompts) if prompt in own][:TRIALS]
        if not chosen:
            return 0, 0
        examples = self._sketches(np.array([own[prompts[index]] for index in chosen]))
        to_own = np.linalg.norm(sketches[chosen].numpy() - examples, axis=1)
        return int((to_own < RATIO * to_training[chosen]).sum()), len(chosen)

    @cached_property
    def _held_out_captions(self) -> dict[str, int]:
        captions = self.data.captions
        if captions is None:
            return {}
        seen = {captions[row] for row in self.data.train}
        return {captions[row]: row for row in self.data.test if captions[row] not in seen}

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        examples = self._sketches(self.data.train)
        first, counts = _first_and_counts(examples)
        return examples[first], counts

    @cached_property
    def _search(self) -> Search:
        return Search(self._distinct[0])

    def _sketches(self, rows: np.ndarray) -> np.ndarray:
        parts = []
        with Progress("Reading the training examples", len(rows)) as progress:
            for part in chunks(self.data.x, rows):
                parts.append(self.embed(torch.from_numpy(part)).numpy() + 0.0)  # makes -0 the same as 0
                progress.advance(len(part))
        return np.ascontiguousarray(np.concatenate(parts))

    def _nearest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances to the nearest distinct training examples, and which they are. Lacking ones repeat the last."""
        there = min(count, len(self._distinct[0]))
        found = []
        with Progress("Looking for copies", len(queries)) as progress:
            for start in range(0, len(queries), QUERIES_AT_ONCE):
                found.append(self._search(queries[start : start + QUERIES_AT_ONCE], there))
                progress.advance(len(found[-1][0]))
        distances, indices = map(np.concatenate, zip(*found, strict=True))
        return distances[:, np.minimum(np.arange(count), there - 1)], indices


def _first_and_counts(examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    as_bytes = examples.view(f"V{examples[0].nbytes}").ravel()
    return np.unique(as_bytes, return_index=True, return_counts=True)[1:]


def _repeats_by_chance(distinct: np.ndarray, count: int) -> bool:
    """Whether the columns are so coarse, as counts and codes are, that two of `count` examples might well be equal."""
    if distinct.shape[1] == 1 or len(distinct) == 1:
        return True
    pairs = len(distinct) * (len(distinct) - 1)
    repeats = (np.unique(column, return_counts=True)[1] for column in distinct.T)
    return bool(count * np.prod([(each * (each - 1)).sum() / pairs for each in repeats]) > 0.01)


def _fisher_test(hits: int, trials: int, other_hits: int, other_trials: int) -> float:
    """The chance of this many hits or more, if both sets had one rate."""
    from scipy.stats import hypergeom

    return float(hypergeom.sf(hits - 1, trials + other_trials, hits + other_hits, trials))
