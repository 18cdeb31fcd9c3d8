"""val_loss: the objective on held-out examples, with the same noise and times at every step, whatever the seed."""

from dataclasses import replace
from itertools import islice

import numpy as np

from fmrun.objectives import Batch
from fmrun.training.stream import Examples, Stream

EXAMPLES, FEWEST_BATCHES, MOST_BATCHES = 256, 2, 8


def held_out_batches(stream: Stream, rows: np.ndarray) -> list[Batch]:
    """This process's share of them. They are coupled as in training, but not augmented, and keep their condition."""
    if not len(rows):
        return []
    data = Examples(stream.data.x, rows, stream.data.encode)
    held_out = replace(stream, data=data, seed=0, augmentation=None, labelled_augmentation=None, condition_dropout=0)
    count = min(MOST_BATCHES, max(FEWEST_BATCHES, EXAMPLES // stream.batch_size))
    return list(islice(held_out.batches(0, ahead=False), count))
