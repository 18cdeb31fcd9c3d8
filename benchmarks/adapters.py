"""How often frozen weights are held and stored: python -m benchmarks.adapters.

Each command runs on two random Stable Diffusion 3 pipelines, one of them tiny. The difference is what the weights cost.
"""

import os
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import execute, header, row

# By its path, since an installed package may be called tests too.
save_sd3 = runpy.run_path(str(Path(__file__).parents[1] / "tests/pretrained.py"))["save_sd3"]

# Previews would take most of the time. `sample` has its own row.
WITHOUT_PREVIEWS = """
import sys
from fmrun.cli.main import run
from fmrun.commands import import_, train
import_.preview = train.preview = train.preview_snapshot = lambda *_: None
sys.exit(run(sys.argv[1:]))
"""
TRAIN = "train init={0}/import dataset=folder dataset.path={0}/../pictures dataset.holdout=0 steps=2 batch_size=1"
COMMANDS = {
    "import": "import model={0}/pipeline",
    "lora": f"{TRAIN} lora=16 precision=float32",
    "sample": "sample ckpt={0}/lora n=1 nfe=1 precision=float32",
    "all-weights": f"{TRAIN} precision=float32",
}


def megabytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*")) / 2**20


def main():
    with tempfile.TemporaryDirectory() as scratch:
        pictures, tiny, large = (Path(scratch, name) for name in ("pictures", "tiny", "large"))
        pictures.mkdir()
        for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (8, 16, 16, 3), np.uint8)):
            Image.fromarray(pixels).save(pictures / f"{number}.png")
            (pictures / f"{number}.txt").write_text("noise")
        save_sd3(tiny / "pipeline")
        weights = megabytes(save_sd3(large / "pipeline", heads=96, layers=8) / "transformer")
        environment = {"FMRUN_CACHE": os.fspath(Path(scratch, "cache"))}
        print(f"The transformer takes {weights:.0f} MB.")
        header("Command", "Peak memory, in transformers", "Its folder, in transformers")
        for name, command in COMMANDS.items():
            low, high = (
                execute(
                    [sys.executable, "-c", WITHOUT_PREVIEWS, *command.format(root).split(), f"out={root / name}"],
                    environment,
                ).megabytes
                for root in (tiny, large)
            )
            row(name, (high - low) / weights, megabytes(large / name) / weights)


if __name__ == "__main__":
    main()
