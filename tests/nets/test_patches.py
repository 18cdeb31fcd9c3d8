import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from fmrun.nets.convolutions import doubled
from fmrun.nets.layers import rotate
from fmrun.nets.patches import grid_waves, patchify, unpatchify

sides, small = st.integers(1, 20), st.integers(1, 4)


@given(channels=small, height=sides, width=sides, patch=small, multiple=small)
def test_patches_are_squares_of_the_image_and_lose_nothing(channels, height, width, patch, multiple):
    images = torch.randn(2, channels, height, width)
    grid = patchify(images, patch, multiple)
    assert grid.shape[1] % multiple == grid.shape[2] % multiple == 0
    assert_close(grid[:, 0, 0].sum(1), images[:, :, :patch, :patch].sum((1, 2, 3)))
    assert torch.equal(unpatchify(grid, patch, height, width), images)


def test_rotary_scores_depend_on_the_offset_alone():
    query, key = (rotate(torch.randn(8).expand(1, 20, 1, 8), grid_waves((4, 5), 4)) for _ in range(2))
    scores = (query[0, :, 0] @ key[0, :, 0].T).view(4, 5, 4, 5)
    assert_close(scores[1:, 2:, 1:, 2:], scores[:-1, :-2, :-1, :-2])
    assert len(scores[0, 0].unique()) == 20


def test_upsampling_repeats_the_nearest_pixel():
    features = torch.randn(2, 4, 3, 5)
    assert_close(doubled(features), F.interpolate(features, scale_factor=2))
