import os

import numpy as np
import torch

import fmrun as library
from tests.commands import samples, stored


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
    assert "red picture" not in config and "blue picture" not in config
    drawn = samples(fmrun("sample", f"ckpt={out}", "prompt=a red picture", "n=3", "nfe=2"))
    assert np.array_equal(library.load(exported).sample(3, 2, prompt="a red picture"), drawn)
