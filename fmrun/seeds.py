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
    # What is fitted to a model keeps off the noise that `sample` and `eval` use under the same seed.
    TUNING = 100
    PAIRS = 101


def derive(*numbers: int) -> int:
    """A seed of its own for each combination of numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0] >> np.uint64(1))
