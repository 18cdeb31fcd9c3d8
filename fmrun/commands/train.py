"""fmrun train."""

from dataclasses import replace
from pathlib import Path

from fmrun.evaluation.monitors import monitors
from fmrun.files import digest
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.model import Model
from fmrun.model.preview import preview
from fmrun.runs.folder import suggest
from fmrun.runs.solving import suggest_sampling
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.train import TrainSettings
from fmrun.training.curves import final_loss
from fmrun.training.setup import set_up


class Train(Stage):
    outcome: Model

    def __init__(self, settings: TrainSettings, context: Context) -> None:
        self.world, last = context.world, context.job.out / LAST
        earlier = Checkpoint.load(last, trust=True).spec if last.exists() else None  # none of its code is run
        self.outcome, self.stream, self.settings = set_up(settings, self.world, earlier)
        spec = self.outcome.spec
        self.input = digest(spec.fingerprint, spec.source and spec.source["fingerprint"])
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
        if stream.group > stream.batch_size:
            text += f", coupling {stream.group:,} at a time"
        return text + (", compiled." if settings.compile else ".")


plan = Train
