"""fmrun eval."""

from fmrun.evaluation.model import Evaluation
from fmrun.evaluation.outside import OutsideEvaluation
from fmrun.runs.stage import Context, Stage
from fmrun.settings.eval import EvalSettings


def plan(settings: EvalSettings, context: Context) -> Stage:
    return OutsideEvaluation(settings, context) if settings.samples else Evaluation(settings, context)
