"""What only a GPU exercises. The other tests keep to the CPU."""

import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from tests.commands import read_json, samples, stored

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "words",
    ["architecture=unet flip=true", "architecture=dit coupling=ot compile=true", "architecture=mmdit micro_batch=12"],
)
def test_pictures_are_learned_and_sampled_as_on_the_cpu(fmrun, pictures, words):
    out = fmrun("train", "dataset=folder", f"dataset.path={pictures}", "condition=class", "steps=200", *words.split())
    drawn = samples(fmrun("sample", f"ckpt={out}", "label=red", "n=16", "nfe=8", "guidance=2"))
    assert (drawn.mean((1, 2)).argmax(1) == 0).all()
    on_cpu = library.load(out, "cpu").sample(16, 8, label="red", guidance=2)
    assert np.abs(drawn.astype(int) - on_cpu).mean() < 3
    assert run(["train", f"resume={out}", "steps=210", "compile=false"]) == 0
    assert stored(out)["training"]["step"] == 210


@pytest.mark.parametrize(
    "words", ["interpolant=linear", "interpolant=vp target=noise", "interpolant=bridge coupling=ot"]
)
def test_every_stage_runs(fmrun, words):
    settings = [
        "steps=500",
        "reflow.steps=300",
        "tune.steps=20",
        "eval.nfe=[4,32]",
        "eval.n=500",
        "eval.likelihood=true",
    ]
    out = fmrun("train", "dataset=gmm", *words.split(), "then=[tune,eval,reflow,eval]", *settings)
    for stage in ("2-eval", "4-eval"):
        found = read_json(out / stage / "eval.json")
        assert found["device"] == "cuda"
        assert found["rows"][-1]["w2"] < 2.5 * found["floor"]["w2"]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_train_as_one_does(fmrun):
    one, two = (stored(fmrun("train", "coupling=ot", "steps=20", f"devices={n}"))["ema"] for n in (1, 2))
    torch.testing.assert_close(one, two, atol=1e-3, rtol=0)
