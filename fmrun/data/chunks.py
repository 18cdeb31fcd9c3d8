"""Arrays that may be larger than memory, read and written a piece at a time."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

VALUES_PER_CHUNK = 2**20


def chunks(x: np.ndarray, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """x, or x[rows], in consecutive pieces."""
    step = max(1, VALUES_PER_CHUNK // math.prod(x.shape[1:]))
    for start in range(0, len(x if rows is None else rows), step):
        yield x[start : start + step] if rows is None else x[rows[start : start + step]]


def checksum(x: np.ndarray) -> str:
    hasher = hashlib.sha256(f"{x.dtype.name}{x.shape}".encode())
    for part in chunks(x):
        hasher.update(np.ascontiguousarray(part).data)
    return hasher.hexdigest()[:16]


def write_chunks(path: Path, parts: Iterable[np.ndarray]) -> None:
    """Join the parts in a .npy file. Unlike a writable map, this reports a full disk as an error."""
    count = 0
    with path.open("wb") as file:
        for part in parts:
            count += len(part)
            # NumPy pads the header so that the number of rows can grow in place.
            header = {"descr": part.dtype.str, "fortran_order": False, "shape": (count, *part.shape[1:])}
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, os.SEEK_END)
            file.write(part.tobytes())


def map_array(path: Path) -> np.ndarray:
    """A read-only map of a .npy file, as a plain array so that the rows taken from it are plain too."""
    return np.asarray(np.load(path, mmap_mode="r"))
