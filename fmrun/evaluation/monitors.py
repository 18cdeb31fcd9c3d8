"""Measurements during training. They read the EMA and use none of training's random numbers."""

import torch

from fmrun.flow.mixture import Mixture
from fmrun.flow.targets import Point
from fmrun.model.model import Model
from fmrun.runs.hints import settings_under
from fmrun.runs.stage import Context
from fmrun.settings import EvalSettings, TrainSettings
from fmrun.training.monitor import Monitor

POINTS = 2048
LOGS_BETWEEN_ERRORS = 5


def monitors(settings: TrainSettings, context: Context) -> list[Monitor]:
    found = []
    spec = context.given.spec
    if settings.dataset["name"] == "gmm" and spec.gaussian and not context.given.condition.inputs:
        from fmrun.data.builtin.points import mixture_parameters

        parameters = mixture_parameters(*(settings.dataset[key] for key in ("dimensions", "components", "scale")))
        mixture = Mixture(*map(torch.from_numpy, parameters))
        every = LOGS_BETWEEN_ERRORS * settings.log_every
        found.append(Monitor(every, lambda model: {"field_error": field_error(model, mixture)}))
    if settings.eval_every:
        from fmrun.evaluation.model import Evaluation

        chained = context.job.chained["eval"]
        assert isinstance(chained, EvalSettings)
        with settings_under("eval"):
            evaluation = Evaluation(chained, context)
        found.append(Monitor(settings.eval_every, evaluation.snapshot, is_slow=True))
    return found


@torch.no_grad()
def field_error(model: Model, mixture: Mixture) -> float:
    """E |v(x_t, t) - u_t(x_t)|^2 against the exact field, over uniform times."""
    flow, generator = model.flow(), torch.Generator().manual_seed(0)
    t = (torch.arange(POINTS, dtype=torch.float64) + 0.5) / POINTS
    point, x1 = Point(flow.interpolant, t), mixture.sample(POINTS, generator)
    x = point.b[:, None] * x1 + point.s[:, None] * torch.randn(x1.shape, generator=generator)
    learned = flow.predict(x.float().to(model.device), t.to(model.device), {}).cpu()
    return float((learned - mixture.flow(flow.interpolant).predict(x, t, {})).square().sum(1).mean())
