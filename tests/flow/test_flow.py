from dataclasses import replace

import pytest
import torch
from torch import nn

from fmrun.errors import UserError
from fmrun.flow import Custom, Flow, Guided
from fmrun.flow.straighten import Straightened
from fmrun.flow.targets import Point
from tests.flow.paths import MIXTURE, PATHS, TARGETS, density, double, velocity


@pytest.mark.parametrize("name", PATHS)
@pytest.mark.parametrize("known", TARGETS)
def test_every_target_converts_to_every_other(name, known):
    path, t = PATHS[name], double(0.37)
    x = torch.randn(20, 2, dtype=torch.float64, requires_grad=True)
    a, b, g = path.coefficients(t)
    s = (a**2 + g**2).sqrt()
    (score,) = torch.autograd.grad(density(path, x, t).log().sum(), x)
    truth = {
        "velocity": velocity(path, x, t),
        "score": score,
        "noise": -s * score,
        "data": (x + s**2 * score) / b,
    }
    for wanted in TARGETS:
        torch.testing.assert_close(MIXTURE.flow(path, known).predict(x, t, {}, wanted), truth[wanted])


@pytest.mark.parametrize("name", PATHS)
def test_marginal_and_conditional_losses_have_the_same_gradient(name):
    path, n = PATHS[name], 200_000
    layer = nn.Linear(2, 2).double()
    flow = Flow(lambda x, t, cond: layer(x.tanh()), path)
    x1, u = MIXTURE.sample(n), torch.full((n,), 0.6, dtype=torch.float64)
    x0, z = torch.randn_like(x1), torch.randn_like(x1)
    start, end = flow.interval
    t = double(start + 0.6 * (end - start))
    a, b, g = path.coefficients(t)
    x = a * x0 + b * x1 + g * z
    conditional = torch.autograd.grad(flow.loss(x0, x1, u, {}, z), layer.parameters())
    marginal = torch.autograd.grad((layer(x.tanh()) - velocity(path, x, t)).square().mean(), layer.parameters())
    torch.testing.assert_close(conditional, marginal, atol=0.01, rtol=0)


@pytest.mark.parametrize("name", PATHS)
@pytest.mark.parametrize("target", TARGETS)
def test_preconditioning_gives_the_network_unit_variance_at_all_times(name, target):
    seen = []

    def silent(x, t, cond):
        seen.append(x.var())
        return torch.zeros_like(x)

    flow = Flow(silent, PATHS[name], target, variances=(1.0, 4.0), weighting="unit")
    x0, x1 = torch.randn(20_000, 2), 2 * torch.randn(20_000, 2)
    for t in (0.0, 0.3, 1.0):
        assert flow.loss(x0, x1, torch.full((20_000,), t), {}) == pytest.approx(1, abs=0.04)
        assert seen[-1] == pytest.approx(1, abs=0.04)
        assert flow.predict(x0, double(t), {}).isfinite().all()


@pytest.mark.parametrize("target", TARGETS)
def test_weightings_measure_the_error_where_they_say(target):
    x0, x1, t = torch.randn(8, 2).double(), torch.randn(8, 2).double(), torch.rand(8).double()
    flow = Flow(lambda x, t, cond: x.sin(), PATHS["linear"], target, variances=(1.0, 1.0))
    start, end = flow.interval
    time = start + (end - start) * t
    x = torch.lerp(x0, x1, time[:, None])
    velocity_error = (flow.predict(x, time, {}) - (x1 - x0)).square().mean()
    data_errors = (flow.predict(x, time, {}, "data") - x1).square().mean(1)
    min_snr = (data_errors * ((time / (1 - time)) ** 2).clamp(max=5)).mean()
    torch.testing.assert_close(replace(flow, weighting="velocity").loss(x0, x1, t, {}), velocity_error)
    torch.testing.assert_close(replace(flow, weighting="min_snr").loss(x0, x1, t, {}), min_snr)


def test_invalid_combinations_are_refused():
    with pytest.raises(UserError, match="target=score needs coupling=independent"):
        Flow(None, PATHS["linear"], "score", gaussian=False)
    with pytest.raises(UserError, match="noisy path"):
        Flow(None, PATHS["bridge"], "data", gaussian=False)
    with pytest.raises(UserError, match="rises throughout"):
        Flow(None, Custom("1 - t", "t + 0.3 * sin(4 * pi * t)"), "noise")
    with pytest.raises(UserError, match="needs the score"):
        Flow(None, PATHS["linear"], gaussian=False).predict(torch.zeros(1, 2), double(0.5), {}, "score")


def test_the_second_head_learns_the_score_under_any_coupling():
    """With x1 = 2 x0 the marginal is normal, and both heads' optima are multiples of x."""
    gains = torch.zeros(2, requires_grad=True)
    flow = Flow(lambda x, t, cond: x * gains, PATHS["bridge"], gaussian=False, variances=(1.0, 4.0))
    x0, z, t = torch.randn(200_000, 1), torch.randn(200_000, 1), torch.full((200_000,), 0.5)
    optimizer = torch.optim.LBFGS([gains])

    def closure():
        optimizer.zero_grad()
        loss = flow.loss(x0, 2 * x0, t, {}, z)
        loss.backward()
        return loss

    optimizer.step(closure)
    variance, x = 1.5**2 + 0.25**2, torch.ones(1, 1)
    assert flow.predict(x, double(0.5), {}, "score").item() == pytest.approx(-1 / variance, abs=0.02)
    assert flow.predict(x, double(0.5), {}).item() == pytest.approx(1.5 / variance, abs=0.01)


@pytest.mark.parametrize("name", PATHS)
def test_any_path_straightens_to_the_linear_one(name):
    x, tau = torch.randn(30, 2, dtype=torch.float64), double(0.4)
    straightened = Straightened(MIXTURE.flow(PATHS[name], "noise"))
    torch.testing.assert_close(straightened(x, tau, {}), velocity(PATHS["linear"], x, tau), atol=1e-5, rtol=0)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_guidance(channels):
    sizes = []

    def net(x, t, cond):
        sizes.append(len(x))
        return torch.where(cond.get("keep", torch.tensor([True])), 3.0, 1.0).view(-1, 1, 1, 1).expand_as(x)

    x, t, cond = torch.zeros(2, channels, 2, 2), torch.full((2,), 0.5), {"label": torch.tensor([0, 1])}
    assert [Guided(net, scale)(x, t, cond).unique().tolist() for scale in (0, 1, 2)] == [[1], [3], [5]]
    assert Guided(net, 2, (0.6, 0.9))(x, t, cond).unique().tolist() == [3]
    assert sizes == [4, 2, 4, 2]


def test_log_density_is_the_mixtures():
    x, t = torch.randn(9, 2, dtype=torch.float64), double(0.7)
    torch.testing.assert_close(MIXTURE.log_density(x, Point(PATHS["vp"], t)).exp(), density(PATHS["vp"], x, t))


def test_the_huber_penalty_is_the_mean_of_the_errors_norms():
    flow = Flow(lambda x, t, cond: torch.zeros_like(x), PATHS["linear"], penalty="huber")
    x1 = torch.tensor([[3.0, 3.0], [1.0, -1.0]])
    assert flow.loss(torch.zeros(2, 2), x1, torch.rand(2), {}) == pytest.approx(2, abs=1e-3)
