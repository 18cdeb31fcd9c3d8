"""A measurement made during training."""

from collections.abc import Callable
from typing import NamedTuple

from fmrun.model.model import Model


class Monitor(NamedTuple):
    """Measures the averaged model every so many steps, and at the end, on all processes."""

    every: int
    measure: Callable[[Model], dict[str, float]]
    is_slow: bool = False  # if so the run is saved first, and a signal cuts it short
