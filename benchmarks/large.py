"""Each command's whole process on large and awkward inputs: python -m benchmarks.large. Downloads T5-small."""

import os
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


def main():
    header("Command", "Seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        for command in COMMANDS:
            finished = execute([*FMRUN, *command.split()], {"FMRUN_CACHE": f"{folder}/.cache"})
            row(f"`{command.rpartition(' out=')[0]}`", finished.seconds, round(finished.megabytes))


if __name__ == "__main__":
    main()
