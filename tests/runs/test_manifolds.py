import math

import numpy as np
import pandas as pd
import pytest

from fmrun import load
from tests.commands import assert_same_state, read_json

SMALL = ["dataset=table", "architecture.width=32", "architecture.depth=2", "batch_size=128"]
SPHERE = [*SMALL, "dataset.path=places.csv", "dataset.space=sphere"]


@pytest.fixture(autouse=True)
def places(tmp_path):
    """Deep ones lie across the date line, and shallow ones at Greenwich."""
    random = np.random.default_rng(0)
    deep = random.random(400) < 0.5
    rows = {"lng": (random.normal(180 * deep, 10) + 180) % 360 - 180, "lat": random.normal(20, 10, 400)}
    rows |= {"depth": random.normal(100 + 400 * deep, 20), "label": np.where(deep, "deep", "shallow")}
    pd.DataFrame(rows).to_csv(tmp_path / "places.csv", index=False)


def test_a_sphere_given_a_column(fmrun, refused, tmp_path):
    run = fmrun("train", *SPHERE, "condition=columns", "condition.columns=[depth]", "steps=150", "time=uniform")
    cases = pd.DataFrame({"depth": [100.5, 500.5]})
    drawn = load(run).sample(200, given=cases)
    assert list(drawn) == ["lng", "lat", "depth"] and drawn["depth"].tolist() == [100.5, 500.5] * 100
    assert drawn["lng"].abs().groupby(drawn["depth"]).median().tolist() == pytest.approx([7, 173], abs=7)
    assert drawn["lat"].median() == pytest.approx(20, abs=5)

    # A Fibonacci lattice, whose points stand for equal areas.
    index = np.arange(300) + 0.5
    lattice = {"lat": np.degrees(np.arcsin(index / 150 - 1)), "lng": index * 137.50776 % 360, "depth": 500}
    pd.DataFrame(lattice).to_csv(tmp_path / "lattice.csv", index=False)
    density = np.exp(pd.read_csv(fmrun("likelihood", f"ckpt={run}", "data=lattice.csv") / "likelihood.csv"))
    assert 4 * math.pi * density["log_density"].mean() == pytest.approx(1, abs=0.05)

    (tmp_path / "far.csv").write_text("lat,lng,depth\n95,120,500\n")
    assert "beyond ±90" in refused("likelihood", f"ckpt={run}", "data=far.csv")
    for words in (["tune"], ["reflow"], ["distill"], ["sample", "given=lattice.csv", "solver=sde"]):
        pd.DataFrame({"depth": [1]}).to_csv(tmp_path / "lattice.csv", index=False)
        assert "on a sphere or a torus" in refused(*words, f"ckpt={run}")


def test_a_torus_fills_any_of_its_angles(fmrun, tmp_path):
    random = np.random.default_rng(0)
    phi = random.uniform(0, 360, 500)
    pd.DataFrame({"phi": phi, "psi": random.normal(phi + 90, 8) % 360}).to_csv(tmp_path / "bonds.csv", index=False)
    words = ["dataset.path=bonds.csv", "dataset.space=torus", "condition=columns", "steps=250", "time=uniform"]
    model = load(fmrun("train", *SMALL, *words))
    filled = model.sample(200, given=pd.DataFrame({"phi": [-45, np.nan], "psi": [np.nan, 0]}))
    assert (filled["phi"][::2] == -45).all() and (filled["psi"][1::2] == 0).all()
    assert (filled["psi"][::2].median(), filled["phi"][1::2].median()) == pytest.approx((45, 270), abs=12)


@pytest.mark.slow
def test_classes_and_transport_resume_exactly_and_are_scored(fmrun):
    words = [*SPHERE, "condition=class", "coupling=ot", "decay=0", "warmup=0"]
    whole, halves = fmrun("train", *words, "steps=4"), fmrun("train", *words, "steps=2")
    fmrun("train", f"resume={halves}", "steps=4", out=halves)
    assert_same_state(whole, halves)
    found = read_json(fmrun("eval", f"ckpt={whole}", "nfe=2", "n=40", "guidance=2", "likelihood=true") / "eval.json")
    nll, bits = (found["geometry"][key] for key in ("nll", "bits_per_dimension"))
    assert nll < math.log(4 * math.pi) and bits == pytest.approx(nll / 2 / math.log(2))


@pytest.mark.parametrize(
    "choice", ["interpolant=vp", "objective=meanflow", "source=moons", "architecture=unet", "condition=mask"]
)
def test_what_does_not_apply_is_refused_before_the_file_is_read(refused, choice):
    message = refused("train", "dataset=table", "dataset.path=absent.csv", "dataset.space=torus", choice)
    assert choice in message and "dataset.space=torus" in message


def test_a_flat_model_cannot_be_fine_tuned_on_the_sphere(refused, trained):
    assert "another kind of data" in refused("train", f"init={trained}", *SPHERE[:1], *SPHERE[-2:])
