import pytest
import torch

from fmrun.errors import UserError
from fmrun.flow import Flow, FlowField, Sampler, euler
from fmrun.flow.categories import ONE_HOT, CategoricalFlow
from tests.flow.paths import PATHS

SHARES = torch.tensor([0.6, 0.3, 0.1])


@pytest.mark.parametrize("target", ["velocity", "data", "noise"])
@pytest.mark.parametrize("path", ["linear", "trig", "bridge"])
def test_the_logits_of_the_prior_are_the_exact_field_of_one_category(path, target):
    flow = Flow(lambda x, t, cond: SHARES.log().expand_as(x), PATHS[path], target, variances=(1, 1))
    flow = CategoricalFlow.of(flow, (3,))
    x = Sampler.spending(100, flow, euler()).solve(FlowField(flow, {}), torch.randn(4000, 3))
    assert (x.amax(1) - ONE_HOT).abs().mean() < 0.1
    torch.testing.assert_close(x.argmax(1).bincount() / len(x), SHARES, atol=0.025, rtol=0)


def test_the_loss_in_pure_noise_is_the_cross_entropy_of_what_is_drawn():
    logits = torch.tensor([0.2, 0.8, 0.6, 0.3, 0.1]).log()
    flow = CategoricalFlow.of(Flow(lambda x, t, cond: logits.expand_as(x), PATHS["linear"]), (2, 3))
    x1, x0, t = ONE_HOT * torch.tensor([[0.0, 1, 0, 0, 1]]), torch.randn(1, 5), torch.zeros(1)
    assert flow.loss(x0, x1, t, {}) == pytest.approx(-(logits[1] + logits[4]) / 2)
    assert flow.loss(x0, x1, t, {"scale": torch.tensor([[1.0, 1, 0, 0, 0]])}) == pytest.approx(-logits[1] / 2)


def test_pairs_that_hide_the_data_behind_a_second_noise_are_refused():
    with pytest.raises(UserError, match="categories or empty cells needs coupling=independent"):
        CategoricalFlow.of(Flow(None, PATHS["bridge"], gaussian=False), (2,))
