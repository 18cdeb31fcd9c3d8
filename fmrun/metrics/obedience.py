"""Whether samples are what they were asked to be, by a predictor that is fitted to real examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.metrics.estimate import Estimate
from fmrun.metrics.neighbours import row_blocks

RIVAL_PROMPTS = 256


class Obedience(Protocol):
    """Conditions are names, so that two sets needn't number them alike. Features have a spread of about 1."""

    metric: str
    per_example: bool  # whether a condition can single out one real example

    def conditions(self, data: Dataset, rows: np.ndarray) -> list[str] | None:
        """Those of the data's rows, if it has them."""

    def fit(self, features: Tensor, conditions: Sequence[str]) -> None: ...

    def score(self, features: Tensor, conditions: Sequence[str]) -> Estimate | None:
        """None if these conditions leave nothing to check."""


@dataclass(frozen=True)
class Asked:
    """What each sample was asked to be, and how to check it."""

    obedience: Obedience
    conditions: Sequence[str]


class ClassAccuracy:
    """The share of samples that a classifier of real examples puts in the class that was asked for."""

    metric, per_example = "class_accuracy", False
    classifier: Any

    def conditions(self, data: Dataset, rows: np.ndarray) -> list[str] | None:
        return None if data.labels is None else [data.classes[label] for label in data.labels[rows]]

    def fit(self, features: Tensor, conditions: Sequence[str]) -> None:
        from sklearn.linear_model import RidgeClassifier  # slow to import
        from sklearn.neighbors import KNeighborsClassifier

        # Neighbours follow any boundary in a few dimensions, and a linear rule does better in many.
        x, names, cut = features.numpy(), np.array(conditions), len(features) * 4 // 5
        candidates = KNeighborsClassifier(min(5, cut), weights="distance"), RidgeClassifier(features.shape[1] / 4)
        self.classifier = candidates[0]
        if 1 < len(set(conditions[:cut])) <= cut / 2:
            self.classifier = max(
                candidates, key=lambda each: each.fit(x[:cut], names[:cut]).score(x[cut:], names[cut:])
            )
        self.classifier.fit(x, names)

    def score(self, features: Tensor, conditions: Sequence[str]) -> Estimate | None:
        asked = np.array(conditions)
        known = np.isin(asked, self.classifier.classes_)
        if not known.any() or len(self.classifier.classes_) < 2:
            return None
        found = np.concatenate([self.classifier.predict(block.numpy()) for block in row_blocks(features, 256)])
        return Estimate.share(int((found == asked).sum()), int(known.sum()))


class PromptMatch:
    """P(a sample fits its own prompt better than another sample's), which is 0.5 if prompts are ignored.

    The fit is to the features that a ridge regression predicts from the words. It uses no model's text encoder, so that
    models with different ones can be compared.
    """

    metric, per_example = "prompt_match", True
    regression: Any
    centre: np.ndarray

    def conditions(self, data: Dataset, rows: np.ndarray) -> list[str] | None:
        return None if data.captions is None else [data.captions[row] for row in rows]

    def fit(self, features: Tensor, conditions: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer  # slow to import
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.pipeline import make_pipeline

        # Runs of characters serve languages that put no spaces between words too.
        pieces = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), alternate_sign=False, norm=None)
        self.centre = features.numpy().mean(0)
        self.regression = make_pipeline(pieces, TfidfTransformer(), KernelRidge())
        self.regression.fit(conditions, features.numpy() - self.centre)

    def score(self, features: Tensor, conditions: Sequence[str]) -> Estimate | None:
        if len(set(conditions)) < 2:
            return None
        prompts = np.array(conditions, object)
        rivals = prompts[np.random.default_rng(0).permutation(len(prompts))[:RIVAL_PROMPTS]]
        expected_of_rivals, wins, start = self._expected(rivals), [], 0
        for block in row_blocks(features, RIVAL_PROMPTS):
            own, x = prompts[start : start + len(block)], block.numpy() - self.centre
            margins = (x * self._expected(own)).sum(1, keepdims=True) - x @ expected_of_rivals.T
            differs = own[:, None] != rivals
            won = ((np.sign(margins.round(9)) + 1) / 2 * differs).sum(1)
            wins.append(won[differs.any(1)] / differs.sum(1)[differs.any(1)])
            start += len(block)
        shares = np.concatenate(wins)
        return Estimate.from_influence(float(shares.mean()), shares)

    def _expected(self, prompts: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(prompts, return_inverse=True)
        predicted = self.regression.predict(distinct)
        return (predicted / np.linalg.norm(predicted, axis=1, keepdims=True).clip(1e-12))[places]
