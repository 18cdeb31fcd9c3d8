"""fmrun reflow (Liu et al., arXiv 2209.03003): ordinary training, on a teacher's own pairs."""

from pathlib import Path
from typing import Any

import numpy as np

from fmrun.distillation.phases import Phases
from fmrun.distillation.results import publish, result
from fmrun.errors import require
from fmrun.files import write_json
from fmrun.flow.grids import shifted_grid
from fmrun.flow.sampler import Sampler
from fmrun.flow.solvers import Multistep
from fmrun.flow.times import Uniform
from fmrun.metrics.geometry import measure_paths
from fmrun.model.model import Model
from fmrun.options import build
from fmrun.runs.solving import Guides, weight_of
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.reflow import ReflowSettings
from fmrun.training.curves import final_loss
from fmrun.training.recipe import fill_settings

DISTILLATION_SHARE = 0.3  # of a round's budget


class Reflow(Stage):
    settings: ReflowSettings

    def __init__(self, settings: ReflowSettings, context: Context) -> None:
        self.world, self.first_teacher = context.world, context.given
        teacher = self.first_teacher
        guides = Guides(settings, context)
        self.input, self.teacher = guides.with_input(teacher.id), teacher.id
        teacher.abilities.require_flat_flow("reflow")
        require_data_is_used(settings, context)
        student = teacher.with_spec(teacher.spec.student(settings.guidance))
        self.outcome = distilled(student, settings.distill) if settings.distill else student
        cond = teacher.conditioning.typical()(np.arange(2), teacher.device)
        self.settings = fill_settings(settings, student, self.world, cond).filled({"nfe": teacher.recipe.teacher_nfe})
        guide = guides.of(teacher)
        self.settings = self.settings.model_copy(update={"autoguidance": weight_of(guide)})
        self.times = build("time", settings.time)
        self.phases = Phases(self.settings, context, guide, self.settings.nfe, settings.inverted)
        self.phases.require_disk(self.phases.most_pairs(), settings.rounds, context.job.out / "rounds")

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world, phases, model = self.settings, self.world, self.phases, self.first_teacher
        rounds: list[dict[str, Any]] = [{"round": 0, "model": model.id, **self.measure(model)}]
        folders = [out / "rounds" / str(number) for number in range(1, settings.rounds + 1)]
        for number, folder in enumerate(folders, 1):
            # Each phase gets its share of the time that is left, so an overrun is made up for.
            rounds_left = settings.rounds - number + 1 + (DISTILLATION_SHARE if settings.distill else 0)
            pairs = phases.make_pairs(model, phases.most_pairs(), settings.pair_share / rounds_left, folder / "pairs")
            world.say(f"Round {number}: training on {len(pairs.x0):,} pairs.")
            share = (1 - settings.pair_share) / (rounds_left - settings.pair_share) if settings.minutes else 1
            teacher, student = model, model.with_spec(model.spec.student(settings.guidance if number == 1 else 1.0))
            stream = phases.stream_of_pairs(pairs, self.times)
            model = phases.train(student, stream, share, folder, tracker.within(f"round{number}"))

            rounds.append({"round": number, "model": model.id, "teacher": teacher.id, "pairs": len(pairs.x0)})
            rounds[-1] |= self.measure(model)
            world.once(lambda: write_json(out / "rounds.json", rounds))
            before, after = rounds[-2:]
            changes = [f"{key} {before[key]:.4g} -> {after[key]:.4g}" for key in ("straightness", "transport_cost")]
            world.say(f"Round {number}: {', '.join(changes)}")
        if settings.distill:
            folders.append(out / "rounds" / "distilled")
            student, share = distilled(model, settings.distill), 1 if settings.minutes else DISTILLATION_SHARE
            stream = phases.stream_of_pairs(pairs, Uniform())
            model = phases.train(student, stream, share, folders[-1], tracker.within("distilled"))

        world.once(lambda: publish(model, folders, out, nfe=4))
        return result(model, final_loss(folders[-1] / "metrics.csv"), settings.distill or 1, out, tracker, world)

    def measure(self, model: Model) -> dict[str, float]:
        pipeline = self.phases.pipeline(model, 0)
        count = min(pipeline.batch_size, pipeline.starts.count)
        return measure_paths(pipeline.trajectories(Sampler(Multistep(), shifted_grid(32)), count))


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


plan = Reflow
