"""What only a GPU exercises. The other tests keep to the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.objectives.flow_matching import FlowMatching
from fmrun.training.graph import ReplayedStep
from tests.commands import assert_same_state, read_json, samples, stored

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


@pytest.fixture
def table(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    rows = pd.DataFrame({"x": x, "y": x + 0.1 * random.normal(size=400), "side": np.where(x > 0, "right", "left")})
    rows.assign(gaps=rows.x.where(random.random(400) < 0.8)).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


@pytest.mark.parametrize(
    "words",
    [
        "dataset=gmm coupling=ot condition=class",
        "dataset=gmm source=moons interpolant=bridge coupling=sinkhorn",
        "dataset=gmm interpolant=vp target=score weighting=min_snr optimizer=adamw",
        "dataset=gmm interpolant=custom interpolant.a=1-t interpolant.b=t^2 target=data",
        "dataset=digits architecture=unet architecture.dropout=0.1 augment=0.2 condition=class",
        "dataset=digits architecture=diffusers",
        "dataset=table dataset.path={table} condition=columns",
        "{folder} architecture=mmdit condition=text condition.encoder={encoder} codec=vae codec.model={vae}",
    ],
)
def test_a_cuda_graph_trains_as_plain_steps_do(
    fmrun, monkeypatch, words, table, pictures, tiny_text_encoder, tiny_autoencoder
):
    folder = f"dataset=folder dataset.path={pictures}"
    words = words.format(table=table, folder=folder, encoder=tiny_text_encoder, vae=tiny_autoencoder).split()
    words, record, graphs = [*words, "steps=12", "precision=float32"], ReplayedStep.record, []
    monkeypatch.setattr(ReplayedStep, "record", lambda *given: graphs.append(1) or record(*given))
    replayed = fmrun("train", *words)
    monkeypatch.setattr(FlowMatching, "replayable", False)
    plain = fmrun("train", *words)
    assert len(graphs) == 1
    losses = [pd.read_csv(out / "metrics.csv").loss.to_numpy() for out in (replayed, plain)]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    flat = [torch.cat([value.flatten() for value in stored(out)["ema"].values()]) for out in (replayed, plain)]
    assert (flat[0] - flat[1]).abs().mean() < 1e-4


def test_a_seed_gives_the_same_run_whether_or_not_the_data_fits(fmrun, monkeypatch):
    held = fmrun("train", "coupling=ot", "steps=20")
    monkeypatch.setattr("fmrun.training.stream.SHARE_OF_GPU_FOR_DATA", 0)
    assert_same_state(held, fmrun("train", "coupling=ot", "steps=20"), 1e-5)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_moves_between_a_gpu_and_the_cpu(fmrun, first, second):
    out = fmrun("train", "dataset=gmm", "steps=100", f"accelerator={first}")
    assert run(["train", f"resume={out}", "steps=200", f"accelerator={second}"]) == 0
    losses = pd.read_csv(out / "metrics.csv").loss
    assert losses.iloc[-1] < losses.iloc[0]


def test_a_table_is_filled_and_scored(fmrun, table, tmp_path):
    out = fmrun("train", "dataset=table", f"dataset.path={table}", "condition=columns", "steps=600", "then=[eval]")
    (tmp_path / "cases.csv").write_text("x\n1.0\n")
    drawn = pd.read_csv(fmrun("sample", f"ckpt={out}", "given=cases.csv", "n=200") / "samples.csv")
    assert drawn.y.median() == pytest.approx(1, abs=0.2)
    assert (drawn.side == "right").mean() > 0.9


@pytest.mark.parametrize("words", ["then=[distill] distill.steps=200", "objective=meanflow"])
def test_one_step_draws_what_is_asked(fmrun, pictures, words):
    out = fmrun("train", "dataset=folder", f"dataset.path={pictures}", "condition=class", "steps=200", *words.split())
    student = next(out.glob("*-distill"), out)
    drawn = samples(fmrun("sample", f"ckpt={student}", "label=red", "n=16", "nfe=1"))
    assert (drawn.mean((1, 2)).argmax(1) == 0).all()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("words", ["coupling=ot", "dataset=digits architecture=dit shard=true precision=float32"])
def test_two_gpus_train_as_one_does(fmrun, words):
    one, two = (stored(fmrun("train", *words.split(), "steps=20", f"devices={n}"))["ema"] for n in (1, 2))
    torch.testing.assert_close(one, two, atol=1e-3, rtol=0)
