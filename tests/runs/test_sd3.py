"""A tiny random Stable Diffusion 3, against its own pipeline in diffusers. fmrun runs on any GPU it sees."""

import re
import shutil

import numpy as np
import pytest
import torch

import fmrun as library
from fmrun.cli.main import run
from fmrun.conditions import Request
from fmrun.data.pretrained import pipelines
from fmrun.flow.choice import SolverRequest
from fmrun.flow.guidance import ClassifierFree
from fmrun.flow.noise import standard_normal
from tests.commands import read_json, samples, stored
from tests.manual import blocks

diffusers = pytest.importorskip("diffusers")
pytest.importorskip("peft")

PROMPT, GUIDANCE, STEPS = "a red picture, and longer than a CLIP reads", 4.0, 3
NOISE = standard_normal(0, range(2), (4, 8, 8))  # seed=0's


def load_pipeline(folder, **options):
    return diffusers.StableDiffusion3Pipeline.from_pretrained(folder, **options)


def theirs(pipeline, prompt=PROMPT):
    """In [0, 1]."""
    options = {"num_inference_steps": STEPS, "guidance_scale": GUIDANCE, "output_type": "np"}
    return pipeline([prompt] * 2, latents=NOISE, **options).images


def ours(out, prompt=PROMPT):
    """The same, before it is rounded to 8 bits."""
    model = library.load(out)
    pipeline = model.pipeline(
        0, model.conditioning.of_request(Request(prompt=[prompt])), ClassifierFree(GUIDANCE), "float32"
    )
    end = pipeline.solve(model.sampler(SolverRequest({"name": "euler"}, STEPS, "diffusers", 3.0)), range(2)).end
    colours = model.modality.autoencoder.network.decode(model.modality.codec.decode(end).cpu()).sample
    return (colours / 2 + 0.5).clamp(0, 1).permute(0, 2, 3, 1).numpy()


def distance(first, second):
    return np.abs(first - second).max()


def tuning(parent, pictures, *words):
    return ["train", f"init={parent}", "dataset=folder", f"dataset.path={pictures}", "batch_size=2", *words]


def assert_private(out, *secrets):
    for file in (file for file in out.rglob("*") if file.is_file()):
        assert not [secret for secret in secrets if str(secret).encode() in file.read_bytes()], file


@pytest.fixture(scope="module", autouse=True)
def few_samples():
    """Every pass reads 268 tokens of text, so previews and large batches would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fmrun.model.preview.affordable_count", lambda *_: 1)
        patch.setattr("fmrun.commands.train.preview_snapshot", lambda *_: None)
        patch.setattr("fmrun.model.cost.Cost.batch_size", 2)
        yield


@pytest.fixture(scope="module")
def original(tiny_sd3):
    return theirs(load_pipeline(tiny_sd3))


@pytest.fixture(scope="module")
def imported(tiny_sd3, tmp_path_factory):
    out = tmp_path_factory.mktemp("imported") / "run"
    assert run(["import", f"model={tiny_sd3}", f"out={out}"]) == 0
    return out


@pytest.fixture(scope="module")
def adapted(imported, pictures, tmp_path_factory):
    out = tmp_path_factory.mktemp("adapted") / "run"
    assert run([*tuning(imported, pictures, "lora=2", "steps=3", "lr=0.1", "condition=text"), f"out={out}"]) == 0
    return out


def test_the_import_draws_its_pipelines_picture(fmrun, tiny_sd3, imported, original):
    assert distance(ours(imported), original) < 1e-3
    assert distance(theirs(load_pipeline(tiny_sd3), "a boat"), original) > 0.03, "the prompt must matter"
    words = [f"prompt={PROMPT}", f"guidance={GUIDANCE}", f"nfe={STEPS}", "solver=euler", "grid=diffusers", "shift=3"]
    drawn = samples(fmrun("sample", f"ckpt={imported}", "n=2", "precision=float32", *words))
    assert distance(drawn / 255, original) < 0.5 / 255 + 1e-3
    assert "shift 3" in library.load(imported).sampler(SolverRequest(nfe=8)).description


def test_checkpoints_hold_no_frozen_weights(imported, adapted):
    assert set(stored(imported)["ema"]) == {"network.null_text", "network.null_pooled"}
    checkpoint = stored(adapted)
    for weights in checkpoint["ema"], checkpoint["early"], checkpoint["training"]["weights"]:
        adapters = set(weights) - set(stored(imported)["ema"])
        assert len(adapters) == 2 * (8 + 4 + 7) and all(".lora_" in name for name in adapters)
    assert not list(adapted.rglob("*.safetensors"))


def test_a_fresh_adapter_changes_nothing(fmrun, imported, pictures, original):
    out = fmrun(*tuning(imported, pictures, "lora=2", "steps=1", "lr=1e-30", "architecture.checkpointing=false"))
    assert not stored(out)["spec"]["architecture"]["checkpointing"]
    assert distance(ours(out), ours(imported)) == 0
    assert (library.load(out).sample(1, 4, prompt="a") == library.load(imported).sample(1, 4, prompt="a")).all()


def test_a_trained_adapter_draws_the_same_in_diffusers(fmrun, tiny_sd3, adapted, pictures, original):
    out, pipeline = fmrun("export", f"ckpt={adapted}", "format=diffusers"), load_pipeline(tiny_sd3)
    pipeline.load_lora_weights(out, weight_name="pytorch_lora_weights.safetensors")
    assert distance(theirs(pipeline), ours(adapted)) < 1e-3
    assert distance(ours(adapted), original) > 0.03
    assert not (out / "transformer").exists()
    assert_private(out, tiny_sd3, pictures, "red picture")
    sha256 = stored(adapted)["spec"]["frozen"]["sha256"][pipelines.WEIGHTS]
    assert sha256 in (out / "README.md").read_text()


def test_all_weights_are_trained_from_merged_adapters_and_exported(fmrun, monkeypatch, tiny_sd3, adapted, pictures):
    """A second adapter is then on weights that nobody else has, so its export brings them."""
    merged = fmrun(*tuning(adapted, pictures, "steps=1", "lr=1e-30"))
    assert stored(merged)["spec"]["frozen"] is None
    assert distance(ours(merged), ours(adapted)) < 1e-4
    again = fmrun(*tuning(merged, pictures, "lora=1", "steps=2", "lr=0.1", "dataset.size=12"))
    out = fmrun("export", f"ckpt={again}", "format=diffusers")
    assert distance(theirs(load_pipeline(out)), ours(merged)) < 1e-3
    assert_private(out, tiny_sd3, pictures, "red picture")
    monkeypatch.chdir(out)
    (code,) = blocks(out / "README.md", "python")
    exec(code.replace("guidance_scale", "num_inference_steps=1, guidance_scale"), names := {})
    assert names["picture"].size == (12, 12) and names["pipe"].get_active_adapters()


def test_an_ordinary_export_brings_the_parts_along(fmrun, tiny_sd3, adapted, tmp_path):
    out = fmrun("export", f"ckpt={adapted}").rename(tmp_path / "moved")
    assert_private(out, tiny_sd3)
    assert distance(ours(out), ours(adapted)) == 0


def test_a_pipeline_on_hugging_face_without_t5(fmrun, refused, monkeypatch, tiny_sd3, tmp_path):
    """Its name is all that a checkpoint keeps, so changed files are caught by their checksums."""
    snapshot, name = shutil.copytree(tiny_sd3, tmp_path / "snapshot"), "someone/sd3"
    pipeline = load_pipeline(tiny_sd3, text_encoder_3=None, tokenizer_3=None)
    pipeline.save_config(snapshot)
    load_config = diffusers.ConfigMixin.load_config.__func__

    def local(kind, pretrained_model_name_or_path, **options):
        model = pretrained_model_name_or_path
        return load_config(kind, snapshot if model == name else model, **options)

    monkeypatch.setattr(diffusers.ConfigMixin, "load_config", classmethod(local))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda model, **_: {name: snapshot}[model])
    out = fmrun("import", f"model={name}")
    assert str(tmp_path) not in str(stored(out)["spec"])
    assert distance(ours(out, "a ship"), theirs(pipeline, "a ship")) < 1e-3
    assert "over the limit of 12" in refused("sample", f"ckpt={out}", f"prompt={PROMPT}")

    pipeline.transformer.proj_out.bias.data += 1
    pipeline.transformer.save_pretrained(snapshot / "transformer")
    assert re.search(r"transformer' has changed .*safetensors", refused("sample", f"ckpt={out}"))
    assert library.load(fmrun("import", f"model={name}")).id != read_json(out / "run.json")["model"]


def test_an_adapter_resumes_and_the_import_is_reflowed(fmrun, imported, adapted, tmp_path):
    copy = shutil.copytree(adapted, tmp_path / "copy")
    assert run(["train", f"resume={copy}", "steps=4"]) == 0
    assert stored(copy)["training"]["step"] == 4 and stored(copy)["spec"] == stored(adapted)["spec"]
    student = fmrun(
        "reflow",
        f"ckpt={imported}",
        "dataset=folder",
        f"dataset.path={stored(copy)['spec']['dataset']['path']}",
        "steps=1",
        "batch_size=2",
        "nfe=1",
        "lr=1e-30",
    )
    weights = stored(student)["ema"]
    assert torch.equal(
        weights["transformer.proj_out.weight"],
        library.load(imported, "cpu").network.network.transformer.proj_out.weight,
    )


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("condition=class", "is told only text"),
        ("condition=text condition.encoder=other", "brings its own condition.encoder"),
        ("objective=meanflow", "no flow map"),
        ("dataset.size=32", "up to 12"),
        ("lora=3", "has adapters of rank 2"),
    ],
)
def test_what_it_cannot_do_is_refused(refused, adapted, pictures, words, reason):
    assert reason in refused(*tuning(adapted, pictures, *words.split()))
