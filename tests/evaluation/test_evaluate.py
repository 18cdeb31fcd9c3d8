import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.data.builtin.points import mixture_parameters
from fmrun.flow import Linear, Mixture
from fmrun.flow.targets import Point
from tests.commands import TINY, read_json


def test_the_curve_falls_to_the_floor_and_can_be_had_again(fmrun, trained):
    out = fmrun("eval", f"ckpt={trained}", "solver=[euler,heun,dopri5]", "nfe=[1,16]", "n=400", "likelihood=true")
    found = read_json(out / "eval.json")
    assert [(row["solver"], row["nfe"]) for row in found["rows"][:3]] == [
        ("euler", 1),
        ("euler", 16),
        ("heun", 16),
    ]
    assert found["rows"][0]["w2"] > 3 * found["floor"]["w2"]
    assert found["rows"][2]["w2"] < 2 * found["floor"]["w2"]
    assert len((out / "eval.csv").read_text().splitlines()) == 5

    data, mixture = library.load(trained).data, Mixture(*map(torch.from_numpy, mixture_parameters(2, 5, 1.0)))
    entropy = -mixture.log_density(torch.from_numpy(data.x[data.test]), Point(Linear(), torch.ones(()))).mean()
    assert 0 < found["geometry"]["nll"] - entropy < 0.4  # the KL divergence of a briefly trained model

    row = found["rows"][2]
    words = [f"{key}={found[key]}" for key in ("ckpt", "n", "seed")] + [
        f"{key}={row[key]}" for key in ("solver", "nfe")
    ]
    again = read_json(fmrun("eval", *words) / "eval.json")
    assert (again["rows"][0]["w2"], again["protocol"]) == (row["w2"], found["protocol"])


def test_samples_made_elsewhere_score_the_same(fmrun, trained):
    drawn = fmrun("sample", f"ckpt={trained}", "nfe=4", "n=300")
    outside = read_json(fmrun("eval", f"samples={drawn / 'samples.npz'}", "dataset=gmm") / "eval.json")
    inside = read_json(fmrun("eval", f"ckpt={trained}", "nfe=4", "n=300", "geometry=false") / "eval.json")
    assert outside["rows"][0]["w2"] == pytest.approx(inside["rows"][0]["w2"], rel=1e-5)


def test_changed_data_is_noticed(fmrun, refused):
    np.save("x.npy", np.random.default_rng(0).normal(size=(99, 2)))
    out = fmrun("train", "dataset=array", "dataset.path=x.npy", "steps=2")
    np.save("x.npy", np.random.default_rng(1).normal(size=(99, 2)))
    assert "changed since training" in refused("eval", f"ckpt={out}")


def test_a_chain_is_done_once_and_reported(fmrun, capsys):
    settings = ["eval.n=50", "eval.nfe=[1,2]", "reflow.steps=5", "tune.nfe=2", "tune.steps=5"]
    out = fmrun("train", *TINY, "then=[tune,eval,reflow,eval]", *settings)
    teacher, student = (read_json(out / name / "eval.json")["model"] for name in ("2-eval", "4-eval"))
    assert [read_json(out / "3-reflow/run.json")[key] for key in ("teacher", "model")] == [teacher, student]
    (out / "4-eval/run.json").write_text((out / "4-eval/run.json").read_text().replace("finished", "running"))
    capsys.readouterr()
    assert run(["train", f"resume={out}"]) == 0
    assert capsys.readouterr().out.count("Already done") == 4
    assert read_json(out / "4-eval/eval.json")["model"] == student
    assert "reflow" in (fmrun("report", f"runs={out}") / "table.csv").read_text()


def test_the_solver_error_is_the_distance_from_an_accurate_solve(fmrun, trained):
    model = library.load(trained)
    expected = np.sqrt(np.square(model.sample(30, 4, solver="euler") - model.sample(30, 100)).mean())
    words = [f"ckpt={trained}", "solver=euler", "nfe=[4,32]", "n=30", "batch_size=7", "reference_nfe=100"]
    for features in ("raw", "none"):
        few, many = read_json(fmrun("eval", *words, f"features={features}") / "eval.json")["rows"]
        assert few["solver_error"] == pytest.approx(expected, rel=1e-3)
        assert many["solver_error"] < expected / 4
        assert ("w2" in few) == (features == "raw")
