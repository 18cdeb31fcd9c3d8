"""Scoring samples against one dataset under one protocol."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.files import digest
from fmrun.metrics import copies, neighbours
from fmrun.metrics.estimate import Estimate
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.features import real_features
from fmrun.metrics.names import metric
from fmrun.metrics.obedience import Asked, Obedience
from fmrun.metrics.scoring import Scoring
from fmrun.metrics.suites import NetworkSuite, Scores, Suite
from fmrun.metrics.vectors import RobustScale, sketch

VERSION = 2  # goes up when a change to this package changes a score
STANDARD_COUNT = 50_000
FEWEST = neighbours.NEIGHBOURS + 1
MOST_SAMPLES, MOST_VALUES = 1_000_000, 2**28  # the second is 1 GiB of features
MOST_TO_FIT, FITTED_WIDTH = 5000, 512  # for the scale, the predictor of conditions and the membership test


def default_count(data: Dataset, extractor: Extractor, device: torch.device | str) -> int:
    """As many samples as the device scores comfortably, and no more than there are training examples."""
    network_count = 1000 if torch.device(device).type == "cpu" else STANDARD_COUNT
    usual = network_count if extractor.is_network else min(2000, max(FEWEST, MOST_VALUES // 8 // extractor.width))
    return min(usual, len(data.train))


def check_size(n: int, width: int) -> None:
    most = min(MOST_SAMPLES, MOST_VALUES // width)
    require(
        n <= most,
        f"n={n} is more than eval can hold: {MOST_SAMPLES:,} samples, or 1 GiB of them at {width:,} values each. "
        f"Use n={most} or fewer.",
    )


def check_counts(data: Dataset, extractor: Extractor, n: int) -> None:
    require(
        len(data.train) >= 2 * FEWEST,
        f"Scoring needs at least {2 * FEWEST} training examples, and the dataset has {len(data.train)}.",
    )
    require(n >= FEWEST, f"n={n} is too few samples to score. Use at least {FEWEST}.")
    check_size(n, extractor.width)


class Embedded(NamedTuple):
    """All that is kept of the samples."""

    features: Tensor
    sketches: Tensor  # of the raw values, in which copies are looked for

    @classmethod
    def join(cls, parts: Iterable[Embedded], n: int) -> Embedded:
        """Fills in place, since concatenating would hold everything twice."""
        whole, start = None, 0
        for part in parts:
            whole = whole or cls(*(each.new_empty(n, each.shape[1]) for each in part))
            for target, values in zip(whole, part, strict=True):
                target[start : start + len(values)] = values
            start += len(part.features)
        assert whole and start == n
        return whole


class Scorer:
    """Scores sets of `n` samples, and knows what real examples score in their place.

    Which real examples take part depends on the data and `n` alone. `seed` draws the metrics' own random numbers.
    `split_known` says whether the samples' model was trained on `data.train` and not on `data.test`.
    """

    def __init__(
        self,
        scoring: Scoring,
        extractor: Extractor,
        n: int,
        seed: int,
        asked: Asked | None = None,
        split_known: bool = True,
    ) -> None:
        data = scoring.data
        check_counts(data, extractor, n)
        self.data, self.extractor, self.n, self.seed, self.split_known = data, extractor, n, seed, split_known
        self.conditions = asked.conditions if asked else ()
        self.obedience = asked.obedience if asked else None
        self.copy_search = scoring.copy_search(data, scoring.raw if extractor.is_network else extractor)
        self.suite: Suite
        if extractor.is_network:
            self.suite = NetworkSuite(extractor, n)
        else:
            self.suite = scoring.suite(self._features(_choose(data.train, max(FEWEST, 2**22 // extractor.width))))
        self.primary = self.suite.primary

        held_out = self.copy_search.independent(data.test)
        self._held_out_rows = _choose(held_out, n if len(held_out) >= FEWEST else 0)
        self._held_out = self._features(self._held_out_rows)
        against_training = self.suite.against_training or not len(self._held_out)
        if against_training:
            count = len(data.train) if n >= STANDARD_COUNT else min(n, len(data.train))
            # Training rows beyond the reference make up for the held-out rows that the floor lacks.
            training = self._features(_choose(data.train, count + n - len(self._held_out)))
            self._reference, stand_ins = training[:count], torch.cat([self._held_out, training[count:]])
        else:
            training = self._features(_choose(data.train, n))
            self._reference, stand_ins = self._held_out, training
        self._training = training[: min(n, MOST_TO_FIT)]

        rest = self._reference
        if len(stand_ins) < max(FEWEST, min(n, len(rest) // 2)):  # halving the reference gets nearer to n
            stand_ins, rest = rest.tensor_split([min(n, len(rest) // 2)])
        self._floor_sets = stand_ins, rest

        protocol: dict[str, Any] = {
            "version": VERSION,
            "data": data.fingerprint,
            "features": extractor.protocol,
            "n": n,
            "reference": {"split": "train" if against_training else "test", "n": len(self._reference)},
            "floor": {"n": len(stand_ins), "reference_n": len(rest)},
            "metrics": self.suite.protocol | {"copies": copies.PROTOCOL, "most_to_fit": MOST_TO_FIT},
        }
        self.protocol: dict[str, Any] = {"id": digest(protocol), **protocol, "seed": seed}
        if not split_known:  # the scores are the same, but nothing says which of these rows the model has seen
            self.protocol["reference"] = protocol["reference"] | {"split": "unknown"}

    def embed(self, x: Tensor) -> Embedded:
        """Of examples in their own units."""
        return Embedded(self.extractor(x), self.copy_search.embed(x))

    @cached_property
    def floor(self) -> dict[str, Estimate]:
        floor = self.suite.compare(*self._floor_sets, self.seed).values
        if self.obedience and self._real_obedience is not None:
            floor[self.obedience.metric] = self._real_obedience
        if self.split_known:
            floor["copies"] = self.copy_search.floor
            floor |= {"memorisation": Estimate(0.5)} if len(self._held_out) else {}
        return floor

    def quality(self, samples: Embedded) -> Scores:
        """The headline and the other distances from the reference."""
        expected = (self.n, self._reference.shape[1])
        shape = tuple(samples.features.shape)
        require(shape == expected, f"Expected features of shape {expected}: {shape}.")
        require(
            torch.stack(samples.features.aminmax()).isfinite().all(),
            "Some samples are NaN or infinite, so they can't be scored. Check the loss, or raise nfe.",
        )
        return self.suite.compare(samples.features, self._reference, self.seed)

    def score(self, samples: Embedded, membership: bool = True) -> Scores:
        """Every metric. The `membership` test needs conditions that favour neither side of the split."""
        scores = self.quality(samples)
        if self.obedience:
            self._add_obedience(scores, samples.features, self.obedience)
        if self.split_known:
            if membership and len(self._held_out):
                sets = (each[:MOST_TO_FIT] for each in (samples.features, self._training, self._held_out))
                precise = (each.to(self.extractor.device, torch.float64) for each in sets)
                scores.values["memorisation"] = neighbours.memorisation(*precise)
            self._add_copies(scores, samples.sketches)
        return scores

    def _add_obedience(self, scores: Scores, features: Tensor, obedience: Obedience) -> None:
        real = self._real_obedience
        found = None if real is None else obedience.score(self._predictor_inputs(features), self.conditions)
        if real is None or found is None:
            scores.findings.append(
                "Obedience wasn't scored: the data lacks these conditions, or they are all the same."
            )
            return
        scores.values[obedience.metric] = found
        verdict = "obey their conditions less than real examples do" if real.exceeds(found) else "obey their conditions"
        title = metric(obedience.metric).title.lower()
        scores.findings.append(f"The samples {verdict}: {title} {found:.2f}, against {real:.2f} for real data.")

    def _add_copies(self, scores: Scores, sketches: Tensor) -> None:
        prompts = self.conditions if self.obedience and self.obedience.per_example else ()
        found = self.copy_search(sketches, prompts)
        scores.values["copies"] = found.share
        scores.copying, scores.on_copies = found.verdict(scores.values.get("memorisation"))
        scores.findings.append(scores.on_copies)

    @cached_property
    def _predictor_inputs(self) -> Callable[[Tensor], Tensor]:
        """Features as the predictor of conditions sees them."""
        scale = RobustScale(self._training)
        return lambda x: torch.cat([sketch(scale(block), FITTED_WIDTH) for block in x.split(256)])

    @cached_property
    def _real_obedience(self) -> Estimate | None:
        """Fits the predictor, and scores it on real examples that it hasn't seen."""
        assert self.obedience
        rows = _choose(self.data.train, len(self._training))
        names = self.obedience.conditions(self.data, np.concatenate([rows, self._held_out_rows]))
        if names is None:
            return None
        features = torch.cat([self._predictor_inputs(each) for each in (self._training, self._held_out) if len(each)])
        cut = len(rows) if len(self._held_out) else len(rows) * 4 // 5
        self.obedience.fit(features[:cut], names[:cut])
        return self.obedience.score(features[cut:], names[cut:])

    def _features(self, rows: np.ndarray) -> Tensor:
        return real_features(self.data, self.extractor, rows)


def _choose(rows: np.ndarray, count: int) -> np.ndarray:
    # Shuffled because files are often sorted by class, and by RandomState because its stream is frozen.
    return np.random.RandomState(0).permutation(rows)[:count]
