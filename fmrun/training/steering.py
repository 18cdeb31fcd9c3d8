"""What lets a person steer a run: when it is validated, and which snapshots it keeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fmrun.model.model import Model
from fmrun.objectives import Batch

# Shares of the budget. The first snapshot is the guide of autoguidance, and the late ones give other EMA lengths.
SNAPSHOTS = (1 / 16, 1 / 4, 1 / 2, 3 / 4, 7 / 8)
SHORT_RUN = 32  # steps, below which only the guide is kept


@dataclass(frozen=True)
class Steering:
    held_out: Sequence[Batch] = ()
    draw: Callable[[Model, Path], None] | None = None  # without it, no snapshots are kept
    distance: Callable[[Model], float] | None = None  # of its samples, for an objective whose loss says nothing of them
    validations: int = 16


def snapshots_between(before: float, after: float, steps: int | None) -> list[float]:
    """Those that fall due as the progress goes from one value to the other. The end is no snapshot."""
    shares = SNAPSHOTS[:1] if steps and steps < SHORT_RUN else SNAPSHOTS
    return [share for share in shares if before < share <= after < 1]
