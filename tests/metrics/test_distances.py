import itertools
import math

import numpy as np
import ot
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_fidelity.metric_kid import kid_features_to_metric

from fmrun.metrics import distances
from fmrun.metrics.distances import (
    frechet_distance,
    gaussian_mmd,
    kernel_distance,
    sliced_wasserstein,
    wasserstein,
)


def with_moments(mean, variances):
    """Four points with exactly this mean and diagonal covariance."""
    corners = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]], dtype=torch.float64) * math.sqrt(3 / 4)
    return corners * torch.tensor(variances).sqrt() + torch.tensor(mean)


def cloud(seed, n, d):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=(n, d)))


def test_frechet_closed_forms_including_singular_covariances():
    assert frechet_distance(with_moments([0, 0], [1, 1]), with_moments([3, 4], [4, 4])) == pytest.approx(27)
    assert frechet_distance(with_moments([0, 0], [1, 0]), with_moments([0, 0], [0, 1])) == pytest.approx(2)


@pytest.mark.parametrize("n", [5, 700])
def test_frechet_matches_the_matrix_root(n):
    x, y = cloud(0, n, 8) @ cloud(1, 8, 8), cloud(2, 300, 8) @ cloud(3, 8, 8) + 1
    a, b = np.cov(x.T), np.cov(y.T)
    root_trace = np.sqrt(scipy.linalg.eigvals(a @ b)).real.sum()
    expected = float((x.mean(0) - y.mean(0)).square().sum()) + np.trace(a + b) - 2 * root_trace
    assert frechet_distance(x, y) == pytest.approx(expected, rel=1e-6)


@given(st.integers(0, 99), st.integers(2, 20), st.integers(1, 30), st.floats(-5, 5))
def test_a_shift_costs_its_length(seed, n, d, shift):
    x = cloud(seed, n, d)
    assert frechet_distance(x, x + shift) == pytest.approx(d * shift**2, abs=1e-8)
    assert wasserstein(x, x + shift) == pytest.approx(math.sqrt(d) * abs(shift), abs=1e-6)


def test_kernel_distance_matches_torch_fidelity():
    x, y = cloud(0, 900, 16), cloud(1, 900, 16) + 0.3
    expected = kid_features_to_metric(x, y, kid_subsets=1, kid_subset_size=900, verbose=False)
    assert kernel_distance(x, y) == pytest.approx(expected["kernel_inception_distance_mean"])


def test_gaussian_mmd_matches_its_closed_form():
    x, y = cloud(0, 3000, 1) + 1, cloud(1, 2000, 1)
    # For unit Gaussians a distance m apart, E k = s / (s^2 + 2)^1/2 exp(-m^2 / 2 (s^2 + 2)).
    squares = 2 * np.array(distances.BANDWIDTHS) ** 2
    expected = np.mean(2 * np.sqrt(squares / (squares + 2)) * (1 - np.exp(-1 / (2 * (squares + 2)))))
    assert gaussian_mmd(x, y) == pytest.approx(expected, rel=0.1)
    assert abs(gaussian_mmd(x - 1, y)) < 1e-3


@given(st.integers(0, 99), st.sampled_from([1e-9, 1, 1e9]))
def test_wasserstein_is_the_best_permutation_in_any_units(seed, unit):
    x, y = unit * cloud(seed, 5, 2), unit * cloud(seed + 1, 5, 2)
    best = min(float((x - y[list(order)]).square().sum(1).mean()) for order in itertools.permutations(range(5)))
    assert wasserstein(x, y) / unit == pytest.approx(math.sqrt(best) / unit)


def test_wasserstein_blocks_do_not_follow_the_order_of_the_samples(monkeypatch):
    monkeypatch.setattr(distances, "POINTS_PER_SOLVE", 200)
    x = cloud(0, 800, 1)
    assert wasserstein(x.sort(0).values + 3, x[:300]) == pytest.approx(3, abs=0.1)


def test_an_unfinished_solve_is_an_error(monkeypatch):
    solve = ot.emd
    monkeypatch.setattr(ot, "emd", lambda *problem, **_: solve(*problem, numItermax=1, log=True))
    with pytest.raises(RuntimeError, match="not solved"), pytest.warns(UserWarning):
        wasserstein(cloud(0, 50, 2), cloud(1, 50, 2))


@given(st.integers(1, 20), st.integers(1, 20))
def test_slicing_a_line_changes_nothing(n, m):
    x, y = cloud(0, n, 1), cloud(1, m, 1)
    assert sliced_wasserstein(x, y) == pytest.approx(wasserstein(x, y))


def test_a_sliced_shift_is_shorter_by_the_root_of_the_dimension():
    x = cloud(0, 50, 4)
    assert sliced_wasserstein(x, x + 1) == pytest.approx(1, rel=0.1)
