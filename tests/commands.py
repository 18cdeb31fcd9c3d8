"""Fixtures that run the real command line."""

import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stdout
from itertools import count

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from fmrun.cli.main import run
from fmrun.training.ema import EMA

TINY = ["steps=12", "batch_size=16", "architecture.width=16", "dataset.size=500"]


def start(*words, **options):
    """The command in a process of its own."""
    command = [sys.executable, "-m", "fmrun", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def settings_of(*words):
    """What a command would run with."""
    with redirect_stdout(io.StringIO()) as text:
        assert run([*words, "--cfg", "job", "--resolve"]) == 0
    return yaml.safe_load(text.getvalue())


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)


def read_json(path):
    return json.loads(path.read_text())


def samples(out):
    return np.load(out / "samples.npz")["arr_0"]


def stored(out):
    return torch.load(out / "checkpoints/last.ckpt", weights_only=True)


def assert_same_state(first, second, tolerance=0.0):
    first, second = stored(first), stored(second)
    assert first["training"]["step"] == second["training"]["step"]
    states = [
        (
            side["ema"],
            side["training"]["weights"],
            side["training"]["objective"],
            [each["state"] for each in side["training"]["optimizers"]],
        )
        for side in (first, second)
    ]
    torch.testing.assert_close(*states, atol=tolerance, rtol=0)


def at_step(monkeypatch, step, action):
    """Call `action` with the EMA at the end of that training step."""
    update = EMA.update

    def disturbed(self, reached):
        update(self, reached)
        if reached == step:
            action(self)

    monkeypatch.setattr(EMA, "update", disturbed)


@pytest.fixture
def fmrun(tmp_path, monkeypatch):
    """Runs a command that must succeed, and returns its output folder."""
    monkeypatch.chdir(tmp_path)
    numbers = count()

    def succeed(*words, out=None):
        out = out or tmp_path / f"out{next(numbers)}"
        assert run([*map(str, words), f"out={out}"]) == 0
        return out

    return succeed


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """Runs a command that must fail briefly and write nothing, and returns its message."""
    monkeypatch.chdir(tmp_path)

    def fail(*words):
        before = set(tmp_path.rglob("[!.]*"))
        capsys.readouterr()
        assert run(list(map(str, words))) == 1
        message = capsys.readouterr().err
        assert message.startswith("fmrun: ")
        assert len(message.splitlines()) <= 4
        assert set(tmp_path.rglob("[!.]*")) == before
        return message

    return fail


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A model that has really learned the mixture."""
    out = tmp_path_factory.mktemp("trained") / "run"
    assert run(["train", "dataset=gmm", "steps=500", "architecture.width=64", f"out={out}"]) == 0
    return out


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Red and blue 8x12 pictures in class folders, with captions."""
    folder, random = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for name, colour in (("red", [200, 20, 20]), ("blue", [20, 20, 200])):
        (folder / name).mkdir()
        for i in range(40):
            noisy = colour + random.integers(-15, 15, (8, 12, 3))
            Image.fromarray(noisy.astype(np.uint8)).save(folder / name / f"{i}.png")
            (folder / name / f"{i}.txt").write_text(f"a {name} picture")
    return folder
