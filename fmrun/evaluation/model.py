"""fmrun eval, of a model."""

import math
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.evaluation.curve import CHEAP_CURVE, COSTLY_CURVE, CurvePoint, mean, plan_curve
from fmrun.evaluation.geometry import check_likelihood, measure_geometry, measure_likelihood
from fmrun.evaluation.results import Standard, conclude, extractor_of, standard_of
from fmrun.files import digest
from fmrun.flow.solvers import EulerMaruyama
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.judge import Judge, check_count, default_count
from fmrun.model.choice import AUTO, fixed
from fmrun.model.draws import Draws
from fmrun.model.model import Model
from fmrun.progress import Progress
from fmrun.runs.settings import EvalSettings
from fmrun.runs.stage import Context, Result
from fmrun.runs.tracking import Tracker
from fmrun.world import batches


class Evaluation:
    def __init__(self, settings: EvalSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.model = model = context.given
        self.outcome: Model | None = model
        self.input: str | None = model.id
        self.batch_size = settings.batch_size or model.batch_size
        self.extractor: Extractor | None = None
        if settings.features == "none":
            require(settings.reference_nfe, "features=none leaves only the solver's error. Give reference_nfe=200.")
            require(not (settings.weights or settings.resolution), "features=none takes no weights or resolution.")
        else:
            check_shapes(model)
            self.extractor = extractor_of(settings, model.data, model.device)
        usual = default_count(model.data, self.extractor, model.device) if self.extractor else model.batch_size
        starts = model.starts(settings.seed)
        self.n = settings.n or min(usual, starts.count)
        starts.check(self.n)
        if self.extractor:
            check_count(self.n)
        if settings.likelihood:
            check_likelihood(model)
        points = self.curve(model)
        if settings.reference_nfe:
            check_reference(settings.reference_nfe, model, points)

    @cached_property
    def judge(self) -> Judge | None:
        return Judge(self.model.data, self.extractor, self.n, self.settings.seed) if self.extractor else None

    @property
    def standard(self) -> Standard:
        nfe, seed = self.settings.reference_nfe, self.settings.seed
        plain = {"id": digest(self.model.spec.fingerprint, self.n), "n": self.n, "seed": seed}
        standard = standard_of(self.judge) if self.judge else Standard("solver_error", plain, {})
        if nfe:
            protocol = standard.protocol | {"id": digest(standard.protocol["id"], nfe), "reference_nfe": nfe}
            return standard._replace(protocol=protocol)
        return standard

    def curve(self, model: Model) -> list[CurvePoint]:
        costly = self.extractor and self.extractor.is_network
        return plan_curve(self.settings, model, COSTLY_CURVE if costly else CHEAP_CURVE)

    def draws(self, model: Model) -> Draws:
        settings = self.settings
        interval, precision = settings.guidance_interval, settings.precision
        return model.draws(settings.seed, model.typical_conditions(), interval=interval, precision=precision)

    def measure(self, model: Model, points: list[CurvePoint], quiet: bool) -> list[dict[str, Any]]:
        draws, rows = self.draws(model), []
        with Progress("Evaluating", self.n * len(points), quiet=quiet) as progress:
            references = {scale: self.reference(model, draws.guided(scale)) for scale in self.settings.guidance}
            for point in points:
                rows.append(self.row(model, draws.guided(point.guidance), point, references[point.guidance], progress))
        return rows

    def reference(self, model: Model, draws: Draws) -> Tensor | None:
        if not self.settings.reference_nfe:
            return None
        draws = replace(draws, flow=draws.exact_flow)
        sampler = fixed(AUTO, self.settings.reference_nfe, model.spec, draws.flow).sampler
        parts = batches(self.n, self.batch_size)
        return torch.cat(list(self.world.share(lambda part: draws.solve(sampler, part).x.cpu(), parts)))

    def row(
        self, model: Model, draws: Draws, point: CurvePoint, reference: Tensor | None, progress: Progress
    ) -> dict[str, Any]:
        def solve(part: range) -> tuple[Tensor | None, float, int, int, float]:
            started = time.monotonic()
            x, nfe, passes = draws.solve(point.choice.sampler, part)
            samples = model.decode(x)
            seconds = time.monotonic() - started
            progress.advance(len(part) * self.world.size)
            error = 0.0 if reference is None else float((x.cpu() - reference[part.start : part.stop]).square().sum())
            features = self.extractor(samples) if self.extractor else None
            return features, error, nfe * len(part), passes * len(part), seconds

        parts = batches(self.n, self.batch_size)
        features, errors, nfe, passes, seconds = zip(*self.world.share(solve, parts), strict=True)
        row = {
            "solver": point.solver,
            "options": point.options,
            "method": point.choice.description,
            "nfe": mean(sum(nfe), self.n),
            "passes": mean(sum(passes), self.n),
            "guidance": point.guidance,
            "n": self.n,
            "seconds_per_sample": sum(seconds) / self.n,
        }
        if self.extractor:
            row |= self.world.once(lambda: self.judge.score(torch.cat(features)) if self.judge else {})
        if reference is not None:
            row["solver_error"] = math.sqrt(sum(errors) / reference.numel())
        return row

    def snapshot(self, model: Model) -> dict[str, float]:
        """The headline score during training: at the NFEs asked for, or else at the curve's last."""
        points = self.curve(model) if self.settings.nfe else self.curve(model)[-1:]
        primary, scores = self.standard.primary, {}
        for point, row in zip(points, self.measure(model, points, quiet=True), strict=True):
            name = f"{primary}_{point.solver}_nfe{row['nfe']}" if point.choice.sampler.solver.evaluations else primary
            scores[name + f"_guidance{point.guidance:g}" * (point.guidance != 1)] = row[primary]
        return scores

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world, model, standard = self.settings, self.world, self.model, self.standard
        rows = self.measure(model, self.curve(model), quiet=not world.main)
        geometry: dict[str, float] = {}
        if settings.geometry and not model.spec.distilled:
            draws = self.draws(model).guided(settings.guidance[0])
            geometry |= world.once(lambda: measure_geometry(model, draws, self.n, self.batch_size))
        if settings.likelihood:
            geometry |= measure_likelihood(model, self.n, settings.likelihood, settings.seed, self.batch_size, world)
        return conclude(out, settings, standard, rows, world, tracker, model, geometry)


def check_reference(nfe: int, model: Model, points: list[CurvePoint]) -> None:
    require(not model.spec.distilled, "reference_nfe needs a flow, which a distilled model no longer is.")
    for sampler in (point.choice.sampler for point in points):
        require(
            not isinstance(sampler.solver, EulerMaruyama), "reference_nfe doesn't apply to solver=sde's random paths."
        )
        spent = (sampler.solver.evaluations or 0) * (len(sampler.grid) - 1)
        require(spent < nfe, f"reference_nfe={nfe} must be more than the nfe={spent} that it is to measure.")


def check_shapes(model: Model) -> None:
    made = list(model.decode(torch.zeros(1, *model.spec.shape, device=model.device)).shape[1:])
    real = list(model.data.x.shape[1:])
    require(made == real, f"The model makes examples of shape {made}, and the dataset's are {real}.")
