"""How often conditional models draw what they are asked for, by a classifier trained apart from them.

python -m benchmarks.conditions classes RUN...          class-conditional runs
python -m benchmarks.conditions folder FOLDER [PATH]    write captioned, tinted Fashion-MNIST, with one pairing left out
python -m benchmarks.conditions captions RUN [PATH]     a run trained on that folder. PATH is Fashion-MNIST's
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import fmrun
from benchmarks.harness import header, row
from benchmarks.quality import Scorer
from fmrun.data.builtin.public import fashion_mnist

GARMENTS = {"trousers": 1, "dress": 3, "sneaker": 7, "bag": 8}
COLOURS = ["red", "green", "blue"]
UNSEEN = ("red", "bag")


def classes(*runs):
    header("Run", "Class as asked, of 500 at guidance 2 and 8 NFE")
    for run in runs:
        model = fmrun.load(run)
        images = model.sample(500, 8, label=list(range(10)), guidance=2)
        predicted = Scorer(model.data).classifier.predict(torch.from_numpy(images))
        row(run, f"{(predicted == torch.arange(500) % 10).float().mean():.1%}")


def folder(out, path=None):
    data = fashion_mnist(path)
    Path(out).mkdir()
    for (channel, colour), garment in product(enumerate(COLOURS), GARMENTS):
        rows = data.train[data.labels[data.train] == GARMENTS[garment]][channel::3][:500]
        for i in rows if (colour, garment) != UNSEEN else ():
            Image.fromarray(data.x[i] * np.eye(3, dtype=np.uint8)[channel]).save(f"{out}/{i}.png")
            Path(f"{out}/{i}.txt").write_text(f"a {colour} {garment}")


def captions(run, path=None):
    model, classifier = fmrun.load(run), Scorer(fashion_mnist(path)).classifier
    pairings = list(product(COLOURS, GARMENTS))
    prompts = [f"a {colour} {garment}" for colour, garment in pairings]
    images = torch.from_numpy(model.sample(40 * len(prompts), 8, prompt=prompts, guidance=2))
    colours, garments = images.float().mean((1, 2)).argmax(1), classifier.predict(images.amax(3, keepdim=True))
    header("Prompt", "Colour as asked, of 40", "Garment as asked")
    for i, (colour, garment) in enumerate(pairings):
        right = (colours == COLOURS.index(colour), garments == GARMENTS[garment])
        shares = (f"{each[i :: len(prompts)].float().mean():.0%}" for each in right)
        row(prompts[i] + " (never seen)" * ((colour, garment) == UNSEEN), *shares)


if __name__ == "__main__":
    {"classes": classes, "folder": folder, "captions": captions}[sys.argv[1]](*sys.argv[2:])
