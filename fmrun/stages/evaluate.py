"""fmrun eval."""

import time
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fmrun.errors import require
from fmrun.metrics.features import load_extractor
from fmrun.metrics.judge import FEWEST, Judge, default_count
from fmrun.model.choice import Choice
from fmrun.model.draws import Draws
from fmrun.model.model import Model
from fmrun.model.registry import build
from fmrun.progress import Progress
from fmrun.stages.examples import read_examples
from fmrun.stages.folder import suggest
from fmrun.stages.geometry import check_likelihood, measure_geometry, measure_likelihood
from fmrun.stages.sample import mean, method_of
from fmrun.stages.scores import summary, write_evaluation
from fmrun.stages.settings import EvalSettings
from fmrun.stages.stage import Context, Result
from fmrun.stages.tracking import Tracker
from fmrun.world import batches

CURVE = {"raw": [1, 2, 4, 8, 16, 32, 64], "network": [1, 2, 4, 8, 32]}


@dataclass(frozen=True)
class Point:
    """A row of the results, before it is measured."""

    solver: str
    options: str  # what else tells its curve from others of that solver
    choice: Choice
    guidance: float


class Evaluation:
    def __init__(self, settings: EvalSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.outcome = self.model = context.model if settings.samples else context.given
        self.input = self.model and self.model.id
        if settings.samples:
            dataset = context.job.shared.dataset
            require(dataset or self.model, "samples= needs the data to compare them with: dataset=...")
            self.data = self.model.data if self.model else build("dataset", dataset or {})
            self.samples = read_examples(settings.samples, "samples", self.data.x.shape[1:], self.data.codec.columns)
            require(
                self.samples.dtype == np.uint8 or self.data.x.dtype != np.uint8,
                f"samples={settings.samples!r} holds {self.samples.dtype}, but pictures must be uint8, from 0 to 255.",
            )
        else:
            self.data = context.given.data
        device = self.world.device
        self.extractor = load_extractor(
            settings.features, self.data, weights=settings.weights, resolution=settings.resolution, device=device
        )
        if settings.samples:
            self.n = settings.n or len(self.samples)
            require(self.n <= len(self.samples), f"n={self.n}, but there are only {len(self.samples)} samples.")
        else:
            starts = context.given.starts(settings.seed)
            self.n = settings.n or min(default_count(self.data, self.extractor, device), starts.count)
            starts.check(self.n)
            self.batch_size = settings.batch_size or context.given.batch_size
        require(self.n >= FEWEST, f"n={self.n} is too few samples to score. Use at least {FEWEST}.")
        if not settings.samples:
            self.check_model(context.given)

    def check_model(self, model: Model) -> None:
        made = list(model.decode(torch.zeros(1, *model.spec.shape, device=model.device)).shape[1:])
        real = list(self.data.x.shape[1:])
        require(made == real, f"The model makes examples of shape {made}, and the dataset's are {real}.")
        for guidance in self.settings.guidance:
            model.check_guidance(guidance)
        if self.settings.likelihood:
            check_likelihood(model)
        self.points(model)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.data, self.extractor, self.n, self.settings.seed)

    def points(self, model: Model) -> list[Point]:
        """Each solver at each NFE that it can spend."""
        settings = self.settings
        curve = CURVE["network" if self.extractor.is_network else "raw"]
        nfes = settings.nfe or ([model.spec.distilled] if model.spec.distilled else curve)
        nfes, points, spent = sorted(set(nfes)), [], set[int | None]()
        for solver, guidance in product(settings.solvers or [settings.solver], settings.guidance):
            cost = 1 if solver["name"] == "auto" else build("solver", solver).evaluations
            # A solver that can spend none of them says why, by being asked for the first.
            usable = [nfe for nfe in nfes if nfe % cost == 0] or nfes[:1] if cost else [None]
            method = method_of(settings, solver)
            choices = [model.choose(method, nfe, guidance, settings.guidance_interval) for nfe in usable]
            name = "tuned" if any(choice.fitted for choice in choices) else solver["name"]
            asked = {key: value for key, value in (solver | vars(method)).items() if value is not None}
            if guidance != 1 and settings.guidance_interval != (0, 1):
                asked["guidance_interval"] = list(settings.guidance_interval)
            options = " ".join(f"{key}={asked[key]}" for key in asked if key not in ("name", "_target_", "solver"))
            points += [Point(name, options, choice, guidance) for choice in choices]
            spent.update(usable)
        missed = sorted(set(settings.nfe or ()) - spent)
        require(not missed, f"None of the solvers can spend exactly nfe={missed}. Leave that out, or add euler.")
        return points

    def draws(self, model: Model) -> Draws:
        settings = self.settings
        interval, precision = settings.guidance_interval, settings.precision
        return model.draws(settings.seed, model.typical_conditions(), interval=interval, precision=precision)

    def measure(self, model: Model, draws: Draws, point: Point, progress: Progress) -> dict[str, Any]:
        def solve(part: range) -> tuple[torch.Tensor, int, int, float]:
            started = time.monotonic()
            x, nfe, passes = draws.guided(point.guidance).solve(point.choice.sampler, part)
            x = model.decode(x)
            seconds = time.monotonic() - started
            progress.advance(len(part) * self.world.size)
            return self.extractor(x), nfe * len(part), passes * len(part), seconds

        parts = batches(self.n, self.batch_size)
        features, nfe, passes, seconds = zip(*self.world.share(solve, parts), strict=True)
        return {
            "solver": point.solver,
            "options": point.options,
            "method": point.choice.description,
            "nfe": mean(sum(nfe), self.n),
            "passes": mean(sum(passes), self.n),
            "guidance": point.guidance,
            "n": self.n,
            "seconds_per_sample": sum(seconds) / self.n,
            **self.world.once(lambda: self.judge.score(torch.cat(features))),
        }

    def snapshot(self, model: Model) -> dict[str, float]:
        """The headline score during training: at the NFEs asked for, or else at the curve's last."""
        points = self.points(model) if self.settings.nfe else self.points(model)[-1:]
        draws, silent, primary = self.draws(model), Progress("", 1, quiet=True), self.judge.primary
        scores = {}
        for point in points:
            row = self.measure(model, draws, point, silent)
            name = f"{primary}_{point.solver}_nfe{row['nfe']}" if point.choice.sampler.solver.evaluations else primary
            scores[name + f"_guidance{point.guidance:g}" * (point.guidance != 1)] = row[primary]
        return scores

    def score_samples(self) -> dict[str, Any]:
        def embed(part: range) -> torch.Tensor:
            progress.advance(len(part) * self.world.size)
            return self.extractor(torch.tensor(self.samples[order[part.start : part.stop]]))

        order = np.random.default_rng(0).permutation(len(self.samples))  # files are often sorted by class
        with Progress("Scoring", self.n, quiet=not self.world.main) as progress:
            features = torch.cat(list(self.world.share(embed, batches(self.n, self.extractor.batch_size))))
        return {"solver": None, "nfe": None, "n": self.n, **self.world.once(lambda: self.judge.score(features))}

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world, judge = self.settings, self.world, self.judge
        model = None if settings.samples else self.model
        geometry: dict[str, float] = {}
        if model is None:
            rows = [self.score_samples()]
        else:
            points, draws = self.points(model), self.draws(model)
            with Progress("Evaluating", self.n * len(points), quiet=not world.main) as progress:
                rows = [self.measure(model, draws, point, progress) for point in points]
            if settings.geometry and not model.spec.distilled:
                geometry |= world.once(
                    lambda: measure_geometry(model, draws.guided(settings.guidance[0]), self.n, self.batch_size)
                )
            if settings.likelihood:
                geometry |= measure_likelihood(
                    model, self.n, settings.likelihood, settings.seed, self.batch_size, world
                )
        evaluation = {
            "format": 1,
            "model": model and model.id,
            "ckpt": model and str(model.path),
            "samples": settings.samples,
            "n": self.n,
            "seed": settings.seed,
            "primary": judge.primary,
            "protocol": judge.protocol,
            "floor": judge.floor,
            "geometry": geometry,
            "device": world.device.type,
            "settings": settings.model_dump(mode="json"),
            "rows": rows,
        }
        world.once(lambda: write_evaluation(out, evaluation))
        world.say(summary(evaluation))
        for row in rows:
            tracker.curve(row, x="nfe")
        tracker.picture(out / "eval.png")
        objective = float(np.mean([row[judge.primary] for row in rows]))
        return Result(objective=objective, suggestions=[suggest("report", "runs", out.parent)])
