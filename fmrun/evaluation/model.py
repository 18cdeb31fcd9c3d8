"""fmrun eval, of a model."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions import Values
from fmrun.errors import require
from fmrun.evaluation.calibration import calibration_finding, measure_calibration
from fmrun.evaluation.curve import CHEAP_CURVE, COSTLY_CURVE, CurvePoint, plan_curve
from fmrun.evaluation.findings import UNKNOWN_SPLIT
from fmrun.evaluation.geometry import held_out_density, measure_geometry, measure_likelihood, path_count
from fmrun.evaluation.paired import PairedMetrics
from fmrun.evaluation.results import Results, extractor_of, knows_split
from fmrun.evaluation.rows import FinishedRows, Row
from fmrun.files import digest
from fmrun.flow.choice import SolverRequest
from fmrun.flow.guidance import Guide
from fmrun.flow.solvers import EulerMaruyama
from fmrun.metrics.estimate import Estimate
from fmrun.metrics.extractor import Extractor
from fmrun.metrics.obedience import Asked
from fmrun.metrics.scorer import VERSION, Embedded, Scorer, check_counts, check_size, default_count
from fmrun.metrics.suites import Scores
from fmrun.model.model import Model
from fmrun.model.pipeline import Pipeline, Solved
from fmrun.progress import Progress
from fmrun.runs.hints import suggest
from fmrun.runs.solving import Guides, per_sample, weight_of
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.eval import EvalSettings

LARGEST_BATCH = 64  # times the model's default batch size


class Evaluation(Stage):
    settings: EvalSettings

    def __init__(self, settings: EvalSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.model = model = context.given
        self.guides = Guides(settings, context)
        self.outcome, self.input = model, self.guides.with_input(model.id)
        self.example_shape = list(model.modality.own_shape(model.spec.shape, model.device))
        self.extractor: Extractor | None = None
        if settings.features == "none":
            require(settings.reference_nfe, "features=none leaves only the solver's error. Give reference_nfe=200.")
            require(not (settings.weights or settings.resolution), "features=none takes no weights or resolution.")
            usual = path_count(self.example_shape)
        else:
            made, real = self.example_shape, list(model.data.x.shape[1:])
            require(made == real, f"The model makes examples of shape {made}, and the dataset's are {real}.")
            self.scoring = model.modality.scoring(model.data)
            self.extractor = extractor_of(settings, self.scoring, model.device)
            usual = default_count(model.data, self.extractor, model.device)
        starts = model.starting_points(settings.seed)
        self.n = settings.n or min(usual, starts.count)
        starts.require(self.n)
        if self.extractor:
            check_counts(model.data, self.extractor, self.n)
        self.batch_size = min(self.n, settings.batch_size or model.cost.batch_size)
        most = LARGEST_BATCH * model.cost.batch_size
        require(self.batch_size <= most, f"batch_size={settings.batch_size} is too large. Use {most} or fewer.")
        if settings.likelihood:
            self.density = held_out_density(model, settings.likelihood, settings.seed)
        points = self.curve(model)
        self.pipeline(model, points[0].guide)  # building it checks the settings
        if settings.reference_nfe:
            check_size(self.n, int(np.prod(model.spec.shape)))
            check_reference(settings.reference_nfe, model, points)

    @cached_property
    def conditions(self) -> Values:
        model, obedience = self.model, self.model.condition.obedience()
        per_example = obedience and obedience.per_example
        if not (per_example or model.spec.is_paired) and (typical := model.condition.typical()):
            return typical
        data = model.data
        # With training captions alone, a perfect model's samples would lie nearer to training examples.
        rows = np.random.default_rng(0).permutation(
            np.concatenate([data.train, data.test]) if per_example else data.train
        )
        return model.conditioning.of_rows(rows)

    @cached_property
    def scorer(self) -> Scorer | None:
        if self.extractor is None:
            return None
        model, obedience = self.model, self.model.condition.obedience()
        asked = Asked(obedience, self.conditions.names_of(range(self.n))) if obedience else None
        return Scorer(
            self.scoring,
            self.extractor,
            self.n,
            self.settings.seed,
            asked,
            knows_split(model) and not self.singles_out,
        )

    @property
    def singles_out(self) -> bool:
        return self.model.condition.singles_out or self.model.spec.is_paired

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
        return plan_curve(self.settings, model, self.guides, COSTLY_CURVE if costly else CHEAP_CURVE)

    def pipeline(self, model: Model, guide: Guide) -> Pipeline:
        settings = self.settings
        return model.pipeline(settings.seed, self.conditions, guide, settings.precision, batch_size=self.batch_size)

    def measure(self, model: Model, points: Sequence[CurvePoint], finished: FinishedRows | None) -> list[Row]:
        """Without a place for `finished` rows, as during training, this is quiet and scores quality alone."""
        quiet, rows = not (finished and self.world.main), []
        guides = {digest(point.guide.key): point.guide for point in points}
        reference = lru_cache(maxsize=1)(lambda key: self.accurate_solve(model, quiet, guides[key]))
        settings = self.settings.model_dump(mode="json")
        with Progress("Evaluating", self.n * len(points), quiet=quiet) as progress:
            for number, point in enumerate(points, 1):

                def measure_row(point: CurvePoint = point) -> Row:
                    accurate = reference(digest(point.guide.key))
                    return self.row(model, point, accurate, progress, thorough=bool(finished))

                key = digest(model.id, self.protocol, settings, number, point.sampler.description, point.guide.key)
                rows.append(finished.get(key, measure_row) if finished else measure_row())
                progress.advance(number * self.n - progress.done)
        return rows

    def accurate_solve(self, model: Model, quiet: bool, guide: Guide) -> Tensor | None:
        if not self.settings.reference_nfe:
            return None
        pipeline = self.pipeline(model, guide).in_float32()
        sampler = model.sampler(SolverRequest(nfe=self.settings.reference_nfe), use_fitted=False)
        with Progress("Solving accurately", self.n, quiet=quiet) as progress:
            return torch.cat(
                list(pipeline.run(sampler, range(self.n), lambda batch: batch.end.cpu(), self.world, progress))
            )

    def row(self, model: Model, point: CurvePoint, reference: Tensor | None, progress: Progress, thorough: bool) -> Row:
        pipeline, scorer = self.pipeline(model, point.guide), self.scorer
        totals, errors = np.zeros(3), list[Any]()

        def collect(batch: Solved) -> tuple[Embedded | None, Tensor | None, tuple[int, int, float]]:
            samples, part = batch.samples, batch.indices
            gaps = None if reference is None else batch.end.cpu() - reference[part.start : part.stop]
            error = None if gaps is None else gaps.flatten(1).square().mean(1)
            cost = batch.nfe * len(part), batch.passes * len(part), batch.seconds
            return scorer.embed(samples) if scorer else None, error, cost

        def solve_all() -> Iterator[Any]:
            for embedded, error, cost in pipeline.run(point.sampler, range(self.n), collect, self.world, progress):
                totals[:] += cost
                errors.append(error)
                yield embedded

        if scorer:
            samples = Embedded.join(solve_all(), self.n)
            scores = self.world.once(lambda: scorer.score(samples) if thorough else scorer.quality(samples))
            if thorough and model.conditioning.has_truth:
                PairedMetrics(model, self.scoring.raw, self.n).add_to(scores, pipeline, point.sampler, self.world)
        else:
            list(solve_all())
            scores = Scores({})
        if reference is not None:
            squares = torch.cat(errors).double()
            scores.values["solver_error"] = Estimate.from_influence(float(squares.mean()), squares).root()
        nfe, passes, seconds = totals.tolist()
        about = {
            "solver": point.solver,
            "options": point.options,
            "method": point.sampler.description,
            "nfe": per_sample(int(nfe), self.n),
            "passes": per_sample(int(passes), self.n),
            "guidance": point.guidance,
            "autoguidance": weight_of(point.guide),
            "n": self.n,
            "seconds_per_sample": seconds / self.n,
        }
        return Row(**vars(scores), about=about)

    def best_by_budget(self, points: Sequence[CurvePoint], rows: Sequence[Row]) -> dict[str, float]:
        """The headline for each solver, NFE and guidance that was asked for, by the better of auto's two curves."""
        scores: dict[str, float] = {}
        for point, row in zip(points, rows, strict=True):
            name, score = self.primary, float(row.values[self.primary])
            name += f"_{point.solver}_nfe{row.about['nfe']}" if point.sampler.solver.evaluations else ""
            name += f"_guidance{point.guidance:g}" if point.guidance != 1 else ""
            name += f"_autoguidance{weight_of(point.guide):g}" if weight_of(point.guide) != 1 else ""
            scores[name] = min(score, scores.get(name, score))
        return scores

    def snapshot(self, model: Model) -> dict[str, float]:
        """The headline score during training: at the NFEs asked for, or else at the curve's costliest."""
        points = self.curve(model)
        if not self.settings.nfe:
            points = [max(reversed(points), key=lambda point: len(point.sampler.grid))]
        return self.best_by_budget(points, self.measure(model, points, finished=None))

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world, model = self.settings, self.world, self.model
        points, finished = self.curve(model), FinishedRows(out, world)
        rows = self.measure(model, points, finished)
        geometry: dict[str, float] = {}
        if settings.geometry and not model.abilities.why_not_flat:
            pipeline, count = self.pipeline(model, points[0].guide), min(self.n, path_count(self.example_shape))
            geometry = world.once(lambda: measure_geometry(model, pipeline, count)) | {"guidance": settings.guidance[0]}
        unknown_split = (self.scorer or settings.likelihood) and not knows_split(model)
        if settings.likelihood and not unknown_split:
            batch_size = settings.batch_size or model.cost.batch_size_with_gradients
            geometry |= measure_likelihood(self.density, self.n, batch_size, world)
        notes = [UNKNOWN_SPLIT] if unknown_split else []
        if self.scorer and knows_split(model) and self.singles_out:
            notes.append(
                "Copies aren't looked for: under its own condition, a fair sample may lie next to its example."
            )
        calibration = None
        if model.condition.is_posterior and self.scorer and knows_split(model) and len(model.data.test):
            point = max(points, key=lambda point: len(point.sampler.grid))
            calibration = measure_calibration(model, self.pipeline(model, point.guide), point.sampler, self.n, world)
            notes.append(calibration_finding(calibration))
        results = Results(settings, self.primary, self.protocol, rows, self.scorer, model, geometry, notes, calibration)
        results.publish(out, world, tracker)
        finished.clear()
        score = fmean(self.best_by_budget(points, rows).values())
        return Result(score=score, suggestions=[suggest("report", "runs", out.parent)])


def check_reference(nfe: int, model: Model, points: list[CurvePoint]) -> None:
    model.abilities.require_flow("reference_nfe")
    for sampler in (point.sampler for point in points):
        require(
            not isinstance(sampler.solver, EulerMaruyama), "reference_nfe doesn't apply to solver=sde's random paths."
        )
        spent = (sampler.solver.evaluations or 0) * (len(sampler.grid) - 1)
        require(spent < nfe, f"reference_nfe={nfe} must be more than the nfe={spent} that it is to measure.")
