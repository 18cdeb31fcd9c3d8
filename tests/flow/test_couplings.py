from itertools import permutations

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fmrun.errors import UserError
from fmrun.flow import ExactTransport, Independent, Sinkhorn
from fmrun.flow.couplings import sample_plan
from fmrun.flow.transport import entropic_plan


def cost(x0, x1):
    return (x0.double() - x1.double()).square().sum().item()


@given(seed=st.integers(0, 1000))
def test_ot_keeps_every_example(seed):
    x0, x1 = torch.tensor([[0.0], [1], [2], [3]]), torch.tensor([[13.0], [10], [12], [11]])
    assert torch.equal(ExactTransport()(x0, x1, {}, torch.Generator().manual_seed(seed)), x1 - 10)


@given(seed=st.integers(0, 1000), n=st.integers(1, 6), offset=st.sampled_from([0, 1e4]))
def test_ot_matches_brute_force(seed, n, offset):
    x0, x1 = torch.randn(2, n, 3, generator=torch.Generator().manual_seed(seed)).double()
    x1 += offset
    best = min(cost(x0[list(order)], x1) for order in permutations(range(n)))
    assert cost(ExactTransport()(x0, x1, {}), x1) == pytest.approx(best, rel=1e-13)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(5, 2), (7, 2), (129, 2), (300, 3, 8, 8)])
def test_ot_is_an_optimal_permutation(shape, dtype):
    x0, x1 = torch.randn(shape).to(dtype), torch.rand(shape).to(dtype)
    matched = ExactTransport()(x0, x1, {})
    assert sorted(matched.flatten(1).tolist()) == sorted(x0.flatten(1).tolist())
    distances = torch.cdist(x0.flatten(1).double(), x1.flatten(1).double()).square().numpy()
    assert cost(matched, x1) == pytest.approx(len(x0) * ot.emd2([], [], distances), rel=1e-7)


def test_a_callers_autocast_and_strides_leave_ot_exact():
    x0, x1 = torch.randn(2, 200, 300)
    expected = ExactTransport()(x0.double(), x1.double(), {}).float()
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(ExactTransport()(x0.T.contiguous().T, x1, {}), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_large_batch_is_optimal(dtype):
    """x -> Ax with A positive definite is a convex function's gradient, and so the optimal map."""
    x0 = torch.randn(4096, 2).to(dtype)
    x1 = x0 * torch.tensor([2.0, 0.5], dtype=dtype)
    assert torch.equal(ExactTransport()(x0[torch.randperm(4096)], x1, {}), x0)


@pytest.mark.parametrize("coupling", [ExactTransport(), Sinkhorn()])
def test_degenerate_batches(coupling):
    x0 = torch.randn(300, 2)
    assert coupling(x0, torch.ones(300, 2), {}).isfinite().all()
    with pytest.raises(UserError, match="NaN"):
        coupling(x0, torch.full((300, 2), torch.nan), {})


def test_sinkhorn_does_not_underflow():
    plan = entropic_plan(torch.tensor([[1000.0, 1001], [1001, 1000]]), 1.0)
    assert plan.flatten().tolist() == pytest.approx([0.365529, 0.134471, 0.134471, 0.365529], abs=1e-6)


@pytest.mark.parametrize("epsilon", [2.0, 0.1])
def test_sinkhorn_agrees_with_pot(epsilon):
    distances = torch.cdist(torch.randn(30, 2), 3 + torch.randn(30, 2)).square().double()
    uniform = np.full(30, 1 / 30)
    expected = ot.sinkhorn(uniform, uniform, distances.numpy(), epsilon, "sinkhorn_log", 20_000)
    np.testing.assert_allclose(entropic_plan(distances, epsilon, 1e-8), expected, atol=1e-7)


def test_a_plan_is_sampled_by_its_weights():
    plan = torch.tensor([[0.45, 0.05], [0.05, 0.45]])
    on_diagonal = torch.stack([sample_plan(plan) == torch.arange(2) for _ in range(3000)])
    assert on_diagonal.float().mean() == pytest.approx(0.9, abs=0.015)


def conditions(kind, side):
    if kind == "class":
        return {"label": side}
    return {"text": torch.eye(2)[side][:, None], "mask": torch.ones(len(side), 1, dtype=torch.bool)}


@pytest.mark.parametrize("coupling", [Independent(), ExactTransport(), Sinkhorn()])
@pytest.mark.parametrize("kind", ["class", "text"])
def test_each_condition_keeps_all_of_the_noise(coupling, kind):
    side = torch.arange(256) % 2
    means = torch.zeros(2)
    for _ in range(8):
        x1 = 10.0 * side[:, None] - 5 + 0.1 * torch.randn(256, 1)
        matched = coupling(torch.randn(256, 1), x1, conditions(kind, side))
        means += matched.view(128, 2).mean(0) / 8
    assert means.abs().max() < 0.1
    blind = ExactTransport()(torch.randn(256, 1), x1, {}).view(128, 2).mean(0)
    assert blind.tolist() == pytest.approx([-0.8, 0.8], abs=0.2)


@pytest.mark.parametrize("kind", ["class", "text"])
def test_ot_still_acts_within_a_condition(kind):
    side, x1 = torch.arange(64) % 2, torch.randn(64, 1)
    matched = ExactTransport()(torch.randn(64, 1), x1, conditions(kind, side))
    assert torch.equal(matched[::2].argsort(0), x1[::2].argsort(0))
