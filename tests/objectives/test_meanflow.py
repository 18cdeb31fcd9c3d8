import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.flow import Flow, Linear
from fmrun.objectives import Batch, Flows
from fmrun.objectives.meanflow import MeanFlow
from tests.commands import read_json

SIGMA = 2


def variance(t):
    return (1 - t) ** 2 + (SIGMA * t) ** 2


def exact(x, s, cond):
    """The mean velocity for data N(0, SIGMA^2), whose flow map is x sqrt(variance(t) / variance(s))."""
    span = cond.get("span", torch.zeros_like(s))
    span = torch.where(span.abs() < 1e-7, 1e-7, span)
    return x * (((variance(s + span) / variance(s)).sqrt() - 1) / span)[:, None]


def test_the_closed_form_has_no_loss_and_another_map_has():
    x0, x1, uniform = torch.randn(500, 1).double(), SIGMA * torch.randn(500, 1).double(), torch.rand(500, 2).double()
    batch, true = Batch(x0, x1, uniform[:, 0], None, {}, uniform), Flow(exact, Linear())
    instantaneous = Flow(lambda x, s, cond: exact(x, s, {}), Linear())
    one, s, t = torch.tensor([[[1.0]], [[0.2]], [[0.9]]], dtype=torch.float64)
    assert float(true.mean_velocity(one, s[0], t[0], {})) == pytest.approx(1.450806)
    right, wrong = (MeanFlow(1e-4).losses(batch, Flows(flow, flow, true))["flow_map"] for flow in (true, instantaneous))
    assert right < 1e-5 * wrong


@pytest.mark.slow
def test_training_finds_the_closed_form(fmrun):
    data = SIGMA * np.random.default_rng(0).normal(size=(50_000, 1))
    np.save("x.npy", data)
    words = (
        "dataset=array",
        "dataset.path=x.npy",
        "steps=1000",
        "architecture=mlp",
        "architecture.width=32",
        "architecture.octaves=0",
    )
    model = library.load(fmrun("train", "objective=meanflow", *words))
    noise = model.starting_points(0)(range(200)).numpy()
    for nfe in 1, 2, 4, 16:
        assert np.abs(model.sample(200, nfe) - SIGMA * noise).mean() < 0.06
    assert np.abs(model.sample(200, 16, solver="midpoint") - SIGMA * noise).mean() < 0.06


def test_the_derivative_has_one_dropout_mask():
    flow = Flow(lambda x, s, cond: torch.nn.functional.dropout(x, 0.5), Linear())
    x, s = torch.randn(100, 9), torch.full((100,), 0.3)
    assert set(
        MeanFlow().derivative(flow, x, s, s + 0.5, torch.ones_like(x), {}).round(decimals=2).unique().tolist()
    ) == {0, 2}


@pytest.mark.parametrize("architecture", ["unet", "dit", "mmdit", "diffusers", "mlp", "resnet"])
@pytest.mark.slow
def test_every_network_heeds_the_second_time(fmrun, architecture):
    out = fmrun(
        "train", "objective=meanflow", "dataset=digits", f"architecture={architecture}", "steps=4", "batch_size=8"
    )
    flow, (x,), (s, t) = library.load(out).flow(), torch.randn(1, 2, 1, 8, 8), torch.tensor([0.2, 0.9])
    torch.testing.assert_close(flow.mean_velocity(x, s, s, {}), flow.predict(x, s, {}))
    assert not torch.equal(flow.mean_velocity(x, s, t, {}), flow.predict(x, s, {}))
    assert "flow map" in read_json(fmrun("sample", f"ckpt={out}", "n=2", "nfe=3") / "sample.json")["solver"]


@pytest.mark.parametrize("architecture", ["mlp", "diffusers"])
def test_a_flow_gains_its_second_time_unchanged(fmrun, architecture):
    trained = fmrun("train", "dataset=digits", f"architecture={architecture}", "steps=4", "batch_size=8")
    tuned = fmrun("train", f"init={trained}", "objective=meanflow", "steps=1", "batch_size=8", "lr=1e-12")
    np.testing.assert_allclose(*(library.load(run).sample(9, 4, solver="euler") for run in (trained, tuned)), atol=1e-4)
