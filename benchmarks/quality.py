"""The judges of pictures: a classifier trained apart from the models, and DINOv2."""

from typing import NamedTuple

import numpy as np
import torch

from benchmarks.classifier import train_classifier
from fmrun.errors import require
from fmrun.hardware import default_device
from fmrun.metrics.distances import frechet_distance
from fmrun.metrics.features import load_extractor
from fmrun.metrics.neighbours import precision_and_recall
from fmrun.modalities import scoring_of

SAMPLES = 2000
DETAIL_SAMPLES, DETAIL_SIDE = 500, 84


class Scorer:
    def __init__(self, data, rows=None):
        require(data.labels is not None, "The scoring classifier needs labels: pictures in a subfolder per class.")
        self.classifier = train_classifier(data.x[data.train], data.labels[data.train], data.fingerprint)
        rows = np.random.default_rng(0).permutation(data.train if rows is None else rows)[:10_000]
        self.real = self.classifier.features(torch.from_numpy(data.x[rows]))

    def __call__(self, images):
        """(Fréchet distance, precision, recall)."""
        features = self.classifier.features(torch.as_tensor(images))
        return frechet_distance(features, self.real), *precision_and_recall(features, self.real[: len(features)])


class Verdict(NamedTuple):
    classifier: float
    dinov2: float
    recall: float


class Judges:
    """The classifier, and DINOv2, which minds texture and edges more. `rows` are the real pictures."""

    COLUMNS = ("Classifier", "DINOv2", "Recall")

    def __init__(self, data, rows=None):
        self.classify = Scorer(data, rows)
        self.embed = load_extractor("dinov2-small", scoring_of(data), resolution=DETAIL_SIDE, device=default_device())
        self.real = self.embed(torch.from_numpy(data.x[(data.shuffled() if rows is None else rows)[:DETAIL_SAMPLES]]))

    def __call__(self, images):
        distance, _, recall = self.classify(images)
        detail = frechet_distance(self.embed(torch.from_numpy(images[:DETAIL_SAMPLES])), self.real)
        return Verdict(distance, round(detail), recall)
