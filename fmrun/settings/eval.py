"""The settings of `fmrun eval`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fmrun.options import Options
from fmrun.settings.base import Count, File, Nfe, OneOrMore, setting
from fmrun.settings.shared import Scale, Solving, Weight


class EvalSettings(Solving):
    """Measure quality against the number of evaluations (NFE).

    fmrun eval ckpt=RUN nfe=[1,2,4,8,32]
    fmrun eval ckpt=RUN solver=[euler,heun] features=dinov2-small
    fmrun eval ckpt=RUN autoguidance=[1,auto]
    fmrun eval samples=FILE_OR_FOLDER dataset=cifar10
    """

    takes = ("ckpt", "ema_length", "dataset", "source")
    chainable = True

    nfe: Annotated[list[Nfe], OneOrMore, Field(min_length=1)] | None = setting(
        None, "one or a list; null is a curve that suits the data"
    )
    solvers: list[Options] = setting([], "a curve for each; also written solver=[euler,heun]")
    guidance: Annotated[list[Scale], OneOrMore, Field(min_length=1)] = setting(  # type: ignore[assignment]
        1.0, "one scale of classifier-free guidance (CFG), or a list with a curve for each"
    )
    autoguidance: Annotated[list[Weight], OneOrMore, Field(min_length=1)] = setting(  # type: ignore[assignment]
        1.0, "one weight of autoguidance, or a list such as [1,auto] with a curve for each"
    )
    n: Count | None = setting(
        None, "samples per score; null is 50,000 pictures on a GPU, 1,000 on a CPU, or 2,000 rows"
    )
    features: str = setting(
        "auto", "inception, dinov2-small, dinov2-large, raw or none; auto is inception for pictures"
    )
    weights: File | None = setting(None, "the feature network's weights, in place of a download")
    resolution: PositiveInt | None = setting(None, "the side at which DINOv2 sees pictures; null is 224")
    reference_nfe: Nfe | None = setting(None, "also measure each sample's distance from a solve with this many NFE")
    geometry: bool = setting(True, "also measure straightness, path energy, transport cost and the adaptive NFE")
    likelihood: bool | Literal["exact", "hutchinson"] = setting(False, "true, exact or hutchinson")
    samples: File | None = setting(None, "score this file or folder in place of a model")
