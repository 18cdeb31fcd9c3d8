from types import SimpleNamespace

import pytest
import torch

from fmrun.commands.train import spread
from fmrun.flow import Flow
from fmrun.model.choice import AUTO, fixed
from tests.flow.paths import PATHS


def test_spread_is_the_deviation_along_the_first_principal_axis():
    x = 7 + torch.tensor([[3.0, 4.0], [-3.0, -4.0]]).repeat(50, 1) + 0.01 * torch.randn(100, 2)
    assert spread(x) == 5


@pytest.mark.parametrize("name", ["linear", "trig", "vp"])
def test_auto_spends_half_its_steps_before_the_outline_shows(name):
    spec = SimpleNamespace(distilled=None, spread=27.0, interpolant={"name": name})
    grid = fixed(AUTO, 8, spec, Flow(None, PATHS[name])).sampler.grid
    a, b, _ = PATHS[name].coefficients(grid[4])
    assert a / b == pytest.approx(3, rel=0.1)
