"""The share of a training step that the default optimiser takes: python -m benchmarks.optimizer."""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from benchmarks.harness import header, row
from fmrun.cli.main import run
from fmrun.objectives.flow_matching import FlowMatching
from fmrun.runs.folder import read_config
from fmrun.training.curves import read_rows

ROWS = {
    "The default U-Net": (40, []),
    "`small` U-Net": (10, ["architecture=unet", "architecture.size=small"]),
    "35.7M U-Net": (2, ["architecture=unet", "architecture.size=cifar"]),
    "DiT-S/4": (3, ["architecture=dit", "architecture.size=S", "architecture.patch=4"]),
}


def main():
    FlowMatching.replayable = False  # a CUDA graph would skip the hooks
    times, rows = [], []

    def note(*_):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter())

    register_optimizer_step_pre_hook(note)
    register_optimizer_step_post_hook(note)
    for title, (steps, settings) in ROWS.items():
        times.clear()
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/x.npy", np.random.default_rng(0).integers(0, 256, (1000, 32, 32, 3), np.uint8))
            words = (
                "dataset=array",
                f"dataset.path={folder}/x.npy",
                "dataset.holdout=0",
                f"steps={steps}",
                "log_every=1",
            )
            assert run(["train", *words, *settings, f"out={folder}/run"]) == 0
            config, seconds = (
                read_config(Path(folder, "run")),
                [float(line["seconds"]) for line in read_rows(Path(folder, "run/metrics.csv"))],
            )
        own = np.diff(np.reshape(times, (steps, -1, 2))).sum((1, 2))[1:]
        rows.append((title, config["batch_size"], config["optimizer"], f"{median(own / np.diff(seconds)):.0%}"))
    header("Network", "Batch", "Optimiser", "Its share of a step")
    for cells in rows:
        row(*cells)


if __name__ == "__main__":
    main()
