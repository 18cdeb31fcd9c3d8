"""fmrun tune: fit few-step solvers to a model, and find its best autoguidance weight."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fmrun.distillation.distance import FeatureDistance
from fmrun.evaluation.best_weight import WEIGHTS, WeightSearch
from fmrun.files import write_json
from fmrun.flow.choice import SolverRequest, candidates
from fmrun.flow.fitting import Problem, fit_solver, mean_error
from fmrun.limits import require_memory
from fmrun.metrics.names import metric
from fmrun.progress import Progress
from fmrun.runs.solving import Guides, guidance_words, suggest_sampling
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.seeds import Purpose, derive
from fmrun.settings.tune import TuneSettings
from fmrun.training.stream import Examples
from fmrun.world import World

REFERENCE_NFE = 32
TRAINING_BATCHES, FRESH_BATCHES = 16, 4
MOST_COMPARED = 4096


class Tune(Stage):
    settings: TuneSettings

    def __init__(self, settings: TuneSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.outcome = self.model = model = context.given
        model.abilities.require_flat_flow("tune")
        self.guides, seed = Guides(settings, context), derive(settings.seed, Purpose.TUNING)
        self.input, self.search = self.guides.with_input(model.id), None
        if settings.autoguidance == "auto":
            self.search = WeightSearch(
                model, lambda weight: self.guides.of(model, weight=weight), settings.features, seed
            )
            self.guides.of(model, weight=WEIGHTS[-1])  # a model with no guide is refused now
        batch_size = settings.batch_size or max(1, min(256, model.cost.batch_size_with_gradients // 3))
        starts = model.starting_points(seed, held_out=False)
        self.pipeline = model.pipeline(seed, None, self.guides.of(model), settings.precision, starts, batch_size)
        n = settings.n or min(TRAINING_BATCHES, settings.steps) * batch_size  # a step takes one
        self.training, self.fresh = range(n), range(n, n + FRESH_BATCHES * batch_size)
        starts.require(self.fresh.stop)
        require_memory(16 * n * math.prod(model.spec.shape), f"n={n:,}", "Lower it.", model.device)

    def solve_accurately(self, indices: range) -> list[Problem]:
        accurate = self.model.sampler(
            SolverRequest(nfe=max(REFERENCE_NFE, 4 * max(self.settings.nfe))), use_fitted=False
        )
        with Progress("Accurate solves", len(indices), quiet=not self.world.main) as progress:
            solved = self.pipeline.run(
                accurate, indices, lambda batch: (batch.indices, batch.states.cpu()), self.world, progress
            )
            return [Problem(self.pipeline.field(part), *ends.to(self.model.device)) for part, ends in solved]

    def feature_distance(self, solves: list[Problem]) -> FeatureDistance:
        """To the data. If that isn't at hand, or CFG aims elsewhere, it is to the accurate solves of the same noise."""
        model, pipeline, alone = self.model, self.pipeline, World(self.model.device)
        if pipeline.guide.needs_null_condition or model.why_no_data():
            ends = torch.cat([problem.end for problem in solves])
            return FeatureDistance(model, ends, pipeline.conditions, pipeline.seed, alone)
        conditions = model.condition.of_examples(model.data, model.device)
        count = min(MOST_COMPARED, 4 * self.fresh.stop)
        return FeatureDistance.to(Examples.of(model), conditions, count, model, pipeline.seed, alone)

    def tune(
        self, nfe: int, training: list[Problem], fresh: list[Problem], distance: FeatureDistance
    ) -> dict[str, Any]:
        model, guide = self.model, self.pipeline.guide
        stored, fixed = model.fitted_solvers(guide), candidates(nfe, self.pipeline.flow, model.spec.spread)
        fitted = best = min(fixed, key=lambda sampler: mean_error(sampler, training[:2]))
        with Progress(f"Fitting {nfe} NFE", self.settings.steps, quiet=not self.world.main) as progress:
            for fitted in fit_solver(best, nfe, training, self.settings.steps):  # noqa: B007
                progress.advance()
        # Each sample may come closer to its accurate solve while together they move away from the data.
        unfitted = model.sampler(SolverRequest(nfe=nfe), use_fitted=False)
        fixed_error, unfitted_distance = mean_error(best, fresh), distance(model, unfitted, guide)
        baselines = {"best_fixed_error": fixed_error, "unfitted_distance": unfitted_distance}
        fits = [fit for fit in (stored.load(nfe), fitted) if fit]
        scores = [{"error": mean_error(fit, fresh), "distance": distance(model, fit, guide)} for fit in fits]

        def fails(score: dict[str, float]) -> bool:
            return not (score["error"] < fixed_error and score["distance"] < unfitted_distance)

        fitted, score = min(zip(fits, scores, strict=True), key=lambda pair: (fails(pair[1]), pair[1]["error"]))
        row: dict[str, Any] = {"nfe": nfe, "best_fixed": best.description} | score | baselines
        if fails(score):
            stored.path(nfe).unlink(missing_ok=True)
            return row | {"stored": None}
        stored.save(fitted, **row)
        return row | {"stored": str(stored.path(nfe))}

    def find_weight(self, search: WeightSearch) -> dict[str, Any]:
        name, scores = search.run(self.world)
        best = min(scores, key=scores.__getitem__)
        found = {"metric": name, "scores": [list(pair) for pair in scores.items()]}
        stored = self.model.fitted_solvers(self.guides.of(self.model, weight=WEIGHTS[-1]))
        self.world.once(lambda: stored.save_weight(best, **found))
        self.pipeline = replace(self.pipeline, guide=self.guides.of(self.model, weight=best))
        tried = ", ".join(f"{score:.4g} at {weight:g}" for weight, score in scores.items())
        self.world.say(f"{metric(name).title} is {tried}; autoguidance=auto now means {best:g}.")
        return {"autoguidance": found | {"weight": best}}

    def run(self, out: Path, tracker: Tracker) -> Result:
        folder = self.model.fitted_solvers().folder
        self.world.once(lambda: folder.mkdir(exist_ok=True))  # a read-only run fails now, not after the fit
        about = {"format": 1, "model": self.model.id} | (self.find_weight(self.search) if self.search else {})
        training, fresh = self.solve_accurately(self.training), self.solve_accurately(self.fresh)
        distance, nfes = self.feature_distance(training + fresh), sorted(set(self.settings.nfe))
        rows = list(self.world.share(lambda nfe: self.tune(nfe, training, fresh, distance), nfes))
        self.world.once(lambda: write_json(out / "tune.json", about | {"rows": rows}))
        for row in rows:
            verdict = (
                "solver=auto now uses it" if row["stored"] else "no fit, new or earlier, gains on both, so none is kept"
            )
            self.world.say(
                f"{row['nfe']} NFE: error {row['error']:.4f} on fresh noise, against {row['best_fixed_error']:.4f} "
                f"for the best fixed solver ({row['best_fixed']}). The samples' distance on the model's own features "
                f"is {row['distance']:.3g}, against {row['unfitted_distance']:.3g} unfitted; {verdict}."
            )
        options = f"nfe={rows[0]['nfe']}{guidance_words(self.settings)}"
        return Result(suggestions=suggest_sampling(self.model, self.model.run_folder, self.world, options))


plan = Tune
