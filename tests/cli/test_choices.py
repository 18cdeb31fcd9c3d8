"""Choices that no other test trains or samples with."""

import numpy as np
import pytest
import torch
import yaml
from scipy.spatial.distance import cdist

import fmrun as library
from fmrun.cli.main import run
from fmrun.options import build
from tests.commands import samples

SMALL_UNET = (
    "architecture.config={in_channels:1,out_channels:1,block_out_channels:[16],layers_per_block:1,norm_num_groups:2,"
    "down_block_types:[DownBlock2D],up_block_types:[UpBlock2D],add_attention:false}"
)


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ((2,), "time=logit_normal weighting=min_snr precondition=false target=data"),
        ((2,), "source=gmm coupling=sinkhorn time=u_shaped optimizer=muon"),
        ((2,), "experiment=schrodinger_bridge"),
        ((2,), "interpolant=custom interpolant.a=cos(pi*t/2) interpolant.b=t^2 interpolant.g=t*(1-t) target=noise"),
        ((1, 2, 2), f"architecture=diffusers {SMALL_UNET} interpolant=vp interpolant.schedule=cosine"),
    ],
)
def test_training_learns_the_data(fmrun, tmp_path, shape, words):
    """Two tight clusters of unequal weight: neither a normal with their moments nor their mirror image passes."""
    random = np.random.default_rng(0)
    centres = np.where(np.arange(1000) % 4, -1, 3).reshape(-1, *[1] * len(shape))
    np.save(tmp_path / "x.npy", centres + random.normal(0, 0.1, (1000, *shape)))
    mlp = ["steps=200", "architecture=mlp", "architecture.width=32", "architecture.depth=2"]
    budget = ["batch_size=64", "lr=0.02", *(mlp if len(shape) == 1 else ["steps=80"])]
    out = fmrun("train", "dataset=array", "dataset.path=x.npy", *budget, *words.split())
    drawn = library.load(out).sample(400, 16).reshape(400, -1)
    common, rare = ((np.abs(drawn - centre).max(1) < 1).mean() for centre in (-1, 3))
    assert common > 0.5 and rare > 0.15 and common + rare > 0.8


def test_all_solvers_and_grids_agree_with_each_other_and_the_data(fmrun, trained):
    model = library.load(trained)
    truth = model.sample(50, 256)
    assert np.median(cdist(truth, model.data.x[:2000]).min(1)) < 0.04
    for words in ("solver=midpoint grid=logsnr", "solver=multistep straighten=true shift=2", "solver=euler"):
        drawn = samples(fmrun("sample", f"ckpt={trained}", "n=50", "nfe=200", *words.split()))
        assert np.abs(drawn - truth).mean() < 0.01


def test_the_schrodinger_bridge_between_normals(capsys):
    """Entropic OT between unit normals, at 2 sigma^2, has the covariance (sqrt(4 + sigma^4) - sigma^2) / 2."""
    assert run(["train", "experiment=schrodinger_bridge", "interpolant.sigma=1", "--cfg", "job", "--resolve"]) == 0
    coupling = build("coupling", yaml.safe_load(capsys.readouterr().out)["coupling"])
    x = torch.special.ndtri((torch.arange(1000) + 0.5) / 1000)[:, None]
    assert (coupling(x, x, {}) * x).mean() == pytest.approx((5**0.5 - 1) / 2, abs=0.06)
