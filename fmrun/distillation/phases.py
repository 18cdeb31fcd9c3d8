"""The two kinds of phase: making a teacher's pairs, and training a student."""

import copy
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fmrun.conditions import Values
from fmrun.distillation.clock import Clock
from fmrun.distillation.pairs import Inversion, PairMaker, Pairs, discard_shards
from fmrun.errors import require
from fmrun.flow.choice import SolverRequest
from fmrun.flow.couplings import Independent
from fmrun.flow.guidance import UNGUIDED, Guide
from fmrun.flow.times import Times
from fmrun.limits import require_disk
from fmrun.model.model import Model
from fmrun.model.pipeline import Pipeline
from fmrun.runs.stage import Context
from fmrun.runs.tracking import Tracker
from fmrun.seeds import Purpose, derive
from fmrun.settings.shared import Teaching
from fmrun.training.curves import read_rows
from fmrun.training.stream import Examples, Stream

PAIRS_PER_EXAMPLE_SEEN = 1 / 6
MOST_PAIRS_BY_TIME = 4_000_000
RESERVE = 0.04  # of `minutes`, for starting up and for the closing picture
SHORTEST_PHASE = 0.1  # seconds


class Phases:
    """`nfe` is the teacher's, and `inverted` the share of pairs that run backwards from real data."""

    def __init__(self, settings: Teaching, context: Context, guide: Guide, nfe: int | None, inverted: float = 0):
        self.settings, self.first_teacher, self.world = settings, context.given, context.world
        self.guide, self.request, self.inverted = guide, SolverRequest(nfe=nfe), inverted
        require(
            not (inverted and guide.key),
            "Real data can't be inverted under guidance that it wasn't drawn with. Set inverted=0.",
        )
        require(not (inverted and self.first_teacher.spec.is_paired), "coupling=paired has its pairs. Set inverted=0.")
        self.conditions = self.first_teacher.conditioning.typical()
        self.available = self.pair_maker(self.first_teacher).pipeline.starts.count
        self.clock = Clock(60 * (settings.minutes or 0) * (1 - RESERVE), self.world)

    def most_pairs(self, share_of_steps: float = 1) -> int:
        """For a phase that trains on them for this share of `steps`."""
        seen = share_of_steps * (self.settings.steps or 0) * (self.settings.batch_size or 0)
        wanted = self.settings.pairs or math.ceil(seen * PAIRS_PER_EXAMPLE_SEEN) or MOST_PAIRS_BY_TIME
        return min(wanted, self.available)

    def require_disk(self, pairs: int, rounds: int, folder: Path) -> None:
        if not self.settings.minutes and not folder.exists():
            needed = 8 * (rounds + 1) * pairs * math.prod(self.first_teacher.spec.shape)
            require_disk(needed, folder.parent, f"{pairs:,} pairs a round", "Lower pairs=.")

    def pipeline(self, model: Model, number: int) -> Pipeline:
        seed = derive(self.settings.seed, Purpose.PAIRS, number)
        guide = self.guide if model is self.first_teacher else UNGUIDED  # its students have the guidance baked in
        starts = model.starting_points(seed, held_out=False)
        return model.pipeline(seed, self.conditions, guide, self.settings.precision, starts)

    def pair_maker(self, teacher: Model) -> PairMaker:
        """Each generation has its own noise, so that a student never teaches on the pairs that it learned."""
        pipeline, inversion = self.pipeline(teacher, teacher.spec.generation + 1), None
        if self.inverted:
            inversion = Inversion(
                self.inverted,
                Examples.of(self.first_teacher),
                teacher.condition.of_examples(self.first_teacher.data, teacher.device),
                teacher.sampler(self.request, use_fitted=False).reversed(),
            )
        return PairMaker(pipeline, teacher.sampler(self.request, pipeline.guide), inversion)

    def make_pairs(self, teacher: Model, most: int, share: float, folder: Path) -> Pairs:
        """`share` is of the time that is left."""
        if not self.clock.is_done(folder):
            seconds = max(SHORTEST_PHASE, self.clock.left * share) if self.settings.minutes else None
            self.clock.finish(folder, self.pair_maker(teacher).make(folder, most, seconds, self.world))
        self.world.once(lambda: discard_shards(folder))
        return Pairs.load(folder)

    def stream_of_pairs(self, pairs: Pairs, times: Times) -> Stream:
        x0, x1 = (Examples(x, np.arange(len(x)), lambda x, uniform: x) for x in (pairs.x0, pairs.x1))
        return self.stream(x1, x0, replace(self.conditions, keys=pairs.keys.__getitem__), times, has_teacher_pairs=True)

    def stream(self, x1: Examples, x0: Examples | None, conditions: Values, times: Times, **how: Any) -> Stream:
        batch_size, seed = self.settings.batch_size or 0, self.settings.seed
        how |= {"tells_source": self.first_teacher.spec.is_told_source}
        return Stream(x1, x0, conditions, Independent(), times, batch_size, seed, self.world, **how)

    def train(
        self,
        student: Model,
        stream: Stream,
        share: float,
        out: Path,
        tracker: Tracker,
        lr_factor: float = 1,
        **how: Any,
    ) -> Model:
        """`share` is of `steps`, or of the time that is left. `how` is for `fit`."""
        from fmrun.training.fit import fit  # Lightning takes seconds to import, so mistakes are found first

        if self.clock.is_done(out):
            return student.reloaded(out)
        settings = self.settings
        changes: dict[str, float] = {"lr": lr_factor * (settings.lr or 0)}
        if settings.steps:
            changes["steps"] = max(1, round(settings.steps * share))
        else:
            changes["minutes"] = max(SHORTEST_PHASE, self.clock.left * share) / 60
        student = replace(student, network=copy.deepcopy(student.network))  # it may be its teacher's
        model = fit(student, stream, settings.model_copy(update=changes), out, tracker.curve, **how)
        self.clock.finish(out, self.world.once(lambda: float(read_rows(out / "metrics.csv")[-1]["seconds"])))
        return model
