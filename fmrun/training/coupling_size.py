"""How many examples OT must see at once, when it may pair only those whose conditions are alike."""

import math
from dataclasses import replace

import numpy as np
import torch

from fmrun.errors import require
from fmrun.flow.couplings import ExactTransport, Sinkhorn
from fmrun.hardware import CPU
from fmrun.training.stream import Stream

# OT within groups of m examples gives all but 1/m of them another source point.
ENOUGH_MOVED, LEAST_MOVED = 0.8, 0.4
LARGEST_CHOSEN = 8192
MOST_VALUES = 2**26


def with_effective_coupling(stream: Stream) -> Stream:
    """The stream with an OT batch that is large enough to matter. One that can't be is refused."""
    coupling = stream.coupling
    if not isinstance(coupling, ExactTransport | Sinkhorn) or not stream.conditions(stream.data.rows[:1], CPU):
        return stream
    values = math.prod(stream.data.take(stream.data.rows[:1]).shape)
    largest = coupling.batch_size or min(LARGEST_CHOSEN, 4 * len(stream.data.rows), MOST_VALUES // values)
    size = coupling.batch_size or stream.batch_size
    while (moved := share_moved(stream, size)) < ENOUGH_MOVED and 2 * size <= largest:
        size *= 2
    remedy = "Raise coupling.batch_size, or leave it out" if coupling.batch_size else "Use coupling=independent"
    require(
        moved >= LEAST_MOVED,
        f"OT pairs only examples whose conditions are alike, and among {size:,} it would change just {moved:.0%} of "
        f"the pairs. {remedy}.",
    )
    return replace(stream, coupling=replace(coupling, batch_size=size))


def share_moved(stream: Stream, size: int) -> float:
    """Of random points under the data's conditions. It is the same for all seeds, so that their runs are repeats."""
    generator, moved = torch.Generator().manual_seed(0), []
    for start in range(0, max(size, 256), size):
        rows = stream.data.at(np.arange(start, start + size), 0, 0)
        x0, x1 = torch.randn(2, size, 32, generator=generator, dtype=torch.float64)
        sources = ExactTransport().rows(x0, x1, stream.for_coupling(stream.conditions(rows, CPU)))
        moved.append(rows[sources.numpy()] != rows)  # to go to another copy of the same example is not to move
    return float(np.concatenate(moved).mean())
