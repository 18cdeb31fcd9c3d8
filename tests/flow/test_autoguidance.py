import pytest
import torch

from fmrun.flow import Autoguidance, ClassifierFree, Flow, Linear, Trigonometric, VariancePreserving
from fmrun.flow.blend import Blended


def good(x, t, cond):
    return x * torch.where(cond.get("keep", torch.tensor(True)), 3.0, 2.0).view(-1, 1)


def weak(x, t, cond):
    return x


def test_it_extrapolates_from_the_weak_network_after_cfg_and_within_its_interval():
    x, t = torch.ones(3, 1), torch.tensor([0.1, 0.5, 0.9])
    assert Autoguidance(weak, 1.5).wrap(good)(x, t, {}).flatten().tolist() == [4, 4, 4]
    assert Autoguidance(weak, 1.5, (0.3, 0.7)).wrap(good)(x, t, {}).flatten().tolist() == [3, 4, 3]
    assert Autoguidance(weak, 1.5, inner=ClassifierFree(2)).wrap(good)(x, t, {})[0] == 1 + 1.5 * (4 - 1)


@pytest.mark.parametrize("path", [Linear(), Trigonometric(), VariancePreserving()])
@pytest.mark.parametrize("target", ["velocity", "data", "noise", "score"])
def test_an_open_gate_makes_the_clamped_picture_the_estimate_of_x1(path, target):
    x, picture = torch.randn(4, 2, 3, 3).double(), 2 * torch.randn(4, 2, 3, 3).double()

    def network(x, t, cond):
        return torch.cat([torch.randn_like(x), torch.full_like(x, 50), picture], 1)

    plain = Flow(network, path, target, variances=(1.0, 0.7))
    flow = plain.with_network(Blended(plain, lambda x: x.clamp(-1, 1)))
    found = flow.predict(x, torch.tensor([0.05, 0.3, 0.7, 0.98]), {}, "data")
    torch.testing.assert_close(found, picture.clamp(-1, 1), atol=1e-5, rtol=0)
