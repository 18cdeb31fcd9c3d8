"""The settings of `fmrun distill`."""

from typing import Annotated, Literal

from pydantic import Field

from fmrun.settings.base import Nfe, setting
from fmrun.settings.shared import Teaching, Weight

Method = Literal["matching", "regression", "flow_map"]


class DistillSettings(Teaching):
    """Make a student that samples in one evaluation. Any guidance is baked into it.

    fmrun distill ckpt=RUN minutes=6
    fmrun distill ckpt=RUN minutes=6 guidance=2 then=[eval]
    fmrun distill ckpt=RUN minutes=6 method=flow_map
    fmrun distill resume=RUN
    """

    method: Method | None = setting(None, "matching, regression or flow_map; null is the best that the teacher allows")
    nfe: Annotated[int, Field(gt=0, le=8)] = setting(1, "the student's evaluations; a flow map serves others too")
    teacher_nfe: Nfe | None = setting(None, "evaluations per pair; null is 8, or 64 for an MLP")
    use_data: bool | None = setting(None, "learn from real examples too; null does if enough are at hand")
    autoguidance: Weight | None = setting(None, "of the teacher; 1 is none, and null is auto for matching")  # type: ignore[assignment]
