"""Values come back as they went in."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file

import fmrun as library
from fmrun import hardware
from fmrun.cli.main import run
from fmrun.flow import DormandPrince, Flow, FlowField, Linear, log_likelihood
from tests.commands import TINY, read_json, samples, stored

BRIEF = ["steps=2", "batch_size=8"]
SCORE = ["nfe=2", "geometry=false"]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def write_table(path, **columns):
    with open(path, "w", newline="", encoding="utf-8") as file:  # noqa: PTH123
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


@pytest.mark.parametrize(
    ("offset", "scale", "dtype"),
    [(1e12, 1, np.float64), (1, 1e-9, np.float64), (0, 1e60, np.float64), (9, 1, np.float32)],
)
def test_samples_keep_the_datas_spread(fmrun, offset, scale, dtype):
    np.save("x.npy", offset + scale * normal(500, 2))
    out = fmrun("train", "dataset=array", "dataset.path=x.npy", *BRIEF, "then=[sample]", "sample.n=500")
    drawn = samples(out / "1-sample")
    assert drawn.dtype == dtype and ((drawn - offset) / scale).std() == pytest.approx(1, abs=0.15)
    assert np.array_equal(library.load(out).sample(500), drawn)


@pytest.mark.parametrize("words", ["source=array source.path=source.npy", "source=gaussian"])
@pytest.mark.parametrize("invert", [False, True])
def test_a_trajectory_runs_from_the_start_to_the_sample(fmrun, words, invert):
    np.save("source.npy", 5 + normal(99, 2))
    np.save("data.npy", 80 + 3 * normal(99, 2))
    np.save("start.npy", start := np.full((3, 2), 79.0 if invert else 4.0))
    model = fmrun("train", "dataset=array", "dataset.path=data.npy", *BRIEF, *words.split())
    out = fmrun("sample", f"ckpt={model}", "start=start.npy", f"invert={invert}", "nfe=8", "trajectory=true")
    states = np.load(out / "trajectory.npz")["x"]
    np.testing.assert_allclose(states[0], start, atol=1e-4)
    np.testing.assert_allclose(states[-1], samples(out), atol=1e-4)
    steps = np.abs(np.diff(states[:, 0, 0]))
    assert steps.max() < 0.3 * steps.sum()  # no jump from one end's units to the other's


def test_data_given_anew_keeps_its_stored_options_and_is_matched_by_name(fmrun, refused):
    a, b = normal(2, 200)
    write_table("t.csv", a=a, b=50 + b, c=a * b, kind=["x", "y", "z", "z"] * 50)
    words = ["dataset=table", "dataset.columns=[b,a]", "dataset.holdout=0.3", "dataset.label=kind", "condition=class"]
    model = fmrun("train", *words, "dataset.path=t.csv", *BRIEF)
    shutil.copy("t.csv", "moved.csv")
    again = ["eval", f"ckpt={model}", *SCORE, "dataset=table", "dataset.path=moved.csv"]
    original, moved, reordered = (
        read_json(fmrun(*each) / "eval.json") for each in (again[:4], again, [*again, "dataset.columns=[A,b]"])
    )
    assert moved["protocol"] == original["protocol"]
    assert moved["rows"][0][moved["primary"]] == original["rows"][0][original["primary"]]
    assert reordered["rows"][0]["columns"].keys() == original["rows"][0]["columns"].keys()
    assert "matched by name" in refused(*again, "dataset.columns=[a,c]")


def test_a_missing_class_shifts_no_label(fmrun, refused):
    labels = np.arange(900) % 3
    x = 0.1 * normal(900, 1) + labels[:, None]
    np.savez("all.npz", x=x, y=labels)
    np.savez("some.npz", x=x[labels > 0], y=labels[labels > 0])
    np.savez("other.npz", x=x, y=labels + 1)
    model = fmrun("train", "dataset=array", "dataset.path=all.npz", "condition=class", *BRIEF)
    words = ["reflow", f"ckpt={model}", "dataset=array", "inverted=1", "pairs=50", "nfe=2", *BRIEF]
    pairs = fmrun(*words, "dataset.path=some.npz") / "rounds/1/pairs"
    x1 = library.load(model).modality.decode(torch.from_numpy(np.load(pairs / "x1.npy")))
    assert np.array_equal(x1[:, 0].round(), np.load(pairs / "keys.npy"))
    assert "classes that the model doesn't know: 3" in refused(*words, "dataset.path=other.npz")


def test_float32_is_never_tf32(monkeypatch):
    monkeypatch.setattr(hardware, "DEVICES_WITH_TF32", {"cpu"})
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    allowed = []

    def network(x, t, cond):
        allowed.append(torch.backends.cudnn.allow_tf32)
        output = x * 0.5
        if output.requires_grad:
            output.register_hook(lambda _: allowed.append(torch.backends.cudnn.allow_tf32))
        return output

    field = FlowField(Flow(network, Linear()), {})
    field(torch.randn(2, 2), torch.zeros(()))
    log_likelihood(field, torch.randn(2, 2), DormandPrince())
    assert len(allowed) > 2 and not any(allowed) and torch.backends.cudnn.allow_tf32


def test_a_finished_runs_record_says_what_was_run(tmp_path, capsys):
    sweep = ["train", "-m", *TINY, "seed=0", f"out={tmp_path}"]
    assert run(sweep) == 0
    before = [(tmp_path / "job" / name).read_text() for name in ("config.yaml", "run.json")]
    assert json.loads(before[1])["resolved"] == {"accelerator": "cpu", "precision": "float32"}
    assert run([*sweep, "precision=bfloat16"]) == 1
    assert "other settings: precision=bfloat16" in capsys.readouterr().err
    for words in (["precision=float32"], ["micro_batch=4", "log_every=1", "accelerator=cpu"]):
        assert run([*sweep, *words]) == 0
    assert run(["train", f"resume={tmp_path / 'job'}", "precision=bfloat16"]) == 0
    assert [(tmp_path / "job" / name).read_text() for name in ("config.yaml", "run.json")] == before
    assert run(["train", f"resume={tmp_path / 'job'}", "precision=bfloat16", "steps=14"]) == 0
    assert read_json(tmp_path / "job/run.json")["resolved"]["precision"] == "float32, then bfloat16"


def nudge(folder):
    (file,) = folder.glob("*.safetensors")
    save_file({key: value + 0.1 for key, value in load_file(file).items()}, file, {"format": "pt"})


def swap_two_tokens(folder):
    tokenizer = read_json(folder / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


@pytest.fixture
def with_parts(fmrun, pictures, tiny_autoencoder, tiny_text_encoder, tmp_path):
    """A run, chained to an export, whose data, autoencoder and text encoder are all in a private folder."""
    for name, folder in (("photos", pictures), ("vae", tiny_autoencoder), ("encoder", tiny_text_encoder)):
        shutil.copytree(folder, tmp_path / "secret" / name)
    config = tmp_path / "secret/vae/config.json"
    config.write_text(json.dumps(read_json(config) | {"_name_or_path": "/secret/vae"}))
    words = ["dataset=folder", "dataset.path=secret/photos", "codec=vae", "codec.model=secret/vae", "condition=text"]
    return fmrun(
        "train", *words, "condition.encoder=secret/encoder", *BRIEF, "then=[export]", out=tmp_path / "secret/run"
    )


@pytest.mark.parametrize(("part", "change"), [("vae", nudge), ("encoder", nudge), ("encoder", swap_two_tokens)])
def test_a_changed_pretrained_part_is_refused(with_parts, refused, tmp_path, part, change):
    change(tmp_path / "secret" / part)
    assert "has changed since training" in refused("sample", f"ckpt={with_parts}", "n=1", "nfe=1")
    assert "has changed since training" in refused("train", f"resume={with_parts}", "steps=3")


def test_an_export_names_no_private_file_and_needs_none(fmrun, with_parts, tmp_path):
    expected = library.load(with_parts).sample(2, 2, prompt="a red picture")
    exports = [shutil.move(with_parts / "1-export", tmp_path / "chained"), fmrun("export", f"ckpt={with_parts}")]
    shutil.rmtree(tmp_path / "secret")
    for export in exports:
        for file in export.rglob("*.*"):
            assert not any(text.encode() in file.read_bytes() for text in ("secret", str(tmp_path), "red picture")), (
                file
            )
        assert np.array_equal(library.load(export).sample(2, 2, prompt="a red picture"), expected)


@pytest.mark.parametrize(("features", "rank"), [(80, 2), (400, 4)])
@pytest.mark.slow
def test_a_perceptron_narrower_than_its_data_still_denoises(fmrun, features, rank):
    basis = np.linalg.qr(normal(features, rank))[0].T
    np.save("x.npy", normal(2000, rank) @ basis)
    words = [
        "dataset=array",
        "dataset.path=x.npy",
        "architecture=mlp",
        "architecture.width=32",
        "steps=400",
        "batch_size=32",
    ]
    x = library.load(fmrun("train", *words)).sample(100, 16)
    assert np.square(x - x @ basis.T @ basis).sum() / np.square(x).sum() < 0.05


@pytest.mark.parametrize(("classes", "coupling"), [(1000, "ot"), (100, "sinkhorn")])
def test_ot_among_many_classes_sees_enough_of_each(fmrun, refused, classes, coupling):
    np.savez("x.npz", x=normal(20_000, 2), y=np.arange(20_000) % classes)
    words = ["train", "dataset=array", "dataset.path=x.npz", "condition=class", f"coupling={coupling}", "steps=1"]
    size = yaml.safe_load((fmrun(*words) / "config.yaml").read_text())["coupling"]["batch_size"]
    assert 4 <= size / classes <= 12
    assert "Raise coupling.batch_size" in refused(*words, "coupling.batch_size=64")


def test_ot_between_conditions_that_never_recur_is_refused(refused):
    np.savez("x.npz", x=normal(600, 2), y=np.arange(600))
    words = ["dataset=array", "dataset.path=x.npz", "condition=class", "coupling=ot"]
    assert "Use coupling=independent" in refused("train", *words)


def test_reflow_refuses_data_that_it_would_ignore(fmrun, refused, trained):
    assert "would change nothing" in refused("reflow", f"ckpt={trained}", "dataset=moons")
    assert "would change nothing" in refused("reflow", f"ckpt={trained}", "dataset=moons", "then=[eval]")
    assert stored(fmrun("reflow", f"ckpt={trained}", "dataset=gmm", *BRIEF))["spec"]["dataset"]["name"] == "gmm"


def test_names_in_lists_are_literal(fmrun):
    columns = {"Length (mm)": normal(60), "größe [m], net": np.arange(60) / 2, "1e3": normal(61)[1:] ** 2}
    write_table("t.csv", **columns, label=["été", "猫", "1.10", "null"] * 15)
    chosen = "dataset.columns=[Length (mm),'größe [m], net', 1e3]"
    model = fmrun("train", "dataset=table", "dataset.path=t.csv", chosen, "condition=class", *BRIEF)
    out = fmrun("sample", f"ckpt={model}", "label=[été,猫,1.10,null]", "n=4", "nfe=1")
    header, *rows = csv.reader((out / "samples.csv").read_text("utf-8").splitlines())
    assert (header[:3], [row[3] for row in rows]) == (list(columns), ["été", "猫", "1.10", "null"])


def test_a_folder_name_that_is_not_utf8_is_refused_first(refused, tmp_path, monkeypatch):
    name = b"caf\xe9".decode(errors="surrogateescape")
    assert "caf\\xe9' has bytes that aren't UTF-8" in refused("train", f"out={name}")
    assert "UTF-8" in refused("train", "dataset=array", f"dataset.path={name}.npy")
    (tmp_path / name).mkdir()
    monkeypatch.chdir(name)
    assert "UTF-8" in refused("train")
