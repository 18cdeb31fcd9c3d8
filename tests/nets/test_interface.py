"""What every network promises, whatever is inside."""

import json
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from fmrun.errors import UserError
from fmrun.nets.conditioner import Conditioner
from fmrun.nets.dit import DiT
from fmrun.nets.layers import LONGEST_UNFUSED, attend
from fmrun.nets.mlp import MLP
from fmrun.nets.mmdit import MMDiT
from fmrun.nets.unet import UNet

SHAPE = (2, 6, 4)
SMALL = {
    MLP: {"width": 16, "depth": 2},
    UNet: {"width": 8},
    DiT: {"width": 16, "depth": 2, "heads": 2, "patch": 2},
    MMDiT: {"width": 16, "depth": 2, "heads": 2, "patch": 2},
}
every_network = pytest.mark.parametrize("network", SMALL)
image_networks = pytest.mark.parametrize("network", [UNet, DiT, MMDiT])


def awake(network, shape=SHAPE, **options):
    """A small network with no layer at zero, which would hide everything before it."""
    net = network(shape, **SMALL[network] | options)
    for parameter in net.parameters():
        parameter.data.add_(0.1 * torch.randn_like(parameter))
    return net


def batch(shape=SHAPE):
    return torch.randn(3, *shape), torch.rand(3)


def captions(lengths=(4, 2, 0)):
    return {"text": torch.randn(3, 4, 5), "mask": torch.arange(4) < torch.tensor(lengths)[:, None]}


def conditioned(kind):
    return {
        "none": ({}, {}),
        "class": ({"classes": 4}, {"label": torch.tensor([0, 3, 1])}),
        "text": ({"text_width": 5}, captions()),
    }[kind]


@every_network
@settings(max_examples=10)
@given(shape=st.tuples(st.integers(1, 5), st.integers(1, 19), st.integers(1, 19)), outputs=st.integers(1, 2))
def test_any_image_gives_zeros_of_its_own_size_at_first(network, shape, outputs):
    output = network(shape, outputs=outputs)(*batch(shape), {})
    assert torch.equal(output, torch.zeros(3, outputs * shape[0], *shape[1:]))


@every_network
@pytest.mark.parametrize("kind", ["none", "class", "text"])
def test_every_input_and_parameter_gets_its_gradient(network, kind):
    options, cond = conditioned(kind)
    if cond:
        cond["keep"] = torch.tensor([True, True, False])  # the null condition learns from dropped rows
    net = awake(network, **options).double()
    x, t = (each.double().requires_grad_() for each in batch())
    leaves = {"x": x, "t": t} | dict(net.named_parameters())
    net(x, t, cond).square().sum().backward()
    assert x.grad.all() and t.grad.all()
    # Nothing reads the text after an MMDiT's last block, so its queries there have no effect, as in SD3.
    idle = ["blocks.1.text.query_key_value.query_norm.weight"] if network is MMDiT else []
    assert [name for name, leaf in leaves.items() if not leaf.grad.norm() > 1e-8] == idle

    # A branch that is cut off can leave every gradient nonzero, but not right.
    steps = {name: 1e-6 * torch.randn_like(leaf) for name, leaf in leaves.items()}
    predicted, losses = sum((leaves[name].grad * step).sum() for name, step in steps.items()), []
    with torch.no_grad():
        for distance in 1, -2:
            for name, step in steps.items():
                leaves[name] += distance * step
            losses.append(net(x, t, cond).square().sum())
    assert_close(predicted, (losses[0] - losses[1]) / 2, rtol=1e-5, atol=0)


@every_network
@pytest.mark.parametrize("kind", ["class", "text"])
def test_rows_are_independent(network, kind):
    options, cond = conditioned(kind)
    net, (x, t) = awake(network, **options), batch()
    alone = net(x[1:2], t[1:2], {name: value[1:2] for name, value in cond.items()})
    assert_close(alone, net(x, t, cond)[1:2])


@every_network
@pytest.mark.parametrize("kind", ["class", "text"])
def test_dropped_rows_get_the_null_condition(network, kind):
    options, cond = conditioned(kind)
    net, (x, t) = awake(network, **options), batch()
    null, real = net(x, t, {}), net(x, t, cond)
    mixed = net(x, t, cond | {"keep": torch.tensor([False, True, False])})
    assert_close(mixed, torch.stack([null[0], real[1], null[2]]))
    assert ((real - null).flatten(1).norm(dim=1) > 1e-3).all()


@pytest.mark.parametrize("classes", [10, 1200])
def test_the_null_is_no_real_class(classes):
    conditioner = Conditioner(8, classes)
    real = conditioner.summary({"label": torch.arange(classes)})
    null = conditioner.summary({"label": torch.tensor([classes + 5]), "keep": torch.tensor([False])})
    assert len(torch.cat([real, null]).unique(dim=0)) == classes + 1


@every_network
@settings(max_examples=5)
@given(padding=st.integers(1, 9))
def test_padding_changes_nothing(network, padding):
    net, (x, t), cond = awake(network, text_width=5), batch(), captions()
    padded = {
        "text": torch.cat([cond["text"], torch.full((3, padding, 5), torch.nan)], 1),
        "mask": torch.cat([cond["mask"], torch.zeros(3, padding, dtype=torch.bool)], 1),
    }
    assert_close(net(x, t, padded), net(x, t, cond))


@every_network
def test_a_thousand_times_stay_distinct_under_autocast(network):
    net, t = awake(network), torch.arange(1000) / 1000
    with torch.autocast("cpu", torch.bfloat16):
        assert len(net.conditioner(t, {}).unique(dim=0)) == 1000


@every_network
@pytest.mark.filterwarnings("error")
def test_autocast_stays_close_and_returns_float32(network):
    net, (x, t), cond = awake(network, text_width=5), batch(), captions()
    with torch.autocast("cpu", torch.bfloat16):
        rounded = net(x, t, cond)
    rounded.sum().backward()
    assert_close(rounded, net(x, t, cond), atol=0.1, rtol=0.05)


@pytest.mark.parametrize("length", [7, LONGEST_UNFUSED + 1])
def test_attention_under_autocast_has_the_fused_kernels_values_and_gradients(length):
    inputs = torch.randn(3, 2, 2, length, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    mask, found = torch.arange(length) < torch.tensor([[3], [length]]), []
    for enabled in False, True:
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            attended = attend(*inputs, mask).float()
        found.append((attended, *torch.autograd.grad(attended.square().mean(1).sum(), inputs)))
    assert_close(*found, atol=0.02, rtol=0.03)


@image_networks
def test_checkpointing_keeps_the_gradients_even_with_dropout(network):
    gradients = []
    for checkpointing in False, True:
        torch.manual_seed(0)
        net = awake(network, text_width=5, dropout=0.3, checkpointing=checkpointing)
        gradients.append(torch.autograd.grad(net(*batch(), captions()).sum(), list(net.parameters())))
    assert_close(*gradients)


@every_network
def test_traces_as_one_graph(network):
    net, (x, t), cond = awake(network, text_width=5), batch(), captions()
    assert_close(torch.compile(net, fullgraph=True, backend="eager")(x, t, cond), net(x, t, cond))


@pytest.mark.parametrize(("network", "size"), [(MLP, "base"), (UNet, "base"), (DiT, "small"), (MMDiT, "small")])
def test_stored_options_rebuild_a_network_without_its_size(network, size):
    with torch.device("meta"):
        net = network(SHAPE, size=size)
        rebuilt = network(SHAPE, **json.loads(json.dumps(net.options)))
    assert None not in net.options.values()
    assert rebuilt.options == net.options and repr(rebuilt) == repr(net)


@every_network
def test_the_optimiser_can_find_the_first_and_last_layers(network):
    assert {"stem", "head", "conditioner"} <= dict(network(SHAPE).named_children()).keys()


@pytest.mark.parametrize(
    ("network", "shape", "options", "message"),
    [
        (UNet, (2,), {}, "architecture=mlp"),
        (DiT, (2, 4, 4, 4, 4), {}, "architecture=mlp"),
        (MMDiT, (2,), {}, "architecture=mlp"),
        (MLP, (3, 256, 256), {}, "196,608.*architecture=unet"),
        (MLP, (2,), {"depth": 0}, "depth=0"),
        (MLP, (2,), {"dropout": 1}, "dropout=1"),
        (DiT, SHAPE, {"size": "XXL"}, "'XXL'.*XL"),
        (DiT, SHAPE, {"width": 100, "heads": 3}, "width=100"),
        (DiT, SHAPE, {"activation": "relu"}, "'relu'.*swiglu"),
        (MMDiT, SHAPE, {"size": "sd3", "depth": "deep"}, "depth='deep'"),
        (UNet, SHAPE, {"width": 30}, "width=30"),
        (UNet, SHAPE, {"multipliers": 2}, "multipliers=2"),
        (UNet, SHAPE, {"attention": [16]}, r"attention=\[16\].*\[0, 1\]"),
        (UNet, SHAPE, {"checkpointing": "maybe"}, "'maybe'"),
    ],
)
def test_mistakes_are_quoted(network, shape, options, message):
    with pytest.raises(UserError, match=message):
        network(shape, **options)


def test_sampling_imports_no_compiler():
    program = """
import sys, torch
from fmrun.nets import diffusers, dit, mlp, mmdit, unet
for network in mlp.MLP, unet.UNet, dit.DiT, mmdit.MMDiT:
    with torch.no_grad():
        network((1, 4, 4))(torch.zeros(1, 1, 4, 4), torch.zeros(1), {})
assert not {"torch._dynamo", "diffusers", "sympy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
