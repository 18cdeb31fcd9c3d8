"""Copies and obedience under captions, with simulated models whose faults are known."""

import numpy as np
import pytest
import torch

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.metrics.names import metric
from fmrun.metrics.obedience import Asked, PromptMatch
from tests.scoring import extractor_for, scorer_for

WORDS = [["red", "blue", "green", "grey", "pink", "teal"], ["cat", "dog", "fox", "owl", "elk", "bee"]]
WORDS += [["sits", "runs", "naps", "eats", "digs", "hops"], ["indoors", "at night"]]


def captioned(freedom):
    """Examples that are their captions' meanings plus noise, and the perfect model of them."""
    random = np.random.default_rng(0)
    meanings = {word: random.normal(size=20) for group in WORDS for word in group}
    choices = random.permutation(np.stack(np.meshgrid(*WORDS), -1).reshape(-1, 4))[:300]
    means = np.array([sum(meanings[word] for word in words) for words in choices])

    def draw():
        return means + freedom * random.normal(size=means.shape)

    captions = [" ".join(words) for words in choices]
    return Dataset(draw(), np.arange(240), np.arange(240, 300), Standardize(0, 1), "", captions=captions), draw


def score(data, samples):
    scorer = scorer_for(data, extractor_for("raw", data), len(samples), 0, Asked(PromptMatch(), data.captions))
    return scorer.score(scorer.embed(torch.from_numpy(samples))), scorer.floor


@pytest.mark.parametrize("freedom", [0.02, 0.3, 1.5])
def test_a_perfect_text_model_obeys_and_is_not_taken_for_a_copier(freedom):
    data, draw = captioned(freedom)
    found, floor = score(data, draw())
    assert not found.copying
    assert found.values["memorisation"] == pytest.approx(0.5, abs=0.1)
    assert (
        found.values["prompt_match"] == pytest.approx(floor["prompt_match"], abs=0.04) and floor["prompt_match"] > 0.9
    )


def test_a_text_model_that_copies_and_ignores_its_prompts_is_caught_at_both():
    data, _ = captioned(0.3)
    found, _ = score(data, data.x[np.random.default_rng(1).integers(240, size=300)])
    assert found.copying
    assert found.values["prompt_match"] == pytest.approx(0.5, abs=0.06)
    assert any("less than real examples" in line for line in found.findings)


def test_a_metric_of_the_users_own_has_a_title():
    assert [metric(name).title for name in ("radius_match", "fit")] == ["Radius match", "Fit"]
    assert metric("fd_dinov2_small").title == "FD (DINOv2 small)"
