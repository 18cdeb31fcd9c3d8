import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtr, ndtri

from fmrun.data.ranks import Ranks

COLUMNS = {
    "normal": (lambda random, n: random.normal(1e6, 3, n), 0),
    "heavy tails": (lambda random, n: random.standard_cauchy(n), 0),
    "spike": (lambda random, n: random.exponential(9, n) * (random.random(n) < 0.1), 0),
    "counts": (lambda random, n: random.poisson(3, n).astype(float), 1),
    "prices": (lambda random, n: random.lognormal(3, 1, n).round(2), 0.01),
    "gap": (lambda random, n: random.random(n) + 50 * random.integers(2, size=n), 0),
    "constant": (lambda random, n: np.full(n, 0.7), 0),
}


def fitted(values, step):
    return Ranks.restore(json.loads(json.dumps(Ranks.fit(values, step).state())))


@pytest.mark.parametrize("name", COLUMNS)
@given(seed=st.integers(0, 99), n=st.sampled_from([300, 3000]))
def test_values_become_normal_and_any_normal_a_possible_value(name, seed, n):
    random, (draw, step) = np.random.default_rng(seed), COLUMNS[name]
    ranks = fitted(values := draw(random, n), step)
    low, high = map(ndtr, ranks.interval(values))
    z = ndtri(low + (high - low) * random.uniform(1e-6, 1 - 1e-6, n))
    assert stats.kstest(z, "norm").statistic < 2 / n**0.5
    np.testing.assert_allclose(ranks.decode(z), values, rtol=1e-6, atol=1e-9)
    drawn = ranks.decode(3 * random.normal(size=999))
    assert values.min() - 1e-9 <= drawn.min() and drawn.max() <= values.max() + 1e-9
    assert not step or np.allclose(drawn / step, np.round(drawn / step))


def test_outliers_and_gaps_draw_no_samples_and_training_values_are_not_handed_out():
    random = np.random.default_rng(0)
    values = np.append(random.normal(50, 10, 3000), [999_999] * 3)
    drawn = fitted(values, 0).decode(random.normal(size=100_000))
    assert ((drawn > 100) & (drawn < 999_000)).mean() < 0.002
    assert np.quantile(drawn, [0.25, 0.75]) == pytest.approx([43.3, 56.7], abs=0.7)
    assert np.isin(drawn, values).mean() < 0.002


@pytest.mark.parametrize("step", [0, 0.01, 1])
def test_the_slope_turns_a_normals_density_into_the_columns(step):
    truth, random = stats.gamma(3, scale=20), np.random.default_rng(0)
    values, fresh = (np.round(x / step) * step if step else x for x in truth.rvs((2, 30_000), random))
    ranks, fresh = fitted(values, step), fresh[fresh > 0]
    found = stats.norm.logpdf(ranks.middle(fresh)) + ranks.log_slope(fresh)
    assert np.abs(found - truth.logpdf(fresh)).mean() < 0.06
