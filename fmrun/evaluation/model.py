"""fmrun eval, of a model."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.evaluation.curve import CHEAP_CURVE, COSTLY_CURVE, CurvePoint, mean, plan_curve
from fmrun.evaluation.findings import UNKNOWN_SPLIT
from fmrun.evaluation.geometry import check_likelihood, measure_geometry, measure_likelihood, path_count
from fmrun.evaluation.results import Results, extractor_of, knows_split
from fmrun.evaluation.rows import FinishedRows, Row
from fmrun.files import digest
from fmrun.flow.solvers import EulerMaruyama
from fmrun.metrics.estimate import Estimate
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.obedience import Request, obedience_to
from fmrun.metrics.scorer import VERSION, Embedded, Scorer, check_counts, check_size, default_count
from fmrun.metrics.suites import Scores
from fmrun.model.choice import AUTO, fixed
from fmrun.model.conditions import Conditions, of_rows
from fmrun.model.draws import Draws
from fmrun.model.model import Model
from fmrun.progress import Progress
from fmrun.runs.folder import suggest
from fmrun.runs.settings import EvalSettings
from fmrun.runs.stage import Context, Result
from fmrun.runs.tracking import Tracker
from fmrun.world import batches

MOST_USUAL_BATCHES = 64  # in one batch


class Evaluation:
    def __init__(self, settings: EvalSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.model = model = context.given
        self.outcome: Model | None = model
        self.input: str | None = model.id
        self.example_shape = list(model.decode(torch.zeros(1, *model.spec.shape, device=model.device)).shape[1:])
        self.extractor: Extractor | None = None
        if settings.features == "none":
            require(settings.reference_nfe, "features=none leaves only the solver's error. Give reference_nfe=200.")
            require(not (settings.weights or settings.resolution), "features=none takes no weights or resolution.")
            usual = path_count(self.example_shape)
        else:
            made, real = self.example_shape, list(model.data.x.shape[1:])
            require(made == real, f"The model makes examples of shape {made}, and the dataset's are {real}.")
            self.extractor = extractor_of(settings, model.data, model.device)
            usual = default_count(model.data, self.extractor, model.device)
        starts = model.starts(settings.seed)
        self.n = settings.n or min(usual, starts.count)
        starts.check(self.n)
        if self.extractor:
            check_counts(model.data, self.extractor, self.n)
        self.batch_size = min(self.n, settings.batch_size or model.batch_size)
        most = MOST_USUAL_BATCHES * model.batch_size
        require(self.batch_size <= most, f"batch_size={settings.batch_size} is too large. Use {most} or fewer.")
        if settings.likelihood:
            check_likelihood(model)
        points = self.curve(model)
        if settings.reference_nfe:
            check_size(self.n, int(np.prod(model.spec.shape)))
            check_reference(settings.reference_nfe, model, points)

    @cached_property
    def conditions(self) -> Conditions:
        model, obedience = self.model, obedience_to(self.model.spec.condition["name"])
        if not (obedience and obedience.per_example):
            return model.typical_conditions()
        # With training captions alone, a perfect model's samples would lie nearer to training examples.
        rows = np.random.default_rng(0).permutation(np.concatenate([model.data.train, model.data.test]))
        return of_rows(model.spec.condition, model.data, model.device).in_order(rows)

    @cached_property
    def scorer(self) -> Scorer | None:
        if self.extractor is None:
            return None
        model, names = self.model, self.conditions.names
        asked = [names[key] for key in self.conditions.keys(np.arange(self.n))] if names else []
        request = Request(model.spec.condition["name"], asked)
        return Scorer(model.data, self.extractor, self.n, self.settings.seed, request, knows_split(model))

    @property
    def primary(self) -> str:
        return self.scorer.primary if self.scorer else "solver_error"

    @property
    def protocol(self) -> dict[str, Any]:
        if self.scorer:
            protocol = self.scorer.protocol
        else:
            identity = digest(VERSION, self.model.spec.fingerprint, self.example_shape, self.n)
            protocol = {"id": identity, "version": VERSION, "n": self.n, "seed": self.settings.seed}
        nfe = self.settings.reference_nfe
        return protocol | {"id": digest(protocol["id"], nfe), "reference_nfe": nfe} if nfe else protocol

    def curve(self, model: Model) -> list[CurvePoint]:
        costly = self.extractor and self.extractor.is_network
        return plan_curve(self.settings, model, COSTLY_CURVE if costly else CHEAP_CURVE)

    def draws(self, model: Model, guidance: float) -> Draws:
        settings = self.settings
        return model.draws(settings.seed, self.conditions, guidance, settings.guidance_interval, settings.precision)

    def measure(self, model: Model, points: Sequence[CurvePoint], finished: FinishedRows | None) -> list[Row]:
        """Without a place for `finished` rows, as during training, this is quiet and scores quality alone."""
        quiet, rows = not (finished and self.world.main), []
        reference = lru_cache(maxsize=1)(partial(self.accurate_solve, model, quiet))
        settings = self.settings.model_dump(mode="json")
        with Progress("Evaluating", self.n * len(points), quiet=quiet) as progress:
            for number, point in enumerate(points, 1):

                def measure(point: CurvePoint = point) -> Row:
                    return self.row(model, point, reference(point.guidance), progress, thorough=bool(finished))

                key = digest(model.id, self.protocol, settings, number, point.choice.description)
                rows.append(finished.get(key, measure) if finished else measure())
                progress.advance(number * self.n - progress.done)
        return rows

    def accurate_solve(self, model: Model, quiet: bool, guidance: float) -> Tensor | None:
        if not self.settings.reference_nfe:
            return None
        draws = self.draws(model, guidance)
        draws = replace(draws, flow=draws.exact_flow)
        sampler = fixed(AUTO, self.settings.reference_nfe, model.spec, draws.flow).sampler
        parts, ends = batches(self.n, self.batch_size), torch.empty(self.n, *model.spec.shape)
        with Progress("Solving accurately", self.n, quiet=quiet) as progress:
            solved = self.world.share(lambda part: draws.solve(sampler, part).x.cpu(), parts)
            for part, x in zip(parts, solved, strict=True):
                ends[part.start : part.stop] = x
                progress.advance(len(part))
        return ends

    def row(self, model: Model, point: CurvePoint, reference: Tensor | None, progress: Progress, thorough: bool) -> Row:
        draws, scorer = self.draws(model, point.guidance), self.scorer
        costs, errors = np.zeros(3), list[Any]()

        def solve(part: range) -> tuple[Embedded | None, Tensor | None, tuple[int, int, float]]:
            started = time.monotonic()
            x, nfe, passes = draws.solve(point.choice.sampler, part)
            samples = model.decode(x)
            cost = nfe * len(part), passes * len(part), time.monotonic() - started
            gaps = None if reference is None else x.cpu() - reference[part.start : part.stop]
            error = None if gaps is None else gaps.flatten(1).square().mean(1)
            return scorer.embed(samples) if scorer else None, error, cost

        def solve_all() -> Iterator[Any]:
            parts = batches(self.n, self.batch_size)
            for part, (embedded, error, cost) in zip(parts, self.world.share(solve, parts), strict=True):
                costs[:] += cost
                errors.append(error)
                progress.advance(len(part))
                yield embedded

        if scorer:
            samples = Embedded.join(solve_all(), self.n)
            scores = self.world.once(lambda: scorer.score(samples) if thorough else scorer.quality(samples))
        else:
            list(solve_all())
            scores = Scores({})
        if reference is not None:
            squares = torch.cat(errors).double()
            scores.values["solver_error"] = Estimate.from_influence(float(squares.mean()), squares).root()
        about = {
            "solver": point.solver,
            "options": point.options,
            "method": point.choice.description,
            "nfe": mean(int(costs[0]), self.n),
            "passes": mean(int(costs[1]), self.n),
            "guidance": point.guidance,
            "n": self.n,
            "seconds_per_sample": float(costs[2]) / self.n,
        }
        return Row(**vars(scores), about=about)

    def best_by_budget(self, points: Sequence[CurvePoint], rows: Sequence[Row]) -> dict[str, float]:
        """The headline for each solver, NFE and guidance that was asked for, by the better of auto's two curves."""
        scores: dict[str, float] = {}
        for point, row in zip(points, rows, strict=True):
            name, score = self.primary, float(row.values[self.primary])
            name += f"_{point.solver}_nfe{row.about['nfe']}" if point.choice.sampler.solver.evaluations else ""
            name += f"_guidance{point.guidance:g}" if point.guidance != 1 else ""
            scores[name] = min(score, scores.get(name, score))
        return scores

    def snapshot(self, model: Model) -> dict[str, float]:
        """The headline score during training: at the NFEs asked for, or else at the curve's costliest."""
        points = self.curve(model)
        if not self.settings.nfe:
            points = [max(reversed(points), key=lambda point: len(point.choice.sampler.grid))]
        return self.best_by_budget(points, self.measure(model, points, finished=None))

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world, model = self.settings, self.world, self.model
        points, finished = self.curve(model), FinishedRows(out, world)
        rows = self.measure(model, points, finished)
        geometry: dict[str, float] = {}
        if settings.geometry and not model.spec.distilled:
            draws, count = self.draws(model, settings.guidance[0]), min(self.n, path_count(self.example_shape))
            geometry |= world.once(lambda: measure_geometry(model, draws, count, self.batch_size))
        unknown_split = (self.scorer or settings.likelihood) and not knows_split(model)
        if settings.likelihood and not unknown_split:
            geometry |= measure_likelihood(model, self.n, settings.likelihood, settings.seed, self.batch_size, world)
        notes = [UNKNOWN_SPLIT] if unknown_split else []
        results = Results(settings, self.primary, self.protocol, rows, self.scorer, model, geometry, notes)
        results.publish(out, world, tracker)
        finished.clear()
        objective = fmean(self.best_by_budget(points, rows).values())
        return Result(objective=objective, suggestions=[suggest("report", "runs", out.parent)])


def check_reference(nfe: int, model: Model, points: list[CurvePoint]) -> None:
    require(not model.spec.distilled, "reference_nfe needs a flow, which a distilled model no longer is.")
    for sampler in (point.choice.sampler for point in points):
        require(
            not isinstance(sampler.solver, EulerMaruyama), "reference_nfe doesn't apply to solver=sde's random paths."
        )
        spent = (sampler.solver.evaluations or 0) * (len(sampler.grid) - 1)
        require(spent < nfe, f"reference_nfe={nfe} must be more than the nfe={spent} that it is to measure.")
