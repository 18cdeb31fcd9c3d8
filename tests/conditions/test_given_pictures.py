"""Super-resolution, inpainting and paired pictures."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

import fmrun as library
from fmrun.conditions.holes import random_masks
from fmrun.evaluation.paired import picture_scores
from fmrun.runs.job import Job
from fmrun.training.setup import set_up
from fmrun.world import World
from tests.commands import read_json, samples, settings_of

BRIEFLY = ["steps=2", "batch_size=4", "architecture.width=8"]


def pixels(path):
    return np.asarray(Image.open(path))


def first_batch(*words):
    settings = Job.of("train", settings_of("train", *words, "batch_size=32", "architecture.width=8")).settings
    return set_up(settings, World(torch.device("cpu")), None)[1].block(0)


@pytest.fixture
def twins(tmp_path, monkeypatch):
    """The same wide pictures in two folders, under two extensions."""
    monkeypatch.chdir(tmp_path)
    for folder, suffix in ("a", "png"), ("b", "bmp"):
        (tmp_path / folder).mkdir()
        for i, x in enumerate(np.random.default_rng(0).integers(256, size=(24, 8, 14), dtype=np.uint8)):
            Image.fromarray(x).save(f"{folder}/{i}.{suffix}")
    return ["dataset=folder", "dataset.path=a", "dataset.size=8"]


AS_CONDITION = ["condition=paired", "condition.path=b"]
AS_SOURCE = ["coupling=paired", "source=folder", "source.path=b", "source.size=8"]


def test_flips_crops_and_other_moves_keep_pairs_together(twins):
    moves = [*twins, "flip=true", "augment=0.4"]
    batch = first_batch(*moves, *AS_CONDITION)
    assert batch.cond["augmentation"].any() and batch.x1.std() > 0.5
    torch.testing.assert_close(batch.cond["channels"], batch.x1, atol=1e-4, rtol=0)
    batch = first_batch(*moves, *AS_SOURCE, "interpolant=bridge")
    assert torch.equal(batch.x0, batch.x1) and torch.equal(batch.x0, batch.cond["source"])
    batch = first_batch(*twins, "flip=true", "augment=0", "condition=mask")
    assert torch.equal(batch.cond["channels"][:, 1:], batch.cond["scale"])
    assert torch.equal(batch.x1 != 0, batch.cond["scale"] > 0) and not (batch.x1 * batch.cond["offset"]).any()


@pytest.mark.parametrize("words", [AS_CONDITION, AS_SOURCE])
def test_mismatched_pairs_are_named_before_training(twins, refused, words):
    Image.new("L", (8, 14)).save("b/3.bmp")
    assert "3.bmp is 14x8 and" in refused("train", *twins, *words)
    shutil.move("b/3.bmp", "b/three.bmp")
    message = refused("train", *twins, *words)
    assert "no partner: 3.png" in message and "no partner: three.bmp" in message
    Image.new("L", (14, 8), 9).save("b/4.png")
    assert "partners are unclear: 4.bmp, 4.png" in refused("train", *twins, *words)


def test_mismatched_arrays_are_refused(refused):
    x = np.random.default_rng(0).integers(256, size=(9, 8, 8, 3), dtype=np.uint8)
    data, source = ["train", "dataset=array", "dataset.path=x.npz"], ["source=array", "source.path=c.npy"]
    np.savez("x.npz", x=x, c=x[:, :4])
    np.save("c.npy", x[:7])
    assert "[4, 8, 3], but their size must be 8x8" in refused(*data, "condition=paired")
    assert "7 examples, and the dataset has 9" in refused(*data, "condition=paired", "condition.path=c.npy")
    assert "7 examples, and the dataset has 9" in refused(*data, *source, "coupling=paired")
    assert "must divide" in refused(*data, "condition=lowres", "condition.factor=3")


def test_a_paired_picture_is_learned_and_scored(fmrun, refused):
    """Each picture is its grey partner's negative, in red."""
    c = np.random.default_rng(0).integers(256, size=(300, 2, 2), dtype=np.uint8).repeat(2, 1).repeat(2, 2)
    x = (255 - c)[..., None] * np.array([1, 0, 0], np.uint8)
    np.savez("x.npz", x=x, c=c)
    network = ["architecture=mlp", "architecture.width=64", "architecture.depth=1", "batch_size=64", "lr=0.02"]
    out = fmrun(
        "train", "dataset=array", "dataset.path=x.npz", "dataset.layout=nhwc", "condition=paired", "steps=150", *network
    )
    error = abs(library.load(out).sample(nfe=4, given=255 - c[:20])[..., 0] - c[:20].astype(int)).mean()
    assert error < 20  # of 85 by chance
    (row,) = read_json(fmrun("eval", f"ckpt={out}", "nfe=4", "n=30", "geometry=false") / "eval.json")["rows"]
    assert row["psnr"] > 20 and row["ssim"] > 0.5 and 0 < row["diversity"] < 2 * row["rmse"]
    assert "given=FILE" in refused("sample", f"ckpt={out}")


@pytest.mark.parametrize("latents", [False, True])
def test_results_shrink_back_and_take_their_class_from_the_folder(fmrun, refused, pictures, tiny_autoencoder, latents):
    words = ["codec=vae", f"codec.model={tiny_autoencoder}"] * latents
    out = fmrun("train", "dataset=folder", f"dataset.path={pictures}", "condition=[class,lowres]", *BRIEFLY, *words)
    small = np.random.default_rng(0).integers(256, size=(2, 3, 3), dtype=np.uint8)
    Image.fromarray(small).save("small.png")
    drawn = samples(fmrun("sample", f"ckpt={out}", "given=small.png", "label=red", "guidance=2", "nfe=2", "n=2"))
    assert abs(drawn.reshape(2, 2, 4, 3, 4, 3).mean((2, 4)) - small).max() <= 0.5
    assert "Give label=" in refused("sample", f"ckpt={out}", "given=small.png")
    whole = fmrun("sample", f"ckpt={out}", f"given={pictures}", "nfe=1")
    assert np.load(whole / "samples.npz")["labels"].tolist() == [0] * 40 + [1] * 40
    Image.new("RGB", (5, 5)).save("odd.png")
    assert "odd.png is 5x5" in refused("sample", f"ckpt={out}", "given=odd.png", "label=red")


@pytest.mark.parametrize(("condition", "latents"), [("mask", False), ("mask", True), ("class", False)])
def test_inpainting_returns_known_pixels_exactly(fmrun, refused, pictures, tiny_autoencoder, condition, latents):
    words = ["codec=vae", f"codec.model={tiny_autoencoder}"] * latents
    out = fmrun("train", "dataset=folder", f"dataset.path={pictures}", f"condition={condition}", *BRIEFLY, *words)
    hole, photo = np.zeros((8, 12), bool), pixels(pictures / "red/0.png")
    hole[2:5, 3:8] = True
    Image.fromarray(hole).save("hole.png")
    asked = ["sample", f"ckpt={out}", f"given={pictures}/red/0.png", "n=2", "nfe=2"]
    drawn = samples(fmrun(*asked, "mask=hole.png"))
    assert drawn.dtype == np.uint8 and (drawn[:, ~hole] == photo[~hole]).all() and (drawn[0] != drawn[1]).any()
    # What is hidden has no effect.
    assert np.array_equal(drawn, library.load(out).sample(2, 2, given=photo * ~hole[..., None], mask=hole))
    assert "Nothing of given= is hidden" in refused(*asked)
    Image.fromarray(hole[:4]).save("hole.png")
    assert "hole.png is 4x12" in refused(*asked, "mask=hole.png")


def test_random_masks_depend_on_their_key_and_vary():
    masks = random_masks(np.arange(500), (16, 24))
    assert torch.equal(masks[7:9], random_masks(np.arange(7, 9), (16, 24)))
    shares = masks.float().mean((1, 2, 3))
    assert 0 < shares.min() < 0.05 and shares.max() > 0.95 and masks.float().mean(0).min() > 0.25


def test_psnr_and_ssim_follow_their_definitions():
    random = np.random.default_rng(0)
    truth = gaussian_filter(random.random((1, 96, 96, 1)) * 255, (0, 1, 1, 0)).astype(np.uint8)
    drawn = (truth + random.integers(-20, 20, truth.shape)).astype(np.uint8)
    x, y = drawn[0, ..., 0].astype(float), truth[0, ..., 0].astype(float)
    mx, my, xx, yy, xy = (gaussian_filter(z, 1.5, mode="mirror", truncate=3.5) for z in (x, y, x * x, y * y, x * y))
    ssim = (2 * mx * my + 2.55**2) * (2 * (xy - mx * my) + 7.65**2)
    ssim /= (mx**2 + my**2 + 2.55**2) * (xx - mx**2 + yy - my**2 + 7.65**2)
    found = picture_scores(torch.from_numpy(drawn), torch.from_numpy(truth))
    assert found["psnr"] == pytest.approx(10 * np.log10(255**2 / np.square(x - y).mean()), abs=1e-4)
    assert found["ssim"] == pytest.approx(ssim.mean(), abs=5e-3)
