"""fmrun train."""

from dataclasses import replace
from pathlib import Path

import torch

from fmrun.data.chunks import checksum
from fmrun.evaluation.monitors import monitors
from fmrun.files import digest
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.frozen import beside, write_frozen
from fmrun.model.model import Model
from fmrun.model.preview import preview, preview_snapshot
from fmrun.model.trust import code_named_in
from fmrun.nets.frozen import frozen_weights
from fmrun.runs.hints import suggest
from fmrun.runs.solving import suggest_sampling
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.train import TrainSettings
from fmrun.training.curves import final_loss, overfitting, val_losses
from fmrun.training.fine_tuning import inherited
from fmrun.training.setup import set_up
from fmrun.training.steering import Steering
from fmrun.training.validation import held_out_batches

CHECKED_CONDITIONS = 1000
UNMATCHED = "The source's rows aren't matched with the data's. If each belongs to one of them, add coupling=paired."


class Train(Stage):
    outcome: Model

    def __init__(self, settings: TrainSettings, context: Context) -> None:
        self.world, last = context.world, context.job.out / LAST
        earlier = Checkpoint.load(last, trust=True).spec if last.exists() else None  # none of its code is run
        # A resumed run has its settings and its weights, wherever its parent has gone.
        has_own = earlier and context.job.shared.resume
        parent = context.load("init", settings.init) if settings.init and not has_own else None
        asked = settings
        if parent and not context.job.shared.resume:
            settings = inherited(settings, parent, [key.lstrip("+") for key in context.job.typed])
        inherits_condition = settings.condition["name"] != asked.condition["name"]
        model, self.stream, self.settings = set_up(settings, self.world, earlier, parent, inherits_condition)
        spec = replace(model.spec, frozen=beside(model.spec.frozen, last))
        will_have_guide = self.settings.steps != 1 and model.spec.defaults != 1
        self.outcome = replace(model, spec=spec, early=model.network.state_dict() if will_have_guide else None)
        self.input = digest(spec.fingerprint, spec.source and spec.source["fingerprint"], *filter(None, [spec.parent]))
        if any(code_named_in(spec.condition)):  # it may read files that no fingerprint covers
            values = self.stream.conditions(self.outcome.data.shuffled()[:CHECKED_CONDITIONS], torch.device("cpu"))
            self.input = digest(self.input, {name: checksum(value.numpy()) for name, value in values.items()})
        self.monitors = monitors(self.settings, replace(context, model=self.outcome))

    def run(self, out: Path, tracker: Tracker) -> Result:
        from fmrun.training.fit import fit  # Lightning takes seconds to import, so mistakes are found first

        self.world.say(self.announcement())
        self.world.once(lambda: write_frozen(self.outcome.spec.frozen, frozen_weights(self.outcome.network)))
        steering = Steering(held_out_batches(self.stream, self.outcome.data.test), preview_snapshot)
        settings, curves = self.settings, out / "metrics.csv"
        model = fit(
            self.outcome,
            self.stream,
            settings,
            out,
            tracker.curve,
            self.monitors,
            settings.weighting,
            steering=steering,
        )
        self.world.once(lambda: preview(model, out / "samples.png"))
        tracker.picture(out / "samples.png")
        if model.modality.remark:
            self.world.say(model.modality.remark)
        if remark := self.world.once(lambda: overfitting(*val_losses(curves))):
            self.world.say(remark)
        suggestions = suggest_sampling(model, out, self.world)
        if suggestions and model.early and model.modality.autoguidance != 1 and not model.objective.why_no_flow:
            suggestions.append(f"{suggest('sample', 'ckpt', out, 'autoguidance=auto')}  # cleaner samples")
        return Result(model, self.world.once(lambda: final_loss(curves)), [*suggestions, suggest("eval", "ckpt", out)])

    def announcement(self) -> str:
        settings, world, stream = self.settings, self.world, self.stream
        budget = f"{settings.steps} steps" if settings.steps else f"{settings.minutes:g} min"
        share = f"{self.outcome.cost.trained_parameters:,} of " if settings.lora else ""
        text = (
            f"Training {settings.architecture['name']} ({share}{self.outcome.cost.parameters:,} parameters) on "
            f"{len(stream.data.rows):,} examples for {budget}, on {world.size} x {world.device.type}"
        )
        if settings.micro_batch:
            text += f", {settings.micro_batch} examples to a pass"
        if stream.coupled_size > stream.batch_size:
            text += f", coupling {stream.coupled_size:,} at a time"
        text += f"{', compiled' if settings.compile else ''}.\nSettings: {' '.join(self.choices())}"
        return f"{text}\n{UNMATCHED}" if stream.source and not self.outcome.spec.is_paired else text

    def choices(self) -> list[str]:
        """Those that follow the budget or init=, in the words that would pin them."""
        settings = self.settings
        network = {
            f"architecture.{key}": settings.architecture.get(key) for key in ("size", "width", "depth", "dropout")
        }
        chosen = network | {key: getattr(settings, key) for key in ("batch_size", "optimizer", "lr")}
        chosen |= {"time": settings.time["name"], "time.mean": settings.time.get("mean") or None}
        chosen |= {"time.std": settings.time.get("std")}
        chosen |= (
            {"augment": settings.augment, "blend": "true"} if settings.blend else {"augment": settings.augment or None}
        )
        condition = getattr(self.outcome.condition, "stands_for", settings.condition["name"])
        chosen |= {"condition": condition} if settings.init else {}
        return [f"{key}={value}" for key, value in chosen.items() if value is not None]


plan = Train
