"""The errors that scores claim, against their spread over fresh draws."""

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp, spearmanr

from fmrun.metrics import columns, distances
from fmrun.metrics.classifier import two_sample_test
from fmrun.metrics.neighbours import memorisation, precision_and_recall

METRICS = {
    "w2": distances.wasserstein,
    "sliced": distances.sliced_wasserstein,
    "mmd": distances.gaussian_mmd,
    "frechet": distances.frechet_distance,
    "kernel": distances.kernel_distance,
    "precision": lambda x, y: precision_and_recall(x, y)[0],
    "membership": lambda x, y: memorisation(torch.randn(50, 3), x, y),
}


@pytest.mark.parametrize("name", METRICS)
def test_the_claimed_error_is_the_spread_over_draws(name):
    scores = [METRICS[name](torch.randn(200, 3) + 0.7, torch.randn(150, 3)) for _ in range(30)]
    assert 0.65 < np.mean([score.error for score in scores]) / np.std(scores, ddof=1) < 1.8


def test_the_classifier_finds_real_data_real_within_its_error():
    scores = [two_sample_test(torch.randn(200, 30), torch.randn(100, 30), seed)[0] for seed in range(8)]
    assert 0.4 < np.sqrt(np.mean([((score - 0.5) / score.error) ** 2 for score in scores])) < 1.6


def test_column_and_pair_errors_are_scipys():
    x, y = torch.randn(90, 4) @ torch.randn(4, 4), torch.randn(70, 4)
    assert columns.column_errors(x, y).tolist() == pytest.approx(ks_2samp(x, y).statistic, abs=1e-5)
    gaps = np.abs(spearmanr(x).statistic - spearmanr(y).statistic)
    errors, partners = columns.pair_errors(x, y)
    assert (errors.tolist(), partners.tolist()) == (pytest.approx(gaps.max(1), abs=1e-5), gaps.argmax(1).tolist())
