"""No damage wins the headline, and more damage scores worse."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn.datasets import load_sample_images

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from tests.metrics.damage import COLUMNS, damaged, mixed_table, mixture, small_pictures
from tests.scoring import extractor_for, scorer_for

N = 400
KINDS = {f"{d} dimensions": partial(mixture, d) for d in (2, 10, 100)}
KINDS |= {"pictures": small_pictures, "table": mixed_table}


def headline_of(x, n, columns=(), features="auto", **options):
    """Against the last 2n examples of x, half of them held out."""
    data = Dataset(x[-2 * n :], np.arange(n), n + np.arange(n), Standardize(0, 1, columns), "real")
    scorer = scorer_for(data, extractor_for(features, data, **options), n, seed=0)
    return lambda samples: scorer.quality(scorer.embed(torch.from_numpy(samples))).values[scorer.primary]


@pytest.mark.parametrize("kind", KINDS)
def test_every_damage_scores_worse_than_real_data(kind):
    random = np.random.default_rng(0)
    x, modes = KINDS[kind](4 * N, random)
    headline = headline_of(x, N, COLUMNS if kind == "table" else ())
    real = headline(x[:N])
    for name, samples in damaged(x[: 2 * N], modes[: 2 * N], N, random).items():
        assert headline(samples) > real + 0.03, name


@pytest.mark.parametrize("kind", ["100 dimensions", "pictures", "table"])
def test_the_headline_ranks_models_that_are_all_easy_to_spot(kind):
    x, _ = KINDS[kind](3 * N, np.random.default_rng(0))
    headline, mean = headline_of(x, N, COLUMNS if kind == "table" else ()), x.mean(0)
    scores = [headline((mean + kept * (x[:N] - mean)).astype(x.dtype)) for kept in (0.85, 0.5, 0.0)]
    assert scores[0] + 0.02 < scores[1] < scores[2] - 0.02


@pytest.mark.hub
def test_every_damage_scores_worse_than_real_pictures_by_dinov2():
    random, photos, n = np.random.default_rng(0), load_sample_images().images, 150
    modes = random.integers(2, size=5 * n)
    corners = random.integers((395, 608), size=(5 * n, 2))
    x = np.stack([photos[mode][i : i + 32, j : j + 32] for mode, (i, j) in zip(modes, corners, strict=True)])
    headline = headline_of(x, n, features="dinov2-small", resolution=56)
    real = headline(x[:n])
    for name, samples in damaged(x[: 3 * n], modes[: 3 * n], n, random).items():
        assert headline(samples) > real, name
