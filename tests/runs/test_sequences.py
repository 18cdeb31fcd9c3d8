"""Sequences through the commands."""

import re

import numpy as np
import pytest
import torch
from PIL import Image

import fmrun as library
from fmrun.cli.main import run
from fmrun.errors import UserError
from tests.commands import assert_same_state, read_json, stored

SMALL = ["architecture.width=32", "architecture.depth=1", "batch_size=32"]
# Two or four of one letter, whose case is the class. Given its class, each has a chance of a quarter.
WORDS = [f"{letter * count}\t{'upper' if letter.isupper() else 'lower'}" for letter in "abAB" for count in (2, 4)]
VALID = r"(.)\1(\1\1)?"


def lines(out):
    return (out / "samples.txt").read_text().splitlines()


def share(texts, pattern):
    return np.mean([bool(re.fullmatch(pattern, text)) for text in texts])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    (file := tmp_path_factory.mktemp("words") / "words.txt").write_text("\n".join(WORDS * 20))
    return ["dataset=sequences", f"dataset.path={file}", "dataset.holdout=0"]


@pytest.fixture(scope="module")
def words(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("sequences") / "run"
    assert run(["train", *data, *SMALL, "condition=class", "steps=250", "lr=0.02", f"out={out}"]) == 0
    return out


def test_samples_have_the_lengths_and_the_class_of_the_data(fmrun, words):
    out = fmrun("sample", f"ckpt={words}", "n=200", "label=upper", "guidance=1.5", "trajectory=true")
    assert share(lines(out), r"([AB])\1(\1\1)?") > 0.9 and 0.3 < share(lines(out), "..") < 0.7
    assert Image.open(out / "trajectory.gif").n_frames >= 5
    assert library.load(words).sample(7, label="upper", guidance=1.5) == lines(out)[:7]


def test_gaps_are_filled(fmrun, refused, words, tmp_path):
    (tmp_path / "cases.txt").write_text("_b__\nA...\n____\n")
    drawn = lines(fmrun("sample", f"ckpt={words}", "given=cases.txt", "n=150"))
    assert share(drawn[0::3], ".b..") == share(drawn[1::3], "A.+") == share(drawn[2::3], "....") == 1
    assert share(drawn, VALID) > 0.85
    model = library.load(words)
    assert share(model.sample(40, given=["__\tlower"]), "aa|bb") > 0.9
    for case, reason in ("a?", "'_'"), ("a____", "2 to 4"), ("aa", "nothing to draw"):
        with pytest.raises(UserError, match=reason):
            model.sample(given=[case])


def test_the_bound_is_near_the_truth(fmrun, refused, words, tmp_path):
    (tmp_path / "rows.txt").write_text("\n".join([*WORDS, "abab\tlower"]))
    found = np.loadtxt(fmrun("likelihood", f"ckpt={words}", "data=rows.txt") / "likelihood.csv", skiprows=1)
    assert found[:-1].mean() == pytest.approx(np.log(1 / 4), abs=0.15) and found[-1] < -6
    (tmp_path / "rows.txt").write_text("aa\tlower\nax\tlower")
    assert "Sequence 2" in refused("likelihood", f"ckpt={words}", "data=rows.txt")


def test_eval_prefers_enough_steps(fmrun, words):
    one, four = read_json(fmrun("eval", f"ckpt={words}", "nfe=[1,4]", "n=80") / "eval.json")["rows"]
    assert four["ngram_error"] < one["ngram_error"] / 2 and four["class_accuracy"] > 0.9


def test_a_uniform_source_learns_and_is_inherited(fmrun, data):
    out = fmrun("train", *data, *SMALL, "objective.source=uniform", "steps=150", "lr=0.02")
    assert share(library.load(out).sample(200), VALID) > 0.7
    assert stored(fmrun("train", f"init={out}", "steps=1"))["spec"]["objective"]["source"] == "uniform"


@pytest.mark.parametrize("source", ["masked", "uniform"])
def test_steps_replay_as_a_graph(fmrun, data, stand_in, monkeypatch, source):
    words = [*data, *SMALL, f"objective.source={source}", "steps=4"]
    replayed = fmrun("train", *words)
    monkeypatch.setattr("fmrun.objectives.discrete.Discrete.replayable", False)
    assert_same_state(replayed, fmrun("train", *words))
    assert library.load(replayed, torch.device("cuda")).sample(2, 2, given=["a_"])[0][0] == "a"


@pytest.mark.parametrize(
    "word", ["coupling=ot", "interpolant=vp", "source=moons", "objective=flow_matching", "condition=mask", "flip=true"]
)
def test_settings_for_numbers_are_refused_before_the_data_is_read(refused, word):
    assert word in refused("train", "dataset=sequences", "dataset.path=absent.txt", word)


def test_what_needs_a_velocity_is_refused(refused, words):
    assert "needs dataset=sequences" in refused("train", "dataset=array", "dataset.path=no.npy", "objective=discrete")
    for line in ("reflow", "sample solver=heun", "sample interpolate=[1,2]", f"sample start={words}"):
        assert "jumps" in refused(*line.split(), f"ckpt={words}")
