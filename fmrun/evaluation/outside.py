"""fmrun eval, of samples that were made elsewhere."""

from pathlib import Path

import numpy as np
import torch

from fmrun.errors import require
from fmrun.evaluation.results import conclude, extractor_of, standard_of
from fmrun.metrics.judge import Judge, check_count
from fmrun.model.examples import read_examples
from fmrun.model.registry import build
from fmrun.progress import Progress
from fmrun.runs.settings import EvalSettings
from fmrun.runs.stage import Context, Result
from fmrun.runs.tracking import Tracker
from fmrun.world import batches


class OutsideEvaluation:
    def __init__(self, settings: EvalSettings, context: Context) -> None:
        assert settings.samples
        self.settings, self.world = settings, context.world
        require(settings.features != "none", "features=none leaves nothing to measure of samples=. Leave it out.")
        self.outcome = model = context.model
        self.input, dataset = model.id if model else None, context.job.shared.dataset
        require(dataset or model, "samples= needs the data to compare them with: dataset=...")
        self.data = data = model.data if model else build("dataset", dataset or {})
        self.samples = read_examples(settings.samples, "samples", data.x[0], data.codec.columns)
        self.extractor = extractor_of(settings, data, self.world.device)
        self.n = settings.n or len(self.samples)
        require(self.n <= len(self.samples), f"n={self.n}, but there are only {len(self.samples)} samples.")
        check_count(self.n)

    def run(self, out: Path, tracker: Tracker) -> Result:
        world, judge = self.world, Judge(self.data, self.extractor, self.n, self.settings.seed)
        order = np.random.default_rng(0).permutation(len(self.samples))  # files are often sorted by class

        def embed(part: range) -> torch.Tensor:
            progress.advance(len(part) * world.size)
            return self.extractor(torch.tensor(self.samples[order[part.start : part.stop]]))

        with Progress("Scoring", self.n, quiet=not world.main) as progress:
            features = torch.cat(list(world.share(embed, batches(self.n, self.extractor.batch_size))))
        row = {"solver": None, "nfe": None, "n": self.n, **world.once(lambda: judge.score(features))}
        return conclude(out, self.settings, standard_of(judge), [row], world, tracker)
