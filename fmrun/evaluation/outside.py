"""fmrun eval, of samples that were made elsewhere."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from fmrun.conditions import Condition, Request
from fmrun.conditions.examples import read_examples
from fmrun.data.chunks import checksum
from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.evaluation.findings import UNKNOWN_SPLIT
from fmrun.evaluation.results import Results, extractor_of, knows_split
from fmrun.evaluation.rows import Row
from fmrun.files import digest
from fmrun.metrics.obedience import Asked
from fmrun.metrics.scorer import Embedded, Scorer, check_counts
from fmrun.modalities import modality_of
from fmrun.model.data import read
from fmrun.options import build, names
from fmrun.progress import Progress
from fmrun.runs.hints import suggest
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.eval import EvalSettings
from fmrun.world import batches


class OutsideEvaluation(Stage):
    settings: EvalSettings

    def __init__(self, settings: EvalSettings, context: Context) -> None:
        assert settings.samples
        self.settings, self.world = settings, context.world
        require(settings.features != "none", "features=none leaves nothing to measure of samples=. Leave it out.")
        self.outcome = model = context.model
        dataset = context.job.shared.dataset
        require(dataset or model, "samples= needs the data to compare them with: dataset=...")
        self.data = data = model.data if model else read("dataset", dataset or {})
        self.split_known = model is None or knows_split(model)
        kind = modality_of(data)
        modality = model.modality if model else build("codec", kind | build("codec", kind).fit(data, self.world.device))
        self.samples, held = read_examples(settings.samples, "samples", data.x.shape[1:], modality, data.classes)
        self.asked = checkable(held, data)
        self.input = digest(data.fingerprint, checksum(self.samples))
        self.scoring = modality.scoring(data)
        self.extractor = extractor_of(settings, self.scoring, self.world.device)
        self.n = settings.n or len(self.samples)
        require(self.n <= len(self.samples), f"n={self.n}, but there are only {len(self.samples)} samples.")
        check_counts(data, self.extractor, self.n)

    def precision(self, asked: Any) -> None:
        """No flow is run."""

    def run(self, out: Path, tracker: Tracker) -> Result:
        world, asked = self.world, self.asked
        order = np.random.default_rng(0).permutation(len(self.samples))[: self.n]  # files are often sorted by class
        asked = asked and Asked(asked.obedience, [asked.conditions[index] for index in order.tolist()])
        scorer = Scorer(self.scoring, self.extractor, self.n, self.settings.seed, asked, self.split_known)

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
        return Result(score=float(row.values[scorer.primary]), suggestions=[suggest("report", "runs", out.parent)])


def checkable(held: Request, data: Dataset) -> Asked | None:
    """What the samples' files say they were asked to be, if a built-in condition finds the like in the data."""
    found = []
    for name in names("condition"):
        condition: Condition = build("condition", {"name": name})
        if (obedience := condition.obedience()) and (real := obedience.conditions(data, data.train)):
            for asked in filter(None, (getattr(held, field) for field in condition.accepts)):
                found.append((obedience.per_example or not set(asked).isdisjoint(real), Asked(obedience, asked)))
    return max(found, key=lambda pair: pair[0])[1] if found else None
