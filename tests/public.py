"""A dozen pictures in the formats that the public datasets are distributed in."""

import gzip
import pickle

import numpy as np

from fmrun.data.builtin.public import CIFAR_BATCHES

PICTURES = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8)
LABELS = np.arange(12, dtype=np.uint8) % 10


def write_idx_files(folder, suffix):
    for part, rows in (("train", slice(9)), ("t10k", slice(9, None))):
        for kind, values in (("images", PICTURES[rows, ..., 0]), ("labels", LABELS[rows])):
            content = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()
            path = folder / f"{part}-{kind}-idx{values.ndim}-ubyte{suffix}"
            path.write_bytes(gzip.compress(content) if suffix else content)


def write_cifar_files(root):
    folder = root / "cifar-10-batches-py"
    folder.mkdir()
    for name, rows in zip(CIFAR_BATCHES, np.arange(12).reshape(6, 2), strict=True):
        batch = {"data": PICTURES[rows].transpose(0, 3, 1, 2).reshape(2, -1), "labels": LABELS[rows].tolist()}
        (folder / name).write_bytes(pickle.dumps(batch, protocol=2))
    return folder
