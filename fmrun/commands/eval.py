"""fmrun eval."""

from fmrun.evaluation.model import Evaluation
from fmrun.evaluation.outside import OutsideEvaluation
from fmrun.runs.settings import EvalSettings
from fmrun.runs.stage import Context, Stage


def evaluation(settings: EvalSettings, context: Context) -> Stage:
    return OutsideEvaluation(settings, context) if settings.samples else Evaluation(settings, context)
