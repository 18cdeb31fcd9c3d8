"""fmrun distill: phases that each train the best student so far, which is kept."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fmrun.distillation.distance import FeatureDistance
from fmrun.distillation.methods import DESCRIPTIONS, SHARES, sparing_modes, with_method
from fmrun.distillation.pairs import Pairs
from fmrun.distillation.phases import Phases
from fmrun.distillation.results import publish, result
from fmrun.distillation.students import distribution_matching, first_student, guided_flow
from fmrun.errors import Diverged
from fmrun.files import write_json
from fmrun.flow.choice import SolverRequest
from fmrun.flow.times import Uniform
from fmrun.hardware import RATES
from fmrun.model.checkpoint import BEST
from fmrun.model.model import Model
from fmrun.runs.solving import Guides, weight_of
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.seeds import Purpose, derive
from fmrun.settings.distill import DistillSettings
from fmrun.training.curves import read_rows
from fmrun.training.recipe import fill_settings
from fmrun.training.steering import Steering
from fmrun.training.stream import Examples, Stream

LR_FACTORS = {"regression": 1.0, "matching": 0.06, "flow_map": 0.3}
CHECKS = {"regression": 2, "matching": 8, "flow_map": 4}
SHARE_FOR_CHECKS, FEWEST_CHECKED, MOST_CHECKED = 0.04, 16, 4096
# The teacher's features favour regression, which imitates it. So matching is kept at up to this times its distance.
MATCHING_TOLERANCE = 1.5
WORSENED = 2  # times the best distance


class Distill(Stage):
    settings: DistillSettings
    outcome: Model

    def __init__(self, settings: DistillSettings, context: Context) -> None:
        self.world, self.first_teacher = context.world, context.given
        teacher = self.first_teacher
        teacher.abilities.require_flat_flow("distill")
        settings, self.reasons = with_method(settings, teacher)
        guides = Guides(settings, context)
        self.input, self.teacher, guide = guides.with_input(teacher.id), teacher.id, guides.of(teacher)
        if settings.method == "matching":
            guide = sparing_modes(guide, teacher)
        self.outcome = first_student(teacher, settings)
        assert settings.method
        self.shares = dict(SHARES[settings.method])
        if settings.method == "flow_map" and settings.use_data and teacher.spec.gaussian:
            self.shares = {"flow_map": 1.0}
        passes = settings.nfe + 2 if settings.method == "matching" else 1  # with the critic's and the teacher's
        shortest = min(share for phase, share in self.shares.items() if phase != "pairs")
        cond = teacher.conditioning.typical()(np.arange(2), teacher.device)
        settings = fill_settings(settings, self.outcome, self.world, cond, passes, shortest)
        settings = settings.filled({"teacher_nfe": teacher.recipe.teacher_nfe})
        self.settings = settings = settings.model_copy(update={"autoguidance": weight_of(guide)})
        self.phases = Phases(settings, context, guide, settings.teacher_nfe)
        wanted = self.phases.most_pairs(1 - self.shares.get("matching", 0))
        self.most_pairs = min(max(FEWEST_CHECKED, wanted), self.phases.available)
        self.phases.require_disk(self.most_pairs, 1, context.job.out / "phases")

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world = self.settings, self.world
        assert settings.method
        guided = f", autoguided at {settings.autoguidance:g}" if settings.autoguidance != 1 else ""
        world.say("\n".join([*self.reasons, f"Distilling by {DESCRIPTIONS[settings.method]}{guided}."]))
        pairs = None
        if "pairs" in self.shares:
            folder = out / "phases" / "pairs"
            pairs = self.phases.make_pairs(self.first_teacher, self.most_pairs, self.share("pairs"), folder)
        real = self.real_examples(pairs)
        distance, sampler = self.feature_distance(real), self.outcome.sampler(SolverRequest(nfe=settings.nfe))

        best = self.outcome
        kept: dict[str, Any] = {"phase": "teacher", "step": 0, "distance": distance(best, sampler)}
        checks, folders = [kept], [out / "phases" / name for name in self.shares if name != "pairs"]
        for folder in folders:
            steering = Steering(distance=lambda model: distance(model, sampler), validations=CHECKS[folder.name])
            diverged = self.train(best, pairs, real, steering, folder, tracker.within(folder.name))
            found = world.once(lambda: list(checks_in(folder)))  # noqa: B023
            checks += found
            closest = min(found, key=lambda check: check["distance"], default=checks[0])
            if closest["distance"] < min(checks[0]["distance"], MATCHING_TOLERANCE * kept["distance"]):
                best, kept = best.reloaded(folder, BEST), closest
            if diverged or found[-1]["distance"] > WORSENED * kept["distance"]:
                world.say(f"The student {'diverged' if diverged else 'got worse'} in {folder.name}. Try a lower lr=.")

        world.say(verdict(checks[0], kept, settings.nfe))
        finite = [check | {"distance": None} if math.isinf(check["distance"]) else check for check in checks]
        record = {"format": 1, "method": settings.method, "checks": finite, "kept": checks.index(kept)}
        world.once(lambda: write_json(out / "distill.json", record))
        world.once(lambda: publish(best, folders, out, settings.nfe, self.first_teacher.id))
        best = best.reloaded(out)
        return result(best, kept["distance"], settings.nfe, out, tracker, world)

    def share(self, phase: str) -> float:
        """Of `steps`, of which pairs take none, or else of the time that is left."""
        names = list(self.shares)
        among = names[names.index(phase) :] if self.settings.minutes else set(names) - {"pairs"}
        return self.shares[phase] / math.fsum(self.shares[name] for name in among)

    def train(
        self, student: Model, pairs: Pairs | None, real: Stream, steering: Steering, out: Path, tracker: Tracker
    ) -> bool:
        """One phase. Returns whether it diverged."""
        phase, teaching = out.name, (self.first_teacher, self.phases.guide, self.settings)
        on_pairs = phase == "regression" or not self.first_teacher.spec.gaussian
        stream = self.phases.stream_of_pairs(pairs, Uniform()) if pairs and on_pairs else real
        objective, teacher = distribution_matching(*teaching) if phase == "matching" else (None, guided_flow(*teaching))
        how = {"objective": objective, "teacher": teacher, "steering": steering}
        with suppress(Diverged):
            self.phases.train(student, stream, self.share(phase), out, tracker, LR_FACTORS[phase], **how)
            return False
        return True

    def real_examples(self, pairs: Pairs | None) -> Stream:
        """Beside independent noise. Without data, they are the teacher's samples."""
        teacher, settings = self.first_teacher, self.settings
        if pairs and not settings.use_data:
            return replace(self.phases.stream_of_pairs(pairs, Uniform()), source=None, noisy=True)
        data, conditions = Examples.of(teacher), teacher.condition.of_examples(teacher.data, teacher.device)
        return self.phases.stream(data, None, conditions, Uniform(), noisy=True)

    def feature_distance(self, real: Stream) -> FeatureDistance:
        """To as many real examples as a small share of the budget pays for."""
        settings, teacher = self.settings, self.first_teacher
        passes = 3 * (settings.steps or 0) * (settings.batch_size or 0)
        passes += int(60 * (settings.minutes or 0) * RATES[teacher.device.type] / teacher.cost.multiply_adds)
        per_example = (2 + sum(CHECKS.get(phase, 0) for phase in self.shares)) * (settings.nfe + 2)
        count = min(MOST_CHECKED, max(FEWEST_CHECKED, int(SHARE_FOR_CHECKS * passes / per_example)))
        seed = derive(settings.seed, Purpose.SELECTION)
        if not real.has_teacher_pairs:
            return FeatureDistance.to(real.data, real.conditions, count, teacher, seed, self.world)
        return FeatureDistance(teacher, real.data.take(real.data.rows[:count]), real.conditions, seed, self.world)


def checks_in(phase: Path) -> Iterator[dict[str, Any]]:
    for row in read_rows(phase / "metrics.csv"):
        if row.get("distance"):
            yield {"phase": phase.name, "step": int(row["step"]), "distance": float(row["distance"])}


def verdict(start: dict[str, Any], kept: dict[str, Any], nfe: int) -> str:
    if kept is start:
        return f"No student beat its teacher at nfe={nfe}, so the result has the teacher's own weights."
    return (
        f"Kept step {kept['step']} of {kept['phase']}. On the teacher's features, its distance at nfe={nfe} is "
        f"{kept['distance']:.3g}, against the teacher's {start['distance']:.3g}."
    )


plan = Distill
