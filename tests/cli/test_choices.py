"""Choices that no other test trains or samples with."""

import numpy as np
import pytest

import fmrun as library
from fmrun.cli.help import CONF
from fmrun.cli.main import run
from fmrun.model.registry import OPTIONS
from tests.commands import samples


@pytest.mark.parametrize(
    "words",
    [
        "dataset=checkerboard time=logit_normal weighting=min_snr precondition=false target=data",
        "dataset=scurve source=gmm coupling=sinkhorn time=u_shaped optimizer=muon",
        "experiment=schrodinger_bridge",
        "dataset=digits architecture=diffusers interpolant=vp interpolant.schedule=cosine",
        "interpolant=custom interpolant.a=cos(pi*t/2) interpolant.b=t^2 interpolant.g=t*(1-t) target=noise",
    ],
)
def test_training_moves_the_samples(fmrun, words):
    out = fmrun("train", "steps=3", "batch_size=8", *words.split())
    model = library.load(out)
    after = model.sample(4, 2)
    model.network = model.spec.network().eval()
    assert np.isfinite(after).all()
    assert not np.array_equal(after, model.sample(4, 2))


def test_all_solvers_and_grids_agree(fmrun, trained):
    truth = library.load(trained).sample(50, 256)
    for words in ("solver=midpoint grid=logsnr", "solver=multistep straighten=true shift=2", "solver=euler"):
        drawn = samples(fmrun("sample", f"ckpt={trained}", "n=50", "nfe=200", *words.split()))
        assert np.abs(drawn - truth).mean() < 0.01


@pytest.mark.parametrize("name", ["cifar10", "latent_dit"])
def test_experiments_compose(name, capsys):
    assert run(["train", f"experiment={name}", "--cfg", "job"]) == 0
    assert "logit_normal" in capsys.readouterr().out


@pytest.mark.parametrize("group", OPTIONS)
def test_every_config_file_has_its_code(group):
    files = {path.stem for path in (CONF / group).glob("*.yaml")}
    assert files - {"auto"} == set(OPTIONS[group]) - {"ddpm"}
