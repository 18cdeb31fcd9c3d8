"""The U-Net and the transformers on one and three axes."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from fmrun.nets.convolutions import doubled
from fmrun.nets.discriminator import Discriminator
from fmrun.nets.dit import DiT
from fmrun.nets.features import last_features
from fmrun.nets.layers import rotate
from fmrun.nets.mmdit import MMDiT
from fmrun.nets.patches import grid_waves, patchify, unpatchify
from fmrun.nets.unet import UNet

TRANSFORMER = {"width": 16, "depth": 1, "heads": 2, "patch": 2}
shapes = pytest.mark.parametrize("shape", [(2, 13), (2, 3, 5, 4)])


@given(sides=st.lists(st.integers(1, 9), min_size=1, max_size=3), patch=st.integers(1, 3), multiple=st.integers(1, 2))
def test_each_patch_holds_its_own_part_of_the_grid(sides, patch, multiple):
    x = torch.randn(2, 3, *sides)
    grid = patchify(x, patch, multiple)
    last = [(side - 1) // patch for side in sides]
    corner = x[(..., *(slice(patch * place, None) for place in last))]
    assert_close(grid[(slice(None), *last)].sum(1), corner.flatten(1).sum(1))
    assert torch.equal(unpatchify(grid, patch, *sides), x)


@shapes
def test_upsampling_repeats_along_every_axis(shape):
    features = torch.randn(2, *shape)
    assert_close(doubled(features), F.interpolate(features, scale_factor=2))


@pytest.mark.parametrize("grid", [(7,), (3, 4, 2)])
def test_rotary_scores_tell_every_offset_apart_wherever_it_is(grid):
    count = math.prod(grid)
    query, key = (rotate(torch.randn(16).expand(1, count, 1, 16), grid_waves(grid, 8)) for _ in range(2))
    scores = (query[0, :, 0] @ key[0, :, 0].T).view(*grid, *grid)
    assert_close(scores[(slice(1, None),) * scores.ndim], scores[(slice(-1),) * scores.ndim])
    assert len(scores.view(count, count)[0].unique()) == count


@shapes
@pytest.mark.parametrize(
    ("network", "options"),
    [
        (UNet, {"width": 16, "patch": 2, "attention": [0]}),
        (UNet, {"width": 16, "size": "base", "blocks": 1}),
        (DiT, TRANSFORMER),
        (MMDiT, TRANSFORMER),
    ],
)
def test_an_output_hears_all_of_its_own_example_and_no_other(network, options, shape):
    net = network(shape, outputs=2, classes=3, **options)
    for parameter in net.parameters():
        parameter.data.add_(0.1 * torch.randn_like(parameter))
    inputs = torch.randn(2, *shape, requires_grad=True), torch.rand(2), {"label": torch.tensor([0, 2])}
    with last_features(net) as features:
        output = net(*inputs)
    assert output.shape == (2, 4, *shape[1:]) and features[0].shape[::2] == (2, 16)
    (gradient,) = torch.autograd.grad(output[0].flatten()[0], inputs[0])
    assert gradient[0].all() and not gradient[1].any()


@shapes
def test_a_unet_traces_as_one_graph(shape):
    net, inputs = UNet(shape, width=8), (torch.randn(2, *shape), torch.rand(2), {})
    torch.nn.init.normal_(net.head.weight)
    assert_close(torch.compile(net, fullgraph=True, dynamic=False, backend="eager")(*inputs), net(*inputs))


@pytest.mark.parametrize("shape", [(2, 4096), (3, 8, 32, 32)])
def test_the_discriminator_halves_any_grid(shape):
    judge = Discriminator(shape)
    assert judge(torch.randn(2, *shape)).shape == (2,) and judge.whole[0].in_features < 4000
