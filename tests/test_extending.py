"""Parts that are written outside the package, as the manual shows them."""

import csv
import re
import signal
import sys
from itertools import chain

import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from tests.commands import TINY, assert_same_state, at_step, read_json, samples, stored
from tests.manual import OWN_CODE, blocks, commands, reduced

OWN = ["--config-dir", "choices"]
MORE = """
import numpy as np, torch
from torch import nn
from fmrun.conditions import Condition, Values

class Normalised(nn.Module):
    def __init__(self, shape, outputs, classes, text_width):
        super().__init__()
        self.frozen = nn.Linear(3, 16).requires_grad_(False)
        self.norm, self.head, self.unused = nn.BatchNorm1d(16), nn.Linear(16, 2), nn.Linear(2, 2)
    def forward(self, x, t, cond):
        return self.head(self.norm(10 + self.frozen(torch.cat([x, t[:, None]], 1))).tanh())

class Volumes(nn.Module):
    def __init__(self, shape, outputs, classes, text_width):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 3, padding=1), nn.Conv3d(1, 2, 3, padding=1)
        self.last = nn.Linear(8 * shape[1] * shape[2], 3 * shape[1] * shape[2])
    def forward(self, x, t, cond):
        volume = self.first(x).view(len(x), -1).view(len(x), 1, 4, *x.shape[2:])
        return self.last(self.second(volume).view(len(x), -1)).view(x.shape)

class Filed(Condition):
    inputs = {"vector_width": 1}
    def __init__(self, path, weights: list[float], mean=0.0):
        self.path, self.mean = path, mean
    def fit(self, data, device):
        return {"mean": np.load(self.path).mean()}
    def of_examples(self, data, device):
        return Values.of(vector=np.load(self.path) - self.mean)

class TopRow(Condition):
    inputs = {"channels": 1}
    def of_examples(self, data, device):
        return Values.of(channels=np.repeat(data.x[:, :, :1], data.x.shape[2], 2))
"""


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    shown = [block for page in OWN_CODE for block in blocks(page, "(?:python|yaml)")]
    files = {block.splitlines()[0].removeprefix("# "): block for block in shown}
    files["more.py"] = MORE
    for group, name in (("architecture", "Normalised"), ("architecture", "Volumes"), ("condition", "TopRow")):
        files[f"choices/{group}/{name.lower()}.yaml"] = f"name: {name.lower()}\n_target_: more.{name}\n"
    files["choices/condition/filed.yaml"] = "name: filed\n_target_: more.Filed\npath: ???\nweights: []\n"
    files["pairs.txt"] = "1 2\n3 4\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    np.savetxt("radii.txt", [0.6, 2.0])
    np.save("prices.npy", np.random.default_rng(0).lognormal(0, 2, (2000, 2)))


@pytest.mark.slow
def test_the_pages_commands_run_and_so_does_what_they_suggest(refused, capsys, tmp_path):
    for words in chain.from_iterable(map(commands, OWN_CODE)):
        assert run(reduced(words)) == 0, words
    suggested = re.search("Next: fmrun (.*)", capsys.readouterr().out)[1]
    assert run(suggested.split()) == 0
    assert "add trust=true" in refused("sample", "ckpt=power")
    assert "add trust=true" in refused("train", "resume=power")
    (tmp_path / "choices/solver/euler.yaml").touch()
    assert "built-in option's name" in refused("train", *OWN)


@pytest.mark.slow
def test_an_objective_and_a_condition_sweep_on_two_ranks_and_are_reported(fmrun):
    words = ["train", *OWN, *TINY, "objective=weighted", "condition=radius", "log_every=4"]
    sweep = fmrun(*words, "-m", "objective.width=4,8", "devices=2")
    alone, shared = fmrun(*words, "objective.width=4"), sweep / "objective.width=4"
    assert_same_state(alone, shared, tolerance=1e-5)
    for row in csv.DictReader((shared / "metrics.csv").read_text().splitlines()):
        assert float(row["loss"]) == pytest.approx(float(row["loss_weighted"]) + float(row["loss_log_variance"]))
    table = (fmrun("report", f"runs={sweep}") / "table.csv").read_text()
    assert "objective.width" in table and "log_variance" in table


def test_an_objectives_own_weights_resume_bit_for_bit(fmrun, monkeypatch, tmp_path):
    words = ["train", *OWN, *TINY, "objective=weighted", "condition=radius", "coupling=ot"]
    whole = fmrun(*words)
    at_step(monkeypatch, 7, lambda ema: signal.raise_signal(signal.SIGINT))
    assert run([*words, "out=parts"]) == 130
    halfway = stored(tmp_path / "parts")["training"]["objective"]
    assert run(["train", "resume=parts", "trust=true"]) == 0
    assert_same_state(whole, tmp_path / "parts")
    assert all(not torch.equal(value, halfway[key]) for key, value in stored(whole)["training"]["objective"].items())


@pytest.mark.parametrize("condition", ["radius", "[class,radius]"])
@pytest.mark.slow
def test_a_condition_is_followed_and_survives_reflow(fmrun, condition):
    chain = ["then=[reflow]", "reflow.steps=100", "reflow.nfe=8"]
    out = fmrun("train", *OWN, f"condition={condition}", "steps=300", "batch_size=128", *chain)
    for model in (out, out / "1-reflow"):
        radii = np.linalg.norm(library.load(model, trust=True).sample(200, 8, given="radii.txt"), axis=1)
        assert (np.median(radii[::2]), np.median(radii[1::2])) == pytest.approx((0.6, 2.0), abs=0.15)


def test_a_grid_as_a_condition_is_mirrored_with_its_example(fmrun):
    rows = np.random.default_rng(0).normal(size=(500, 1, 1, 6))
    np.save("x.npy", np.repeat(rows, 6, 2))
    words = ["dataset=array", "dataset.path=x.npy", "condition=toprow", "flip=true", "steps=150", "batch_size=16"]
    model = library.load(
        fmrun("train", *OWN, *words, "architecture=unet", "architecture.width=8", "lr=0.02"), trust=True
    )
    truth = model.data.x[model.data.shuffled()[:20]]
    assert np.square(model.sample(20, 4) - truth).mean() < 0.1


def test_a_modality_sets_the_units_of_samples_and_likelihood(fmrun):
    words = ["dataset=array", "dataset.path=prices.npy", "codec=positive", "steps=30"]
    out = fmrun("train", *OWN, *words, "then=[sample,eval]", "eval.nfe=1", "eval.n=200", "eval.likelihood=true")
    assert np.log(samples(out / "1-sample")).std() == pytest.approx(2, abs=0.2)
    entropy = 2 * np.log(2 * np.sqrt(2 * np.pi * np.e))
    assert read_json(out / "2-eval/eval.json")["geometry"]["nll"] == pytest.approx(entropy, abs=0.5)


def test_a_guide_has_its_own_passes_and_fitted_solvers(fmrun):
    out = fmrun("train", *TINY, "condition=class")
    guided = [*OWN, f"ckpt={out}", "guidance=3", "nfe=2"]
    fmrun("tune", *guided, "guider=rescaled", "steps=10", "batch_size=32")
    own, built_in = (fmrun("sample", *guided, "n=9", f"guider={name}") for name in ("rescaled", "cfg"))
    assert read_json(own / "sample.json")["passes"] == 4
    assert ["fitted" in read_json(each / "sample.json")["solver"] for each in (own, built_in)] == [True, False]


def test_buffers_reach_the_ema_and_frozen_weights_stay(fmrun):
    words = ["train", *OWN, "architecture=normalised", "batch_size=64"]
    first = stored(fmrun(*words, "steps=1"))["ema"]
    out = fmrun(*words, "steps=100", "then=[reflow]", "reflow.steps=3", "reflow.nfe=2")
    teacher, student = stored(out), stored(out / "1-reflow")
    assert torch.equal(teacher["ema"]["norm.running_mean"], teacher["training"]["weights"]["norm.running_mean"])
    assert teacher["ema"]["norm.running_mean"].mean() == pytest.approx(10, abs=1)
    assert torch.equal(first["frozen.weight"], teacher["ema"]["frozen.weight"])
    assert torch.equal(first["frozen.weight"], student["ema"]["frozen.weight"])


def test_a_network_with_3d_kernels_and_views_trains(fmrun, pictures):
    words = ["dataset=folder", f"dataset.path={pictures}", "source=folder", f"source.path={pictures}"]
    out = fmrun("train", *OWN, *words, "architecture=volumes", "steps=2", "batch_size=4")
    assert library.load(out, trust=True).sample(2, 2).shape == (2, 8, 12, 3)


def test_what_a_part_could_get_silently_wrong_is_refused(fmrun, refused, tmp_path):
    np.save("x.npy", np.random.default_rng(0).normal(size=(60, 2)))
    words = [
        "train",
        *OWN,
        "dataset=array",
        "dataset.path=x.npy",
        "condition=filed",
        f"condition.path={tmp_path}/c.npy",
    ]
    np.save("c.npy", np.ones((50, 1)))
    assert "50 rows for 60 examples" in refused(*words)
    np.save("c.npy", np.arange(60.0)[:, None])
    out = fmrun(*words, "condition.weights=[1,0.5]", "steps=1")
    assert stored(out)["spec"]["condition"]["mean"] == 29.5
    assert "would reveal condition.path" in refused("export", f"ckpt={out}", "trust=true")
    np.save("c.npy", -np.arange(60.0)[:, None])
    assert "other data" in refused("train", f"resume={out}", "steps=2", "trust=true")

    chain = ["train", *OWN, "condition=radius", "then=[sample]"]
    assert "cases of shape [2]" in refused(*chain, "sample.given=pairs.txt")
    assert "takes no interval" in refused(*chain, "sample.guider=rescaled", "sample.guidance_interval=[0,0.5]")
    assert "can't be swept" in refused("train", *OWN, "-m", "condition=none,[class,radius]")
