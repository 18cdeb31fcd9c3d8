"""The metrics that suit each kind of features, and which of them leads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from fmrun.metrics import classifier, columns, distances, neighbours
from fmrun.metrics.estimate import Estimate, subsampled
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.vectors import TOLERANCE, RobustScale, noise_like
from fmrun.progress import Progress

BLOCK = 5000  # raw values are scored this many at a time, so that the cost is linear in n
MOST_NAMED = 5


@dataclass
class Scores:
    values: dict[str, Estimate]
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    copying: bool = False
    on_copies: str = ""  # the one of the findings that says whether it is


class Suite(Protocol):
    primary: str  # lower is better
    unbiased: str  # a metric whose floor doesn't depend on the counts
    unranked: tuple[str, ...]  # metrics that damage can improve
    against_training: bool
    protocol: dict[str, Any]

    def compare(self, samples: Tensor, real: Tensor, seed: int) -> Scores: ...


class NetworkSuite:
    """A network's features of pictures, scored against the training set as FID is."""

    against_training = True
    unranked: tuple[str, ...] = ()

    def __init__(self, extractor: Extractor, n: int) -> None:
        name, self.device, self.n = extractor.name, extractor.device, n
        self.frechet, self.kernel = ("fid", "kid") if name == "inception" else (f"fd_{name}", f"kd_{name}")
        self.primary, self.unbiased = self.frechet, self.kernel
        self.protocol = {"kernel": "cubic, unbiased, all pairs", "neighbours": neighbours.NEIGHBOURS}

    def compare(self, samples: Tensor, real: Tensor, seed: int) -> Scores:
        samples, real = samples.to(self.device), real.to(self.device)
        # Only the Fréchet distance is linear in the size of the reference; the others take n rows of it.
        precision, recall = neighbours.precision_and_recall(samples, real[: self.n])
        frechet, kernel = distances.frechet_distance(samples, real), distances.kernel_distance(samples, real[: self.n])
        return Scores({self.frechet: frechet, self.kernel: kernel, "precision": precision, "recall": recall})


class ArraySuite:
    """Raw values. W2 between samples of them rewards shrinking to the mean, so a classifier leads."""

    primary, unbiased, against_training = "c2st", "c2st", False
    unranked: tuple[str, ...] = ("w2",)

    def __init__(self, training: Tensor) -> None:
        self.scale = RobustScale(training)
        self.protocol: dict[str, Any] = {
            "block": BLOCK,
            "c2st": classifier.PROTOCOL,
            "w2_points_per_solve": distances.POINTS_PER_SOLVE,
            "sliced_w2_directions": distances.DIRECTIONS,
            "mmd_bandwidths": list(distances.BANDWIDTHS),
        }

    def classifier_inputs(self, x: Tensor) -> Tensor:
        return self.scale(x)

    def compare(self, samples: Tensor, real: Tensor, seed: int) -> Scores:
        def measure(x: Tensor, y: Tensor) -> dict[str, Estimate]:
            mean, finest = classifier.two_sample_test(self.classifier_inputs(x), self.classifier_inputs(y), seed)
            x, y = x.double(), y.double()  # far from the origin, float32 loses the distances between points
            return {
                "c2st": mean,
                "classifier_auc": finest,
                "w2": distances.wasserstein(x, y, seed),
                "sliced_w2": distances.sliced_wasserstein(x, y, seed),
                "mmd": distances.gaussian_mmd(x, y),
            }

        return Scores(_in_blocks(measure, samples, real))


class PointSuite(ArraySuite):
    """Points in up to three dimensions, where samples are dense enough for W2. The classifier sees what is finer."""

    primary = "w2"
    unranked: tuple[str, ...] = ()


class TableSuite(ArraySuite):
    """Named columns, each of which is also compared alone and in pairs."""

    def __init__(self, training: Tensor, names: Sequence[str]) -> None:
        super().__init__(training)
        self.names = names

    def compare(self, samples: Tensor, real: Tensor, seed: int) -> Scores:
        scores, random = super().compare(samples, real, seed), np.random.default_rng(seed)
        x, y = (z.add_(TOLERANCE * noise_like(z, random)) for z in map(self.scale, (samples[:BLOCK], real[:BLOCK])))
        errors = columns.column_errors(x, y)
        scores.values["column_error"] = subsampled(float(errors.mean()), _column_error, x, y)
        scores.columns = {name: {"error": error} for name, error in zip(self.names, errors.tolist(), strict=True)}
        off = _worst(errors, columns.chance_column_error(len(x), len(y), len(self.names)))
        named = _listed([f"{self.names[index]} ({errors[index]:.2f})" for index in off])
        scores.findings.append(
            f"Columns that are off, by the share of rows out of place: {named}."
            if off
            else "No column is off by more than chance."
        )
        if len(self.names) > 1:
            self._add_pairs(scores, x, y)
        return scores

    def _add_pairs(self, scores: Scores, x: Tensor, y: Tensor) -> None:
        errors, partners = columns.pair_errors(x, y)
        scores.values["pair_error"] = subsampled(float(errors.mean()), _pair_error, x, y)
        for name, error, partner in zip(self.names, errors.tolist(), partners.tolist(), strict=True):
            scores.columns[name] |= {"pair_error": error, "pair_with": self.names[partner]}
        off = _worst(errors, columns.chance_pair_error(len(x), len(y), len(self.names)))
        pairs = {" with ".join(self.names[i] for i in sorted((index, int(partners[index])))): index for index in off}
        if pairs:
            named = _listed([f"{pair} ({errors[index]:.2f})" for pair, index in pairs.items()])
            scores.findings.append(f"Pairs that are off, by their rank correlation: {named}.")


def _in_blocks(measure: Callable[[Tensor, Tensor], dict[str, Estimate]], x: Tensor, y: Tensor) -> dict[str, Estimate]:
    """The mean over blocks of x, each against a block of y."""
    blocks_x, blocks_y = (z.tensor_split(math.ceil(len(z) / BLOCK)) for z in (x, y))
    parts = []
    with Progress("Scoring", len(x)) as progress:
        for index, block in enumerate(blocks_x):
            parts.append(measure(block, blocks_y[index % len(blocks_y)]))
            progress.advance(len(block))
    independent = min(len(blocks_x), len(blocks_y))
    return {name: Estimate.mean([part[name] for part in parts], independent) for name in parts[0]}


def _column_error(x: Tensor, y: Tensor) -> float:
    return float(columns.column_errors(x, y).mean())


def _pair_error(x: Tensor, y: Tensor) -> float:
    return float(columns.pair_errors(x, y)[0].mean())


def _worst(errors: Tensor, by_chance: float) -> list[int]:
    return [index for index in torch.argsort(errors, descending=True).tolist() if errors[index] > by_chance]


def _listed(items: list[str]) -> str:
    rest = len(items) - MOST_NAMED
    return ", ".join(items[:MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
