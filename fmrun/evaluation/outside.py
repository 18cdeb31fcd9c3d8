"""fmrun eval, of samples that were made elsewhere."""

from pathlib import Path

import numpy as np
import torch

from fmrun.errors import require
from fmrun.evaluation.conditions import read_request
from fmrun.evaluation.findings import UNKNOWN_SPLIT
from fmrun.evaluation.results import Results, extractor_of, knows_split
from fmrun.evaluation.rows import Row
from fmrun.metrics.obedience import Request
from fmrun.metrics.scorer import Embedded, Scorer, check_counts
from fmrun.model.examples import read_examples
from fmrun.model.registry import build
from fmrun.progress import Progress
from fmrun.runs.folder import suggest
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
        self.split_known = model is None or knows_split(model)
        self.samples = read_examples(settings.samples, "samples", data.x[0], data.codec.columns)
        self.request = read_request(Path(settings.samples), data, len(self.samples))
        self.extractor = extractor_of(settings, data, self.world.device)
        self.n = settings.n or len(self.samples)
        require(self.n <= len(self.samples), f"n={self.n}, but there are only {len(self.samples)} samples.")
        check_counts(data, self.extractor, self.n)

    def run(self, out: Path, tracker: Tracker) -> Result:
        world, request = self.world, self.request
        order = np.random.default_rng(0).permutation(len(self.samples))[: self.n]  # files are often sorted by class
        request = request and Request(request.kind, [request.conditions[index] for index in order])
        scorer = Scorer(self.data, self.extractor, self.n, self.settings.seed, request, self.split_known)

        def embed(part: range) -> Embedded:
            embedded = scorer.embed(torch.tensor(self.samples[order[part.start : part.stop]]))
            progress.advance(len(part) * world.size)
            return embedded

        with Progress("Features of the samples", self.n, quiet=not world.main) as progress:
            samples = Embedded.join(world.share(embed, batches(self.n, self.extractor.batch_size)), self.n)
        # Samples that were drawn for training captions lie nearer to training examples without having memorised them.
        scores = world.once(lambda: scorer.score(samples, membership=self.data.captions is None))
        row = Row(**vars(scores), about={"solver": None, "method": None, "nfe": None, "n": self.n})
        notes = [] if self.split_known else [UNKNOWN_SPLIT]
        Results(self.settings, scorer.primary, scorer.protocol, [row], scorer, notes=notes).publish(out, world, tracker)
        return Result(objective=float(row.values[scorer.primary]), suggestions=[suggest("report", "runs", out.parent)])
