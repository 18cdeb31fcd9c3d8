"""Examples that occur more than once."""

import math

import numpy as np

from fmrun.data.chunks import chunks

ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def first_occurrences(x: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row that equals it. One pass over x, which may exceed memory."""
    words = math.ceil(x[0].nbytes / 8)
    keys = np.frombuffer(np.random.RandomState(0).bytes(8 * words), "<u8") | np.uint64(1)
    hashes = np.concatenate([_hash_rows(part, keys) for part in chunks(x)])
    _, first, groups = np.unique(hashes, return_index=True, return_inverse=True)
    return first[groups]


def _hash_rows(x: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """64 bits for each row. A collision would only put two different rows on the same side of the split."""
    if x.dtype.kind == "f":
        x = x + 0  # -0.0 becomes 0.0
        x[np.isnan(x)] = np.nan  # NaN has many bit patterns
    words = np.zeros((len(x), len(keys)), "<u8")
    words.view(np.uint8)[:, : x[0].nbytes] = np.ascontiguousarray(x).reshape(len(x), -1).view(np.uint8)
    # A product only carries bits upwards, and round numbers differ only in their highest.
    for multiplier in (keys, ODD_MULTIPLIER, keys):
        words ^= words >> np.uint64(32)
        words *= multiplier
    return words.sum(1)
