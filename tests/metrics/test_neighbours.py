import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_fidelity.metric_prc import calculate_precision_recall_full

from fmrun.metrics.neighbours import memorisation, precision_and_recall


def test_precision_and_recall_match_torch_fidelity_over_several_blocks():
    samples, real = 0.6 * torch.randn(1100, 6).double() + 0.5, torch.randn(900, 6).double()
    assert precision_and_recall(samples, real) == pytest.approx(calculate_precision_recall_full(samples, real))


def test_a_dropped_mode_costs_recall_and_not_precision():
    real = torch.cat([torch.randn(300, 2), torch.randn(300, 2) + 50])
    assert precision_and_recall(torch.randn(600, 2), real) == pytest.approx((1, 0.5), abs=0.06)


def test_memorisation_is_the_area_under_the_curve_with_ties():
    samples, training, held_out = (torch.randint(9, (n, 1)).double() for n in (3, 40, 25))
    nearest = torch.cdist(torch.cat([training, held_out]), samples).amin(1)
    expected = roc_auc_score([1] * 40 + [0] * 25, -nearest)
    assert memorisation(samples, training, held_out) == pytest.approx(expected)


@pytest.mark.parametrize("spread", [0, 0.3, 1, 5])
def test_poor_samples_are_not_mistaken_for_copies(spread):
    training, held_out = torch.randn(2000, 8), torch.randn(700, 8)
    assert memorisation(spread * torch.randn(500, 8), training, held_out) == pytest.approx(0.5, abs=0.04)


def test_noisy_copies_are_caught():
    training = torch.randn(200, 8)
    assert memorisation(training + 0.05 * torch.randn(200, 8), training, torch.randn(50, 8)) == 1
