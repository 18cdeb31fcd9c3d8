import csv
import errno
import signal

import numpy as np
import pytest
import torch
import yaml

import fmrun as library
from fmrun.cli.main import run
from tests.commands import TINY, assert_same_state, at_step, read_json, samples, stored

PICTURES = ["dataset=folder", "steps=12", "batch_size=8"]


def curve(out):
    return list(csv.DictReader((out / "metrics.csv").read_text().splitlines()))


def test_the_mixture_is_learned(trained):
    errors = [float(row["field_error"]) for row in curve(trained) if row["field_error"]]
    assert errors[-1] < min(0.08, errors[0] / 2)
    assert {"config.yaml", "metrics.csv", "samples.png", "run.json"} <= {path.name for path in trained.iterdir()}


@pytest.mark.parametrize(
    ("path", "target"), [("linear", "noise"), ("trig", "data"), ("vp", "score"), ("bridge", "velocity")]
)
@pytest.mark.slow
def test_a_correlated_gaussian_of_any_offset_and_scale(fmrun, path, target):
    covariance, offset, scale = np.array([[1, 0.8], [0.8, 1]]), np.array([1e4, -3]), np.array([50, 1e-3])
    np.save("x.npy", offset + scale * np.random.default_rng(0).multivariate_normal([0, 0], covariance, 20_000))
    out = fmrun("train", "dataset=array", "dataset.path=x.npy", f"interpolant={path}", f"target={target}", "steps=400")
    x = (library.load(out).sample(4000) - offset) / scale
    np.testing.assert_allclose(x.mean(0), 0, atol=0.1)
    np.testing.assert_allclose(np.cov(x.T), covariance, atol=0.1)


@pytest.mark.parametrize("kind", ["points", "pictures"])
def test_seven_and_five_steps_equal_twelve(fmrun, pictures, monkeypatch, tmp_path, kind):
    words = [*TINY, "coupling=ot", "coupling.batch_size=64"]
    if kind == "pictures":
        words = [*PICTURES, f"dataset.path={pictures}", "condition=class", "flip=true"]
    words += ["architecture.dropout=0.2", "log_every=1"]
    whole, parts = fmrun("train", *words), tmp_path / "parts"
    at_step(monkeypatch, 7, lambda ema: signal.raise_signal(signal.SIGINT))
    assert run(["train", *words, f"out={parts}"]) == 130
    assert stored(parts)["training"]["step"] == 7
    assert run(["train", *words, f"resume={parts}"]) == 0
    assert_same_state(whole, parts)
    assert [row["loss"] for row in curve(parts)] == [row["loss"] for row in curve(whole)]


def test_resuming_extends_but_changes_nothing_else(fmrun, refused):
    np.save("x.npy", np.random.default_rng(0).normal(size=(99, 2)))
    out = fmrun("train", "dataset=array", "dataset.path=x.npy", "steps=4", "then=[sample]", "sample.n=4")
    assert "interpolant=trig (was linear)" in refused("train", f"resume={out}", "interpolant=trig")
    assert "seed=1 (was 0)" in refused("train", f"resume={out}", "seed=1")
    assert "more than the 4" in refused("train", f"resume={out}", "steps=2")
    assert read_json(out / "run.json")["status"] == "finished"
    assert run(["train", f"resume={out}", "steps=9"]) == 0
    assert stored(out)["training"]["step"] == 9
    assert not np.array_equal(samples(out / "1-sample"), samples(out / "1-sample-2"))
    np.save("x.npy", np.random.default_rng(1).normal(size=(99, 2)))
    assert "other data" in refused("train", f"resume={out}", "steps=12")


def test_a_stored_config_is_not_interpolated(fmrun, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    out = fmrun("train", *TINY)
    config = yaml.safe_load((out / "config.yaml").read_text())
    config["sample"]["prompt"] = "${oc.env:SECRET}"
    (out / "config.yaml").write_text(yaml.safe_dump(config))
    assert run(["train", f"resume={out}", "steps=13"]) == 0
    assert yaml.safe_load((out / "config.yaml").read_text())["sample"]["prompt"] == "${oc.env:SECRET}"


def test_minutes_fit_the_schedule(fmrun):
    rows = curve(fmrun("train", *TINY[1:], "minutes=0.02", "log_every=1"))
    assert float(rows[-1]["seconds"]) >= 1.2
    assert float(rows[-1]["lr"]) < max(float(row["lr"]) for row in rows) / 2


def test_evaluating_during_training_changes_no_weight(fmrun):
    words = [*TINY, "architecture.dropout=0.2"]
    watched = fmrun("train", *words, "eval_every=5", "eval.n=50", "eval.nfe=2")
    assert [row["step"] for row in curve(watched) if row["w2_auto_nfe2"]] == ["5", "10", "12"]
    assert_same_state(watched, fmrun("train", *words))


def poison(ema):
    ema.weights[0].data.fill_(torch.nan)


def exhaust(ema):
    raise torch.OutOfMemoryError("CUDA out of memory.")


def fill_the_disk(ema):
    def save(value, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    torch.save = save


@pytest.mark.parametrize(
    ("mishap", "message"),
    [(poison, "diverged"), (exhaust, "Lower micro_batch"), (fill_the_disk, "No space left")],
)
def test_a_mishap_keeps_the_last_good_checkpoint(monkeypatch, tmp_path, capsys, mishap, message):
    monkeypatch.setattr(torch, "save", torch.save)
    at_step(monkeypatch, 8, mishap)
    assert run(["train", *TINY, "checkpoint_every=4", f"out={tmp_path}"]) == 1
    assert message in capsys.readouterr().err
    assert stored(tmp_path)["training"]["step"] == 4
    assert read_json(tmp_path / "run.json")["status"] == "failed"


@pytest.mark.parametrize(("architecture", "condition"), [("unet", "class"), ("dit", "class"), ("mmdit", "text")])
@pytest.mark.slow
def test_conditions_are_followed(fmrun, pictures, tiny_text_encoder, architecture, condition):
    words = [f"architecture={architecture}", f"condition={condition}", "architecture.width=32", "coupling=ot"]
    words += [f"condition.encoder={tiny_text_encoder}"] * (condition == "text")
    out = fmrun("train", "dataset=folder", f"dataset.path={pictures}", "steps=120", "batch_size=16", "lr=0.01", *words)
    for colour, channel in (("red", 0), ("blue", 2)):
        ask = f"label={colour.upper()}" if condition == "class" else f"prompt=a {colour} picture"
        drawn = fmrun("sample", f"ckpt={out}", ask, "n=8", "nfe=8", "guidance=2")
        assert samples(drawn).shape == (8, 8, 12, 3)
        assert (samples(drawn).mean((1, 2)).argmax(1) == channel).all()
        assert (read_json(drawn / "sample.json")["nfe"], read_json(drawn / "sample.json")["passes"]) == (
            8,
            16,
        )


def test_latents_decode_to_pictures(fmrun, pictures, tiny_autoencoder):
    out = fmrun("train", *PICTURES, f"dataset.path={pictures}", "codec=vae", f"codec.model={tiny_autoencoder}")
    assert stored(out)["spec"]["shape"][1:] != [8, 12]
    drawn = samples(fmrun("sample", f"ckpt={out}", "n=2", "nfe=2"))
    assert (drawn.shape, drawn.dtype) == ((2, 8, 12, 3), np.uint8)


def test_a_messy_table_trains_the_same_model_and_comes_back_in_its_columns(fmrun, tmp_path):
    values = np.random.default_rng(0).normal([1000, -2], [10, 0.01], (60, 2))
    rows = [
        ["height", "=depth", "label"],
        *([f"{a:.4f}", f"{b:.4f}", "ab"[i % 2]] for i, (a, b) in enumerate(values)),
    ]
    (tmp_path / "clean.csv").write_text("\n".join(map(",".join, rows)))
    messy = "\r\n\r\n".join(";".join(row).replace(".", ",") for row in rows)
    (tmp_path / "messy.csv").write_bytes(messy.encode("utf-8-sig"))
    words = ["train", "dataset=table", "condition=class", "steps=5"]
    clean, messy = (fmrun(*words, f"dataset.path={name}.csv") for name in ("clean", "messy"))
    assert_same_state(clean, messy)
    table = (fmrun("sample", f"ckpt={messy}", "label=b") / "samples.csv").read_text()
    header, *drawn = csv.reader(table.splitlines())
    assert header == ["height", "'=depth", "label"]
    assert {row[2] for row in drawn} == {"b"}
    np.testing.assert_allclose(np.array(drawn)[:, :2].astype(float).mean(0), values.mean(0), rtol=0.01)
