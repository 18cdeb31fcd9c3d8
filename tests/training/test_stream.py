from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from threading import Barrier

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


def on_ranks(size, work):
    """work(world) in a thread for each rank."""
    barrier, values = Barrier(size, timeout=30), [None] * size

    class Threads(World):
        def gather(self, value):
            barrier.wait()
            values[self.rank] = value
            barrier.wait()
            return list(values)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(work, [Threads(CPU, rank, size) for rank in range(size)]))


def take(steps, n=16, first=0, world=None, ahead=False, **changes):
    options = {
        "source": None,
        "conditions": Values(),
        "coupling": Independent(),
        "batch_size": 8,
    } | changes
    stream = Stream(numbered(n), times=Uniform(), seed=0, world=world or World(CPU), **options)
    return list(islice(stream.batches(first, ahead), steps))


@given(first=st.integers(0, 9), group=st.sampled_from([4, 8, 32]), ahead=st.booleans())
def test_batches_depend_on_the_step_alone(first, group, ahead):
    whole = take(12, coupling=ExactTransport(group))
    torch.testing.assert_close(take(3, first=first, ahead=ahead, coupling=ExactTransport(group)), whole[first:][:3])


@given(n=st.integers(1, 40))
def test_each_epoch_has_every_example_once(n):
    seen = torch.cat([batch.x1 for batch in take(n, n)]).view(8, n)
    assert torch.equal(seen.sort(1).values, torch.arange(n).float().expand(8, n))


class Reversed(ExactTransport):
    def __call__(self, x0, x1, cond, generator):
        return super().__call__(x0, x1, cond, generator).flip(0)


@pytest.mark.parametrize("coupling", [Independent(), ExactTransport(16), ExactTransport(4), Sinkhorn(0.5), Reversed()])
@pytest.mark.parametrize("source", [None, numbered(16, 100)])
def test_ranks_split_the_global_batch(coupling, source):
    options = {"coupling": coupling, "source": source, "noisy": True, "first": 1}
    wholes, shares = take(5, **options), on_ranks(4, lambda world: take(5, world=world, ahead=True, **options))
    for rank, share in enumerate(shares):
        torch.testing.assert_close(share, [whole.part(slice(rank, None, 4)) for whole in wholes])


def test_transport_is_solved_once_for_all_ranks(monkeypatch):
    solved, transport = [], Stream.transport
    monkeypatch.setattr(Stream, "transport", lambda *given: solved.append(given[-1]) or transport(*given))
    on_ranks(4, lambda world: take(8, world=world, coupling=ExactTransport()))
    assert sorted(solved) == list(range(8))


def test_a_subclass_keeps_its_own_call():
    plain, turned = (take(1, coupling=coupling)[0] for coupling in (ExactTransport(), Reversed()))
    assert torch.equal(turned.x0, plain.x0.flip(0))


@pytest.mark.parametrize("paired", [False, True])
def test_independent_pairs_vary_and_stored_pairs_do_not(paired):
    batches = take(400, n=4, source=numbered(4, 10), has_teacher_pairs=paired)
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
