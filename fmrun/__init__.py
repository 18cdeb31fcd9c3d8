"""Flow matching, stochastic interpolants and rectified flow."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fmrun.model.model import Model


def load(
    ckpt: str | os.PathLike[str], device: str | None = None, trust: bool = False, ema_length: float | None = None
) -> Model:
    """The model in a run folder, a checkpoint or an export. `trust` lets it import the classes it names."""
    from fmrun.model.model import Model  # here, so that the command's help doesn't wait for torch

    return Model.load(ckpt, device, trust, ema_length)
