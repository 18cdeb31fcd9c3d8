"""The settings of `fmrun sample`."""

from typing import Annotated

from pydantic import AfterValidator

from fmrun.settings.base import Count, File, Nfe, OneOrMore, absolute, setting
from fmrun.settings.shared import Solving

End = Annotated[int | str, AfterValidator(lambda end: int(end) if str(end).isdecimal() else absolute(end))]


class SampleSettings(Solving):
    """Draw samples from a model.

    fmrun sample ckpt=RUN nfe=4 n=64
    fmrun sample ckpt=RUN label=cat guidance=2
    fmrun sample ckpt=RUN "prompt=a red bag" solver=heun nfe=16
    fmrun sample ckpt=RUN autoguidance=auto nfe=10 images=true
    fmrun sample ckpt=RUN given=photo.png mask=hole.png n=8
    fmrun sample ckpt=RUN interpolate=[3,7]
    fmrun sample ckpt=RUN start=points.npy invert=true trajectory=true
    """

    takes = ("ckpt", "ema_length", "dataset", "source")
    chainable = True

    n: Count | None = setting(None, "how many; null is 64 pictures or 2,000 points")
    nfe: Nfe | None = setting(None, "evaluations of the field per sample, spent exactly; null is 32")
    label: Annotated[list[int | str], OneOrMore] | None = setting(
        None, "a class by name or number, or a list; null follows the data's proportions"
    )
    prompt: str | None = setting(None, "text to draw from")
    prompts: File | None = setting(None, "or a file with a prompt on each line")
    given: File | None = setting(None, "a file or folder of cases to draw for, in turn")
    mask: File | None = setting(None, "where to inpaint those: an array, a picture or a folder, white where to draw")
    at: Annotated[list[float], OneOrMore] | None = setting(None, "a time or a list, for condition=snapshots")
    start: File | None = setting(None, "a file or folder of source points to start from")
    invert: bool = setting(False, "run backwards, from the data in start= to the source")
    interpolate: tuple[End, End] | None = setting(
        None, "go from one to the other in n steps: two samples' numbers, or two pictures' files"
    )
    images: bool = setting(False, "also write each picture as images/00000.png and so on")
    trajectory: bool = setting(False, "also write trajectory.npz and trajectory.gif")
