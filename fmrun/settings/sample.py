"""The settings of `fmrun sample`."""

from typing import Annotated

from fmrun.settings.base import Count, File, Nfe, OneOrMore, setting
from fmrun.settings.shared import Solving


class SampleSettings(Solving):
    """Draw samples from a model.

    fmrun sample ckpt=RUN nfe=4 n=64
    fmrun sample ckpt=RUN label=cat guidance=2
    fmrun sample ckpt=RUN "prompt=a red bag" solver=heun nfe=16
    fmrun sample ckpt=RUN start=points.npy invert=true trajectory=true
    """

    takes = ("ckpt", "dataset", "source")
    chainable = True

    n: Count | None = setting(None, "how many; null is 64 pictures or 2,000 points")
    nfe: Nfe | None = setting(None, "evaluations of the field per sample, spent exactly; null is 32")
    label: Annotated[list[int | str], OneOrMore] | None = setting(
        None, "a class by name or number, or a list; null follows the data's proportions"
    )
    prompt: str | None = setting(None, "text to draw from")
    prompts: File | None = setting(None, "or a file with a prompt on each line")
    given: File | None = setting(None, "a file of cases to draw for, in turn, for a condition that reads one")
    start: File | None = setting(None, "a file or folder of source points to start from")
    invert: bool = setting(False, "run backwards, from the data in start= to the source")
    trajectory: bool = setting(False, "also write trajectory.npz and trajectory.gif")
