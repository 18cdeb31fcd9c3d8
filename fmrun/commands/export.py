"""fmrun export."""

import shutil
from dataclasses import replace
from pathlib import Path

from fmrun.model.checkpoint import Checkpoint
from fmrun.model.registry import Options
from fmrun.runs.folder import shown, suggest
from fmrun.runs.settings import ExportSettings
from fmrun.runs.stage import Context, Result
from fmrun.runs.tracking import Tracker


class Export:
    def __init__(self, settings: ExportSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.outcome = self.model = context.given
        self.input = self.model.id

    def run(self, out: Path, tracker: Tracker) -> Result:
        self.world.once(lambda: self.write(out))
        self.world.say(f"In Python: import fmrun; fmrun.load({str(shown(out))!r}).sample(16)")
        return Result(suggestions=[suggest("sample", "ckpt", out)])

    def write(self, out: Path) -> None:
        """An export is for sharing, so it holds no training captions and no paths to private data."""
        model, spec = self.model, self.model.spec
        spec = replace(
            spec,
            condition={key: value for key, value in spec.condition.items() if key != "prompts"},
            dataset=public(spec.dataset),
            source=spec.source and spec.source | {"dataset": public(spec.source["dataset"])},
        )
        replace(Checkpoint.of(spec, model.network.state_dict()), id=model.id).export(out)
        for solver in model.fitted(1.0, (0.0, 1.0)).folder.glob(f"{model.id}-*.json"):
            (out / "solvers").mkdir(exist_ok=True)
            shutil.copyfile(solver, out / "solvers" / solver.name)


def public(dataset: Options | None) -> Options | None:
    if dataset is None or dataset["name"] in ("folder", "array", "table"):
        return None
    return dataset | {"path": None} if "path" in dataset else dataset
