"""Finding the weight of autoguidance under which samples are nearest to the data."""

from collections.abc import Callable

from fmrun.flow.choice import SolverRequest
from fmrun.flow.guidance import Guide
from fmrun.metrics.features import load_extractor
from fmrun.metrics.scorer import Embedded, Scorer, check_counts
from fmrun.model.model import Model
from fmrun.progress import Progress
from fmrun.world import World

WEIGHTS = (1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0)
SAMPLES, NFE = 1000, 10


class WeightSearch:
    def __init__(self, model: Model, guide_at: Callable[[float], Guide], features: str, seed: int) -> None:
        self.model, self.guide_at, self.seed = model, guide_at, seed
        self.scoring = model.modality.scoring(model.data)
        self.extractor = load_extractor(features, self.scoring, device=model.device)
        self.starts = model.starting_points(seed, held_out=False)
        self.n = min(SAMPLES, len(model.data.train), self.starts.count)
        check_counts(model.data, self.extractor, self.n)

    def run(self, world: World) -> tuple[str, dict[float, float]]:
        """The score's name, and its value by weight. The same noise is used throughout, until the score rises."""
        scorer, scores = Scorer(self.scoring, self.extractor, self.n, self.seed), dict[float, float]()
        sampler = self.model.sampler(SolverRequest(nfe=NFE), use_fitted=False)
        for weight in WEIGHTS:
            pipeline = self.model.pipeline(self.seed, None, self.guide_at(weight), starts=self.starts)
            with Progress(f"Trying autoguidance={weight:g}", self.n, quiet=not world.main) as progress:
                parts = pipeline.run(sampler, range(self.n), lambda batch: scorer.embed(batch.samples), world, progress)
                samples = Embedded.join(parts, self.n)
            scores[weight] = world.once(lambda: float(scorer.quality(samples).values[scorer.primary]))  # noqa: B023
            if scores[weight] > min(scores.values()):
                break
        return scorer.primary, scores
