"""The networks against their papers and other libraries."""

import json

import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from fmrun.errors import UserError
from fmrun.nets.diffusers import DiffusersUNet
from fmrun.nets.dit import DiT
from fmrun.nets.mmdit import JointBlock, MMDiT
from fmrun.nets.unet import UNet


def parameters(net):
    return sum(parameter.numel() for parameter in net.parameters())


def flops(net, *inputs):
    with FlopCounterMode(display=False) as counter:
        net(*inputs)
    return counter.get_total_flops()


def test_the_cifar_unet_is_torchcfms_plus_qk_norm():
    reference = pytest.importorskip("torchcfm.models.unet").UNetModel
    with torch.device("meta"):
        ours = UNet((3, 32, 32), size="cifar")
        theirs = reference(
            (3, 32, 32), 128, 2, channel_mult=[1, 2, 2, 2], num_head_channels=64, attention_resolutions="16"
        )
        x, t = torch.zeros(1, 3, 32, 32), torch.zeros(1)
        assert flops(ours, x, t, {}) == pytest.approx(flops(theirs, t, x), rel=1e-3)
    gains, null = 6 * 2 * 64, 512
    assert parameters(ours) == parameters(theirs) + gains + null


@pytest.mark.parametrize(("size", "millions"), [("S", 33), ("B", 130), ("L", 458), ("XL", 675)])
def test_dit_has_the_published_parameter_counts(size, millions):
    with torch.device("meta"):
        assert round(parameters(DiT((4, 32, 32), size=size, classes=1000, outputs=2)) / 1e6) == millions


def test_sd3_scales_with_its_depth():
    with torch.device("meta"):
        assert parameters(MMDiT((16, 32, 32), size="sd3", text_width=4096)) == pytest.approx(2e9, rel=0.03)
        options = MMDiT((16, 32, 32), size="sd3", depth=3).options
    assert (options["width"], options["heads"]) == (192, 3)


def copy(ours, *theirs):
    for name, parameter in ours.named_parameters():
        parameter.data = torch.cat([getattr(layer, name) for layer in theirs])


@pytest.mark.parametrize("last", [False, True])
def test_a_joint_block_matches_diffusers(last):
    reference = pytest.importorskip("diffusers.models.attention").JointTransformerBlock
    theirs = reference(32, 2, 16, context_pre_only=last, qk_norm="rms_norm")
    for parameter in theirs.parameters():
        parameter.data.normal_(std=0.3)
    ours, a = JointBlock(32, 2, "gelu", 0.0, last), theirs.attn
    assert parameters(ours) == parameters(theirs)
    image = theirs.norm1, (a.to_q, a.to_k, a.to_v), a.norm_q, a.norm_k, a.to_out[0], theirs.ff
    projections = a.add_q_proj, a.add_k_proj, a.add_v_proj
    text = theirs.norm1_context, projections, a.norm_added_q, a.norm_added_k, a.to_add_out, theirs.ff_context
    for stream, (norm, qkv, query_norm, key_norm, out, feed) in (ours.image, image), (ours.text, text):
        copy(stream.modulation, norm.linear)
        copy(stream.query_key_value.projection, *qkv)
        copy(stream.query_key_value.query_norm, query_norm)
        copy(stream.query_key_value.key_norm, key_norm)
        if stream.read_only:  # Here alone diffusers stores the scale before the shift.
            for parameter in stream.modulation.parameters():
                parameter.data = parameter.roll(32, 0)
        else:
            copy(stream.projection, out)
            copy(stream.feed_forward.expand, feed.net[0].proj)
            copy(stream.feed_forward.contract, feed.net[2])

    inputs = torch.randn(2, 6, 32), torch.randn(2, 3, 32), torch.randn(2, 32)
    expected_text, expected_image = theirs(*inputs)
    image, text = ours(*inputs, None, None)
    assert_close(image, expected_image, atol=1e-3, rtol=1e-4)
    if not last:
        assert_close(text, expected_text, atol=1e-3, rtol=1e-4)


def test_diffusers_counts_time_down_and_rebuilds_from_its_options():
    pytest.importorskip("diffusers")
    net = DiffusersUNet((2, 7, 10), outputs=2)
    seen = []
    net.unet.time_proj.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    output = net(torch.randn(3, 2, 7, 10), torch.tensor([0, 0.4995, 1]), {})
    assert torch.equal(output, torch.zeros(3, 4, 7, 10))
    assert_close(seen[0], torch.tensor([999, 499.5, 0]))
    rebuilt = DiffusersUNet((2, 7, 10), outputs=2, **json.loads(json.dumps(net.options)))
    rebuilt.load_state_dict(net.state_dict())
    with pytest.raises(UserError, match="in_channels=2"):
        DiffusersUNet((3, 8, 8), **net.options)
    with pytest.raises(UserError, match="condition=none"):
        DiffusersUNet((3, 8, 8), classes=10)
