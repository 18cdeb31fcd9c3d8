"""Scores of sequences, on sets whose faults are known."""

import numpy as np
import pytest
import torch

from fmrun.data.alphabet import as_codes
from fmrun.data.sequences import read_sequences
from fmrun.metrics.sequences import ExactCopies, length_error, ngram_counts, ngram_error


def counts(texts, length=None):
    return ngram_counts(torch.from_numpy(as_codes(texts, length)))


def test_runs_are_counted_whatever_the_padding():
    found = counts(["abc", "a"])
    assert found[:, 0].tolist() == [3, 1] and found[:, 1:].sum(1).tolist() == [5 + 4 + 3 + 2 + 1, 3 + 2 + 1]
    assert torch.equal(found, counts(["abc", "a"], 9))


def test_errors_see_order_and_length():
    real = counts(["abab", "ababab"])
    assert ngram_error(real, real) == 0 < ngram_error(counts(["abab"]), real) < ngram_error(counts(["bbaa"]), real)
    assert length_error(counts(["abab"]), real) == 0.5


@pytest.mark.parametrize("copied", [False, True])
def test_copies_are_told_from_chance(tmp_path, copied):
    random = np.random.default_rng(0)
    (tmp_path / "x.txt").write_text("\n".join(map(str, random.integers(1000, 10_000, 4000))))
    data = read_sequences(str(tmp_path / "x.txt"), 0.1, None)
    x = as_codes(list(map(str, random.integers(1000, 10_000, 2000))))
    if copied:
        x[:800] = data.x[data.shuffled()[:800]]
    found = ExactCopies(data, ngram_counts)(torch.from_numpy(x))
    assert found.beyond_chance == copied and found.share > 0.25
