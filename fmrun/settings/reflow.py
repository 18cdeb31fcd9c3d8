"""The settings of `fmrun reflow`."""

from typing import Annotated

from pydantic import Field

from fmrun.options import Options
from fmrun.settings.base import Group, Nfe, Share, setting
from fmrun.settings.shared import Teaching


class ReflowSettings(Teaching):
    """Straighten a model, so that one to four steps suffice. Any guidance is baked into the student.

    fmrun reflow ckpt=RUN rounds=2
    fmrun reflow ckpt=RUN minutes=6 distill=1 then=[eval]
    fmrun reflow resume=RUN
    """

    # A student does best with other defaults than its teacher.
    time: Annotated[Options, Group("time", "early")]

    rounds: Annotated[int, Field(gt=0, le=100)] = setting(1, "steps= is per round; minutes= bounds them all")
    pair_share: Annotated[float, Field(gt=0, lt=1)] = setting(0.3, "of minutes=, for making pairs")
    nfe: Nfe | None = setting(None, "the teacher's evaluations per pair; null is 8, or 64 for an MLP")
    inverted: Share = setting(0.0, "the share of pairs that run backwards from real data")
    distill: Nfe | None = setting(None, "finally distil to this many steps, and no other")
