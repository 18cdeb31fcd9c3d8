"""Which way to distil a teacher, given what each way assumes."""

from dataclasses import replace

import torch

from fmrun.errors import require
from fmrun.flow.guidance import Autoguidance, Guide
from fmrun.flow.straighten import PathTime
from fmrun.model.model import Model
from fmrun.settings.distill import DistillSettings, Method
from fmrun.settings.shared import Weight

# The phases, and their shares of the budget.
SHARES: dict[Method, dict[str, float]] = {
    "matching": {"pairs": 0.1, "regression": 0.15, "matching": 0.75},
    "regression": {"pairs": 0.3, "regression": 0.7},
    "flow_map": {"pairs": 0.2, "flow_map": 0.8},
}
DESCRIPTIONS: dict[Method, str] = {
    "matching": "regression on the teacher's pairs, and then distribution matching",
    "regression": "regression on the teacher's pairs",
    "flow_map": "learning the teacher's flow map",
}
FEWEST_REAL = 10_000
MODES_ARE_CHOSEN = 0.55  # by this time on the linear path


def why_no_matching(teacher: Model) -> str | None:
    if not (teacher.spec.gaussian and teacher.flow().converts):
        return "Distribution matching needs the true score, which a model lacks after OT, reflow or another source."
    if teacher.condition.is_posterior:
        return "Distribution matching seeks modes, which would spoil this model's calibration."
    return None


def why_no_data(teacher: Model, settings: DistillSettings) -> str | None:
    if settings.guidance != 1 or settings.guider["name"] != "cfg":
        return "Real examples would undo the guidance."
    return teacher.why_no_data()


def why_too_few(teacher: Model) -> str | None:
    count = len(teacher.data.train)
    return f"Matching could memorise as few as {count:,}; use_data=true risks that." if count < FEWEST_REAL else None


def with_method(settings: DistillSettings, teacher: Model) -> tuple[DistillSettings, list[str]]:
    """With its open choices made, and the reasons for any that isn't the best. One that can't hold is refused."""
    no_matching = why_no_matching(teacher) if settings.method in (None, "matching") else None
    no_data = why_no_data(teacher, settings) if settings.use_data is not False else None
    require(not (no_matching and settings.method), f"{no_matching} Leave out method=.")
    require(not (no_data and settings.use_data), f"use_data=true can't hold. {no_data}")
    settings = settings.filled({"method": "regression" if no_matching else "matching"})
    if settings.method == "matching" and settings.use_data is None and not no_data:
        no_data = why_too_few(teacher)
    settings = settings.filled({"use_data": not no_data})
    settings = settings.filled({"autoguidance": default_autoguidance(settings, teacher)})
    reasons = [no_matching, no_data and f"The teacher's own samples stand in for real examples. {no_data}"]
    return settings, [reason for reason in reasons if reason]


def default_autoguidance(settings: DistillSettings, teacher: Model) -> Weight:
    """The other methods promise a copy of the teacher, so they guide it only when asked."""
    return "auto" if settings.guide or (settings.method == "matching" and teacher.early) else 1.0


def sparing_modes(guide: Guide, teacher: Model) -> Guide:
    """Early on the path, autoguidance favours some modes, and a matching student would drift to those."""
    if not isinstance(guide, Autoguidance):
        return guide
    start, end = guide.interval
    chosen = float(PathTime(teacher.flow().interpolant)(torch.tensor(MODES_ARE_CHOSEN)))
    return replace(guide, interval=(max(start, chosen), end))
