import pytest
import torch

from fmrun.flow import Flow
from fmrun.flow.choice import SolverRequest, choose_sampler
from fmrun.training.setup import spread
from tests.flow.paths import PATHS


def test_spread_is_the_deviation_along_the_first_principal_axis():
    x = 7 + torch.tensor([[3.0, 4.0], [-3.0, -4.0]]).repeat(50, 1) + 0.01 * torch.randn(100, 2)
    assert spread(x) == 5


@pytest.mark.parametrize("name", ["linear", "trig", "vp"])
def test_auto_spends_half_its_steps_before_the_outline_shows(name):
    grid = choose_sampler(SolverRequest(nfe=8), Flow(None, PATHS[name]), spread=27.0).grid
    a, b, _ = PATHS[name].coefficients(grid[4])
    assert a / b == pytest.approx(3, rel=0.1)
