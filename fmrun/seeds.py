"""Every random number is a function of the user's seed, its purpose and its position."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """The numbers are part of what a seed means, so they never change."""

    DATA_ORDER = 0
    SOURCE_ORDER = 1
    NOISE = 2
    DROPOUT = 3
    OBJECTIVE = 4
    COUPLING = 5
    # What is fitted to a model keeps off the noise that `sample` and `eval` use under the same seed.
    TUNING = 100
    PAIRS = 101
    SELECTION = 102


def derive(*numbers: int) -> int:
    """A seed of its own for each combination of numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0] >> np.uint64(1))


def uniform_by_key(keys: np.ndarray, count: int) -> np.ndarray:
    """(keys, count) numbers in [0, 1), of which a row depends on its key alone. This is SplitMix64's mixing."""
    x = keys.astype(np.uint64)[:, None] * np.uint64(count) + np.arange(1, count + 1, dtype=np.uint64)
    x *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return (x >> np.uint64(11)) / 2.0**53
