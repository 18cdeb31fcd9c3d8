"""What the defaults make of a budget: python -m benchmarks.budgets {ladder,few,fine-tuning} DATASET PATH.

ladder: a class-conditional model at each of --minutes, with the defaults and with each of --also.
few: 500 pictures, for two minutes and for ten, scored against all the others.
fine-tuning: 100 steps on half of the classes, from a model of the other half and from scratch.
"""

import argparse
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import torch

import fmrun
from benchmarks import rival
from benchmarks.harness import FMRUN, execute, header, row
from benchmarks.quality import SAMPLES, Judges
from fmrun.hardware import keep_freed_memory
from fmrun.runs.folder import read_config
from fmrun.training.curves import read_rows, val_losses

FEW = 500
RUNS = count()


def train(folder, *words):
    run = folder / f"run{next(RUNS)}"
    execute([*FMRUN, "train", *words, f"out={run}"])
    return run


def array(folder, name, x):
    np.save(folder / f"{name}.npy", x)
    return "dataset=array", f"dataset.path={folder}/{name}.npy"


def ladder(data, folder, arguments):
    judge = Judges(data)
    header(
        "Minutes",
        "Settings",
        "Width x blocks",
        "Steps",
        "val_loss",
        *Judges.COLUMNS,
        *(f"Autoguided: {name}" for name in Judges.COLUMNS),
    )
    for minutes in arguments.minutes:
        for settings in ["", *arguments.also]:
            words = f"dataset={arguments.dataset}", *[f"dataset.path={arguments.path}"] * bool(arguments.path)
            run = train(folder, *words, "condition=class", f"minutes={minutes}", *settings.split())
            model, last = fmrun.load(run), read_rows(run / "metrics.csv")[-1]
            scores = *judge(model.sample(SAMPLES, 20)), *judge(model.sample(SAMPLES, 10, autoguidance="auto"))
            size = "{width} x {blocks}".format(**model.spec.architecture)
            row(minutes, settings or "defaults", size, last["step"], f"{float(last['val_loss']):.4f}", *scores)


def few(data, folder, arguments):
    """Nearness is the median distance to the nearest training picture, over that of unseen ones. Copies score 0."""
    rows = data.shuffled()
    judge, words = Judges(data, rows[FEW:]), array(folder, "few", data.x[rows[:FEW]])
    header("Minutes", "Settings", "augment", "val_loss", *Judges.COLUMNS, "Nearness")
    for minutes in (2, 10):
        for settings in ["", *arguments.also]:
            run = train(folder, *words, f"minutes={minutes}", *settings.split())
            model = fmrun.load(run)
            samples, seen = (
                model.sample(SAMPLES, 20),
                torch.from_numpy(model.data.x[model.data.train]).flatten(1).float(),
            )
            ours, real = (
                torch.cdist(torch.from_numpy(x).flatten(1).float(), seen).amin(1).median()
                for x in (samples, data.x[rows[FEW : FEW + SAMPLES]])
            )
            loss = f"{val_losses(run / 'metrics.csv')[1][-1]:.4f}"
            row(minutes, settings or "defaults", read_config(run)["augment"], loss, *judge(samples), float(ours / real))


def fine_tuning(data, folder, arguments):
    rows = data.shuffled()
    first, second = (rows[data.labels[rows] % 2 == half] for half in (0, 1))
    judge, words = Judges(data, second), array(folder, "second", data.x[second])
    parent = train(folder, *array(folder, "first", data.x[first]), "minutes=1")
    header("100 steps", *Judges.COLUMNS)
    for title, start in ("From scratch", []), ("Fine-tuned", [f"init={parent}"]):
        row(title, *judge(fmrun.load(train(folder, *words, "steps=100", *start)).sample(SAMPLES, 20)))


def main():
    benchmarks = {"ladder": ladder, "few": few, "fine-tuning": fine_tuning}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("dataset")
    parser.add_argument("path")
    parser.add_argument("--minutes", nargs="+", default=["1", "4", "16", "60"])
    parser.add_argument("--also", nargs="*", default=[], help="other settings to try, each in quotes")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the runs in")
    arguments = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        benchmarks[arguments.benchmark](rival.read(arguments.dataset, arguments.path), folder, arguments)


if __name__ == "__main__":
    main()
