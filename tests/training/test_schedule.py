import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from fmrun.training.ema import EMA
from fmrun.training.optimizers import learning_rate


def test_the_rate_rises_holds_and_falls():
    settings = SimpleNamespace(lr=2.0, warmup=0.1, decay=0.5)
    rates = [learning_rate(progress, settings) for progress in (0, 0.05, 0.1, 0.5, 0.75, 1)]
    assert rates == pytest.approx([0, 1, 2, 2, 1, 0])


def test_the_average_weighs_each_step_by_a_power_of_time():
    """Step k of n gets the integral of t^power from k - 1 to k, normalised. The initial weights get nothing."""
    network = nn.Linear(2, 1, bias=False)
    ema, expected = EMA(network, copy.deepcopy(network), power=3), torch.zeros(1, 2)
    for k in range(1, 11):
        network.weight.data = torch.randn(1, 2)
        ema.update(k)
        expected += (k**4 - (k - 1) ** 4) / 10**4 * network.weight.detach()
    torch.testing.assert_close(ema.network.weight, expected)
