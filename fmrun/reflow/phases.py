"""The two phases of a round of reflow: making pairs, and training on them."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from fmrun.errors import require
from fmrun.flow.choice import SolverRequest
from fmrun.flow.couplings import Independent
from fmrun.flow.grids import shifted_grid
from fmrun.flow.guidance import UNGUIDED, Guide
from fmrun.flow.sampler import Sampler
from fmrun.flow.solvers import Multistep
from fmrun.limits import require_disk
from fmrun.metrics.geometry import measure_paths
from fmrun.model.model import Model
from fmrun.model.pipeline import Pipeline
from fmrun.options import Options, build
from fmrun.reflow.clock import Clock
from fmrun.reflow.pairs import Inversion, PairMaker, Pairs, discard_shards
from fmrun.runs.tracking import Tracker
from fmrun.seeds import Purpose, derive
from fmrun.settings.reflow import ReflowSettings
from fmrun.training.curves import read_rows
from fmrun.training.stream import Examples, Stream
from fmrun.world import World

PAIRS_PER_EXAMPLE_SEEN = 1 / 6
MOST_PAIRS_BY_TIME = 4_000_000
DISTILLATION_SHARE = 0.3  # of a round's budget
RESERVE = 0.04  # of `minutes`, for starting up and for the closing picture
SHORTEST_PHASE = 0.1  # seconds


class Phases:
    def __init__(self, settings: ReflowSettings, first_teacher: Model, guide: Guide, world: World, out: Path) -> None:
        self.settings, self.first_teacher, self.world = settings, first_teacher, world
        self.guide = guide
        require(
            not (settings.inverted and self.guide.key),
            "Real data can't be inverted under guidance that it wasn't drawn with. Set inverted=0.",
        )
        build("time", settings.time)
        self.conditions = first_teacher.typical_conditions()
        maker = self.pair_maker(first_teacher, 1)
        seen = (settings.steps or 0) * (settings.batch_size or 0)
        wanted = settings.pairs or math.ceil(seen * PAIRS_PER_EXAMPLE_SEEN) or MOST_PAIRS_BY_TIME
        self.most_pairs = min(wanted, maker.pipeline.starts.count)
        if not settings.minutes and not (out / "rounds").exists():
            needed = 8 * (settings.rounds + 1) * self.most_pairs * math.prod(first_teacher.spec.shape)
            require_disk(needed, out, f"{self.most_pairs:,} pairs a round", "Lower pairs=.")
        self.clock = Clock(60 * (settings.minutes or 0) * (1 - RESERVE), world)

    def pipeline(self, model: Model, number: int) -> Pipeline:
        seed = derive(self.settings.seed, Purpose.PAIRS, number)
        guide = self.guide if model is self.first_teacher else UNGUIDED  # its students have the guidance baked in
        starts = model.starting_points(seed, held_out=False)
        return model.pipeline(seed, self.conditions, guide, self.settings.precision, starts)

    def pair_maker(self, teacher: Model, number: int) -> PairMaker:
        pipeline, request = self.pipeline(teacher, number), SolverRequest(nfe=self.settings.nfe)
        inversion = None
        if self.settings.inverted:
            data = self.first_teacher.data
            x, encode = teacher.modality.training_examples(data, teacher.device)
            inversion = Inversion(
                self.settings.inverted,
                Examples(x, data.train, encode),
                teacher.condition.of_examples(data, teacher.device),
                teacher.sampler(request, use_fitted=False).reversed(),
            )
        return PairMaker(pipeline, teacher.sampler(request, pipeline.guide), inversion)

    def make_pairs(self, teacher: Model, number: int, folder: Path, share: float) -> Pairs:
        """`share` is of the time that is left."""
        if not self.clock.is_done(folder):
            seconds = max(SHORTEST_PHASE, self.clock.left * share) if self.settings.minutes else None
            self.clock.finish(
                folder, self.pair_maker(teacher, number).make(folder, self.most_pairs, seconds, self.world)
            )
        self.world.once(lambda: discard_shards(folder))
        return Pairs.load(folder)

    def train(
        self, student: Model, teacher: Model, pairs: Pairs, time: Options, share: float, out: Path, tracker: Tracker
    ) -> Model:
        """`share` is of the steps of a round, or of the time that is left."""
        from fmrun.training.fit import fit  # Lightning takes seconds to import, so mistakes are found first

        if self.clock.is_done(out):
            return student.reloaded(out)
        settings = self.settings
        if settings.steps:
            budget: dict[str, float] = {"steps": max(1, round(settings.steps * share))}
        else:
            budget = {"minutes": max(SHORTEST_PHASE, self.clock.left * share) / 60}
        x0, x1 = (Examples(x, np.arange(len(x)), lambda x, uniform: x) for x in (pairs.x0, pairs.x1))
        stream = Stream(
            data=x1,
            source=x0,
            conditions=replace(self.conditions, keys=pairs.keys.__getitem__),
            coupling=Independent(),
            times=build("time", time),
            batch_size=settings.batch_size or 0,
            seed=settings.seed,
            world=self.world,
            paired=True,
        )
        model = fit(student, stream, settings.model_copy(update=budget), out, tracker.curve, teacher=teacher)
        self.clock.finish(out, self.world.once(lambda: float(read_rows(out / "metrics.csv")[-1]["seconds"])))
        return model

    def measure(self, model: Model) -> dict[str, float]:
        pipeline = self.pipeline(model, 0)
        count = min(pipeline.batch_size, pipeline.starts.count)
        return measure_paths(pipeline.trajectories(Sampler(Multistep(), shifted_grid(32)), count))
