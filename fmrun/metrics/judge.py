"""Scoring samples against one dataset under one protocol."""

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.files import cached, digest
from fmrun.metrics import distances, neighbours
from fmrun.metrics.extractor import Extractor
from fmrun.progress import Progress

VERSION = 1  # goes up when a change to this package changes a score
STANDARD_COUNT = 50_000
FEWEST = neighbours.NEIGHBOURS + 1


def default_count(data: Dataset, extractor: Extractor, device: torch.device | str) -> int:
    """As many samples as the device scores comfortably, and no more than there are training examples."""
    network_count = 1000 if torch.device(device).type == "cpu" else STANDARD_COUNT
    return min(network_count if extractor.is_network else 2000, len(data.train))


def check_count(n: int) -> None:
    require(n >= FEWEST, f"n={n} is too few samples to score. Use at least {FEWEST}.")


class Judge:
    """Scores sets of `n` samples, and knows what real examples score in their place.

    Network features are compared with the training set, as FID is, and raw values with held-out data.
    Which real examples take part depends on the data and `n` alone. `seed` draws the directions of the
    sliced distance and the blocks of W2.
    """

    def __init__(self, data: Dataset, extractor: Extractor, n: int, seed: int) -> None:
        check_count(n)
        require(
            len(data.train) >= 2 * FEWEST,
            f"Scoring needs at least {2 * FEWEST} training examples, and the dataset has {len(data.train)}.",
        )
        self.extractor, self.n, self.seed = extractor, n, seed
        self.primary, self._kernel_name = _metric_names(extractor)

        held_out_count = min(n, len(data.test)) if len(data.test) >= FEWEST else 0
        self._held_out = real_features(data, extractor, _choose(data.test, held_out_count))
        against_training = extractor.is_network or not held_out_count
        if against_training:
            count = len(data.train) if n >= STANDARD_COUNT else min(n, len(data.train))
            # Training rows beyond the reference make up for the held-out rows that the floor lacks.
            training = real_features(data, extractor, _choose(data.train, count + n - held_out_count))
            self._reference, stand_ins = training[:count], torch.cat([self._held_out, training[count:]])
        else:
            training = real_features(data, extractor, _choose(data.train, n))
            self._reference, stand_ins = self._held_out, training
        self._training = training[:n]

        rest = self._reference
        if len(stand_ins) < max(FEWEST, min(n, len(rest) // 2)):  # halving the reference gets nearer to n
            stand_ins, rest = rest.tensor_split([min(n, len(rest) // 2)])
        self.floor = self._compare(stand_ins, rest) | ({"memorisation": 0.5} if held_out_count else {})

        protocol = {
            "version": VERSION,
            "data": data.fingerprint,
            "features": extractor.protocol,
            "n": n,
            "reference": {"split": "train" if against_training else "test", "n": len(self._reference)},
            "floor": {"n": len(stand_ins), "reference_n": len(rest)},
            "metrics": self._settings(len(data.train)),
        }
        self.protocol: dict[str, Any] = {"id": digest(protocol), **protocol, "seed": seed}

    def score(self, features: Tensor) -> dict[str, float]:
        """Every metric of the samples whose features, of shape (n, d), came from this judge's extractor."""
        expected = (self.n, self._reference.shape[1])
        require(features.shape == expected, f"Expected features of shape {expected}: {tuple(features.shape)}.")
        require(
            features.isfinite().all(),
            "Some samples are NaN or infinite, so they can't be scored. Check the loss, or raise nfe.",
        )
        scores = self._compare(features, self._reference)
        if len(self._held_out):
            sets = map(self._prepare, (features, self._training, self._held_out))
            scores["memorisation"] = neighbours.memorisation(*sets)
        return scores

    def _compare(self, samples: Tensor, real: Tensor) -> dict[str, float]:
        samples, real = self._prepare(samples), self._prepare(real)
        if not self.extractor.is_network:
            return {
                self.primary: distances.wasserstein(samples, real, self.seed),
                "sliced_w2": distances.sliced_wasserstein(samples, real, self.seed),
                self._kernel_name: distances.gaussian_mmd(samples, real),
            }
        # Only the Fréchet distance is linear in the size of the reference; the others take n rows of it.
        precision, recall = neighbours.precision_and_recall(samples, real[: self.n])
        return {
            self.primary: distances.frechet_distance(samples, real),
            self._kernel_name: distances.kernel_distance(samples, real[: self.n]),
            "precision": precision,
            "recall": recall,
        }

    def _prepare(self, features: Tensor) -> Tensor:
        # Raw values can lie far from the origin, where float32 loses the distances between them.
        return features.to(self.extractor.device, torch.float32 if self.extractor.is_network else torch.float64)

    def _settings(self, training_count: int) -> dict[str, Any]:
        settings: dict[str, Any]
        if self.extractor.is_network:
            settings = {
                "kernel": "cubic, unbiased, all pairs",
                "neighbours": neighbours.NEIGHBOURS,
                "pairwise_reference_n": min(self.n, len(self._reference)),
            }
        else:
            settings = {
                "w2_points_per_solve": distances.POINTS_PER_SOLVE,
                "sliced_w2_directions": distances.DIRECTIONS,
                "mmd_bandwidths": list(distances.BANDWIDTHS),
            }
        if len(self._held_out):
            settings["memorisation"] = {
                "training_n": len(self._training),
                "held_out_n": len(self._held_out),
                # n copies drawn at random leave exp(-n / N) of the N training examples untouched.
                "score_of_copies": round(1 - math.exp(-self.n / training_count) / 2, 3),
            }
        return settings


def real_features(data: Dataset, extractor: Extractor, rows: np.ndarray) -> Tensor:
    """The features of `data.x[rows]`. A network sees them once, and only a batch of them is in memory."""
    if not len(rows):
        return torch.empty(0)
    if not extractor.is_network:
        return extractor(torch.from_numpy(data.x[rows]))

    def build(draft: Path) -> None:
        features = []
        with Progress("Features of real data", len(rows)) as progress:
            for start in range(0, len(rows), extractor.batch_size):
                features.append(extractor(torch.from_numpy(data.x[rows[start : start + extractor.batch_size]])))
                progress.advance(len(features[-1]))
        torch.save(torch.cat(features), draft)

    key = digest(VERSION, data.fingerprint, extractor.protocol, hashlib.sha256(rows.tobytes()).hexdigest())
    return torch.load(cached(f"features/{key}.pt", build), weights_only=True)


def _choose(rows: np.ndarray, count: int) -> np.ndarray:
    # Shuffled because files are often sorted by class, and by RandomState because its stream is frozen.
    return np.random.RandomState(0).permutation(rows)[:count]


def _metric_names(extractor: Extractor) -> tuple[str, str]:
    """The names of the headline distance and of the kernel distance."""
    known = {"raw": ("w2", "mmd"), "inception": ("fid", "kid")}
    return known.get(extractor.name, (f"fd_{extractor.name}", f"kd_{extractor.name}"))
