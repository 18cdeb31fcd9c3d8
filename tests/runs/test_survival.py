"""Work survives, limits are enforced, and suggested remedies run."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import yaml

import fmrun as library
from fmrun import limits, progress
from fmrun.cli.main import run
from fmrun.model import preview
from fmrun.model.pipeline import Pipeline
from fmrun.training import recipe
from tests.commands import TINY, assert_same_state, read_json, samples, stored


def watch_batches(monkeypatch, stop_at=None):
    """Notes each batch that is solved, and sends Ctrl-C before one of them."""
    solve, seen = Pipeline.solve, []

    def watched(self, sampler, indices, *rest):
        seen.append(indices)
        if len(seen) == stop_at:
            signal.raise_signal(signal.SIGINT)
        return solve(self, sampler, indices, *rest)

    monkeypatch.setattr(Pipeline, "solve", watched)
    return seen


@pytest.mark.parametrize("more", ["steps=20", "minutes=0.03"])
def test_extending_keeps_the_weights_that_were_evaluated(fmrun, more):
    out = fmrun("train", *TINY, "then=[eval]", "eval.n=50", "eval.nfe=2", "eval.geometry=false")
    first = library.load(out)
    expected = first.sample(5, 2)
    assert run(["train", f"resume={out}", more]) == 0
    kept = library.load(out / "checkpoints/step-12.ckpt")
    assert kept.id == first.id != library.load(out).id and np.array_equal(kept.sample(5, 2), expected)
    table = (fmrun("report", f"runs={out}") / "table.md").read_text()
    assert all(f"| {step} |" in table for step in (12, stored(out)["training"]["step"]))


@pytest.mark.slow
def test_a_closed_pipe_ends_no_run(tmp_path):
    """Both the process of the sweep and its workers write to it."""
    command = [sys.executable, "-m", "fmrun", "train", *TINY, "-m", "seed=0,1", "devices=2", f"out={tmp_path}"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    process.stdout.close()
    assert process.wait(timeout=120) == 0
    assert {read_json(record)["status"] for record in tmp_path.rglob("run.json")} == {"finished"}


def test_an_interrupted_sample_continues_as_the_message_says(fmrun, trained, monkeypatch, capsys, tmp_path):
    words = ["sample", f"ckpt={trained}", "n=100", "nfe=2", "batch_size=10"]
    whole, seen = fmrun(*words), watch_batches(monkeypatch, stop_at=7)
    assert run([*words, "out=parts"]) == 130
    assert run(shlex.split(re.search("To continue: fmrun (.*)", capsys.readouterr().err)[1])) == 0
    assert [batch.start for batch in seen[7:]] == [60, 70, 80, 90]
    assert np.array_equal(samples(tmp_path / "parts"), samples(whole))
    assert read_json(tmp_path / "parts/sample.json")["nfe"] == 2


@pytest.mark.parametrize(("command", "change"), [("sample", "seed=1"), ("eval", "seed=0"), ("eval", "seed=1")])
def test_interrupted_work_blocks_no_other_attempt(fmrun, trained, monkeypatch, tmp_path, command, change):
    words = [command, f"ckpt={trained}", "n=40", "nfe=2", "batch_size=10"]
    watch_batches(monkeypatch, stop_at=3)
    assert run([*words, "out=again"]) == 130
    again, fresh = fmrun(*words, change, out=tmp_path / "again"), fmrun(*words, change)
    if command == "sample":
        assert np.array_equal(samples(again), samples(fresh))
    else:
        assert len({read_json(out / "run.json")["objective"] for out in (again, fresh)}) == 1


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("train batch_size=1e9", "batch_size=1000000000"),
        ("train dataset=digits batch_size=1e6 micro_batch=1e6", "of memory"),
        ("train architecture.width=60000", "parameters would take"),
        ("train architecture.depth=1000000000", "architecture.depth=1000000000"),
        ("tune ckpt=RUN n=1e12", "n=1000000000000"),
        ("sample ckpt=RUN n=1e12", "n=1000000000000"),
        ("sample ckpt=RUN n=1e8", "of disk"),
        ("sample ckpt=RUN nfe=100000 trajectory=true", "trajectory=true would take"),
        ("reflow ckpt=RUN pairs=1e8", "of disk"),
    ],
)
def test_absurd_sizes_are_refused(refused, trained, monkeypatch, line, expected):
    monkeypatch.setattr(limits, "memory", lambda device: 4 * 10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: shutil._ntuple_diskusage(10**9, 0, 10**9))
    assert expected in refused(*line.replace("RUN", str(trained)).split())


def test_micro_batches_are_chosen_to_fit_and_change_nothing(fmrun, monkeypatch):
    words = ["train", "dataset=digits", "steps=3", "batch_size=32", "precision=float32", "optimizer=adamw"]
    whole = fmrun(*words)
    monkeypatch.setattr(recipe, "ACTIVATION_BYTES_ON_A_CPU", 2**20)
    parts = fmrun(*words)
    chosen = [yaml.safe_load((out / "config.yaml").read_text())["micro_batch"] for out in (whole, parts)]
    assert chosen[0] is None and 1 < chosen[1] <= 16
    assert_same_state(whole, parts, tolerance=2e-4)


def test_samples_stream_to_disk(fmrun, monkeypatch):
    np.save("x.npy", np.random.default_rng(0).normal(size=(50, 20, 20)))
    model = fmrun("train", "dataset=array", "dataset.path=x.npy", "steps=1", "architecture=mlp", "architecture.width=4")
    fmrun("sample", f"ckpt={model}", "n=2", "nfe=1")  # imports what it needs
    tracemalloc.start()
    out = fmrun("sample", f"ckpt={model}", "n=40000", "nfe=1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples(out).nbytes / 2


def test_a_preview_is_bounded_and_shows_progress(fmrun, monkeypatch, capsys):
    monkeypatch.setattr(preview, "MOST_MULTIPLY_ADDS", {"cpu": 1e8})
    monkeypatch.setattr("fmrun.commands.train.preview", preview.preview)  # at its usual NFE
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    seen = watch_batches(monkeypatch)
    fmrun("train", "steps=1")
    assert 100 < len(seen[0]) < 200
    assert "Drawing samples" in capsys.readouterr().err


def test_micro_batches_dont_slow_the_making_of_pairs(fmrun, trained, monkeypatch):
    seen = watch_batches(monkeypatch)
    fmrun("reflow", f"ckpt={trained}", "steps=1", "pairs=3000", "nfe=2", "micro_batch=8")
    assert len(seen) < 10


def test_wide_rows_are_sampled_in_large_batches(fmrun):
    np.save("x.npy", np.random.default_rng(0).normal(size=(30, 3000)))
    out = fmrun(
        "train",
        "dataset=array",
        "dataset.path=x.npy",
        "steps=1",
        "architecture=mlp",
        "architecture.width=8",
        "batch_size=4",
    )
    assert library.load(out).cost.batch_size >= 256


@pytest.mark.parametrize("words", ["then=[eval]", "then=[reflow,eval]", "eval_every=5"])
def test_a_chain_that_cannot_finish_is_refused_first(refused, words):
    np.save("x.npy", np.random.default_rng(0).normal(size=(5, 2)))
    assert "training examples" in refused("train", "dataset=array", "dataset.path=x.npy", words)


@pytest.mark.parametrize("how", ["then=[eval]", "eval_every=1"])
def test_a_remedy_in_a_chain_names_the_chained_setting(fmrun, refused, how):
    words = ["train", *TINY, how, "eval.nfe=1", "eval.n=20", "eval.geometry=false"]
    remedy = re.search(r"Use (\S+)\.$", refused(*words, "eval.features=dinov2-small"))[1]
    assert remedy == "eval.features=raw"
    fmrun(*words, remedy)


@pytest.mark.parametrize("start", ["samples", "x.npz", "photos"])
def test_inverting_takes_the_labels_that_its_start_holds(fmrun, pictures, tmp_path, start):
    model = fmrun("train", "dataset=folder", f"dataset.path={pictures}", "condition=class", "steps=2", "batch_size=4")
    fmrun("sample", f"ckpt={model}", "label=[red,red,blue]", "n=3", "nfe=1", out=tmp_path / "samples")
    np.savez("x.npz", x=samples(tmp_path / "samples"), y=["red", "red", "blue"])
    shutil.copytree(pictures, "photos")
    noise = fmrun("sample", f"ckpt={model}", f"start={start}", "invert=true", "nfe=1")
    back = fmrun("sample", f"ckpt={model}", f"start={noise}", "nfe=1")
    for out in (noise, back):
        assert np.load(out / "samples.npz")["labels"].tolist() == (
            [0] * 40 + [1] * 40 if start == "photos" else [1, 1, 0]
        )


def test_moved_data_and_a_moved_source_are_given_as_the_message_says(fmrun, refused):
    for name in ("dataset", "source"):
        np.save(f"{name}.npy", np.random.default_rng(0).normal(size=(99, 2)))
    ends = ["dataset=array", "dataset.path=dataset.npy", "source=array", "source.path=source.npy"]
    words = ["eval", f"ckpt={fmrun('train', *ends, 'steps=1')}", "nfe=1", "geometry=false"]
    for name in ("dataset", "source"):
        os.rename(f"{name}.npy", f"moved-{name}.npy")  # noqa: PTH104
        words += re.search("give (.*)", refused(*words))[1].replace("PATH", f"moved-{name}.npy").split()
    fmrun(*words)


def test_the_suggested_tuning_serves_the_sample_that_suggested_it(fmrun, capsys):
    model = fmrun("train", *TINY, "condition=class")
    words = ["sample", f"ckpt={model}", "nfe=2", "n=4", "guidance=2", "guidance_interval=[0.2,0.9]"]
    fmrun(*words)
    suggested = re.search("fmrun (tune .*)", capsys.readouterr().out)[1]
    fmrun(*shlex.split(suggested, comments=True), "steps=10", "batch_size=32")
    assert "fitted" in read_json(fmrun(*words) / "sample.json")["solver"]
