import json
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.training.ema import EMA
from tests.commands import TINY, at_step, read_json, samples, start, stored

BRIEFLY = ["steps=10", "batch_size=16", "teacher_nfe=4"]


@pytest.mark.slow
def test_one_step_keeps_unequal_modes_in_proportion(fmrun):
    random, angles = np.random.default_rng(0), np.arange(8) * np.pi / 4
    centres, shares = 4 * np.column_stack([np.cos(angles), np.sin(angles)]), np.arange(2, 10) / 44
    np.save("x.npy", centres[random.choice(8, 20_000, p=shares)] + 0.3 * random.normal(size=(20_000, 2)))
    teacher = fmrun("train", "dataset=array", "dataset.path=x.npy", "steps=700")
    student = fmrun("distill", f"ckpt={teacher}", "steps=900", "teacher_nfe=16")
    distances = np.linalg.norm(library.load(student).sample(20_000, 1)[:, None] - centres, axis=2)
    np.testing.assert_allclose(np.bincount(distances.argmin(1), minlength=8) / 20_000, shares, rtol=0.2)
    assert np.mean(distances.min(1) < 1) > 0.8


@pytest.mark.slow
def test_a_flow_map_serves_any_nfe(fmrun, trained):
    student = library.load(fmrun("distill", f"ckpt={trained}", "method=flow_map", "steps=400"))
    target, one_step = (library.load(trained).sample(500, nfe) for nfe in (64, 1))
    for nfe in 1, 2, 5:
        assert np.abs(student.sample(500, nfe) - target).mean() < np.abs(one_step - target).mean() / 4


@pytest.mark.parametrize("damage", [float("nan"), 0.0])
@pytest.mark.slow
def test_a_ruined_student_is_noticed_and_the_best_one_kept(fmrun, trained, monkeypatch, capsys, damage):
    def ruin(ema):
        with torch.no_grad():
            for network in ema.trained, ema.network:
                network.head.weight.fill_(damage)

    at_step(monkeypatch, 158, ruin)  # regression has 41 steps, and matching 159
    out = fmrun("distill", f"ckpt={trained}", "steps=200", "teacher_nfe=8")
    record = read_json(out / "distill.json")
    kept = record["checks"][record["kept"]]
    assert f"student {'diverged' if damage else 'got worse'} in matching" in capsys.readouterr().out
    assert kept["step"] < 158 and kept["distance"] == min(
        check["distance"] for check in record["checks"] if check["phase"] == kept["phase"]
    )
    best = out / "phases" / kept["phase"] / "checkpoints/best.ckpt"
    np.testing.assert_array_equal(*(library.load(model).sample(9, 1) for model in (out, best)))


def test_it_never_ends_worse_than_it_began(fmrun, trained, capsys):
    out = fmrun("distill", f"ckpt={trained}", *BRIEFLY, "lr=30", "nfe=4")
    assert stored(out)["id"] != stored(trained)["id"]
    assert "No student beat its teacher" in capsys.readouterr().out
    np.testing.assert_allclose(
        library.load(out).sample(9, 4), library.load(trained).sample(9, 4, solver="euler"), atol=1e-5
    )


@pytest.mark.slow
def test_an_interrupted_one_ends_the_same_and_two_devices_agree(fmrun, trained, monkeypatch, tmp_path):
    words = ["distill", f"ckpt={trained}", *BRIEFLY, "log_every=1"]
    process = start(*words, "devices=2", f"out={tmp_path / 'two'}")
    whole, update, steps = fmrun(*words), EMA.update, []

    def counted(self, step):
        update(self, step)
        steps.append(step)
        if len(steps) == 6:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(EMA, "update", counted)
    assert run([*words, f"out={tmp_path / 'parts'}"]) == 130
    assert run(["distill", f"resume={tmp_path / 'parts'}"]) == 0
    assert len(steps) == 10
    assert process.wait() == 0, process.stdout.read()
    expected, resumed, shared = (
        stored(out / "phases/matching") for out in (whole, tmp_path / "parts", tmp_path / "two")
    )
    assert resumed["id"] == expected["id"]
    assert read_json(tmp_path / "parts/distill.json") == read_json(whole / "distill.json")
    torch.testing.assert_close(shared["ema"], expected["ema"], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("teacher", "method", "reason"),
    [
        ("interpolant=vp target=noise", "matching", ""),
        ("interpolant=bridge objective=meanflow", "matching", ""),
        ("coupling=ot", "regression", "needs the true score"),
        ("source=gaussians8 interpolant=bridge", "regression", "needs the true score"),
    ],
)
def test_the_method_is_one_whose_assumptions_hold(fmrun, refused, capsys, teacher, method, reason):
    out = fmrun("train", *TINY, *teacher.split(), "then=[distill]", *(f"distill.{word}" for word in BRIEFLY))
    assert read_json(out / "1-distill/distill.json")["method"] == method
    assert reason in capsys.readouterr().out.partition("Distilling by")[0]
    assert samples(fmrun("sample", f"ckpt={out / '1-distill'}", "n=3")).shape == (3, 2)
    fmrun("distill", f"ckpt={out}", "method=flow_map", *BRIEFLY)
    if reason:
        assert reason in refused("distill", f"ckpt={out}", "method=matching")


def test_without_its_data_it_says_so_and_learns_from_the_teacher(fmrun, refused, tmp_path, capsys):
    np.save("x.npy", np.random.default_rng(0).normal(size=(99, 2)))
    teacher = fmrun("train", "dataset=array", "dataset.path=x.npy", "steps=5")
    (tmp_path / "x.npy").unlink()
    assert "use_data=true can't hold" in refused("distill", f"ckpt={teacher}", "use_data=true")
    for method in "matching", "flow_map":
        fmrun("distill", f"ckpt={teacher}", f"method={method}", *BRIEFLY)
        assert "own samples stand in" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["matching", "flow_map"])
@pytest.mark.slow
def test_one_step_draws_a_small_table_of_categories(fmrun, capsys, method):
    pairs = ["cat,fish"] * 500 + ["dog,bone"] * 300 + ["hen,corn"] * 200
    Path("x.csv").write_text("\n".join(["animal,food", *pairs]))
    data = ["dataset=table", "dataset.path=x.csv", "dataset.holdout=0"]
    teacher = fmrun("train", *data, "steps=200", "weight_decay=0.01")
    student = fmrun("distill", f"ckpt={teacher}", f"method={method}", "steps=250", "batch_size=64", "teacher_nfe=16")
    assert ("could memorise as few as 1,000" in capsys.readouterr().out) == (method == "matching")
    shares = library.load(student).sample(2000, 1).value_counts(normalize=True)
    np.testing.assert_allclose(shares[[("cat", "fish"), ("dog", "bone"), ("hen", "corn")]], [0.5, 0.3, 0.2], atol=0.08)


@pytest.mark.slow
def test_guidance_is_baked_in(fmrun, refused):
    """Two classes that overlap, which guidance pushes apart."""
    labels = np.arange(4000) % 2
    np.savez("x.npz", x=np.random.default_rng(0).normal(size=(4000, 1)) + labels[:, None], y=labels)
    small = ["steps=250", "batch_size=128"]
    out = fmrun("train", "dataset=array", "dataset.path=x.npz", "condition=class", "condition.dropout=0.3", *small)
    student = fmrun("distill", f"ckpt={out}", *small, "guidance=3", "teacher_nfe=16")
    plain, guided = (library.load(out).sample(2000, 16, label=1, guidance=scale).mean() for scale in (1, 3))
    assert abs(library.load(student).sample(2000, label=1).mean() - guided) < 0.15 < 0.5 < guided - plain
    assert "doesn't apply" in refused("sample", f"ckpt={student}", "guidance=2")


@pytest.mark.slow
def test_latents_and_a_report(fmrun, pictures, tiny_autoencoder):
    words = ["dataset=folder", f"dataset.path={pictures}", "dataset.size=16", "codec=vae", "condition=class"]
    words += [f"codec.model={tiny_autoencoder}", "steps=3", "batch_size=4", "then=[distill,eval]", "eval.n=8"]
    out = fmrun(
        "train", *words, "eval.features=raw", "distill.steps=3", "distill.batch_size=4", "distill.teacher_nfe=2"
    )
    assert [row["nfe"] for row in json.loads((out / "2-eval/eval.json").read_text())["rows"]] == [1]
    assert "distill" in (fmrun("report", f"runs={out}") / "report.html").read_text()
