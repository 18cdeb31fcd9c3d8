"""An independent judge of samples: a small convolutional classifier, trained on real images alone."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.files import cached, digest

STEPS = 800
BATCH_SIZE = 128
FEATURES = 128


class Classifier(nn.Module):
    """Reads uint8 images (n, height, width, channels), in float32 whatever the caller's autocast."""

    def __init__(self, height: int, width: int, channels: int, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for filters, kernel, stride in (24, 5, 2), (48, 3, 2), (48, 3, 1):
            convolution = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False)
            layers += [convolution, nn.BatchNorm2d(filters), nn.ReLU()]
            height, width, channels = -(-height // stride), -(-width // stride), filters
        self.body = nn.Sequential(*layers, nn.Flatten(), nn.Linear(height * width * channels, FEATURES), nn.ReLU())
        self.head = nn.Linear(FEATURES, classes)

    def embed(self, images: Tensor) -> Tensor:
        return self.body(images.permute(0, 3, 1, 2) / 127.5 - 1)

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def features(self, images: Tensor) -> Tensor:
        """The penultimate layer, (n, 128)."""
        if images.dtype != torch.uint8:
            raise TypeError(f"The classifier reads uint8 images, not {images.dtype}.")
        return torch.cat([self.embed(batch.cpu()) for batch in images.split(500)])

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def predict(self, images: Tensor) -> Tensor:
        """The likeliest class of each image, (n,)."""
        return self.head(self.features(images)).argmax(1)


def train_classifier(x: np.ndarray, labels: np.ndarray, key: str) -> Classifier:
    """A classifier of the uint8 images x (n, height, width, channels), trained once for each `key`."""
    targets = torch.tensor(np.asarray(labels), dtype=torch.int64)
    _, height, width, channels = x.shape
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        classifier = Classifier(height, width, channels, int(targets.max()) + 1)

        def build(path: Path) -> None:
            fit(classifier, torch.tensor(x), targets)
            torch.save(classifier.state_dict(), path)

        recipe = digest(x.shape, STEPS, BATCH_SIZE, repr(classifier))
        path = cached(f"classifiers/{key}-{recipe}.pt", build)
    classifier.load_state_dict(torch.load(path))
    return classifier.eval()


@torch.enable_grad()
def fit(classifier: Classifier, images: Tensor, labels: Tensor) -> None:
    optimizer = torch.optim.AdamW(classifier.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=STEPS, pct_start=0.15)
    epochs = -(-STEPS * BATCH_SIZE // len(images))
    order = torch.cat([torch.randperm(len(images)) for _ in range(epochs)])
    for batch in order.split(BATCH_SIZE)[:STEPS]:
        loss = F.cross_entropy(classifier.head(classifier.embed(images[batch])), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
