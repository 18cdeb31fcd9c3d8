"""The manual's commands are accepted, and its code runs."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import torch

from fmrun.cli.main import run
from tests.commands import TINY, read_json

ROOT = Path(__file__).parent.parent
LIBRARY = ROOT / "docs/library.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, r"\w*") for line in block.splitlines() if line.startswith("fmrun ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.mark.parametrize(
    "page", sorted({ROOT / "README.md", *ROOT.glob("docs/*.md")} - {LIBRARY}), ids=lambda p: p.name
)
def test_commands_name_real_settings(page, capsys):
    for command, *words in commands(page):
        if any(word.startswith(("resume=", "--help")) for word in words):
            continue
        if "-m" in words:  # Hydra prints one job's settings, so take each sweep's first value
            words = [re.sub(r"^([\w.]+=[\w.]+),.*", r"\1", word) for word in words if word != "-m" and "(" not in word]
        assert run([command, *words, "--cfg", "job"]) == 0, capsys.readouterr().err


def test_the_library_examples(trained):
    load, loop = blocks(LIBRARY, "python")[:2]
    names = {}
    exec(load.replace("RUN", str(trained)), names)
    assert names["samples"].shape == (16, 2)
    exec(loop, names)
    assert (names["samples"].mean(), names["samples"].std()) == pytest.approx((2, 0.5), abs=0.15)
    truth = torch.distributions.Normal(2, 0.5).log_prob(names["samples"][:10]).sum(1)
    assert (names["log_density"] - truth).abs().median() < 0.4


def test_an_interpolant_and_solvers_from_outside(tmp_path, monkeypatch, refused):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for block in blocks(LIBRARY, "(?:python|yaml)")[2:]:
        file = tmp_path / block.splitlines()[0].removeprefix("# ")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block)
    train, sample, evaluate = commands(LIBRARY)
    assert [run([*train, *TINY]), run([*sample, "out=drawn"]), run([*evaluate, "n=50"])] == [0, 0, 0]
    assert read_json(tmp_path / "drawn/sample.json")["solver"].startswith("ralston")
    assert "add trust=true" in refused("sample", "ckpt=power")
    assert "add trust=true" in refused("train", "resume=power")
    (tmp_path / "choices/solver/euler.yaml").touch()
    assert "built-in option's name" in refused(*sample)
