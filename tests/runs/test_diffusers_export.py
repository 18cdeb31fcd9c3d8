"""format=diffusers for its U-Net. The code in the model card is what is run."""

import pytest
import torch

import fmrun as library
from fmrun.flow.choice import SolverRequest
from tests.cli.test_choices import SMALL_UNET
from tests.commands import stored
from tests.manual import blocks
from tests.pretrained import tiny_pipeline

diffusers = pytest.importorskip("diffusers")

TRAINING = ["train", "dataset=digits", "architecture=diffusers", SMALL_UNET, "steps=4", "batch_size=8", "lr=0.03"]


@pytest.mark.parametrize(
    ("words", "solving"),
    [
        ("", {"straighten": True}),
        ("interpolant=trig target=data coupling=ot", {"straighten": True}),
        ("precondition=false", {"grid": "diffusers"}),
    ],
)
def test_the_card_draws_what_fmrun_does(fmrun, monkeypatch, words, solving):
    out = fmrun(*TRAINING, *words.split(), "then=[export]", "export.format=diffusers")
    model = library.load(out, "cpu")
    pipeline = model.pipeline(precision="float32")
    expected = pipeline.solve(model.sampler(SolverRequest({"name": "euler"}, 5, **solving)), range(4)).samples

    monkeypatch.chdir(out / "1-export")
    monkeypatch.setattr(torch, "randn", lambda *shape: pipeline.starts(range(4)).view(shape))
    (code,) = blocks(out / "1-export/README.md", "python")
    exec(code.replace("set_timesteps(50)", "set_timesteps(5)"), names := {})
    assert (names["samples"].permute(0, 2, 3, 1).clamp(0, 255) - expected).abs().max() < 0.6
    assert not (out / "1-export/model_index.json").exists()


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction", "sample"])
def test_an_imported_ddpm_comes_back_as_a_pipeline(fmrun, tmp_path, prediction):
    unet, scheduler = tiny_pipeline(tmp_path / "ddpm", prediction)
    out = fmrun("import", "model=ddpm", "then=[export]", "export.format=diffusers")
    pipeline = diffusers.DiffusionPipeline.from_pretrained(out / "1-export")
    torch.testing.assert_close(pipeline.unet.state_dict(), unet.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(pipeline.scheduler.alphas_cumprod, scheduler.alphas_cumprod)
    assert pipeline.scheduler.config.prediction_type == prediction
    assert stored(out)["id"] in (out / "1-export/README.md").read_text()


def test_what_diffusers_cannot_run_is_refused_before_training(refused, trained):
    assert "and this is mlp" in refused("export", f"ckpt={trained}", "format=diffusers")
    chained = [*TRAINING, "then=[export]", "export.format=diffusers"]
    assert "Train with precondition=true" in refused(*chained, "precondition=false", "target=data")
    assert "needs a plain flow" in refused(*chained, "objective=meanflow")
