"""fmrun likelihood."""

import math
from pathlib import Path

import numpy as np

from fmrun.conditions.examples import read_examples
from fmrun.data.array import with_paired
from fmrun.data.assembly import assemble
from fmrun.data.classes import number_classes
from fmrun.data.dataset import Dataset
from fmrun.files import atomic, digest
from fmrun.model.density import Density
from fmrun.model.model import Model
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.likelihood import LikelihoodSettings

# A row's own estimate is noisy where a mean over rows isn't, so this is exact for longer than `eval` is.
EXACT_UP_TO = 64
# A batch shares the adaptive solver's steps, which are chosen for its hardest row.
LARGEST_BATCH = 1024


class Likelihood(Stage):
    settings: LikelihoodSettings

    def __init__(self, settings: LikelihoodSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.outcome = model = context.given
        data = read_with_conditions(settings.data, "data", model)
        self.input = digest(model.id, data.fingerprint)
        self.density = Density(model, data, settings.divergence, settings.seed, EXACT_UP_TO)
        self.batch_size = settings.batch_size or min(LARGEST_BATCH, model.cost.batch_size_with_gradients)

    def run(self, out: Path, tracker: Tracker) -> Result:
        rows = np.arange(len(self.density.data.x))
        values = np.concatenate(list(self.density.of_rows(rows, self.batch_size, self.world)))

        def write() -> None:
            with atomic(out / "likelihood.csv") as draft:
                np.savetxt(draft, values, "%.6f", header="log_density", comments="")

        self.world.once(write)
        how = f" {self.density.remark}".rstrip()
        spread = f" ± {1.96 * values.std(ddof=1) / math.sqrt(len(rows)):.2g}" if len(rows) > 1 else ""
        self.world.say(f"Mean log-density of {len(rows):,} rows: {values.mean():.4g}{spread} nats.{how}")
        return Result()


def read_with_conditions(path: str, key: str, model: Model) -> Dataset:
    """The same as a dataset, none of which is held out."""
    shape = model.modality.own_shape(model.spec.shape, model.device)
    x, held = read_examples(path, key, shape, model.modality)
    labels, classes = number_classes([str(label) for label in held.label]) if held.label else (None, ())
    data = assemble(x, np.arange(0), labels, classes, captions=held.prompt, codec=model.modality.codec)
    return with_paired(data, Path(path))


plan = Likelihood
