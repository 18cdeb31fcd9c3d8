"""Real tables through the real command: new rows, filled cells, posteriors and densities."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fmrun as library
from fmrun.cli.main import run
from fmrun.evaluation.calibration import summarise, uniform_ranks
from tests.commands import read_json, samples

SMALL = ["batch_size=128", "architecture.width=32", "architecture.depth=1", "lr=0.02", "weight_decay=0.01"]
COVARIANCE = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])
MEAN, UNITS = np.array([10, -3, 0]), np.array([100, 0.01, 1])
GAUSSIAN = stats.multivariate_normal(MEAN, COVARIANCE * UNITS * UNITS[:, None])


def birds(n=1500):
    random = np.random.default_rng(0)
    species = random.choice(["Adelie", "Gentoo", "Chinstrap"], n, p=[0.5, 0.3, 0.2])
    weighed = random.random(n) > 0.1
    return pd.DataFrame(
        {
            "ring_id": [f"R{number:05}" for number in range(n)],
            "species": species,
            "mass": pd.Series(random.normal(3700 + 1500 * (species == "Gentoo"), 300).round(), dtype="Int64").where(
                weighed
            ),
            "price": random.lognormal(0, 1, n).round(2) * (random.random(n) < 0.3),
            "year": random.choice([2007, 2008, 2009], n),
            "banded": random.choice(["yes", "no"], n),
            "seen": (np.datetime64("2020-01-01") + random.integers(366, size=n).astype("m8[D]")).astype(str),
            "class": np.where(species == "Gentoo", "large", "small"),
        }
    )


def train_on(table, folder, *words):
    table.to_csv(folder / "t.csv", index=False, na_rep="NA")
    assert run(["train", "dataset=table", f"dataset.path={folder}/t.csv", *SMALL, *words, f"out={folder}/run"]) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def any_subset(tmp_path_factory):
    return train_on(birds(), tmp_path_factory.mktemp("birds"), "condition=columns", "steps=500")


def test_new_rows_are_possible_ones_in_the_files_own_spellings(fmrun, any_subset):
    out = fmrun("sample", f"ckpt={any_subset}", "n=1000", "nfe=16")
    text, drawn = pd.read_csv(out / "samples.csv", dtype=str, keep_default_na=False), pd.read_csv(out / "samples.csv")
    assert list(drawn) == list(birds())[1:] and b"R00001" not in (any_subset / "checkpoints/last.ckpt").read_bytes()
    assert text["mass"].str.fullmatch(r"\d+|NA").all() and text["seen"].str.fullmatch(r"2020-\d\d-\d\d").all()
    assert (set(text["year"]), set(text["banded"])) == ({"2007", "2008", "2009"}, {"yes", "no"})
    assert drawn["price"].min() == 0 and (drawn["price"] == 0).mean() == pytest.approx(0.7, abs=0.06)
    assert drawn["mass"].isna().mean() == pytest.approx(0.1, abs=0.04)
    assert drawn.groupby("species")["mass"].mean().tolist() == pytest.approx([3700, 3700, 5200], abs=200)
    assert ((drawn["species"] == "Gentoo") == (drawn["class"] == "large")).mean() > 0.9
    assert library.load(any_subset).sample(1000, 16)["species"].tolist() == drawn["species"].tolist()


def test_empty_cells_are_filled_and_the_rest_comes_back_unchanged(fmrun, any_subset, tmp_path):
    lines = ["ring_id,Species,mass,price", *["A1,Gentoo,,123456.789", "A2,Adelie,,0", "A3,,5300,"] * 30]
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    out = fmrun("sample", f"ckpt={any_subset}", "given=cases.csv", "nfe=16")
    cases, drawn = pd.read_csv("cases.csv"), pd.read_csv(out / "samples.csv")
    assert drawn["ring_id"].equals(cases["ring_id"]) and drawn["price"][:2].tolist() == [123456.789, 0]
    assert drawn["mass"].notna().all() and (drawn["mass"][2::3] == 5300).all()
    assert drawn["mass"][::3].median() > 4700 > 4200 > drawn["mass"][1::3].median()
    assert (drawn["species"][2::3] == "Gentoo").mean() > 0.7
    assert library.load(any_subset).sample(nfe=16, given=cases)["mass"].tolist() == drawn["mass"].tolist()


def test_a_mixed_table_is_scored_wherever_its_rows_are(fmrun, refused, any_subset):
    found = read_json(fmrun("eval", f"ckpt={any_subset}", "nfe=8", "n=150", "geometry=false") / "eval.json")
    assert found["rows"][0]["c2st"] < 0.65 and found["calibration"]["coverage_90"] == pytest.approx(0.9, abs=0.07)
    birds()[::-1].iloc[:300, ::-1].to_csv("turned.csv", index=False)
    words = [f"ckpt={any_subset}", "samples=turned.csv"]
    assert "Samples are copies" in " ".join(read_json(fmrun("eval", *words) / "eval.json")["findings"])
    assert "no density for mass, species" in refused("likelihood", f"ckpt={any_subset}", "data=turned.csv")


@pytest.mark.parametrize(
    "words", ["interpolant=vp target=noise", "interpolant=bridge", "coupling=ot", "condition=[class,columns]"]
)
def test_other_paths_and_pairs_train_and_reflow(tmp_path, words):
    chain = ["then=[reflow]", "reflow.steps=20", "reflow.pairs=300", "reflow.nfe=4", "reflow.batch_size=32"]
    out = train_on(birds(400), tmp_path, *words.split(), "steps=40", *chain)
    for model, nfe in ((out, 8), (out / "1-reflow", 2)):
        shares = library.load(model).sample(300, nfe)["species"].value_counts(normalize=True)
        assert shares["Adelie"] == pytest.approx(0.5, abs=0.25)


def gaussian_table(n, seed=0):
    return pd.DataFrame(GAUSSIAN.rvs(n, seed), columns=list("abc"))


def test_a_gaussians_conditional_and_its_density(fmrun, refused, tmp_path):
    out = train_on(gaussian_table(5000), tmp_path, "condition=columns", "condition.columns=[b,c]", "steps=60")
    weights = np.linalg.solve(COVARIANCE[1:, 1:], COVARIANCE[1:, 0])
    deviation = UNITS[0] * np.sqrt(1 - weights @ COVARIANCE[1:, 0])
    (tmp_path / "one.csv").write_text("c,b\n-1,-2.99\n")
    a, b, c = samples(fmrun("sample", f"ckpt={out}", "given=one.csv", "nfe=8")).T
    assert (len(a), set(b), set(c)) == (2000, {-2.99}, {-1})
    assert (a.mean(), a.std()) == pytest.approx((10 + 100 * weights @ [1, -1], deviation), rel=0.1)

    (rows := gaussian_table(200, seed=1)).to_csv("rows.csv", index=False)
    found = pd.read_csv(fmrun("likelihood", f"ckpt={out}", "data=rows.csv") / "likelihood.csv")["log_density"]
    centres = 10 + 100 * ((rows.to_numpy() - MEAN) / UNITS)[:, 1:] @ weights
    assert np.abs(found - stats.norm(centres, deviation).logpdf(rows["a"])).mean() < 0.12
    assert "given=FILE" in refused("sample", f"ckpt={out}")
    assert "also has values of a" in refused("sample", f"ckpt={out}", "given=rows.csv")


def test_a_joint_density_is_in_the_datas_own_units(fmrun, tmp_path):
    out = train_on(gaussian_table(10_000), tmp_path, "steps=300")
    (rows := gaussian_table(200, seed=1)).to_csv("rows.csv", index=False)
    found = pd.read_csv(fmrun("likelihood", f"ckpt={out}", "data=rows.csv") / "likelihood.csv")["log_density"]
    assert abs((found - GAUSSIAN.logpdf(rows)).mean()) < 0.1 and np.corrcoef(found, GAUSSIAN.logpdf(rows))[0, 1] > 0.97


def test_a_paired_vector_gives_a_calibrated_posterior(fmrun, refused):
    """With a prior N(0, 0.1 I) and noise of the same variance, the posterior is N(y / 2, 0.05 I)."""
    theta, noise = np.random.default_rng(0).normal(0, 0.1**0.5, (2, 4000, 3))
    np.savez("pairs.npz", x=theta, c=theta + noise)
    np.save("y.npy", y := np.array([0.5, -0.5, 0.0]))
    out = fmrun("train", "dataset=array", "dataset.path=pairs.npz", "condition=paired", "steps=30", "lr=1e-3")
    drawn = samples(fmrun("sample", f"ckpt={out}", "given=y.npy", "nfe=8"))
    np.testing.assert_allclose([drawn.mean(0), drawn.var(0)], [y / 2, [0.05] * 3], atol=0.025)
    found = read_json(fmrun("eval", f"ckpt={out}", "nfe=8", "n=200", "geometry=false", "likelihood=true") / "eval.json")
    assert found["findings"][-1].startswith("Intervals are calibrated")
    assert found["geometry"]["nll"] == pytest.approx(1.5 * np.log(2 * np.pi * np.e * 0.05), abs=0.2)
    np.save("y.npy", y[:2])
    assert "must have 3 values" in refused("sample", f"ckpt={out}", "given=y.npy")


@pytest.mark.parametrize(("width", "expected"), [(1, 0.9), (0.5, 0.6)])
def test_coverage_is_fair_to_ties(width, expected):
    random = np.random.default_rng(0)
    truth, draws = random.normal(size=(4000, 2)), width * random.normal(size=(19, 4000, 2))
    truth[:, 1], draws[..., 1] = truth[:, 1] > 0, draws[..., 1] > 0
    columns = summarise(uniform_ranks(truth, draws), ("real", "sign"))["columns"]
    assert (columns["real"]["coverage_90"], columns["sign"]["coverage_90"]) == pytest.approx((expected, 0.9), abs=0.03)
