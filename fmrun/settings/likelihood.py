"""The settings of `fmrun likelihood`."""

from typing import Literal

from fmrun.options import REQUIRED
from fmrun.settings.base import BatchSize, CommandSettings, File, Seed, setting


class LikelihoodSettings(CommandSettings):
    """Give each row's log-density under a model, in the data's own units.

    fmrun likelihood ckpt=RUN data=rows.csv
    """

    takes = ("ckpt",)

    data: File = setting(
        REQUIRED, "a table, an array or a folder of pictures, with any conditions that the model needs"
    )
    divergence: Literal["auto", "exact", "hutchinson"] = setting(
        "auto", "exact, or hutchinson for an unbiased estimate; auto is exact up to 64 dimensions"
    )
    seed: Seed = setting(0, "decides that estimate, and the dequantising of pixels")
    batch_size: BatchSize | None = setting(None, "rows at a time on one device")
