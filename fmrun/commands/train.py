"""fmrun train."""

from dataclasses import replace
from pathlib import Path

import torch

from fmrun.data.chunks import checksum
from fmrun.evaluation.monitors import monitors
from fmrun.files import digest
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.model import Model
from fmrun.model.preview import preview
from fmrun.model.trust import code_named_in
from fmrun.runs.folder import suggest
from fmrun.runs.solving import suggest_sampling
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.train import TrainSettings
from fmrun.training.curves import final_loss
from fmrun.training.setup import set_up

CHECKED_CONDITIONS = 1000


class Train(Stage):
    outcome: Model

    def __init__(self, settings: TrainSettings, context: Context) -> None:
        self.world, last = context.world, context.job.out / LAST
        earlier = Checkpoint.load(last, trust=True).spec if last.exists() else None  # none of its code is run
        self.outcome, self.stream, self.settings = set_up(settings, self.world, earlier)
        spec = self.outcome.spec
        self.input = digest(spec.fingerprint, spec.source and spec.source["fingerprint"])
        if any(code_named_in(spec.condition)):  # it may read files that no fingerprint covers
            values = self.stream.conditions(self.outcome.data.shuffled()[:CHECKED_CONDITIONS], torch.device("cpu"))
            self.input = digest(self.input, {name: checksum(value.numpy()) for name, value in values.items()})
        self.monitors = monitors(self.settings, replace(context, model=self.outcome))

    def run(self, out: Path, tracker: Tracker) -> Result:
        from fmrun.training.fit import fit  # Lightning takes seconds to import, so mistakes are found first

        self.world.say(self.announcement())
        model = fit(
            self.outcome, self.stream, self.settings, out, tracker.curve, self.monitors, self.settings.weighting
        )
        self.world.once(lambda: preview(model, out / "samples.png"))
        tracker.picture(out / "samples.png")
        if model.modality.remark:
            self.world.say(model.modality.remark)
        suggestions = [*suggest_sampling(model, out, self.world), suggest("eval", "ckpt", out)]
        return Result(model, self.world.once(lambda: final_loss(out / "metrics.csv")), suggestions)

    def announcement(self) -> str:
        settings, world, stream = self.settings, self.world, self.stream
        budget = f"{settings.steps} steps" if settings.steps else f"{settings.minutes:g} min"
        text = (
            f"Training {settings.architecture['name']} ({self.outcome.parameters:,} parameters) on "
            f"{len(stream.data.rows):,} examples for {budget}, on {world.size} x {world.device.type}"
        )
        if settings.micro_batch:
            text += f", {settings.micro_batch} examples to a pass"
        if stream.coupled_size > stream.batch_size:
            text += f", coupling {stream.coupled_size:,} at a time"
        return text + (", compiled." if settings.compile else ".")


plan = Train
