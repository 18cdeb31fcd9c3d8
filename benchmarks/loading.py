"""Time dataset=folder beside torchvision's ImageFolder: python -m benchmarks.loading FOLDER (Linux only)."""

import argparse
import os
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from fmrun.data.images.folder import read_folder


def private_megabytes() -> float:
    """Resident memory that no file backs, which the system therefore can't drop."""
    return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


@contextmanager
def measured(title: str) -> Iterator[None]:
    readings, finished = [private_megabytes()], threading.Event()

    def watch() -> None:
        while not finished.wait(0.02):
            readings.append(private_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    yield
    finished.set()
    print(f"{title}: {time.perf_counter() - started:.1f} s, private memory", end=" ")
    print(f"{readings[0]:.0f} MB before and {max(*readings, private_megabytes()):.0f} MB at the peak")


def pictures_per_second(batches: Iterator[torch.Tensor], count: int) -> float:
    next(batches)  # starting workers isn't part of the steady rate
    started = time.perf_counter()
    return sum(len(batch) for batch in islice(batches, count)) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="pictures in a subfolder per class")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--batches", type=int, default=60)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as os.environ["FMRUN_CACHE"]:
        for title in ("First load", "Second load"):
            with measured(title):
                data = read_folder(str(options.folder), holdout=0.1, skip_unreadable=False)
        rows = np.random.default_rng(0).choice(data.train, (options.batches + 1, options.batch_size))
        batches = (data.codec.encode(torch.from_numpy(data.x[batch])) for batch in rows)
        ours = pictures_per_second(batches, options.batches)
    print(f"fmrun: {ours:,.0f} pictures/s from {data.x.shape}")

    size = data.x.shape[1:3]
    steps = [transforms.Resize(max(size)), transforms.CenterCrop(size), transforms.ToTensor()]
    pictures = datasets.ImageFolder(options.folder, transforms.Compose([*steps, transforms.Normalize(0.5, 0.5)]))
    for workers in (0, len(os.sched_getaffinity(0))):
        loader = DataLoader(pictures, options.batch_size, shuffle=True, num_workers=workers)
        theirs = pictures_per_second((batch for batch, _ in loader), options.batches)
        print(f"ImageFolder, {workers} workers: {theirs:,.0f} pictures/s (fmrun is {ours / theirs:.0f}x)")


if __name__ == "__main__":
    main()
