"""Snapshots, val_loss, autoguidance, fine-tuning and interpolation, through the command line."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

import fmrun as library
from fmrun.cli.main import run
from fmrun.errors import Interrupted
from tests.commands import TINY, assert_same_state, at_step, read_json, samples, stored

SMALL = ["batch_size=16", "architecture.width=16"]


@pytest.fixture(scope="module")
def painter(pictures, tmp_path_factory):
    out = tmp_path_factory.mktemp("painter") / "run"
    words = ["dataset=folder", f"dataset.path={pictures}", "condition=class", "steps=64", "log_every=4", *SMALL]
    assert run(["train", *words, f"out={out}"]) == 0
    return out


def weights(model):
    return torch.nn.utils.parameters_to_vector([each.contiguous() for each in model.network.parameters()]).detach()


def test_a_run_keeps_a_few_snapshots_with_pictures_and_its_best(painter, fmrun):
    names = {f"step-{step}.{kind}" for step in (4, 16, 32, 48, 56) for kind in ("ckpt", "png")}
    assert {file.name for file in (painter / "checkpoints").iterdir()} == names | {"best.ckpt", "last.ckpt"}
    curve = pd.read_csv(painter / "metrics.csv").dropna(subset="val_loss").set_index("step")["val_loss"]
    assert list(curve.index) == list(range(4, 65, 4))
    assert torch.load(painter / "checkpoints/best.ckpt")["profile"][0] == curve.idxmin()
    page = (fmrun("report", f"runs={painter}") / "report.html").read_text()
    assert all(text in page for text in ("val_loss against steps", "val_loss against time", "Samples at step 56"))


def test_val_loss_is_the_loss_of_held_out_points_and_overfitting_is_remarked(fmrun, tmp_path, capsys):
    np.save(tmp_path / "few.npy", np.random.default_rng(0).normal(size=(40, 8)))
    words = "train", "dataset=array", "dataset.path=few.npy", "dataset.holdout=0.5"
    out = fmrun(*words, "steps=300", "batch_size=64")
    curve = pd.read_csv(out / "metrics.csv").dropna(subset="val_loss")
    # No field beats the exact one for a standard normal, whose loss is π / 2.
    assert curve["val_loss"].min() == pytest.approx(np.pi / 2, rel=0.25)
    assert curve["loss"].iloc[-1] < 1.3 < 1.9 < curve["val_loss"].iloc[-1]
    assert "This run overfits" in capsys.readouterr().out
    assert "This run overfits" in (fmrun("report", f"runs={out}") / "report.html").read_text()


def test_an_interrupted_run_ends_with_the_same_snapshots(fmrun, monkeypatch, tmp_path):
    words = "train", *TINY[1:], "steps=48", "checkpoint_every=7", "log_every=5"
    whole = fmrun(*words)
    with monkeypatch.context() as patch:
        at_step(patch, 27, lambda ema: (_ for _ in ()).throw(Interrupted(15)))
        assert run([*words, "out=cut"]) != 0
    cut = fmrun("train", "resume=cut", out=tmp_path / "cut")
    assert_same_state(whole, cut)
    torch.testing.assert_close(stored(whole)["early"], stored(cut)["early"], atol=0, rtol=0)
    ids = [{file.name: torch.load(file)["id"] for file in out.glob("checkpoints/*.ckpt")} for out in (whole, cut)]
    assert ids[0] == ids[1]


def test_an_ema_length_chosen_afterwards_is_near_the_one_trained_with(fmrun, refused):
    words = "train", *TINY[1:], "steps=96"
    usual, longer = fmrun(*words), fmrun(*words, "ema_power=3")
    made, truth = weights(library.load(usual, ema_length=0.2)), weights(library.load(longer))
    assert (made - truth).norm() < 0.15 * (weights(library.load(usual)) - truth).norm()
    exported = fmrun("export", f"ckpt={usual}", "ema_length=0.2")
    assert torch.equal(weights(library.load(exported)), made)
    assert "snapshots" in refused("sample", f"ckpt={exported}", "ema_length=0.1")


def test_autoguidance_is_the_same_everywhere_and_costs_a_pass(painter, fmrun):
    words = "sample", "n=6", "nfe=3", "autoguidance=auto", "guidance=2"
    out = fmrun(*words, f"ckpt={painter}", "images=true")
    assert read_json(out / "sample.json")["passes"] == 9
    assert np.array_equal([Image.open(out / f"images/{i:05}.png") for i in range(6)], samples(out))

    model = library.load(fmrun("export", f"ckpt={painter}"))
    assert np.array_equal(model.sample(6, 3, autoguidance=1.25, guidance=2), samples(out))
    assert not np.array_equal(model.sample(6, 3, guidance=2), samples(out))
    early = painter / "checkpoints/step-4.ckpt"
    assert np.array_equal(samples(fmrun(*words, f"ckpt={painter}", f"guide={early}")), samples(out))
    assert np.array_equal(model.sample(6, 3, autoguidance=0), library.load(early).sample(6, 3))


def test_eval_draws_both_curves_and_tune_finds_a_weight(painter, fmrun, tmp_path):
    own = shutil.copytree(painter, tmp_path / "own")
    rows = read_json(
        fmrun("eval", f"ckpt={own}", "nfe=2", "n=20", "geometry=false", "autoguidance=[1,2]") / "eval.json"
    )["rows"]
    assert [(row["autoguidance"], row["passes"]) for row in rows] == [(1, 2), (2, 4)]
    found = read_json(
        fmrun("tune", f"ckpt={own}", "autoguidance=auto", "nfe=2", "steps=2", "n=8", "batch_size=8") / "tune.json"
    )["autoguidance"]
    assert found["weight"] == min(found["scores"], key=lambda pair: pair[1])[0]
    (file,) = own.glob("checkpoints/solvers/*autoguidance*")
    file.write_text(file.read_text().replace(f'"weight": {found["weight"]}', '"weight": 2.25'))
    model = library.load(own)
    assert np.array_equal(model.sample(4, 2, autoguidance="auto"), model.sample(4, 2, autoguidance=2.25))


def test_reflow_bakes_autoguidance_in(painter, fmrun, refused):
    words = "reflow", f"ckpt={painter}", "steps=2", "pairs=8", "nfe=2", "batch_size=8"
    plain, guided = fmrun(*words), fmrun(*words, "autoguidance=auto")
    assert yaml.safe_load((guided / "config.yaml").read_text())["autoguidance"] == 1.25
    assert not np.allclose(*(np.load(out / "rounds/1/pairs/x1.npy") for out in (plain, guided)))
    assert "early snapshot" in refused("sample", f"ckpt={guided}", "autoguidance=2")


def test_interpolation_runs_from_one_sample_to_the_other(painter, fmrun):
    way = samples(fmrun("sample", f"ckpt={painter}", "nfe=8", "n=5", "label=[red,blue]", "interpolate=[2,4]")).astype(
        int
    )
    model = library.load(painter)
    ends = model.sample(3, 8, label="red")[2], model.sample(5, 8, label="blue")[4]
    assert abs(way[[0, -1]] - ends).max() <= 1
    assert (np.diff(way[..., 0].mean((1, 2))) < 0).all()
    assert np.array_equal(model.sample(5, 8, label=["red", "blue"], interpolate=np.array([2, 4])), way)


def test_interpolation_between_pictures_starts_and_ends_at_them(pictures, fmrun):
    out = fmrun("train", "dataset=folder", f"dataset.path={pictures}", "steps=2", "blend=false", *SMALL)
    files = [pictures / "red/1.png", pictures / "blue/2.png"]
    way = samples(fmrun("sample", f"ckpt={out}", "interpolate=[{},{}]".format(*files), "n=3"))
    assert abs(way[[0, -1]].astype(int) - [np.asarray(Image.open(file)) for file in files]).max() <= 2


def test_fine_tuning_starts_as_its_parent_and_matches_classes_by_name(painter, pictures, fmrun, tmp_path):
    for name, source in ("amber", "blue"), ("red", "red"):
        (tmp_path / "other" / name).mkdir(parents=True)
        for file in (pictures / source).glob("?.png"):
            Image.open(file).resize((30, 20)).save(tmp_path / "other" / name / file.name)
    parent = shutil.copytree(painter, tmp_path / "parent")
    words = "train", "dataset=folder", "dataset.path=other", "steps=1", "lr=1e-9", "batch_size=8"
    child = fmrun(*words, f"init={parent}")
    theirs, ours = library.load(parent), library.load(child)
    assert ours.spec.condition["classes"] == ["amber", "red"]
    assert abs(ours.sample(3, 4, label="red").astype(int) - theirs.sample(3, 4, label="red")).max() <= 1

    unconditional = fmrun(*words, f"init={parent}", "condition=none")
    again = library.load(fmrun(*words, f"init={unconditional}", "condition=class", "augment=0.1"))
    assert abs(again.sample(3, 4, label="amber").astype(int) - ours.sample(3, 4, label="amber")).max() <= 1

    shutil.rmtree(parent)
    assert stored(fmrun("train", f"resume={child}", "steps=2", out=child))["training"]["step"] == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train init={painter} architecture=dit", "its own unet"),
        ("train init={painter} architecture.width=24", "architecture.width=16"),
        ("train init={painter} interpolant=trig", "its own interpolant"),
        ("train init={painter} dataset=moons", "another kind of data"),
        ("train init={painter} dataset=digits", "shape"),
        ("train init=nowhere", "init="),
        ("train augment=0.1", "needs pictures"),
        ("sample ckpt={painter} guide={trained} autoguidance=2", "differs from the model in its shape"),
        ("sample ckpt={painter} guide={trained}", "no effect"),
        ("sample ckpt={painter} interpolate=[a.png,b.png] label=red", "a.png"),
        ("sample ckpt={trained} images=true", "8-bit pictures"),
    ],
)
def test_mistakes_are_named(words, cause, painter, trained, refused):
    assert cause in refused(*words.format(painter=painter, trained=trained).split())


def test_fine_tuning_on_data_without_classes_goes_without_them(painter, pictures, fmrun, refused, capsys):
    words = "train", f"init={painter}", "dataset=folder", f"dataset.path={pictures}/red", "steps=1"
    assert library.load(fmrun(*words)).spec.condition == {"name": "none"}
    assert "condition=none" in capsys.readouterr().out
    assert "needs labels" in refused(*words, "condition=class")


def test_fine_tuning_on_points_at_another_scale_draws_at_that_scale(trained, fmrun, tmp_path):
    np.save(tmp_path / "far.npy", 5000 + 300 * library.load(trained).data.x[:500])
    child = library.load(
        fmrun("train", f"init={trained}", "dataset=array", "dataset.path=far.npy", "steps=1", "lr=1e-9")
    )
    drawn, data = child.sample(400, 8), child.data.x
    assert abs(drawn.mean(0) - data.mean(0)).max() < 0.2 * data.std(0).min()
    assert drawn.std(0).mean() == pytest.approx(data.std(0).mean(), rel=0.25)


def test_a_run_that_diverges_after_a_snapshot_says_so_and_can_be_tried_again(fmrun, capsys, tmp_path):
    assert run(["train", *TINY[1:], "steps=200", "lr=300", "log_every=100", "out=again"]) == 1
    assert "diverged" in capsys.readouterr().err
    out = fmrun("train", *TINY, out=tmp_path / "again")
    assert [file.name for file in out.glob("checkpoints/step-*.ckpt")] == ["step-1.ckpt"]


def test_a_sweep_notices_that_its_parent_or_guide_has_changed(fmrun, tmp_path, capsys):
    first, parent = fmrun("train", *TINY), fmrun("train", *TINY, "seed=1")
    sweeps = [
        ["train", "-m", f"init={parent}", "steps=2", "out=children"],
        ["sample", "-m", f"ckpt={first}", f"guide={parent}", "autoguidance=2", "n=4", "out=drawn"],
    ]
    assert [run(words) for words in sweeps] == [0, 0]
    fmrun("train", f"resume={parent}", "steps=14", out=parent)
    for words in sweeps:
        assert run(words) != 0
        assert "other data or weights" in "".join(capsys.readouterr())


@pytest.mark.parametrize("name", ["imported", "student"])
def test_released_imports_and_students_can_be_fine_tuned(name, fmrun, tmp_path):
    parent = library.load(Path(__file__).parents[1] / "model/stored/format1" / name)
    x = parent.sample(20, 2)
    np.save(tmp_path / "x.npy", x)
    words = "dataset=array", "dataset.path=x.npy", "condition=none", "steps=2", "batch_size=4", "lr=1e-12"
    child = library.load(fmrun("train", f"init={parent.path}", *words, *["dataset.layout=nhwc"] * (x.ndim == 4)))
    ours, theirs = child.network.state_dict(), parent.network.state_dict()
    torch.testing.assert_close(ours, {name: theirs[name] for name in ours})
