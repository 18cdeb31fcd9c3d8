"""The settings of `fmrun tune`."""

from typing import Annotated

from pydantic import Field, PositiveInt

from fmrun.settings.base import BatchSize, Count, OneOrMore, setting
from fmrun.settings.shared import Guiding


class TuneSettings(Guiding):
    """Fit a few-step solver to a model, under one guidance. With autoguidance=auto, first find that weight.

    fmrun tune ckpt=RUN nfe=4
    fmrun tune ckpt=RUN autoguidance=auto features=dinov2-small
    fmrun tune ckpt=RUN nfe=[4,8] guidance=2 then=[eval] eval.guidance=2
    """

    takes = ("ckpt", "resume", "then", "dataset", "source")
    chainable = True

    nfe: Annotated[list[Annotated[int, Field(gt=0, le=32)]], OneOrMore, Field(min_length=1)] = setting(
        4, "one or a list, up to 32"
    )
    steps: PositiveInt = setting(120, "of gradient descent, for each NFE")
    features: str = setting("auto", "on which autoguidance=auto compares samples with the data, as in eval")
    n: Count | None = setting(None, "accurate solves to fit to; null is a batch for each step, up to 16")
    batch_size: BatchSize | None = setting(None, "solves per step")
