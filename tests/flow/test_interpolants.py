import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fmrun.errors import UserError
from fmrun.flow import Custom, LogitNormal, UShaped
from fmrun.flow.interpolants import Tabulated
from tests.flow.paths import MIXTURE, PATHS, density, double


def variance_preserving(b):
    return math.sqrt(1 - b**2), b, 0


# (a, b, g) as the manual and the papers give them.
FORMULAS = {
    "linear": lambda t: (1 - t, t, 0),
    "sigma_min": lambda t: (1 - 0.99 * t, t, 0),
    "trig": lambda t: (math.cos(math.pi * t / 2), math.sin(math.pi * t / 2), 0),
    "vp": lambda t: variance_preserving(math.exp(-(0.1 * (1 - t) + 9.95 * (1 - t) ** 2) / 2)),
    "cosine": lambda t: variance_preserving(
        math.cos((1.008 - t) / 1.008 * math.pi / 2) / math.cos(0.008 / 1.008 * math.pi / 2)
    ),
    "bridge": lambda t: (1 - t, t, 0.5 * math.sqrt(t * (1 - t))),
    "custom": lambda t: (1 - t**2, t, 0.3 * math.sin(math.pi * t)),
}


@pytest.mark.parametrize("name", PATHS)
@given(t=st.floats(0.01, 0.99))
def test_paths_follow_their_formulas(name, t):
    torch.testing.assert_close(torch.stack(PATHS[name].coefficients(double(t))), double(FORMULAS[name](t)))


@pytest.mark.parametrize("path", [*PATHS.values(), Tabulated([0.9, 0.5, 0.01])])
@pytest.mark.parametrize("t", [0.01, 0.2, 0.5, 0.7, 0.99])
def test_rates_are_the_derivatives(path, t):
    with torch.inference_mode():
        before, after = (torch.stack(path.coefficients(double(t + h))) for h in (-1e-6, 1e-6))
        torch.testing.assert_close(torch.stack(path.rates(double(t))), (after - before) / 2e-6)


@pytest.mark.parametrize("name", PATHS)
@pytest.mark.parametrize("time", [0.1, 0.5, 0.9])
def test_the_exact_field_obeys_the_continuity_equation(name, time):
    path, h = PATHS[name], 1e-6
    x = torch.randn(50, 2, dtype=torch.float64, requires_grad=True)
    change = (density(path, x, double(time + h)) - density(path, x, double(time - h))) / (2 * h)
    flux = density(path, x, double(time))[:, None] * MIXTURE.flow(path).predict(x, double(time), {})
    divergence = sum(torch.autograd.grad(flux[:, i].sum(), x, retain_graph=True)[0][:, i] for i in range(2))
    assert change.abs().max() > 1e-3
    torch.testing.assert_close(change, -divergence, atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        (("1 - t", "0 * t"), r"b\(1\) = 0"),
        (("t", "t"), r"a\(0\) = 0"),
        (("1 - t", "t", "t"), r"g\(1\) = 1"),
        (("1 - t", "t", "log(t - 2)"), "not finite"),
        (("1 - s", "t"), "Can't read"),
        (("__import__('os').getcwd()", "t"), "Can't read"),
        (("9^9^9^9", "t"), "not finite"),
    ],
)
def test_a_broken_custom_path_is_refused(formulas, message):
    with pytest.raises(UserError, match=message):
        Custom(*formulas)


def test_formulas_and_functions_give_the_same_path():
    t = torch.rand(9, dtype=torch.float64)
    for path in (
        Custom("cos(pi*t/2)", "sin(pi * t / 2)"),
        Custom(lambda t: torch.cos(math.pi * t / 2), lambda t: torch.sin(math.pi * t / 2)),
    ):
        torch.testing.assert_close(path.coefficients(t), PATHS["trig"].coefficients(t))
        torch.testing.assert_close(path.rates(t), PATHS["trig"].rates(t))


def test_time_distributions():
    u = (torch.arange(100_000) + 0.5) / 100_000
    t = LogitNormal()(u)
    assert ((t >= 0.25) & (t <= 0.75)).float().mean() == pytest.approx(0.728, abs=1e-3)
    assert (UShaped(4, 0.5)(u) < 0.25).float().mean() == pytest.approx(0.5 - math.sinh(1) / math.sinh(2) / 2, abs=1e-3)
