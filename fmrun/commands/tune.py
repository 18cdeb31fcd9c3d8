"""fmrun tune."""

from pathlib import Path
from typing import Any

from fmrun.errors import require
from fmrun.files import write_json
from fmrun.flow.fitting import Problem, fit_solver, mean_error
from fmrun.model.choice import AUTO, candidates, fixed
from fmrun.progress import Progress
from fmrun.runs.folder import suggest
from fmrun.runs.settings import TuneSettings
from fmrun.runs.stage import Context, Result
from fmrun.runs.tracking import Tracker
from fmrun.training.stream import derive
from fmrun.world import batches

REFERENCE_NFE = 32
TUNING_NOISE = 100  # keeps the fit off the noise that `sample` and `eval` use under the same seed
TRAINING_BATCHES, FRESH_BATCHES = 16, 4


class Tuning:
    def __init__(self, settings: TuneSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.outcome = self.model = model = context.given
        self.input = model.id
        require(not model.spec.distilled, "A distilled model has its steps built in, so there is nothing to tune.")
        self.guidance = settings.guidance, settings.guidance_interval
        seed = derive(settings.seed, TUNING_NOISE)
        self.draws = model.draws(seed, None, *self.guidance, settings.precision, model.starts(seed, held_out=False))
        self.batch_size = settings.batch_size or max(1, min(256, model.batch_size // 3))
        self.n = settings.n or TRAINING_BATCHES * self.batch_size
        self.draws.starts.check(self.n + FRESH_BATCHES * self.batch_size)

    def solve_accurately(self) -> tuple[list[Problem], list[Problem]]:
        """Problems to fit to, and fresh ones to judge by."""
        nfe = max(REFERENCE_NFE, 4 * max(self.settings.nfe))
        accurate = fixed(AUTO, nfe, self.model.spec, self.draws.flow).sampler
        fresh = batches(FRESH_BATCHES * self.batch_size, self.batch_size)
        parts = batches(self.n, self.batch_size) + [range(self.n + part.start, self.n + part.stop) for part in fresh]
        problems = []
        with Progress("Accurate solves", len(parts), quiet=not self.world.main) as progress:
            ends = self.world.share(lambda part: self.draws.solve(accurate, part).x.cpu(), parts)
            for part, end in zip(parts, ends, strict=True):
                problems.append(Problem(*self.draws.begin(part), end.to(self.model.device)))
                progress.advance()
        return problems[: -len(fresh)], problems[-len(fresh) :]

    def tune(self, nfe: int, training: list[Problem], fresh: list[Problem]) -> dict[str, Any]:
        store = self.model.fitted(*self.guidance)
        rivals = candidates(nfe, self.model.spec, self.draws.flow)
        best = min(rivals, key=lambda choice: mean_error(choice.sampler, training[:2]))
        sampler = best.sampler
        with Progress(f"Fitting {nfe} NFE", self.settings.steps, quiet=not self.world.main) as progress:
            for sampler in fit_solver(best.sampler, nfe, training, self.settings.steps):  # noqa: B007
                progress.advance()
        error, fixed_error = mean_error(sampler, fresh), mean_error(best.sampler, fresh)
        earlier = store.load(nfe)
        kept = error < min(fixed_error, mean_error(earlier.sampler, fresh) if earlier else fixed_error)
        row = {"nfe": nfe, "error": error, "best_fixed": best.description, "best_fixed_error": fixed_error}
        if kept:
            store.save(sampler, **row)
        return row | {"stored": str(store.path(nfe)) if kept else None}

    def run(self, out: Path, tracker: Tracker) -> Result:
        folder = self.model.fitted(*self.guidance).folder
        self.world.once(lambda: folder.mkdir(exist_ok=True))  # a read-only run fails now, not after the fit
        training, fresh = self.solve_accurately()
        rows = list(self.world.share(lambda nfe: self.tune(nfe, training, fresh), sorted(set(self.settings.nfe))))
        self.world.once(lambda: write_json(out / "tune.json", {"format": 1, "model": self.model.id, "rows": rows}))
        for row in rows:
            verdict = "solver=auto now uses it" if row["stored"] else "no gain on what there is, so not stored"
            self.world.say(
                f"{row['nfe']} NFE: error {row['error']:.4f} on fresh noise, against {row['best_fixed_error']:.4f} "
                f"for the best fixed solver ({row['best_fixed']}); {verdict}."
            )
        options = f"nfe={rows[0]['nfe']}" + f" guidance={self.settings.guidance:g}" * (self.settings.guidance != 1)
        return Result(suggestions=[suggest("sample", "ckpt", self.model.run_folder, options)])
