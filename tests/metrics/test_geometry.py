import math

import pytest
import torch

from fmrun.metrics.geometry import measure_paths, normalised_path_energy


def test_a_half_circle():
    angle = torch.linspace(0, math.pi, 2001)
    found = measure_paths(torch.stack([angle.cos(), angle.sin()], 1)[:, None])
    expected = {"transport_cost": 4, "path_energy": math.pi**2, "straightness": math.pi**2 - 4}
    assert found == pytest.approx(expected, rel=1e-4)


def test_normalised_path_energy_of_a_shift():
    x = torch.randn(50, 2)
    assert normalised_path_energy(30.0, x, x.flip(0) + torch.tensor([3.0, 4.0])) == pytest.approx(0.2, abs=1e-5)
