import json

import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.flow.choice import SolverRequest
from tests.commands import read_json, samples
from tests.pretrained import tiny_pipeline

diffusers = pytest.importorskip("diffusers")


@torch.no_grad()
def difference_from_ddim(out, unet, schedule, steps):
    model = library.load(out, "cpu")
    pipeline = model.pipeline(precision="float32")
    x = pipeline.starts(range(2))
    ddim = diffusers.DDIMScheduler.from_config(schedule, clip_sample=False, timestep_spacing="trailing")
    ddim.set_timesteps(steps)
    for t in ddim.timesteps:
        x = ddim.step(unet(x, t).sample, t, x).prev_sample
    ours = pipeline.solve(model.sampler(SolverRequest({"name": "euler"}, steps, straighten=True)), range(2)).end
    return (ours - x).abs().max() / x.abs().max()


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction"])
def test_straightened_euler_is_ddim(fmrun, tmp_path, prediction):
    unet, scheduler = tiny_pipeline(tmp_path / "ddpm", prediction)
    assert difference_from_ddim(fmrun("import", "model=ddpm"), unet, scheduler.config, 5) < 1e-3


@pytest.mark.hub
def test_the_cifar_model_reproduces_ddim(fmrun):
    name = "google/ddpm-cifar10-32"
    unet, schedule = diffusers.UNet2DModel.from_pretrained(name), diffusers.DDPMScheduler.load_config(name)
    assert difference_from_ddim(fmrun("import", f"model={name}"), unet, schedule, 10) < 1e-3


@pytest.mark.slow
def test_other_commands_accept_it(fmrun, tmp_path):
    tiny_pipeline(tmp_path / "ddpm")
    np.save("x.npy", np.random.default_rng(0).integers(0, 255, (60, 8, 8, 3), np.uint8))
    settings = [
        "tune.steps=2",
        "tune.batch_size=1",
        "tune.n=1",
        "eval.n=8",
        "eval.nfe=2",
        "eval.geometry=false",
    ]
    settings += ["reflow.steps=2", "reflow.batch_size=4", "dataset=array", "dataset.path=x.npy"]
    out = fmrun("import", "model=ddpm", "then=[tune,reflow,eval,export]", *settings)
    assert run(["import", f"resume={out}"]) == 0
    assert samples(fmrun("sample", f"ckpt={out / '4-export'}", "n=2", "nfe=1")).shape == (2, 8, 8, 3)


@pytest.mark.parametrize("method", ["matching", "flow_map"])
def test_it_is_distilled_without_data(fmrun, tmp_path, method):
    tiny_pipeline(tmp_path / "ddpm")
    settings = [f"distill.{word}" for word in (f"method={method}", "steps=3", "batch_size=4", "teacher_nfe=2")]
    out = fmrun("import", "model=ddpm", "then=[distill]", *settings) / "1-distill"
    assert {check["phase"] for check in read_json(out / "distill.json")["checks"]} >= {"teacher", method}
    assert samples(fmrun("sample", f"ckpt={out}", "n=2", "nfe=1")).shape == (2, 8, 8, 3)


def test_unsupported_models_are_refused_by_name(refused, tmp_path):
    tiny_pipeline(tmp_path / "classes", num_class_embeds=3)
    assert "model='classes' takes class labels" in refused("import", "model=classes")
    (tmp_path / "classes/model_index.json").write_text(json.dumps({"_class_name": "StableDiffusionPipeline"}))
    assert "is a StableDiffusionPipeline" in refused("import", "model=classes")
