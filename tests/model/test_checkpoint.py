import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.model.choice import Method
from tests.commands import samples, stored

STORED = Path(__file__).with_name("stored")


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_bad_files_are_refused(refused, trained, tmp_path):
    whole, good = (trained / "checkpoints/last.ckpt").read_bytes(), stored(trained)
    named = good["spec"] | {"interpolant": {"name": "x", "_target_": "os.mkdir", "path": "ran"}}
    cases = {
        "is empty, cut off": [b"", whole[: len(whole) // 2], b"hello"],
        "not an fmrun checkpoint": [{"state_dict": {}}, torch.zeros(1)],
        "holds code": [good | {"id": Payload()}],
        "Upgrade fmrun": [good | {"fmrun_format": 99}],
        "add trust=true": [good | {"spec": named}],
        "damaged": [good | {"ema": {}}, good | {"id": "../../x"}, good | {"spec": {}}],
    }
    for message, contents in cases.items():
        for content in contents:
            path = tmp_path / "bad.ckpt"
            path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
            assert message in refused("sample", f"ckpt={path}")
    assert not (tmp_path / "ran").exists()


def test_an_export_samples_the_same_and_keeps_no_private_text(fmrun, pictures, tiny_text_encoder):
    words = [
        "dataset=folder",
        f"dataset.path={pictures}",
        "condition=text",
        f"condition.encoder={tiny_text_encoder}",
    ]
    out = fmrun("train", *words, "steps=3", "batch_size=4")
    exported = fmrun("export", f"ckpt={out}")
    config = (exported / "config.json").read_text()
    assert str(pictures) not in config
    assert "picture" not in config
    drawn = samples(fmrun("sample", f"ckpt={out}", "prompt=a red picture", "n=3", "nfe=2"))
    assert np.array_equal(library.load(exported).sample(3, 2, prompt="a red picture"), drawn)


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*")))
def test_stored_runs_still_open(name, tmp_path):
    """Never regenerate these: they stand for users' runs from each format."""
    run_folder = shutil.copytree(STORED / name, tmp_path / name)
    expected = np.load(run_folder / "expected.npy")
    model = library.load(run_folder, "cpu")
    sampler = model.choose(Method({"name": "euler"}), 4).sampler
    drawn = model.draws(precision="float32").solve(sampler, range(len(expected))).x
    np.testing.assert_allclose(drawn, expected, atol=1e-4)
    assert run(["train", f"resume={run_folder}", "steps=31"]) == 0
    assert stored(run_folder)["training"]["step"] == 31
    assert run(["report", f"runs={run_folder}", f"out={tmp_path / 'report'}"]) == 0
