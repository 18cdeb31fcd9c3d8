"""Checkpoints in the background, and signals during slow work."""

import errno
import signal
import threading

import numpy as np
import pytest

from fmrun.cli.main import run
from fmrun.data import slow_arrays
from fmrun.data.pretrained import autoencoder
from fmrun.evaluation.model import Evaluation
from fmrun.files import cache_folder
from fmrun.model.checkpoint import Checkpoint
from tests.commands import TINY, assert_same_state, at_step, stored


def test_training_goes_on_while_a_checkpoint_is_written_and_does_not_change_it(fmrun, monkeypatch):
    words, save, later, ids = ["train", *TINY, "checkpoint_every=4"], Checkpoint.save, threading.Event(), []

    def slow(self, path):
        if self.training and self.training["step"] == 4:
            assert later.wait(30)
            ids.append(self.id)
        save(self, path)

    def note(ema):
        ids.append(Checkpoint.of(stored_spec, ema.network.state_dict()).id)

    stored_spec = Checkpoint.load(fmrun(*words) / "checkpoints/last.ckpt").spec
    monkeypatch.setattr(Checkpoint, "save", slow)
    at_step(monkeypatch, 4, note)
    at_step(monkeypatch, 7, lambda ema: later.set())
    fmrun(*words)
    assert len(ids) == 2 and ids[0] == ids[1]


def test_a_failed_write_ends_the_run(monkeypatch, tmp_path, capsys):
    def full(self, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Checkpoint, "save", full)
    assert run(["train", *TINY, f"out={tmp_path}"]) == 1
    assert "No space left" in capsys.readouterr().err


def test_a_signal_cuts_an_evaluation_short_and_loses_no_step(fmrun, monkeypatch, tmp_path):
    words = ["train", *TINY, "eval_every=5", "eval.n=20", "eval.nfe=1"]
    with monkeypatch.context() as patch:
        patch.setattr(Evaluation, "snapshot", lambda *_: signal.raise_signal(signal.SIGTERM) or pytest.fail("went on"))
        assert run([*words, "out=cut"]) == 128 + signal.SIGTERM
    assert stored(tmp_path / "cut")["training"]["step"] == 5
    assert run(["train", "resume=cut"]) == 0
    assert_same_state(tmp_path / "cut", fmrun(*words))


def test_encoding_latents_resumes(fmrun, monkeypatch, tmp_path, pictures, tiny_autoencoder):
    monkeypatch.setenv("FMRUN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(autoencoder, "PIXELS_PER_PASS", {"cpu": 1})
    encode, passes = autoencoder.Autoencoder.encode, []

    def watched(self, x):
        passes.append(len(x))
        if len(passes) == 40:
            signal.raise_signal(signal.SIGTERM)
        return encode(self, x)

    monkeypatch.setattr(autoencoder.Autoencoder, "encode", watched)
    words = ["train", "dataset=folder", f"dataset.path={pictures}", "codec=vae", f"codec.model={tiny_autoencoder}"]
    assert run([*words, "steps=1"]) == 128 + signal.SIGTERM
    fmrun(*words, "steps=1")
    assert 80 < sum(passes) <= 80 + slow_arrays.BATCHES_PER_PART
    assert not list((cache_folder() / "latents").glob("*.parts"))


def test_ranks_share_the_work_of_a_cached_array(monkeypatch, tmp_path):
    monkeypatch.setenv("FMRUN_CACHE", str(tmp_path))
    monkeypatch.setattr(slow_arrays, "place", lambda: (int(threading.current_thread().name), 2))
    together, made, files = threading.Barrier(2, timeout=30), {"0": [], "1": []}, []

    def make(rows):
        together.wait()
        made[threading.current_thread().name] += rows
        return np.square(rows)

    def ask():
        files.append(slow_arrays.cached_array("squares.npy", "Squaring", 128, 2, make))

    ranks = [threading.Thread(target=ask, name=name) for name in made]
    for act in (threading.Thread.start, threading.Thread.join):
        for rank in ranks:
            act(rank)
    assert len(made["0"]) == 64 and sorted(made["0"] + made["1"]) == list(range(128))
    assert len(files) == 2 and np.array_equal(np.load(files[1]), np.arange(128) ** 2)
