"""fmrun import: a diffusers pipeline as a run."""

from dataclasses import replace
from pathlib import Path

from fmrun.exchange.kinds import imported
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.data import read
from fmrun.model.model import Model
from fmrun.model.preview import MOST_MULTIPLY_ADDS, NFE, preview
from fmrun.runs.hints import suggest
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.files import ImportSettings
from fmrun.training.curves import write_rows

MOST_PREVIEW_WORK = 30  # for one sample, as a multiple of a whole preview's usual work


class Import(Stage):
    outcome: Model

    def __init__(self, settings: ImportSettings, context: Context) -> None:
        self.settings, self.world, self.input = settings, context.world, None
        dataset, device = context.job.shared.dataset, self.world.device
        data = read("dataset", dataset) if dataset else None
        spec, network = imported(settings.model, device)
        self.outcome = Model(replace(spec, dataset=dataset), network.to(device).eval(), device, given_data=data)

    def run(self, out: Path, tracker: Tracker) -> Result:
        model = self.outcome

        def write() -> None:
            Checkpoint.of(model.spec, model.network.state_dict()).save(out / LAST)
            write_rows(out / "metrics.csv", [])
            if NFE * model.cost.multiply_adds <= MOST_PREVIEW_WORK * MOST_MULTIPLY_ADDS[model.device.type]:
                preview(model, out / "samples.png")
            else:
                self.world.say(f"There is no samples.png: this model would take too long on a {model.device.type}.")

        self.world.once(write)
        tracker.picture(out / "samples.png")
        options = '"prompt=a boat" guidance=5 nfe=28 n=1' if "prompt" in model.condition.accepts else "nfe=10"
        return Result(model.reloaded(out), suggestions=[suggest("sample", "ckpt", out, options)])


plan = Import
