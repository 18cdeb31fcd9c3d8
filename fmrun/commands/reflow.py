"""fmrun reflow (Liu et al., arXiv 2209.03003): ordinary training, on a teacher's own pairs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fmrun.errors import require
from fmrun.files import write_json
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.model import Model
from fmrun.model.preview import preview
from fmrun.reflow.phases import DISTILLATION_SHARE, Phases
from fmrun.runs.folder import suggest
from fmrun.runs.solving import Guides, suggest_sampling, weight_of
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.reflow import ReflowSettings
from fmrun.training.curves import final_loss, read_rows, write_rows
from fmrun.training.recipe import fill_settings


class Reflow(Stage):
    settings: ReflowSettings

    def __init__(self, settings: ReflowSettings, context: Context) -> None:
        self.world, self.first = context.world, context.given
        teacher = self.first
        guides = Guides(settings, context)
        self.input, self.teacher = guides.with_input(teacher.id), teacher.id
        teacher.require_flow("reflow")
        require_data_is_used(settings, context)
        student = teacher.with_spec(teacher.spec.student(settings.guidance))
        self.outcome = distilled(student, settings.distill) if settings.distill else student
        cond = teacher.typical_conditions()(np.arange(2), teacher.device)
        self.settings = fill_settings(settings, student, self.world, cond).filled({"nfe": teacher.recipe.teacher_nfe})
        guide = guides.of(teacher)
        self.settings = self.settings.model_copy(update={"autoguidance": weight_of(guide)})
        self.phases = Phases(self.settings, teacher, guide, self.world, context.job.out)

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world, phases, model = self.settings, self.world, self.phases, self.first
        rounds: list[dict[str, Any]] = [{"round": 0, "model": model.id, **phases.measure(model)}]
        folders = [out / "rounds" / str(number) for number in range(1, settings.rounds + 1)]
        for number, folder in enumerate(folders, 1):
            # Each phase gets its share of the time that is left, so an overrun is made up for.
            rounds_left = settings.rounds - number + 1 + (DISTILLATION_SHARE if settings.distill else 0)
            pairs = phases.make_pairs(model, number, folder / "pairs", settings.pair_share / rounds_left)
            world.say(f"Round {number}: training on {len(pairs.x0):,} pairs.")
            share = (1 - settings.pair_share) / (rounds_left - settings.pair_share) if settings.minutes else 1
            teacher, student = model, model.with_spec(model.spec.student(settings.guidance if number == 1 else 1.0))
            model = phases.train(
                student, teacher, pairs, settings.time, share, folder, tracker.within(f"round{number}")
            )

            rounds.append({"round": number, "model": model.id, "teacher": teacher.id, "pairs": len(pairs.x0)})
            rounds[-1] |= phases.measure(model)
            world.once(lambda: write_json(out / "rounds.json", rounds))
            before, after = rounds[-2:]
            changes = [f"{key} {before[key]:.4g} -> {after[key]:.4g}" for key in ("straightness", "transport_cost")]
            world.say(f"Round {number}: {', '.join(changes)}")
        if settings.distill:
            folders.append(out / "rounds" / "distilled")
            student, share = distilled(model, settings.distill), 1 if settings.minutes else DISTILLATION_SHARE
            model = phases.train(
                student, model, pairs, {"name": "uniform"}, share, folders[-1], tracker.within("distilled")
            )

        world.once(lambda: publish(model, folders, out))
        tracker.picture(out / "samples.png")
        suggestions = suggest_sampling(model, out, world, f"nfe={settings.distill or 1}")
        if model.knows_its_data:
            suggestions.append(suggest("eval", "ckpt", out))
        return Result(replace(model, path=out / LAST), final_loss(folders[-1] / "metrics.csv"), suggestions)


def distilled(model: Model, nfe: int) -> Model:
    return model.with_spec(model.spec.student(objective={"name": "fixed_steps", "nfe": nfe}))


def require_data_is_used(settings: ReflowSettings, context: Context) -> None:
    """A student learns what its teacher draws, whatever dataset= says."""
    job, teacher = context.job, context.given
    if job.command != "reflow" or teacher.given_data is None or settings.inverted:
        return
    needed = "eval" in job.shared.then or teacher.condition.typical() is None
    require(
        teacher.spec.fingerprint == teacher.given_data.fingerprint or (teacher.spec.fingerprint is None and needed),
        "dataset= would change nothing: a student learns what its teacher draws. Leave it out, or make pairs from "
        "that data with inverted=1.",
    )


def publish(model: Model, folders: list[Path], out: Path) -> None:
    """Make `out` look like any run: the last weights, all the curves end to end, and a picture."""
    Checkpoint.of(model.spec, model.network.state_dict()).save(out / LAST)
    rows: list[dict[str, Any]] = []
    for folder in folders:
        step, seconds = (rows[-1]["step"], rows[-1]["seconds"]) if rows else (0, 0.0)
        for row in read_rows(folder / "metrics.csv"):
            since_start = {"step": step + int(row["step"]), "seconds": seconds + float(row["seconds"])}
            rows.append(row | since_start | {"round": folder.name})
    write_rows(out / "metrics.csv", rows)
    preview(model, out / "samples.png", nfe=4)


plan = Reflow
