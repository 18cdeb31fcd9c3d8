"""Choices that no other test trains or samples with."""

import numpy as np
import pytest
import torch
import yaml

import fmrun as library
from fmrun.cli.help import CONF
from fmrun.cli.main import run
from fmrun.model.registry import OPTIONS, build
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


@pytest.mark.parametrize("group", OPTIONS)
def test_every_config_file_has_its_code(group):
    files = {path.stem for path in (CONF / group).glob("*.yaml")}
    assert files - {"auto"} == set(OPTIONS[group]) - {"ddpm"}


@pytest.mark.parametrize("group", ["interpolant", "coupling", "time", "solver"])
def test_the_library_has_the_command_lines_defaults(group):
    for name in OPTIONS[group].keys() - {"ddpm", "custom", "early"}:  # these have no default of their own
        options = yaml.safe_load((CONF / group / f"{name}.yaml").read_text())
        assert build(group, {"name": name}) == build(group, options)


def test_the_schrodinger_bridge_between_normals(capsys):
    """Entropic OT between unit normals, at 2 sigma^2, has the covariance (sqrt(4 + sigma^4) - sigma^2) / 2."""
    assert run(["train", "experiment=schrodinger_bridge", "interpolant.sigma=1", "--cfg", "job", "--resolve"]) == 0
    coupling = build("coupling", yaml.safe_load(capsys.readouterr().out)["coupling"])
    x = torch.special.ndtri((torch.arange(1000) + 0.5) / 1000)[:, None]
    assert (coupling(x, x, {}) * x).mean() == pytest.approx((5**0.5 - 1) / 2, abs=0.06)
