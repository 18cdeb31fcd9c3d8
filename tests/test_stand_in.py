"""The commands keep to CUDA's rules, on the stand-in for a GPU. And the stand-in catches what breaks them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from fmrun.cli.main import run
from fmrun.commands import distill
from fmrun.hardware import moved
from fmrun.model import preview
from fmrun.objectives.flow_matching import FlowMatching
from fmrun.training.module import FlowModule
from fmrun.world import World
from tests.commands import assert_same_state, read_json, samples, stored
from tests.stand_in import CPU, GPU, DeviceFault, Graph, never_waiting

BRIEFLY = ["steps=4", "batch_size=8"]  # the third step is recorded as a graph, and the fourth replays it
POINTS = ["dataset=gmm", "dataset.size=200", "architecture.width=16", "architecture.depth=1"]
UNET = ["architecture=unet", "architecture.width=8", "architecture.multipliers=[1,1]", "architecture.blocks=1"]


@pytest.fixture(autouse=True)
def quick(stand_in, monkeypatch):
    monkeypatch.setattr(preview.preview, "__defaults__", (2,))
    monkeypatch.setitem(preview.MOST_MULTIPLY_ADDS, "cuda", 0)
    monkeypatch.setattr(distill, "CHECKS", dict.fromkeys(distill.CHECKS, 1))


def test_points_with_optimal_transport(fmrun):
    out = fmrun("train", *POINTS, *BRIEFLY, "coupling=ot")
    assert run(["train", f"resume={out}", "steps=6"]) == 0
    assert stored(out)["training"]["step"] == 6
    assert samples(fmrun("sample", f"ckpt={out}", "n=8", "nfe=2")).shape == (8, 2)
    assert read_json(fmrun("eval", f"ckpt={out}", "n=20", "nfe=2") / "eval.json")["device"] == "cuda"
    student = fmrun("reflow", f"ckpt={out}", *BRIEFLY, "pairs=32", "nfe=2", "inverted=0.5")
    assert len(read_json(student / "rounds.json")) == 2


def test_pictures_of_classes(fmrun, pictures):
    words = ["dataset=folder", f"dataset.path={pictures}", "condition=class", "flip=true", "augment=0.5"]
    out = fmrun("train", *words, *UNET, *BRIEFLY)
    assert samples(fmrun("sample", f"ckpt={out}", "n=2", "nfe=2", "label=red", "guidance=2")).shape == (2, 8, 12, 3)
    fmrun("eval", f"ckpt={out}", "n=16", "nfe=2", "features=raw", "geometry=false")
    student = fmrun("distill", f"ckpt={out}", *BRIEFLY, "teacher_nfe=2", "guidance=2", "autoguidance=1")
    assert read_json(student / "distill.json")["method"] == "matching"


def test_a_table_given_some_columns(fmrun, tmp_path):
    x = np.random.default_rng(0).normal(size=100)
    rows = pd.DataFrame({"x": x, "side": np.where(x > 0, "right", "left"), "gaps": np.where(x < 1, x**2, np.nan)})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "cases.csv").write_text("x\n1.0\n")
    out = fmrun("train", "dataset=table", "dataset.path=rows.csv", "condition=columns", *POINTS[2:], *BRIEFLY)
    drawn = pd.read_csv(fmrun("sample", f"ckpt={out}", "given=cases.csv", "n=4", "nfe=2") / "samples.csv")
    assert list(drawn.x) == [1] * 4
    fmrun("eval", f"ckpt={out}", "n=20", "nfe=2", "geometry=false")


@pytest.mark.parametrize(
    "words",
    [
        "architecture=dit interpolant=vp target=noise weighting=min_snr micro_batch=5",
        "architecture=mmdit interpolant=bridge coupling=sinkhorn condition=class",
        "architecture=mlp objective=meanflow",
    ],
)
def test_other_steps_never_wait(fmrun, words):
    small = ["architecture.width=16", "architecture.depth=1", "steps=2", "batch_size=8"]
    assert stored(fmrun("train", "dataset=digits", *small, *words.split()))["training"]["step"] == 2


def test_steps_on_the_sphere_never_wait(fmrun, tmp_path):
    np.savetxt(
        tmp_path / "places.csv", np.arange(60).reshape(30, 2) + 0.5, delimiter=",", header="lat,lon", comments=""
    )
    words = ["dataset=table", "dataset.path=places.csv", "dataset.space=sphere", "coupling=ot", "architecture.width=8"]
    run = fmrun("train", *words, "steps=3", "batch_size=8")
    assert np.isfinite(
        np.loadtxt(fmrun("likelihood", f"ckpt={run}", "data=places.csv") / "likelihood.csv", skiprows=1)
    ).all()


def test_a_graph_trains_as_plain_steps_do(fmrun, monkeypatch):
    words, replay, replays = [*POINTS, "steps=6", "optimizer=muon", "architecture.dropout=0.1"], Graph.replay, []
    monkeypatch.setattr(Graph, "replay", lambda graph: replays.append(replay(graph)))
    replayed = fmrun("train", *words)
    monkeypatch.setattr(FlowMatching, "replayable", False)
    assert_same_state(replayed, fmrun("train", *words))
    assert len(replays) == 4


def test_a_step_that_reads_a_value_is_caught(fmrun, monkeypatch):
    descend = FlowModule.descend
    monkeypatch.setattr(FlowModule, "descend", lambda self, batch: batch.t.any() and descend(self, batch))
    with pytest.raises(DeviceFault, match="The host waits"):
        fmrun("train", *POINTS, *BRIEFLY)


def test_a_network_that_is_left_on_the_host_is_caught(fmrun, monkeypatch):
    monkeypatch.setattr("fmrun.model.model.Model.reloaded", lambda model, run: model)
    with pytest.raises(DeviceFault, match="mixes"):
        fmrun("train", *POINTS, *BRIEFLY)


def attempt(line):
    """With x on the GPU, and h on the host."""
    names = {"x": torch.arange(3.0, device=GPU), "h": torch.arange(3.0), "GPU": GPU, "torch": torch, "np": np}
    return lambda: exec(line, names | {"threads": ThreadPoolExecutor(1), "world": World.join("auto", 1, 1)})


@pytest.mark.parametrize(
    "line",
    [
        "x + h",
        "x[1:].clone().detach() * h[1:]",
        "torch.stack([x[0], h[0]])",
        "h[0].add_(x[0])",
        "h[x.long()]",
        "x[x.long()] = h",
        "torch.nn.Linear(3, 1)(x)",
        "torch.nn.Linear(3, 1).to(GPU)(h)",
        "x.numpy()",
        "np.asarray(x)",
        "x.pin_memory()",
        "torch.rand(3, device=GPU, generator=torch.Generator())",
        "torch.rand(3, generator=torch.Generator(GPU))",
        "threads.submit(torch.add, x, h).result()",
        "world.gather({'x': x})",
    ],
)
def test_the_wrong_device_is_caught(line):
    with pytest.raises(DeviceFault):
        attempt(line)()


@pytest.mark.parametrize(
    "line",
    [
        "x[0].item()",
        "bool(x.any())",
        "x.tolist()",
        "x.cpu()",
        "h.copy_(x)",
        "x[x > 0]",
        "x.unique()",
        "torch.equal(x, x)",
        "h.to(GPU)",
        "h.to(x, non_blocking=True)",
        "x[:] = h",
        "x[[0, 1]]",
        "x[h.long()]",
        "torch.tensor([1.0], device=GPU)",
        "x.new_tensor([1.0])",
    ],
)
def test_a_wait_is_caught_only_where_it_matters(line):
    action = attempt(line)
    action()
    with pytest.raises(DeviceFault, match="The host waits"), never_waiting():
        action()


def test_what_cuda_allows_is_allowed():
    x, h = torch.arange(3.0, device=GPU), torch.arange(3.0)
    with never_waiting():
        y = (x * h[2] + moved(h, GPU))[x.long().flip(0)]
    assert (y.device, y.cpu().device, y.tolist()) == (GPU, CPU, [6, 3, 0])
