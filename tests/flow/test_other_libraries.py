import pytest
import torch

from fmrun.flow import Bridge, Flow, Linear, Trigonometric, VariancePreserving

meta = pytest.importorskip("flow_matching.path")
cfm = pytest.importorskip("torchcfm.conditional_flow_matching")


def mix(weights, *ends):
    return sum(weight[:, None] * end for weight, end in zip(weights, ends, strict=True))


@pytest.fixture
def batch():
    return *torch.randn(3, 16, 3, dtype=torch.float64), 0.05 + 0.9 * torch.rand(16, dtype=torch.float64)


@pytest.mark.parametrize(
    ("path", "scheduler"),
    [
        (Linear(), "CondOTScheduler"),
        (Trigonometric(), "CosineScheduler"),
        (VariancePreserving(), "VPScheduler"),
    ],
)
def test_flow_matching(path, scheduler, batch):
    x0, x1, y, t = batch
    theirs = meta.AffineProbPath(getattr(meta.scheduler, scheduler)())
    sample = theirs.sample(x0, x1, t)
    torch.testing.assert_close(mix(path.coefficients(t), x0, x1, y), sample.x_t)
    torch.testing.assert_close(mix(path.rates(t), x0, x1, y), sample.dx_t)
    names = {"velocity": "velocity", "data": "target", "noise": "epsilon"}
    for known in names:
        for wanted in names.keys() - {known}:
            expected = getattr(theirs, f"{names[known]}_to_{names[wanted]}")(y, sample.x_t, t[:, None])
            ours = Flow(lambda x, t, cond: y, path, known).predict(sample.x_t, t, {}, wanted)
            torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize(
    ("path", "matcher", "sigma"),
    [
        (Linear(), "ConditionalFlowMatcher", 0.0),
        (Linear(0.1), "TargetConditionalFlowMatcher", 0.1),
        (Trigonometric(), "VariancePreservingConditionalFlowMatcher", 0.0),
        (Bridge(0.7), "SchrodingerBridgeConditionalFlowMatcher", 0.7),
    ],
)
def test_torchcfm(path, matcher, sigma, batch):
    x0, x1, z, t = batch
    theirs = getattr(cfm, matcher)(sigma)
    x = theirs.sample_xt(x0, x1, t, x0 if matcher.startswith("Target") else z)
    torch.testing.assert_close(mix(path.coefficients(t), x0, x1, z), x)
    expected = theirs.compute_conditional_flow(x0, x1, t, x)
    torch.testing.assert_close(mix(path.rates(t), x0, x1, z), expected, atol=1e-5, rtol=0)
