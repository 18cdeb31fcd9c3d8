"""lora= on fmrun's own transformers."""

import shutil
import signal

import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.nets.frozen import frozen_weights
from tests.commands import TINY, assert_same_state, at_step, stored

pytest.importorskip("peft")


def field(out, label=0):
    model, x = library.load(out, "cpu"), torch.randn(2, 3, 8, 12, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return model.flow().predict(x, torch.tensor(0.4), {"label": torch.full((2,), label)})


@pytest.fixture(scope="module", params=["dit"])
def parent(request, pictures, tmp_path_factory):
    out, network = tmp_path_factory.mktemp("parent") / "run", ["architecture.width=16", "architecture.depth=1"]
    data = ["dataset=folder", f"dataset.path={pictures}", "condition=class"]
    assert (
        run(["train", *data, f"architecture={request.param}", *network, "steps=4", "batch_size=8", f"out={out}"]) == 0
    )
    return out


def adapting(parent, *words):
    return ["train", f"init={parent}", "lora=2", "batch_size=8", *words]


@pytest.mark.parametrize("parent", ["dit", "mmdit"], indirect=True)
def test_only_adapters_change_and_the_rest_is_held_once(fmrun, monkeypatch, parent):
    def check(ema):
        held = frozen_weights(ema.trained), frozen_weights(ema.network)
        assert all(held[0][name].data_ptr() == held[1][name].data_ptr() for name in stored(parent)["ema"])
        torch.testing.assert_close(held[0], stored(parent)["ema"], atol=0, rtol=0, check_device=False)
        checked.append(True)

    checked = []
    at_step(monkeypatch, 3, check)
    out = fmrun(*adapting(parent, "steps=3"))
    assert checked and all(".lora_" in name for name in stored(out)["ema"])
    assert len(list(out.rglob("*.safetensors"))) == 1
    assert (field(out) - field(parent)).abs().max() > 1e-4


def test_a_fresh_adapter_changes_nothing_and_a_trained_one_goes_on_or_is_merged(fmrun, parent):
    still = ["steps=1", "lr=1e-30"]
    assert torch.equal(field(fmrun(*adapting(parent, *still))), field(parent))
    out = fmrun(*adapting(parent, "steps=2", "lr=0.1"))
    assert torch.equal(field(fmrun(*adapting(out, *still))), field(out))
    torch.testing.assert_close(field(fmrun("train", f"init={out}", *still)), field(out))
    assert not torch.allclose(field(out), field(parent), atol=1e-3)


def test_new_classes_are_learned_too(fmrun, parent, pictures, tmp_path):
    shutil.copytree(pictures, tmp_path / "other").joinpath("red").rename(tmp_path / "other/scarlet")
    out = fmrun(*adapting(parent, "steps=2", "dataset=folder", "dataset.path=other"))
    assert [name for name in stored(out)["ema"] if ".lora_" not in name] == ["network.conditioner.labels"]
    assert not torch.equal(
        stored(out)["ema"]["network.conditioner.labels"][1], stored(parent)["ema"]["conditioner.null"]
    )


def test_a_run_needs_nothing_outside_its_folder(fmrun, refused, monkeypatch, parent, tmp_path):
    words = adapting(shutil.copytree(parent, tmp_path / "parent"), "steps=4")
    whole = fmrun(*words)
    with monkeypatch.context() as patch:
        at_step(patch, 3, lambda ema: signal.raise_signal(signal.SIGTERM))
        assert run([*words, "out=stopped"]) != 0
    shutil.rmtree("parent")
    moved = (tmp_path / "stopped").rename(tmp_path / "moved")
    assert run(["train", f"resume={moved}"]) == 0
    assert_same_state(whole, moved)

    export = fmrun("export", f"ckpt={moved}", "ema_length=0.1")
    student = fmrun("distill", f"ckpt={moved}", "method=flow_map", "steps=2", "batch_size=4", "teacher_nfe=2")
    expected = library.load(moved, ema_length=0.1).sample(2, 2)
    (file,) = moved.rglob("frozen-*")
    file.unlink()
    assert f"{file.name} is missing or damaged" in refused("sample", f"ckpt={moved}")
    assert (library.load(export).sample(2, 2) == expected).all()
    assert library.load(student).cost.trained_parameters < library.load(parent).cost.parameters


def test_it_needs_a_trained_transformer(fmrun, refused):
    assert "Name that with init=RUN" in refused("train", "lora=2")
    assert "lora= needs a transformer" in refused(*adapting(fmrun("train", *TINY)))


@pytest.mark.slow
def test_adapters_end_the_same_when_sharded(fmrun, parent):
    words = adapting(parent, "steps=3", "precision=float32", "accelerator=cpu")
    assert_same_state(fmrun(*words), fmrun(*words, "devices=2", "shard=true"), tolerance=2e-4)
