"""Inpainting, paired ends and snapshots, on data whose answer is known."""

import numpy as np
import pandas as pd
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.flow import Flow, FlowField, Linear, Multistep, Sampler, Trigonometric, shifted_grid
from fmrun.flow.inpainting import Inpainting
from fmrun.flow.targets import Point
from tests.commands import read_json, samples

COVARIANCE = 0.8 ** abs(np.arange(4)[:, None] - np.arange(4))
CASE = np.array([1.5, np.nan, -0.5, np.nan])
SMALL = ["architecture=mlp", "architecture.width=48", "architecture.depth=2", "batch_size=128", "lr=0.02"]


def assert_true_conditional(drawn, mean_within, variance_within):
    known, hidden = [0, 2], [1, 3]
    weights = np.linalg.solve(COVARIANCE[known][:, known], COVARIANCE[known][:, hidden])
    variance = np.diag(COVARIANCE[hidden][:, hidden] - COVARIANCE[hidden][:, known] @ weights)
    assert drawn[:, hidden].mean(0) == pytest.approx(CASE[known] @ weights, abs=mean_within)
    assert drawn[:, hidden].var(0) == pytest.approx(variance, rel=variance_within)


@pytest.mark.parametrize(("path", "target"), [(Linear(), "velocity"), (Trigonometric(), "data")])
def test_inpainting_without_training_is_exact_for_a_perfect_normal_model(path, target):
    covariance = torch.tensor(COVARIANCE)

    def perfect(x, t, cond):
        point = Point(path, t[0])
        pull = x @ torch.linalg.inv(point.b**2 * covariance + point.s**2 * torch.eye(4))
        p, q = point.split(point.weights(target))
        return p * point.b * pull @ covariance + q * point.s * pull

    flow, case = Flow(perfect, path, target), torch.tensor(CASE).expand(4000, -1)
    flow = flow.with_network(Inpainting(flow, 1.7, lambda x: x).wrap(perfect))
    field = FlowField(flow, {"known": case.nan_to_num(), "is_known": case.isfinite().double()})
    drawn = Sampler(Multistep(), shifted_grid(32)).solve(field, torch.randn_like(case))
    assert_true_conditional(drawn.numpy(), 0.04, 0.07)


@pytest.mark.parametrize(
    "condition",
    [
        "mask",
        pytest.param("none", marks=pytest.mark.xfail(reason="a learned Jacobian leaves a variance 27% too large")),
    ],
)
@pytest.mark.slow
def test_both_routes_give_the_conditional_normal(fmrun, condition):
    np.save("x.npy", np.random.default_rng(0).multivariate_normal(np.zeros(4), COVARIANCE, 10_000))
    np.save("case.npy", CASE)
    words = ["dataset=array", "dataset.path=x.npy", f"condition={condition}"]
    drawn = library.load(fmrun("train", *words)).sample(2000, 12, given="case.npy")
    assert (drawn[:, [0, 2]] == CASE[[0, 2]]).all()
    assert_true_conditional(drawn, 0.15, 0.25)


@pytest.mark.parametrize("path", ["linear", "bridge"])
def test_a_paired_quarter_turn_is_learned(fmrun, refused, capsys, path):
    before = np.random.default_rng(0).normal(size=(1100, 2))
    after = before @ [[0, 1], [-1, 0]]
    for name, x in {"before": before[100:], "after": after[100:], "fresh": before[:100]}.items():
        np.save(name, x)
    ends = ["dataset=array", "dataset.path=after.npy", "source=array", "source.path=before.npy"]
    out = fmrun("train", *ends, "coupling=paired", f"interpolant={path}", *SMALL, "architecture.octaves=0", "steps=300")
    assert "aren't matched" not in capsys.readouterr().out
    drawn = samples(fmrun("sample", f"ckpt={out}", "start=fresh.npy"))
    assert np.linalg.norm(drawn - after[:100], axis=1).mean() < 0.1
    if path == "bridge":
        assert "can't run backwards" in refused("sample", f"ckpt={out}", "start=fresh.npy", "invert=true")
    else:
        (row,) = read_json(fmrun("eval", f"ckpt={out}", "nfe=8", "n=50", "geometry=false") / "eval.json")["rows"]
        assert row["rmse"] < 0.1 and row["diversity"] < 1e-5
        fmrun("train", *ends, *SMALL, "steps=1")
        assert "aren't matched" in capsys.readouterr().out


def test_snapshots_follow_a_curve_through_a_gap(fmrun, refused):
    """A cloud is thrown along a parabola. Straight lines would pass through y=3 on day 12, and not y=4."""
    days, random = np.repeat([10, 11, 13, 14], 200), np.random.default_rng(0)
    x, y = days + random.normal(0, 0.2, 800), 4 - (days - 12) ** 2 + random.normal(0, 0.2, 800)
    pd.DataFrame({"x": x, "day": days, "y": y}).to_csv("cloud.csv", index=False)
    words = ["train", "dataset=table", "dataset.path=cloud.csv", "condition=snapshots"]
    out = fmrun(*words, "condition.column=day", *SMALL, "steps=250")
    drawn = pd.read_csv(fmrun("sample", f"ckpt={out}", "at=12", "n=500") / "samples.csv")
    assert drawn.mean().tolist() == pytest.approx([12, 12, 4], abs=0.25)
    assert drawn.std().tolist() == pytest.approx([0.2, 0, 0.2], abs=0.07)

    rows = pd.DataFrame({"y": [3.2, 2.8], "x": [11.2, 12.8], "day": [11, 13]})
    followed = library.load(out).sample(given=rows, at=[11, 14])
    assert followed[0].tolist() == [11.2, 11, 3.2]
    assert followed[1:] == pytest.approx(np.array([[14.2, 14, 0.2], [10.8, 11, 2.8], [13.8, 14, -0.2]]), abs=0.15)
    assert "from 10 to 14, not 15" in refused("sample", f"ckpt={out}", "at=15")
    assert "can't be trained with coupling=ot" in refused(*words, "coupling=ot")


def test_snapshots_name_the_columns_that_they_cannot_use(fmrun, capsys):
    table = pd.DataFrame({"time": np.arange(40) % 2, "x": np.arange(40) ** 0.5})
    unusable = {"kind (category)": table.assign(kind=list("pqrs") * 10), "unlike x": table.replace(3.0, np.nan)}
    for named, rows in unusable.items():
        rows.to_csv("rows.csv", index=False)
        assert run(["train", "dataset=table", "dataset.path=rows.csv", "condition=snapshots"]) == 1
        assert named in capsys.readouterr().err
