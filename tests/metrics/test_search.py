import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fmrun.metrics.search import Search


@pytest.mark.parametrize(("n", "width"), [(3, 2), (500, 8), (3, 9), (64, 20), (9000, 12)])
@pytest.mark.parametrize("spread", [1, 1e-4], ids=["apart", "closer than float32's products can tell"])
def test_the_nearest_are_those_of_brute_force(n, width, spread):
    random = np.random.default_rng(0)
    examples, queries = (np.float32(5 + spread * random.normal(size=(count, width))) for count in (n, 150))
    examples[0], queries[0] = 1e20, examples[1]
    distances, indices = Search(examples)(queries, 3)
    truth = cdist(queries, examples)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :3], rtol=1e-9)
    np.testing.assert_allclose(np.take_along_axis(truth, indices, 1), distances, rtol=1e-9)
