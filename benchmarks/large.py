"""Each command's whole process on large and awkward inputs: python -m benchmarks.large [million].

`million` runs only the table of a million mixed rows. The rest downloads T5-small.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.harness import FMRUN, execute, header, row

COMMANDS = [
    "train dataset=folder dataset.path=photos steps=50 out=photos-run",
    "train dataset=folder dataset.path=wide steps=50 out=wide-run",
    "train dataset=folder dataset.path=wide steps=50 condition=text condition.max_tokens=256 out=text-run",
    "sample ckpt=text-run n=500 nfe=4 guidance=2 out=text-samples",
    "train dataset=table dataset.path=table.csv steps=200 coupling=ot out=table-run",
    "sample ckpt=table-run n=50000 nfe=4 out=table-samples",
    "eval ckpt=table-run nfe=[1,4] out=table-eval",
    "tune ckpt=table-run nfe=4 out=table-tune",
    "reflow ckpt=table-run steps=200 out=table-reflow",
    "train dataset=digits steps=50 out=digits-run",
    "sample ckpt=digits-run n=50000 nfe=1 out=digits-samples",
    "export ckpt=wide-run out=export",
    "report runs=. out=report",
]
MILLION = "train dataset=table dataset.path=million.csv dataset.label=false minutes=1 out=million-run"


def write_inputs():
    """100 photographs of 12 megapixels; 2,000 pictures of 48x80 with captions of 200 tokens; 100,000 rows of 200."""
    random = np.random.default_rng(0)

    def picture(width, height):
        return Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((width, height))

    for name in ("photos", "wide"):
        Path(name).mkdir()
    picture(4000, 3000).save("photos/0.jpg", quality=92)
    for number in range(1, 100):
        os.link("photos/0.jpg", f"photos/{number}.jpg")
    captions = [" ".join(random.choice(["red", "sky", "over", "the", "sea"], 200)) for _ in range(32)]
    for number in range(2000):
        picture(80, 48).save(f"wide/{number}.png")
        Path(f"wide/{number}.txt").write_text(captions[number % len(captions)])
    pd.DataFrame(random.normal(size=(100_000, 200)).round(4)).add_prefix("c").to_csv("table.csv", index=False)


def write_million(n=1_000_000):
    """Twelve columns: an identifier, numbers with tails, spikes and gaps, categories, a boolean and a date."""
    random = np.random.default_rng(0)
    age, income = random.integers(18, 90, n), random.lognormal(10, 1, n)
    columns = {
        "id": np.arange(n),
        "age": age,
        "income": income.round(2),
        "refund": np.where(random.random(n) < 0.9, 0, income / 50).round(2),
        "visits": random.poisson(age / 20),
        "height": np.where(random.random(n) < 0.1, np.nan, random.normal(170, 9, n)).round(1),
        "score": random.standard_t(2, n).round(5),
        "region": random.choice([f"region {number}" for number in range(50)], n),
        "plan": random.choice(["free", "basic", "family", "business", ""], n),
        "channel": random.choice(["shop", "web", "phone"], n),
        "active": random.random(n) < age / 100,
        "joined": np.datetime64("2015-01-01") + random.integers(0, 3650, n),
    }
    pd.DataFrame(columns).to_csv("million.csv", index=False)


def main(only_million):
    header("Command", "Seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if not only_million:
            write_inputs()
        write_million()
        for command in [MILLION] if only_million else [*COMMANDS, MILLION]:
            finished = execute([*FMRUN, *command.split()], {"FMRUN_CACHE": f"{folder}/.cache"})
            row(f"`{command.rpartition(' out=')[0]}`", finished.seconds, round(finished.megabytes))


if __name__ == "__main__":
    main(only_million=sys.argv[1:] == ["million"])
