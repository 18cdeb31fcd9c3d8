"""A small and a large input of each kind of data, written into the working directory."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

RANDOM = np.random.default_rng(0)


class Inputs(NamedTuple):
    data: str  # the words for `train`
    cases: str  # a few examples, for `likelihood`
    n: int  # samples to draw
    scoring: str = ""  # the words for `eval`


def array(shapes, counts, large, dtype=np.float32):
    """Random walks along the last axis."""
    x = RANDOM.standard_normal(shapes[large], np.float32).cumsum(-1)
    x = (128 + 20 * x).clip(0, 255).astype(dtype) if dtype == np.uint8 else x
    np.save("x.npy", x)
    np.save("cases.npy", x[: 100 if x.ndim == 2 else 2])
    return Inputs("dataset=array dataset.path=x.npy", "cases.npy", counts[large], "" if x.ndim == 2 else "n=50")


def table(large):
    from benchmarks.large import write_million  # here, or the commands would find pandas imported

    write_million(300_000 if large else 300)
    return Inputs("dataset=table dataset.path=million.csv", "million.csv", 50_000 if large else 300)


def angles(space, large):
    values = RANDOM.normal(0, 15, (300_000 if large else 500, 2))
    for name, rows in ("x.csv", values), ("cases.csv", values[:100]):
        np.savetxt(name, rows, "%.4f", ",", header="latitude,longitude", comments="")
    return Inputs(
        f"dataset=table dataset.path=x.csv dataset.space={space} dataset.angles=degrees",
        "cases.csv",
        50_000 if large else 500,
    )


def sequences(large):
    lines = ["".join(line) + "\n" for line in RANDOM.choice(list("ACGT"), (200_000, 60) if large else (500, 10))]
    Path("x.txt").write_text("".join(lines))
    Path("cases.txt").write_text("".join(lines[:100]))
    return Inputs("dataset=sequences dataset.path=x.txt", "cases.txt", 2000 if large else 64)


def pictures(shapes, counts, large):
    count, side = shapes[large]
    for folder, number in ("pictures", count), ("cases", 2):
        Path(folder).mkdir()
        for i in range(number):
            Image.fromarray(RANDOM.integers(0, 256, (4, 4, 3), np.uint8)).resize((side, side)).save(f"{folder}/{i}.jpg")
    return Inputs("dataset=folder dataset.path=pictures", "cases", counts[large], "n=50 features=raw")


def latents(large):
    """Of a small autoencoder with random weights."""
    from diffusers import AutoencoderKL

    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 3, "up_block_types": ["UpDecoderBlock2D"] * 3}
    AutoencoderKL(**blocks, block_out_channels=[8] * 3, norm_num_groups=4).save_pretrained("vae")
    inputs = pictures([(100, 32), (2000, 64)], [16, 100], large)
    return inputs._replace(data=f"{inputs.data} codec=vae codec.model=vae")


KINDS = {
    "points": partial(array, [(500, 2), (1_000_000, 16)], [500, 100_000]),
    "table": table,
    "sphere": partial(angles, "sphere"),
    "torus": partial(angles, "torus"),
    "sequences": sequences,
    "signals": partial(array, [(200, 1, 64), (20_000, 4, 512)], [64, 1000]),
    "fields": partial(array, [(200, 1, 16, 16), (10_000, 2, 48, 48)], [64, 300]),
    "clips": partial(array, [(100, 4, 16, 16, 3), (3000, 8, 32, 32, 3)], [16, 50], dtype=np.uint8),
    "pictures": partial(pictures, [(200, 16), (10_000, 48)], [64, 300]),
    "latents": latents,
}
