import math

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.stats import vonmises_fisher

from fmrun.flow import DormandPrince, ExactTransport, FlowField, Linear, Sampler, euler, log_likelihood, midpoint, rk4
from fmrun.flow.geodesic import GeodesicFlow, Projected
from fmrun.flow.grids import shifted_grid
from fmrun.flow.smoothing import DEVIATIONS, kernel_weights, log_kernel_sums
from fmrun.flow.spheres import Spheres
from fmrun.modalities.torus import Torus

SPHERE, CIRCLES = Spheres(3), Spheres(2)


def points(space, n, size):
    return space.project(torch.randn(n, size, dtype=torch.float64))


def flow_of(net, space):
    return GeodesicFlow(net, Linear(), space=space)


def solve(flow, solver, steps, x):
    return Sampler(Projected(solver, flow.space), shifted_grid(steps)).trajectory(FlowField(flow, {}), x)


def swirl(x, t, cond):
    return (x.roll(1, 1) * (1 + t[:, None])).sin()


@pytest.fixture
def theirs():
    package = pytest.importorskip("flow_matching")
    for name in ("path", "solver", "utils.manifolds"):
        pytest.importorskip(f"flow_matching.{name}")
    return package


def test_the_spheres_path_loss_and_steps_are_those_of_flow_matching(theirs):
    x0, x1, t = points(SPHERE, 64, 3), points(SPHERE, 64, 3), torch.rand(64, dtype=torch.float64)
    sphere, flow = theirs.utils.manifolds.Sphere(), flow_of(swirl, SPHERE)
    sample = theirs.path.GeodesicProbPath(theirs.path.scheduler.CondOTScheduler(), sphere).sample(x0, x1, t)
    torch.testing.assert_close(flow.path(x0, x1, t), (sample.x_t, sample.dx_t))
    loss = (sphere.proju(sample.x_t, swirl(sample.x_t, t, {})) - sample.dx_t).square().mean()
    torch.testing.assert_close(flow.loss(3 * x0, x1, t, {}), loss)
    solver = theirs.solver.RiemannianODESolver(sphere, lambda x, t: swirl(x, t.expand(len(x)), {}))
    torch.testing.assert_close(solve(flow, euler(), 8, x0)[-1], solver.sample(x0, 1 / 8), atol=1e-6, rtol=0)


def test_the_toruss_path_and_loss_are_those_of_flow_matching(theirs):
    (a0, a1), t = 2 * math.pi * torch.rand(2, 64, 3, dtype=torch.float64), torch.rand(64, dtype=torch.float64)
    path = theirs.path.GeodesicProbPath(theirs.path.scheduler.CondOTScheduler(), theirs.utils.manifolds.FlatTorus())
    sample, flow = path.sample(a0, a1, t), flow_of(lambda x, t, cond: 0 * x, CIRCLES)
    x_t, velocity = flow.path(Torus.vectors(a0), Torus.vectors(a1), t)
    torch.testing.assert_close(x_t, Torus.vectors(sample.x_t))
    torch.testing.assert_close(velocity, Torus.vectors(sample.x_t + math.pi / 2) * sample.dx_t.repeat_interleave(2, 1))
    # The mean is over a cosine and a sine for each angle.
    torch.testing.assert_close(2 * flow.loss(Torus.vectors(a0), Torus.vectors(a1), t, {}), sample.dx_t.square().mean())


@pytest.mark.parametrize("space", [SPHERE, CIRCLES])
@pytest.mark.parametrize(("sign", "speed"), [(-1, math.pi), (1, 0)])
def test_antipodes_and_equal_points_have_a_geodesic(space, sign, speed):
    x1 = torch.cat([points(space, 50, space.width).float(), torch.eye(space.width)])
    for t in (0.0, 0.5, 1.0):
        x_t, velocity = flow_of(swirl, space).path(sign * x1, x1, torch.tensor(t))
        assert x_t.norm(dim=1) == pytest.approx(1, abs=1e-5)
        assert velocity.norm(dim=1) == pytest.approx(speed, abs=1e-5)
        assert (x_t * x1).sum(1) == pytest.approx(math.cos((1 - t) * speed), abs=1e-5)


@pytest.mark.parametrize(("solver", "order"), [(euler(), 1), (midpoint(), 2), (rk4(), 4)])
def test_solvers_stay_on_the_manifold_and_keep_their_order(solver, order):
    flow, x0 = flow_of(swirl, SPHERE), torch.randn(20, 3, dtype=torch.float64)
    exact, coarse, fine = solve(flow, rk4(), 100, x0), solve(flow, solver, 8, x0), solve(flow, solver, 16, x0)
    assert coarse.norm(dim=2) == pytest.approx(1)
    assert math.log2((coarse[-1] - exact[-1]).norm() / (fine[-1] - exact[-1]).norm()) == pytest.approx(order, abs=0.25)


@pytest.mark.parametrize(("space", "size", "nll"), [(SPHERE, 3, 4 * math.pi), (CIRCLES, 4, 4 * math.pi**2)])
def test_a_zero_field_is_uniform(space, size, nll):
    flow = flow_of(lambda x, t, cond: 0 * x, space)
    found = log_likelihood(FlowField(flow, {}), points(space, 5, size), euler(), source=flow.log_source)
    assert found == pytest.approx(-math.log(nll))


@pytest.mark.parametrize("space", [SPHERE, CIRCLES])
def test_a_pull_to_the_pole_gives_the_poisson_kernel(space):
    """Its flow is a Möbius map, which takes the uniform density to a known one."""
    pole, x = torch.eye(space.width, dtype=torch.float64)[0], points(space, 30, space.width)
    flow, radius = flow_of(lambda x, t, cond: 1.5 * pole + 0 * x, space), math.tanh(1.5 / 2)
    found = log_likelihood(FlowField(flow, {}), x, DormandPrince(1e-7), source=flow.log_source)
    kernel = (1 - radius**2) / (x - radius * pole).square().sum(1)
    torch.testing.assert_close(found, (space.width - 1) * kernel.log() - space.log_volume, atol=1e-4, rtol=0)


def test_transport_minimises_the_geodesic_cost():
    a0, a1 = 2 * math.pi * torch.rand(2, 120, 2, dtype=torch.float64)
    cost = ((a0[:, None] - a1 + math.pi) % (2 * math.pi) - math.pi).square().sum(2).numpy()
    x0, x1 = Torus.vectors(a0) * torch.rand(120, 2).repeat_interleave(2, 1), Torus.vectors(a1)
    rows = ExactTransport(costs=CIRCLES.centred_costs).rows(x0, x1, {})
    assert cost[rows, np.arange(120)].sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum())


def test_smoothing_follows_the_distance_to_other_points():
    x = points(SPHERE, 200, 3)
    expected = [np.logaddexp.reduce(vonmises_fisher(x[0], s**-2).logpdf(x[1:].numpy())) for s in DEVIATIONS]
    assert log_kernel_sums(SPHERE, x, torch.tensor([0]))[0] == pytest.approx(expected, rel=1e-4)
    assert sum(kernel_weights(SPHERE, x)[-2:]) > 0.9
    assert kernel_weights(SPHERE, x.repeat(2, 1))[0] == 1
    assert kernel_weights(SPHERE, x.repeat(2, 1), least=0.008)[:3] == [0, 0, 1]
