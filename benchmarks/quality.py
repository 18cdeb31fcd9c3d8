"""The Fréchet distance and recall of image models, on the features of a classifier trained apart from them.

python -m benchmarks.quality RUN 64 4 8 OTHER_RUN 1 4 ...: each run at the NFEs after it, relative to the first.
"""

import sys

import numpy as np
import torch

import fmrun
from benchmarks.classifier import train_classifier
from benchmarks.harness import header, row
from fmrun.errors import require
from fmrun.hardware import keep_freed_memory
from fmrun.metrics.distances import frechet_distance
from fmrun.metrics.neighbours import precision_and_recall

SAMPLES = 2000


class Scorer:
    def __init__(self, data):
        require(data.labels is not None, "The scoring classifier needs labels: pictures in a subfolder per class.")
        self.classifier = train_classifier(data.x[data.train], data.labels[data.train], data.fingerprint)
        rows = np.random.default_rng(0).permutation(data.train)[:10_000]
        self.real = self.classifier.features(torch.from_numpy(data.x[rows]))

    def __call__(self, images):
        """(Fréchet distance, precision, recall)."""
        features = self.classifier.features(torch.as_tensor(images))
        return frechet_distance(features, self.real), *precision_and_recall(features, self.real[: len(features)])


def main(words):
    keep_freed_memory()
    header("Model", "NFE", "Fréchet distance", "Relative to the first", "Precision", "Recall")
    score = first = None
    for word in words:
        if not word.isdecimal():
            name, model = word, fmrun.load(word)
            score = score or Scorer(model.data)
            continue
        distance, precision, recall = score(model.sample(SAMPLES, int(word)))
        first = first or distance
        row(name, word, distance, distance / first, precision, recall)


if __name__ == "__main__":
    main(sys.argv[1:])
