"""The manual's commands and code run."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from fmrun.cli.main import run
from fmrun.metrics import dinov2
from fmrun.options import CONF
from tests.clips import sliding, write_gif
from tests.commands import settings_of
from tests.manual import OWN_CODE, PAGES, ROOT, blocks, commands, reduced
from tests.pretrained import tiny_pipeline
from tests.public import PICTURES, write_cifar_files

LIBRARY = ROOT / "docs/library.md"
PICTURE_RUN = ["dataset=folder", "dataset.path=~/photos"]
# What RUN stands for, by the first of these words in a command.
RUNS = {
    "prompt=": [*PICTURE_RUN, "condition=text", "condition.encoder=google-t5/t5-small"],
    "features=": PICTURE_RUN,
    "invert=": ["dataset.size=99"],
    "": ["dataset=gaussians8", "dataset.size=99", "condition=class"],
}


@pytest.fixture
def desk(tmp_path, monkeypatch, pictures, tiny_text_encoder, tiny_autoencoder, tiny_dinov2, tiny_sd3, seeded_inception):
    """A folder with the files that the manual names, and small models under the names of published ones."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(dinov2, "_download", lambda name: tiny_dinov2)
    links = {"photos": pictures, "FILE": seeded_inception[1], "google-t5/t5-small": tiny_text_encoder}
    links |= {"stabilityai/sd-vae-ft-mse": tiny_autoencoder, "stabilityai/stable-diffusion-3.5-medium": tiny_sd3}
    for name, target in links.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(target)
    tiny_pipeline("google/ddpm-cifar10-32")
    write_cifar_files(tmp_path)
    points = np.random.default_rng(0).normal(size=(30, 2))
    np.save("points.npy", points)
    np.save("drawn.npy", PICTURES)
    np.save("waves.npy", np.sin(points[:, :, None] * np.arange(16)))
    Path("videos").mkdir()
    for number in range(9):
        write_gif(Path(f"videos/{number}.gif"), sliding(16, start=number))
    Path("penguins.csv").write_text("mass,bill,species\n" + "".join(f"{a},{b},{a > 0}\n" for a, b in points))
    Path("gaps.csv").write_text("mass,bill\n0.5,\n,1\n")
    Path("rows.csv").write_text("speed,angle,distance\n10,45,10.2\n")
    Path("cells.csv").write_text("day,size\n" + "".join(f"{i % 2 * 3},{a}\n" for i, a in enumerate(points[:, 0])))
    Path("quakes.csv").write_text("lat,lon,depth\n" + "".join(f"{9 * a},{9 * b},{a * b}\n" for a, b in points))
    Path("bonds.csv").write_text("phi,psi\n" + "".join(f"{a},{b}\n" for a, b in points))
    Path("depths.csv").write_text("depth\n0.5\n")
    Path("words.txt").write_text(
        "".join(f"{a}{b}t\t{'noun' if a < 'f' else 'verb'}\n" for a in "bcdfgh" for b in "aeiou")
    )
    Path("patterns.txt").write_text("c_t\tnoun\n")
    np.save("before.npy", points)
    np.save("after.npy", -points)
    Path("sketches").symlink_to(pictures)
    shutil.copy(pictures / "red/0.png", "photo.png")
    Image.fromarray(np.eye(8, 12, dtype=bool)).save("hole.png")


def carry_out(words):
    line = " ".join(words)
    words = [word.replace("FILE_OR_FOLDER", "drawn.npy") for word in reduced(words)]
    words += ["dataset.path=cifar-10-batches-py"] * ("dataset=cifar10" in line)
    words += ["features=raw"] * ("samples=" in line)
    if "=RUN" in line:
        number, settings = next(found for found in enumerate(RUNS.items()) if found[1][0] in line)
        if not Path(f"run{number}").exists():
            assert run(reduced(["train", *settings[1], f"out=run{number}"])) == 0
        shutil.rmtree("RUN", ignore_errors=True)
        shutil.copytree(f"run{number}", "RUN")
    assert run(words) == 0, line


@pytest.mark.parametrize("page", [p for p in PAGES if p not in OWN_CODE and commands(p)], ids=lambda page: page.name)
def test_commands_run(page, desk):
    if page.name == "posteriors.md":
        exec(blocks(page, "python")[0].replace("10_000", "30"), {})
    for words in commands(page):
        if "hydra/launcher=submitit_slurm" in words:  # needs a cluster
            assert settings_of(*(word for word in reduced(words) if word != "-m"))["seed"] == 2
        else:
            carry_out(words)
    if page.name == "tables.md":
        exec(*blocks(page, "python"), names := {})
        assert names["filled"].shape == (2, 3) and names["filled"].notna().all(axis=None)


EXPERIMENTS = {
    "schrodinger_bridge": "",
    "cifar10": "dataset.path=cifar-10-batches-py architecture.size=cifar",
    "latent_dit": "dataset.path=photos dataset.size=16 architecture.size=B architecture.heads=1 architecture.depth=1",
    "results/paths": "dataset=digits interpolant=vp seed=0 then=[eval] eval.reference_nfe=33",
    "results/dimensions": "dataset.dimensions=16 seed=0 then=[eval]",
    "results/gaussian_to_ring": "coupling=ot seed=0 then=[eval]",
    "results/moons_to_ring": "coupling=ot seed=0 then=[eval]",
    "results/reflow": "seed=0 then=[eval,reflow,eval]",
    "results/ddpm": "ckpt=ddpm reference_nfe=50 seed=0",
}


@pytest.mark.parametrize("file", sorted((CONF / "experiment").rglob("*.yaml")), ids=lambda file: file.stem)
@pytest.mark.slow
def test_experiments_run(file, desk):
    name = str(file.relative_to(CONF / "experiment").with_suffix(""))
    if imported := name == "results/ddpm":
        assert run(["import", "model=google/ddpm-cifar10-32", "out=ddpm"]) == 0
    carry_out(["eval" if imported else "train", f"experiment={name}", *EXPERIMENTS[name].split()])
    assert run(["report", "runs=."]) == 0


def test_the_network_example():
    names = {}
    exec(*blocks(ROOT / "docs/networks.md", "python"), names)
    assert names["output"].shape == (4, 3, 32, 32) and names["twin"].options == names["net"].options


def test_the_library_examples(trained):
    load, loop = blocks(LIBRARY, "python")[:2]
    names = {}
    exec(load.replace("RUN", str(trained)), names)
    assert names["samples"].shape == (16, 2)
    exec(loop, names)
    assert (names["samples"].mean(), names["samples"].std()) == pytest.approx((2, 0.5), abs=0.15)
    truth = torch.distributions.Normal(2, 0.5).log_prob(names["samples"][:10]).sum(1)
    assert (names["log_density"] - truth).abs().median() < 0.4
