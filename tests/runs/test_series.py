"""Signals and clips through the commands."""

import numpy as np
import pytest
from PIL import Image

from tests.clips import sliding, write_gif
from tests.commands import read_json, samples

BRIEF = ["steps=2", "batch_size=4"]


@pytest.mark.slow
def test_signals_come_back_smooth_in_their_own_units(fmrun):
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (400, 1))
    turn = np.linspace(0, 6, 32)
    x = np.stack([1000 + 50 * np.sin(turn + phases), 0.01 * (np.cos(turn + phases) - np.cos(phases))], 1)
    np.save("waves.npy", x)
    run = fmrun("train", "dataset=array", "dataset.path=waves.npy", "steps=200", "batch_size=32")
    out = fmrun("sample", f"ckpt={run}", "n=200", "nfe=8", "trajectory=true")
    drawn = samples(out)
    assert drawn.std((0, 2)) == pytest.approx(x.std((0, 2)), rel=0.2) and not drawn[:, 1, 0].any()
    assert np.diff(drawn[:, 0]).std() < 1.5 * np.diff(x[:, 0]).std()
    assert Image.open(out / "trajectory.gif").n_frames > 2
    record = read_json(fmrun("eval", f"samples={out}", "dataset=array", "dataset.path=waves.npy") / "eval.json")
    assert {"roughness", "spectrum_error"} <= record["rows"][0].keys()


def test_clips_from_a_folder_are_sampled_as_animations(fmrun, refused, tmp_path):
    for number in range(24):
        (folder := tmp_path / "gifs" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        write_gif(folder / f"{number}.gif", sliding(4, start=number))
    data = ["dataset=folder", "dataset.path=gifs", "dataset.frames=4", "dataset.size=[4,8]"]
    run = fmrun("train", *data, *BRIEF, "condition=class", "flip=true")
    out = fmrun("sample", f"ckpt={run}", "n=5", "nfe=2", "label=a", "trajectory=true")
    assert samples(out).shape == (5, 4, 4, 8, 1) and samples(out).dtype == np.uint8
    assert Image.open(out / "samples.gif").n_frames == 4
    own = read_json(fmrun("eval", "samples=gifs", f"ckpt={run}") / "eval.json")["rows"][0]
    assert own["flicker"] == pytest.approx(1, abs=0.2)
    assert "8-bit pictures" in refused("sample", f"ckpt={run}", "images=true")
    assert "flip=true" in refused("train", *data, "augment=0.1")


def test_one_file_is_inpainted_under_a_still_mask(fmrun, refused):
    np.save("clips.npy", np.stack([sliding(4, start)[..., :1] for start in range(8)]))
    run, clip = fmrun("train", "dataset=array", "dataset.path=clips.npy", "condition=mask", *BRIEF), sliding(9)
    write_gif("long.gif", clip)
    hole = np.broadcast_to(np.arange(32) > 20, (16, 32))
    Image.fromarray(hole).save("hole.png")
    asked = ["sample", f"ckpt={run}", "mask=hole.png", "nfe=1"]
    frames = samples(fmrun(*asked, "given=long.gif")).reshape(8, 16, 32)
    assert np.array_equal(frames[:, ~hole], clip[:8, ~hole, 0]) and frames[:, hole].any(1).all()
    write_gif("short.gif", clip[:3])
    assert "short.gif: too short for a clip of 4 frames" in refused(*asked, "given=short.gif")


def test_fields_that_change_train_a_transformer(fmrun):
    np.save("fields.npy", np.random.default_rng(0).normal(50, 2, (30, 2, 3, 5, 6)))
    run = fmrun("train", "dataset=array", "dataset.path=fields.npy", "architecture=dit", *BRIEF)
    drawn = samples(fmrun("sample", f"ckpt={run}", "n=8", "nfe=8"))
    assert drawn.shape == (8, 2, 3, 5, 6) and (drawn.mean(), drawn.std()) == pytest.approx((50, 2), abs=0.4)
    assert Image.open(run / "samples.gif").n_frames == 3
