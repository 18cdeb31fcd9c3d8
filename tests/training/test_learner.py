from types import SimpleNamespace

import pytest
import torch
from torch import nn

from fmrun.training.learner import Learner, learning_rate


def test_the_rate_rises_holds_and_falls():
    settings = SimpleNamespace(lr=2.0, warmup=0.1, decay=0.5)
    rates = [learning_rate(progress, settings) for progress in (0, 0.05, 0.1, 0.5, 0.75, 1)]
    assert rates == pytest.approx([0, 1, 2, 2, 1, 0])


def test_the_average_weighs_each_step_by_a_power_of_time():
    """Step k of n gets the integral of t^power from k - 1 to k, normalised. The initial weights get nothing."""
    model = SimpleNamespace(spec=None, network=nn.Linear(2, 1, bias=False), device=torch.device("cpu"))
    learner = Learner(model, SimpleNamespace(lr=0.1, optimizer="adamw", weight_decay=0, clip=1, ema_power=3))
    expected = torch.zeros(1, 2)
    for k in range(1, 11):
        learner.network.weight.grad = torch.randn(1, 2)
        learner.update(0.1)
        expected += (k**4 - (k - 1) ** 4) / 10**4 * learner.network.weight.detach()
    torch.testing.assert_close(learner.average.weight, expected)
