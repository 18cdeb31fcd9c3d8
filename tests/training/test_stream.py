from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fmrun.conditions import Values
from fmrun.flow import ExactTransport, Independent, Sinkhorn, Uniform
from fmrun.training.stream import Examples, Stream
from fmrun.world import World

CPU = torch.device("cpu")


def numbered(n, offset=0):
    return Examples(offset + np.arange(n, dtype=np.float32)[:, None], np.arange(n), lambda x, uniform: x)


def take(steps, n=16, first=0, rank=0, size=1, ahead=False, **changes):
    options = {
        "source": None,
        "conditions": Values(),
        "coupling": Independent(),
        "batch_size": 8,
    } | changes
    stream = Stream(numbered(n), times=Uniform(), seed=0, world=World(CPU, rank, size), **options)
    return list(islice(stream.batches(first, ahead), steps))


@given(first=st.integers(0, 9), group=st.sampled_from([4, 8, 32]), ahead=st.booleans())
def test_batches_depend_on_the_step_alone(first, group, ahead):
    whole = take(12, coupling=ExactTransport(group))
    torch.testing.assert_close(take(3, first=first, ahead=ahead, coupling=ExactTransport(group)), whole[first:][:3])


@given(n=st.integers(1, 40))
def test_each_epoch_has_every_example_once(n):
    seen = torch.cat([batch.x1 for batch in take(n, n)]).view(8, n)
    assert torch.equal(seen.sort(1).values, torch.arange(n).float().expand(8, n))


@pytest.mark.parametrize("coupling", [Independent(), ExactTransport(16)])
def test_ranks_split_the_global_batch(coupling):
    whole = take(2, coupling=coupling, noisy=True)[1]
    halves = [take(2, rank=rank, size=2, coupling=coupling, noisy=True)[1] for rank in (0, 1)]
    for rank, half in enumerate(halves):
        torch.testing.assert_close(half, whole.part(slice(rank, None, 2)))
    for name in ("x0", "x1", "t", "z"):
        assert not torch.isin(getattr(halves[0], name), getattr(halves[1], name)).any()


@pytest.mark.parametrize("paired", [False, True])
def test_independent_pairs_vary_and_stored_pairs_do_not(paired):
    batches = take(400, n=4, source=numbered(4, 10), paired=paired)
    pairs = Counter(
        pair for batch in batches for pair in zip(batch.x0[:, 0].tolist(), batch.x1[:, 0].tolist(), strict=True)
    )
    if paired:
        assert set(pairs) == {(10 + i, i) for i in range(4)}
    else:
        assert list(pairs.values()) == pytest.approx([200] * 16, abs=45)


@pytest.mark.parametrize("coupling", [Independent(), ExactTransport(), Sinkhorn(0.5)])
def test_conditions_follow_the_data(coupling):
    def lookup(keys):
        return {"label": torch.tensor(keys % 2), "double": torch.tensor(2.0 * keys)}

    batches = take(40, coupling=coupling, conditions=Values(np.asarray, lookup), condition_dropout=0.25)
    for batch in batches:
        assert torch.equal(batch.cond["label"], batch.x1[:, 0].long() % 2)
        assert torch.equal(batch.cond["double"].float(), 2 * batch.x1[:, 0])
    assert torch.cat([batch.cond["keep"] for batch in batches]).float().mean() == pytest.approx(0.75, abs=0.07)
