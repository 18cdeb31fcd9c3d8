"""fmrun reflow (Liu et al., arXiv 2209.03003): ordinary training, on a teacher's own pairs."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fmrun.errors import require
from fmrun.files import write_json
from fmrun.flow.couplings import Independent
from fmrun.flow.grids import shifted_grid
from fmrun.flow.sampler import Sampler
from fmrun.flow.solvers import Multistep
from fmrun.flow.times import Steps, Times
from fmrun.metrics.geometry import measure_paths
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.choice import AUTO
from fmrun.model.conditions import of_rows
from fmrun.model.draws import Draws
from fmrun.model.model import Model
from fmrun.model.preview import preview
from fmrun.model.registry import build
from fmrun.reflow.clock import Clock
from fmrun.reflow.pairs import Inversion, PairMaker, Pairs, discard_shards
from fmrun.runs.folder import suggest
from fmrun.runs.settings import ReflowSettings
from fmrun.runs.stage import Context, Result
from fmrun.runs.tracking import Tracker
from fmrun.training.curves import final_loss, read_rows, write_rows
from fmrun.training.recipe import fill, fit_settings
from fmrun.training.stream import Examples, Stream, derive

PAIR_NOISE = 101  # keeps the pairs off the noise that `sample` and `eval` use under the same seed
PAIRS_PER_EXAMPLE_SEEN = 1 / 6
MOST_PAIRS_BY_TIME = 4_000_000
DISTILLATION_SHARE = 0.3  # of a round's budget
RESERVE = 0.04  # of `minutes`, for starting up and for the closing picture
SHORTEST_PHASE = 0.1  # seconds


class Reflow:
    def __init__(self, settings: ReflowSettings, context: Context) -> None:
        self.world, self.teacher = context.world, context.given
        teacher, self.input = self.teacher, self.teacher.id
        require(not teacher.spec.distilled, "A distilled model is no longer a flow. Reflow its run's last round.")
        require(
            not (settings.inverted and settings.guidance != 1),
            "Real data can't be inverted under guidance that it wasn't drawn with. Set inverted=0.",
        )
        teacher.check_guidance(settings.guidance)
        self.times = build("time", settings.time)
        self.outcome = teacher.with_spec(teacher.spec.student(settings.guidance, settings.distill))
        nfe = 64 if teacher.spec.architecture["name"] == "mlp" else 8
        self.settings = fill(fit_settings(settings, self.outcome, self.world), {"nfe": nfe})
        self.conditions = teacher.typical_conditions()
        self.batch_size = min(teacher.batch_size, settings.micro_batch or teacher.batch_size)
        self.pair_maker(teacher, 1)
        self.clock = Clock(60 * (settings.minutes or 0) * (1 - RESERVE), self.world)

    def draws(self, model: Model, number: int, guidance: float = 1.0) -> Draws:
        settings = self.settings
        seed = derive(settings.seed, PAIR_NOISE, number)
        starts = model.starts(seed, held_out=False)
        return model.draws(seed, self.conditions, guidance, settings.guidance_interval, settings.precision, starts)

    def pair_maker(self, teacher: Model, number: int) -> PairMaker:
        settings = self.settings
        guidance = settings.guidance if number == 1 else 1.0  # later teachers have it baked in
        sampler = teacher.choose(AUTO, settings.nfe, guidance, settings.guidance_interval).sampler
        inversion = None
        if settings.inverted:
            data = self.teacher.data
            inversion = Inversion(
                settings.inverted,
                Examples(data.x, data.train, lambda x: teacher.codec.encode(x.to(teacher.device))),
                of_rows(teacher.spec.condition, data, teacher.device),
                teacher.choose(AUTO, settings.nfe, inverse=True).sampler.reversed(),
            )
        return PairMaker(self.draws(teacher, number, guidance), sampler, self.batch_size, inversion)

    def make_pairs(self, teacher: Model, number: int, folder: Path, share: float) -> Pairs:
        """`share` is of the time that is left."""
        settings = self.settings
        if not self.clock.is_done(folder):
            seen = (settings.steps or 0) * (settings.batch_size or 0)
            most = settings.pairs or (math.ceil(seen * PAIRS_PER_EXAMPLE_SEEN) if seen else MOST_PAIRS_BY_TIME)
            maker = self.pair_maker(teacher, number)
            seconds = max(SHORTEST_PHASE, self.clock.left * share) if settings.minutes else None
            self.clock.finish(folder, maker.make(folder, min(most, maker.draws.starts.count), seconds, self.world))
        self.world.once(lambda: discard_shards(folder))
        return Pairs.load(folder)

    def train(self, student: Model, pairs: Pairs, times: Times, share: float, out: Path, tracker: Tracker) -> Model:
        """`share` is of the steps of a round, or of the time that is left."""
        from fmrun.training.fit import fit

        if self.clock.is_done(out):
            return student.reloaded(out)
        settings = self.settings
        if settings.steps:
            budget: dict[str, float] = {"steps": max(1, round(settings.steps * share))}
        else:
            budget = {"minutes": max(SHORTEST_PHASE, self.clock.left * share) / 60}
        x0, x1 = (Examples(x, np.arange(len(x)), lambda x: x) for x in (pairs.x0, pairs.x1))
        conditions = replace(self.conditions, keys=pairs.keys.__getitem__)
        batch_size = settings.batch_size or 0
        stream = Stream(x1, x0, conditions, Independent(), times, batch_size, settings.seed, self.world, paired=True)
        model = fit(student, stream, settings.model_copy(update=budget), out, tracker.curve)
        self.clock.finish(out, self.world.once(lambda: float(read_rows(out / "metrics.csv")[-1]["seconds"])))
        return model

    def measure(self, model: Model, guidance: float = 1.0) -> dict[str, float]:
        draws = self.draws(model, 0, guidance)
        count = min(model.batch_size, draws.starts.count)
        return measure_paths(draws.trajectory(Sampler(Multistep(), shifted_grid(32)), count, self.batch_size))

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world, model = self.settings, self.world, self.teacher
        extra = DISTILLATION_SHARE if settings.distill else 0
        rounds: list[dict[str, Any]] = [{"round": 0, "model": model.id, **self.measure(model, settings.guidance)}]
        folders = [out / "rounds" / str(number) for number in range(1, settings.rounds + 1)]
        for number, folder in enumerate(folders, 1):
            # Each phase gets its share of the time that is left, so an overrun is made up for.
            ahead = settings.rounds - number + 1 + extra
            pairs = self.make_pairs(model, number, folder / "pairs", settings.pair_share / ahead)
            world.say(f"Round {number}: training on {len(pairs.x0):,} pairs.")
            share = (1 - settings.pair_share) / (ahead - settings.pair_share) if settings.minutes else 1
            student = model.with_spec(model.spec.student(settings.guidance if number == 1 else 1.0))
            teacher = model
            model = self.train(student, pairs, self.times, share, folder, tracker.within(f"round{number}"))
            rounds.append({"round": number, "model": model.id, "teacher": teacher.id, "pairs": len(pairs.x0)})
            rounds[-1] |= self.measure(model)
            world.once(lambda: write_json(out / "rounds.json", rounds))
            before, after = rounds[-2:]
            changes = [f"{key} {before[key]:.4g} -> {after[key]:.4g}" for key in ("straightness", "transport_cost")]
            world.say(f"Round {number}: {', '.join(changes)}")
        if settings.distill:
            folders.append(out / "rounds" / "distilled")
            student = model.with_spec(model.spec.student(distilled=settings.distill))
            share = 1 if settings.minutes else DISTILLATION_SHARE
            model = self.train(student, pairs, Steps(settings.distill), share, folders[-1], tracker.within("distilled"))
        world.once(lambda: publish(model, folders, out))
        tracker.picture(out / "samples.png")
        suggestions = [suggest("sample", "ckpt", out, f"nfe={settings.distill or 1}"), suggest("eval", "ckpt", out)]
        return Result(replace(model, path=out / LAST), final_loss(folders[-1] / "metrics.csv"), suggestions)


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
