import math
import shutil
import signal

import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.conditions import Values
from fmrun.distillation.distance import FeatureDistance
from fmrun.distillation.pairs import PairMaker, Pairs
from fmrun.errors import Interrupted
from fmrun.flow import Flow, Linear, Sampler, rk4
from fmrun.flow.guidance import UNGUIDED
from fmrun.model.pipeline import Pipeline
from fmrun.model.starts import StartingPoints
from fmrun.objectives import Batch, Flows
from fmrun.objectives.fixed_steps import FixedSteps
from fmrun.training.ema import EMA
from fmrun.world import World
from tests.commands import TINY, read_json, samples, stored

CPU = torch.device("cpu")


def test_pairs_stay_together_and_finished_shards_are_kept(tmp_path):
    calls = []

    def doubling(x, t, cond):
        calls.append(len(x))
        if len(calls) == 200:
            signal.raise_signal(signal.SIGINT)
        return x * math.log(2)

    flow = Flow(doubling, Linear())
    pipeline = Pipeline(flow, flow, UNGUIDED, StartingPoints.normal(0, (3,)), Values(lambda i: i % 7), None, 0, 4, CPU)
    maker = PairMaker(pipeline, Sampler.spending(16, flow, rk4()))
    with pytest.raises(Interrupted):
        maker.make(tmp_path, 101, None, World(CPU))
    maker.make(tmp_path, 101, None, World(CPU))
    pairs = Pairs.load(tmp_path)
    assert sum(calls) == 101 * 16
    np.testing.assert_allclose(pairs.x1, 2 * pairs.x0, rtol=1e-4)
    np.testing.assert_array_equal(pairs.x0, pipeline.starts(range(101)))
    np.testing.assert_array_equal(pairs.keys, np.arange(101) % 7)


@pytest.mark.slow
def test_reflow_straightens_and_distillation_knows_its_nfe(fmrun, refused, trained):
    out = fmrun("reflow", f"ckpt={trained}", "rounds=2", "steps=300", "distill=1")
    teacher, first, second = read_json(out / "rounds.json")
    assert second["straightness"] < first["straightness"] < teacher["straightness"] / 10
    assert (first["teacher"], second["teacher"]) == (teacher["model"], first["model"])
    target = library.load(trained).sample(500, 32)
    before, after = (np.abs(library.load(model).sample(500, 1) - target).mean() for model in (trained, out))
    assert after < before / 5
    assert "distilled to uniform Euler steps at nfe=1" in refused("sample", f"ckpt={out}", "nfe=4")


def test_an_interrupted_reflow_ends_the_same(fmrun, trained, monkeypatch, tmp_path):
    words = ["reflow", f"ckpt={trained}", "rounds=2", "steps=8", "pairs=300", "inverted=0.5"]
    whole, update, steps = fmrun(*words), EMA.update, []

    def counted(self, step):
        update(self, step)
        steps.append(step)
        if len(steps) == 11:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(EMA, "update", counted)
    assert run([*words, f"out={tmp_path / 'parts'}"]) == 130
    assert run(["reflow", f"resume={tmp_path / 'parts'}"]) == 0
    assert len(steps) == 16
    assert stored(tmp_path / "parts")["id"] == stored(whole)["id"]


@pytest.mark.parametrize(
    "teacher",
    [
        "interpolant=trig target=noise",
        "interpolant=vp",
        "interpolant=bridge coupling=ot source=gaussians8",
        "dataset=gaussians8 condition=class",
    ],
)
def test_a_student_starts_as_its_teacher(fmrun, teacher):
    out = fmrun("train", "steps=60", "batch_size=32", "architecture.width=16", *teacher.split())
    student = fmrun("reflow", f"ckpt={out}", "steps=1", "lr=1e-9", "pairs=64")
    torch.testing.assert_close(*(library.load(model).sample(50, 128) for model in (out, student)), atol=0.03, rtol=0)
    assert stored(student)["spec"]["interpolant"]["name"] == "linear"


def test_pairs_leave_the_sources_held_out_examples_alone(fmrun):
    out = fmrun("train", *TINY, "source=gaussians8", "source.size=40", "then=[reflow]", "reflow.steps=99")
    source = library.load(out).source
    x0 = Pairs.load(out / "1-reflow/rounds/1/pairs").x0
    np.testing.assert_allclose(np.sort(x0, 0), np.sort(source.x[source.train], 0), atol=1e-6)


def test_a_chained_reflow_draws_fresh_pairs(fmrun):
    out = fmrun("train", *TINY, "then=[reflow,reflow]", "reflow.steps=2", "reflow.pairs=50", "reflow.nfe=2")
    first, second = (Pairs.load(out / f"{stage}-reflow/rounds/1/pairs").x0 for stage in (1, 2))
    assert not np.isin(first, second).any()


def test_a_fit_that_moves_samples_away_from_the_data_is_not_used(fmrun, trained, tmp_path, monkeypatch):
    model = shutil.copytree(trained, tmp_path / "model")
    before = library.load(model).sample(9, 3)
    monkeypatch.setattr(FeatureDistance, "__call__", lambda _, model, sampler, guide: "fitted" in sampler.description)
    (row,) = read_json(fmrun("tune", f"ckpt={model}", "nfe=3", "steps=20") / "tune.json")["rows"]
    assert row["error"] < row["best_fixed_error"] and row["stored"] is None
    np.testing.assert_array_equal(library.load(model).sample(9, 3), before)


@pytest.mark.slow
def test_guidance_is_baked_in(fmrun, refused):
    """Two classes that overlap, which guidance pushes apart."""
    labels = np.arange(4000) % 2
    np.savez("x.npz", x=np.random.default_rng(0).normal(size=(4000, 1)) + labels[:, None], y=labels)
    small = ["steps=250", "batch_size=128"]
    out = fmrun("train", "dataset=array", "dataset.path=x.npz", "condition=class", "condition.dropout=0.3", *small)
    student = fmrun("reflow", f"ckpt={out}", *small, "guidance=3", "nfe=16")
    plain, guided = (library.load(out).sample(300, 16, label=1, guidance=scale) for scale in (1, 3))
    drawn = fmrun("sample", f"ckpt={student}", "n=300", "nfe=2", "label=1")
    assert np.abs(samples(drawn) - guided).mean() < 0.15 < 0.5 < np.abs(plain - guided).mean()
    assert read_json(drawn / "sample.json")["passes"] == 2
    assert "doesn't apply to a reflowed model" in refused("sample", f"ckpt={student}", "guidance=2")


def test_distillation_trains_at_just_its_steps():
    seen = []
    flow = Flow(lambda x, t, cond: seen.append(t) or x, Linear())
    FixedSteps(4).losses(Batch(*torch.randn(2, 100, 1), torch.linspace(0, 1, 100), None, {}), Flows(flow, flow))
    assert seen[0].unique().tolist() == [0, 0.25, 0.5, 0.75]


def test_a_fitted_solver_is_used_for_its_own_weights_and_nfe(fmrun, trained, tmp_path, capsys):
    model = shutil.copytree(trained, tmp_path / "model")
    target, before = (library.load(model).sample(500, nfe) for nfe in (64, 3))
    fmrun("sample", f"ckpt={model}", "nfe=3")
    assert "fmrun tune" in capsys.readouterr().out
    fmrun("tune", f"ckpt={model}", "nfe=3", "steps=80")
    assert np.abs(library.load(model).sample(500, 3) - target).mean() < 0.8 * np.abs(before - target).mean()

    def solver(ckpt, nfe):
        return read_json(fmrun("sample", f"ckpt={ckpt}", f"nfe={nfe}", "n=4") / "sample.json")["solver"]

    assert "fitted" in solver(fmrun("export", f"ckpt={model}"), 3)
    assert "fitted" not in solver(model, 4)
    assert run(["train", f"resume={model}", "steps=501"]) == 0
    assert "fitted" not in solver(model, 3)
