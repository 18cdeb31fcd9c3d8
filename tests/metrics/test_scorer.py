import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.errors import UserError
from fmrun.metrics.distances import frechet_distance
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.scorer import default_count
from tests.scoring import extractor_for, scorer_for


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FMRUN_CACHE", str(tmp_path))


def gaussian(train, test, d=2):
    x = np.random.default_rng(0).normal(size=(train + test, d)).astype(np.float32)
    return Dataset(x, np.arange(train), train + np.arange(test), Standardize(0, 1), f"gaussian {train} {test} {d}")


def network(seen=None, **protocol):
    """Stands in for a network, and notes the size of each batch."""

    def embed(x):
        if seen is not None:
            seen.append(len(x))
        return x

    protocol = {"name": "toy", "weights_sha256": "a", "resize": "bilinear"} | protocol
    return Extractor(protocol, embed, torch.device("cpu"), batch_size=16, width=2)


def score(scorer, x):
    return scorer.score(scorer.embed(x)).values


def test_fresh_data_scores_the_floor_and_a_shift_scores_its_length():
    data = gaussian(1000, 600)
    scorer = scorer_for(data, extractor_for("raw", data), n=400, seed=0)
    draws = [score(scorer, torch.randn(400, 2)) for _ in range(4)]
    fresh = {metric: np.mean([draw[metric] for draw in draws]) for metric in draws[0]}
    shifted = score(scorer, torch.randn(400, 2) + torch.tensor([3, 4]))
    assert fresh.keys() == {"c2st", "classifier_auc", "w2", "sliced_w2", "mmd", "memorisation", "copies"}
    assert fresh == pytest.approx(scorer.floor, abs=0.07)
    assert shifted[scorer.primary] == pytest.approx(5, abs=0.2)
    assert scorer.protocol["reference"] == {"split": "test", "n": 400}


def test_few_samples_need_few_real_examples_once_and_in_batches():
    seen = []
    for seed in (0, 1):
        scorer_for(gaussian(5000, 1000), network(seen), n=50, seed=seed)
    assert (sum(seen), max(seen)) == (100, 16)


def test_the_standard_count_is_scored_against_the_whole_training_set(monkeypatch):
    monkeypatch.setattr("fmrun.metrics.scorer.STANDARD_COUNT", 50)
    data, samples = gaussian(60, 10), torch.randn(50, 2)
    found = score(scorer_for(data, network(), n=50, seed=0), samples)["fd_toy"]
    assert found == pytest.approx(frechet_distance(samples, torch.from_numpy(data.x[:60])))


@pytest.mark.parametrize(
    ("train", "test", "floor"),
    [(500, 0, (100, 100)), (500, 9, (100, 100)), (100, 70, (70, 100)), (8, 0, (4, 4))],
)
def test_the_floor_states_its_counts(train, test, floor):
    scorer = scorer_for(gaussian(train, test), network(), n=100, seed=0)
    assert tuple(scorer.protocol["floor"].values()) == floor
    assert scorer.floor["fd_toy"] > 0  # no example is on both sides
    assert ("memorisation" in score(scorer, torch.randn(100, 2))) == bool(test)


def test_raw_scores_without_held_out_data_say_so():
    data = gaussian(50, 0)
    assert scorer_for(data, extractor_for("raw", data), n=50, seed=0).protocol["reference"]["split"] == "train"


@pytest.mark.parametrize("change", ["weights_sha256", "resize", "data", "n"])
def test_another_measurement_shares_neither_features_nor_id(change):
    data, seen = gaussian(100, 100), []
    first = scorer_for(data, network(), n=20, seed=0)
    second = scorer_for(
        replace(data, fingerprint="other") if change == "data" else data,
        network(seen, **({} if change in ("data", "n") else {change: "other"})),
        n=21 if change == "n" else 20,
        seed=0,
    )
    assert sum(seen) == 2 * second.n
    assert first.protocol["id"] != second.protocol["id"]


def test_the_protocol_gives_the_number_again_and_its_id_ignores_the_seed():
    data, samples = gaussian(100, 100), torch.randn(30, 2)
    scorer = scorer_for(data, extractor_for("raw", data), n=30, seed=7)
    stored = json.loads(json.dumps(scorer.protocol))
    extractor = extractor_for(stored["features"]["name"], data)
    assert score(scorer_for(data, extractor, stored["n"], stored["seed"]), samples) == score(scorer, samples)
    assert scorer_for(data, extractor, 30, seed=8).protocol["id"] == stored["id"]


@pytest.mark.parametrize(
    ("name", "metrics"),
    [("inception", {"fid", "kid"}), ("inception_custom", {"fd_inception_custom", "kd_inception_custom"})],
)
def test_only_the_reference_protocol_is_called_fid(name, metrics):
    scorer = scorer_for(gaussian(50, 50), network(name=name), n=10, seed=0)
    assert scorer.floor.keys() == metrics | {"precision", "recall", "memorisation", "copies"}


def test_what_cannot_be_scored_is_refused():
    with pytest.raises(UserError, match="n=2"):
        scorer_for(gaussian(50, 50), network(), n=2, seed=0)
    scorer = scorer_for(gaussian(50, 50), network(), n=10, seed=0)
    with pytest.raises(UserError, match="NaN"):
        score(scorer, torch.full((10, 2), torch.nan))
    with pytest.raises(UserError, match=r"\(9, 2\)"):
        score(scorer, torch.randn(9, 2))


def test_default_counts():
    data = gaussian(60_000, 0)
    raw = extractor_for("raw", data)
    assert [default_count(data, network(), device) for device in ("cuda", "cpu")] == [50_000, 1000]
    assert [default_count(each, raw, "cuda") for each in (data, gaussian(300, 0))] == [2000, 300]
