import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fmrun as library
from fmrun.modalities.augmentation import SHIFT, LabelledMoves
from fmrun.modalities.modality import Effort
from fmrun.modalities.scaling import picture_defaults
from fmrun.nets.unet import UNet


def test_the_label_says_exactly_how_a_picture_and_its_given_one_were_moved():
    x = torch.randn(300, 2, 8, 12)
    moved, cond = LabelledMoves(0.3)(x, {"channels": x}, lambda *shape: torch.rand(300, *shape))
    assert torch.equal(moved, cond["channels"])
    seen = set()
    for before, after, label in zip(x, moved, cond["augmentation"].tolist(), strict=True):
        left_right, top_bottom, shifted, zoomed, tilted, across, down, *_ = label
        if not any(label):
            assert torch.equal(before, after)
        if not (zoomed or tilted):
            left, top = 3 + round(SHIFT * 12 * across), 3 + round(SHIFT * 8 * down)
            expected = np.pad(before, [(0, 0), (3, 3), (3, 3)], "symmetric")[:, top : top + 8, left : left + 12]
            expected = expected[:, :: -1 if top_bottom else 1, :: -1 if left_right else 1]
            np.testing.assert_allclose(after, expected, atol=1e-4)
            seen.add((left_right, top_bottom, shifted))
    assert len(seen) >= 7


@pytest.mark.slow
def test_a_one_sided_pattern_is_never_mirrored_in_samples(fmrun, tmp_path):
    x = np.random.default_rng(0).integers(0, 40, (200, 4, 4, 1), np.uint8)
    x[:, :, :2] += 200
    np.save(tmp_path / "left.npy", x)
    words = "train", "dataset=array", "dataset.path=left.npy", "dataset.layout=nhwc", "steps=120", "batch_size=32"

    def mirrored(*options):
        drawn = library.load(fmrun(*words, *options)).sample(200, 8).astype(float)
        return (drawn[:, :, :2].mean((1, 2, 3)) < drawn[:, :, 2:].mean((1, 2, 3))).mean()

    assert mirrored("augment=0.4", "coupling=ot") == 0
    assert mirrored("augment=0", "flip=true") > 0.3


@given(
    st.floats(0.01, 3000),
    st.integers(10, 10**6),
    st.sampled_from(["cpu", "cuda"]),
    st.sampled_from([(1, 28, 28), (3, 32, 32), (3, 64, 48), (4, 32, 32)]),
)
def test_more_time_never_means_a_smaller_network_nor_more_pictures_a_smaller_one(minutes, pictures, device, shape):
    def size(minutes, pictures):
        chosen = picture_defaults(Effort(None, minutes, None, device, 1, shape), pictures)
        assert 0 <= chosen["augment"] < 0.5
        return ["tiny", "small", "base"].index(chosen["architecture"]["size"]), chosen["architecture"]["width"]

    assert size(minutes, pictures) <= min(size(4 * minutes, pictures), size(minutes, 4 * pictures))


def test_the_defaults_follow_the_budget_and_the_amount_of_data():
    def chosen(minutes, pictures, device="cpu"):
        return picture_defaults(Effort(None, minutes, None, device, 1, (3, 32, 32)), pictures)

    def parameters(*budget):
        with torch.device("meta"):
            return sum(each.numel() for each in UNet((3, 32, 32), **chosen(*budget)["architecture"]).parameters())

    assert parameters(1, 50_000) < parameters(60, 50_000) < parameters(600, 50_000, "cuda")
    assert chosen(10, 50_000)["augment"] == 0 < chosen(1, 500)["augment"] < chosen(10, 500)["augment"]
