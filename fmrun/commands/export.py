"""fmrun export."""

import shutil
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path

from fmrun.conditions import Request
from fmrun.errors import require
from fmrun.exchange.kinds import exporter
from fmrun.model.checkpoint import Checkpoint
from fmrun.model.fitted import SOLVERS
from fmrun.model.frozen import as_stored
from fmrun.model.model import Model
from fmrun.model.parts import is_model_folder, with_parts_copied
from fmrun.model.spec import Spec
from fmrun.model.trust import code_named_in
from fmrun.options import REQUIRED, Options, declaration
from fmrun.runs.folder import flatten
from fmrun.runs.hints import shown, suggest
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.files import ExportSettings


class Export(Stage):
    """An export is for sharing, so it holds no training captions and names none of the user's files."""

    def __init__(self, settings: ExportSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.outcome = self.model = model = context.given
        self.input, spec = model.id, model.spec
        self.spec = replace(
            spec,
            condition=without(spec.condition, model.condition.private),
            dataset=public(spec.dataset),
            source=spec.source and spec.source | {"dataset": public(spec.source["dataset"])},
        )
        for key, value in flatten(asdict(replace(self.spec, frozen=as_stored(spec.frozen)))):
            is_private = isinstance(value, str) and Path(value).is_absolute() and not is_model_folder(value)
            require(
                not is_private, f"An export would reveal {key}={value}. A condition can list that key in `private`."
            )

    def run(self, out: Path, tracker: Tracker) -> Result:
        self.world.once(lambda: self.write(out))
        # Without its data or its captions, a model may have to be told what to start from or to draw.
        model = self.model
        if (self.spec.source and not self.spec.source["dataset"]) or not draws_unasked(model):
            needs = [*model.condition.accepts, *(["start"] if self.spec.source else [])]
            self.world.say(f"To sample from it, give {' and '.join(f'{key}=' for key in needs) or 'dataset='}.")
            return Result()
        trust = ", trust=True" if any(code_named_in(asdict(self.spec))) else ""
        self.world.say(f"In Python: import fmrun; fmrun.load({str(shown(out))!r}{trust}).sample(16)")
        return Result(suggestions=[suggest("sample", "ckpt", out)])

    def write(self, out: Path) -> None:
        model, spec = self.model, Spec(**with_parts_copied(asdict(self.spec), out))
        replace(Checkpoint.of(spec, model.network.state_dict()), id=model.id, early=model.early).export(out)
        for solver in model.fitted_solvers().folder.glob(f"{model.id}-*.json"):
            (out / SOLVERS).mkdir(exist_ok=True)
            shutil.copyfile(solver, out / SOLVERS / solver.name)


def draws_unasked(model: Model) -> bool:
    """With neither its data nor anything private."""
    condition = model.condition
    return not (condition.private or condition.needs_request) and bool(
        condition.typical() or condition.requested(Request(), model.device)
    )


def without(options: Options, keys: Collection[str]) -> Options:
    kept = {key: value for key, value in options.items() if key not in keys}
    return {key: without(value, keys) if isinstance(value, dict) else value for key, value in kept.items()}


def public(dataset: Options | None) -> Options | None:
    """Only data that anyone has by its name."""
    if dataset is None or "_target_" in dataset or declaration("dataset", dataset["name"]).get("path") == REQUIRED:
        return None
    return dataset | {"path": None} if "path" in dataset else dataset


class ExportForDiffusers(Stage):
    def __init__(self, settings: ExportSettings, context: Context) -> None:
        self.settings, self.world, self.outcome = settings, context.world, context.given
        self.input, self.exporter = context.given.id, exporter(context.given)

    def run(self, out: Path, tracker: Tracker) -> Result:
        self.world.once(lambda: self.exporter.write(out))
        self.world.say(f"{shown(out / 'README.md')} shows how to use it in diffusers.")
        return Result()


def plan(settings: ExportSettings, context: Context) -> Stage:
    return (ExportForDiffusers if settings.format == "diffusers" else Export)(settings, context)
