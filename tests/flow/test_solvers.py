import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fmrun import flow as fm
from fmrun.errors import UserError
from fmrun.flow import Flow, FlowField, Mixture, Sampler
from fmrun.flow.fitting import Problem, fit_solver, mean_error, unroll
from fmrun.flow.noise import standard_normal
from tests.flow.paths import MIXTURE, PATHS, TARGETS, density, double

ORDERS = [
    (fm.euler(), 1),
    (fm.midpoint(), 2),
    (fm.heun(), 2),
    (fm.rk4(), 4),
    (fm.Multistep(2, correct=False), 2),
    (fm.Multistep(1), 2),
    (fm.Multistep(2), 3),
]


def solve(flow, x, nfe, solver, **options):
    field = FlowField(flow, {}, lambda step: torch.randn_like(x))
    return Sampler.spending(nfe, flow, solver, **options).solve(field, x)


def plain(function):
    return Flow(lambda x, t, cond: function(x, t[:, None]), fm.Linear())


@pytest.mark.parametrize(("solver", "order"), ORDERS)
def test_each_solver_shows_its_order(solver, order):
    flow, x = MIXTURE.flow(PATHS["linear"]), torch.randn(16, 2, dtype=torch.float64)
    truth = solve(flow, x, 1600, fm.rk4())
    coarse, fine = ((solve(flow, x, steps * solver.evaluations, solver) - truth).norm() for steps in (40, 80))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.25)


def test_nfe_counts_evaluations():
    times = []

    def growth(x, t):
        times.append(t.item())
        return x

    one = double([[1.0]])
    assert solve(plain(growth), one, 4, fm.euler()).item() == 2.44140625
    assert times == [0, 0.25, 0.5, 0.75]
    assert solve(plain(growth), one, 4, fm.heun()).item() == 2.640625
    assert len(times) == 8
    with pytest.raises(UserError, match="can't spend nfe=5"):
        solve(plain(growth), one, 5, fm.heun())
    with pytest.raises(UserError, match="adaptive"):
        solve(plain(growth), one, 4, fm.DormandPrince())


def test_times_stay_distinct_in_bfloat16():
    times = set()
    flow = Flow(lambda x, t, cond: times.add(t.item()) or x, fm.Linear(), bfloat16=True)
    with torch.autocast("cpu", torch.bfloat16):
        solve(flow, torch.ones(1, 1), 1000, fm.euler())
    assert len(times) == 1000


def test_grids():
    assert (1 - fm.shifted_grid(4, 3)).tolist() == pytest.approx([1, 0.9, 0.75, 0.5, 0])
    a, b, _ = PATHS["vp"].coefficients(fm.logsnr_grid(PATHS["vp"], 10)[1:-1])
    assert (b / a).log().diff().tolist() == pytest.approx([1.0] * 8, abs=1e-3)


@pytest.mark.parametrize(("nfe", "solver"), [(400, fm.rk4()), (400, fm.Multistep()), (None, fm.DormandPrince(1e-8))])
def test_inversion(nfe, solver):
    flow = plain(lambda x, t: x + t)
    sampler = Sampler.spending(nfe, flow, solver)
    end = sampler.solve(FlowField(flow, {}), double([[1.0]]))
    assert end.item() == pytest.approx(3.436564, abs=1e-6)
    assert sampler.reversed().solve(FlowField(flow, {}), end).item() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", PATHS)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("options", [{}, {"straighten": True, "grid": "logsnr"}])
def test_the_ode_reaches_the_right_law(name, target, options):
    normal = Mixture(double([1.0]), double([[2.0]]), double([0.5]))
    x0 = double([[-1.0], [0.0], [1.0]])
    x1 = solve(normal.flow(PATHS[name], target), x0, 48, fm.Multistep(), **options)
    torch.testing.assert_close(x1, 2 + 0.5 * x0, atol=0.015, rtol=0)


@pytest.mark.parametrize("name", ["linear", "vp", "bridge"])
@pytest.mark.parametrize(("noise", "schedule"), [(0, "fading"), (0.5, "constant"), (1, "fading"), (3, "fading")])
def test_the_sde_reaches_the_right_law(name, noise, schedule):
    normal = Mixture(double([1.0]), double([[2.0]]), double([0.5]))
    x1 = solve(normal.flow(PATHS[name]), torch.randn(8000, 1), 200, fm.EulerMaruyama(noise, schedule))
    assert (x1.mean(), x1.std()) == pytest.approx((2, 0.5), abs=0.02)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_likelihood_of_a_doubling(mode):
    with mode():
        value = fm.log_likelihood(lambda x, t: x * math.log(2), torch.zeros(1, 1), fm.DormandPrince(1e-6))
    assert value.item() == pytest.approx(-1.612086, abs=1e-5)


@pytest.mark.parametrize("name", ["linear", "trig", "vp", "bridge"])
def test_likelihood_matches_the_closed_form(name):
    x, field = MIXTURE.sample(4), FlowField(MIXTURE.flow(PATHS[name]), {})
    truth = density(PATHS["linear"], x, double(1.0)).log()
    torch.testing.assert_close(fm.log_likelihood(field, x, fm.DormandPrince(1e-6)), truth, atol=0.01, rtol=0)
    # In two dimensions, these two probes average to the exact trace.
    probes = double([[1.0, 1.0]] * 4 + [[1.0, -1.0]] * 4)
    estimates = fm.log_likelihood(field, x.repeat(2, 1), fm.DormandPrince(1e-6), probe=probes)
    torch.testing.assert_close(estimates.view(2, 4).mean(0), truth, atol=0.01, rtol=0)


@given(seed=st.integers(0, 2**62), start=st.integers(0, 30), count=st.integers(1, 9))
def test_noise_depends_on_the_seed_and_the_index_alone(seed, start, count):
    everything = standard_normal(seed, range(40), (3, 2))
    assert torch.equal(standard_normal(seed, range(start, start + count), (3, 2)), everything[start:][:count])
    assert not torch.equal(standard_normal(seed + 1, range(40), (3, 2)), everything)


@pytest.mark.parametrize("solver", [fm.midpoint(), fm.Multistep(3)])
def test_unrolling_keeps_a_solver(solver):
    flow, x = MIXTURE.flow(PATHS["trig"]), torch.randn(5, 2, dtype=torch.float64)
    sampler = Sampler.spending(6, flow, solver, shift=2, straighten=True)
    unrolled = Sampler(unroll(sampler, flow, 6), fm.shifted_grid(6), True)
    torch.testing.assert_close(unrolled.solve(FlowField(flow, {}), x), sampler.solve(FlowField(flow, {}), x))


def test_fitting_lowers_the_error_on_fresh_noise():
    flow = MIXTURE.flow(PATHS["linear"])
    starts = torch.randn(3, 128, 2)
    problems = [Problem(FlowField(flow, {}), x, solve(flow, x, 64, fm.rk4())) for x in starts]
    start = Sampler.spending(3, flow, fm.Multistep())
    *_, fitted = fit_solver(start, 3, problems[:2], 80)
    assert mean_error(fitted, problems[2:]) < 0.6 * mean_error(start, problems[2:])
