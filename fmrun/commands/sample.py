"""fmrun sample."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from fmrun.data.codecs import Codec, Standardize, restore_codec
from fmrun.errors import UserError, require
from fmrun.evaluation.curve import mean, method_of
from fmrun.files import as_cell, atomic, write_json
from fmrun.model.conditions import requested
from fmrun.model.draws import Starts
from fmrun.model.examples import read_examples
from fmrun.model.preview import IMAGES, POINTS, names
from fmrun.plots.samples import MOST_IMAGES, MOST_POINTS, animate, draw_samples
from fmrun.progress import Progress
from fmrun.runs.folder import suggest
from fmrun.runs.settings import SampleSettings
from fmrun.runs.stage import Context, Result
from fmrun.runs.tracking import Tracker
from fmrun.world import batches

FEW_EVALUATIONS = 10


class Sampling:
    def __init__(self, settings: SampleSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.outcome = self.model = model = context.given
        self.input = model.id
        source = restore_codec(model.spec.source["codec"]) if model.spec.source else Standardize(0, 1)
        start_codec, self.codec = (model.codec, source) if settings.invert else (source, model.codec)
        require(settings.start or not settings.invert, "invert=true needs the data to invert: start=FILE.")

        self.images = len(model.spec.shape) == 3
        self.batch_size = settings.batch_size or model.batch_size
        prompts = read_prompts(settings)
        require(
            not settings.invert or model.spec.condition["name"] == "none" or settings.label or prompts,
            "Inverting a conditional model needs the data's own condition: label=, prompt= or prompts=.",
        )
        starts = self.read_starts(settings.start, start_codec) if settings.start else model.starts(settings.seed)
        usual = starts.count if settings.start else max(IMAGES if self.images else POINTS, len(prompts))
        self.n = settings.n or min(usual, starts.count)
        starts.check(self.n)

        guidance = settings.guidance, settings.guidance_interval
        conditions = requested(model.spec.condition, model.device, settings.label, prompts)
        self.draws = model.draws(settings.seed, conditions, *guidance, settings.precision, starts)
        self.choice = model.choose(method_of(settings, settings.solver), settings.nfe, *guidance, settings.invert)
        self.sampler = self.choice.sampler.reversed() if settings.invert else self.choice.sampler

    def read_starts(self, path: str, codec: Codec) -> Starts:
        own = codec.decode(torch.zeros(1, *self.model.spec.shape, device=self.model.device))
        x = read_examples(path, "start", own[0].cpu().numpy(), codec.columns)
        device = self.model.device
        return Starts(lambda part: codec.encode(torch.tensor(x[part.start : part.stop], device=device)), len(x))

    def decode(self, x: torch.Tensor) -> np.ndarray:
        return self.model.decode(x, self.codec).numpy()

    def run(self, out: Path, tracker: Tracker) -> Result:
        settings, world = self.settings, self.world

        def solve(part: range) -> tuple[np.ndarray, int, int]:
            x, nfe, passes = self.draws.solve(self.sampler, part)
            return self.decode(x), nfe * len(part), passes * len(part)

        parts, nfe, passes, started = [], 0, 0, time.monotonic()
        with Progress("Sampling", self.n, quiet=not world.main) as progress:
            for x, evaluations, calls in world.share(solve, batches(self.n, self.batch_size)):
                parts += [x] * world.main
                nfe, passes = nfe + evaluations, passes + calls
                progress.advance(len(x))
        about = {"format": 1, "model": self.model.id, "n": self.n, "nfe": mean(nfe, self.n)}
        about |= {"passes": mean(passes, self.n), "solver": self.choice.description}
        about |= {"seconds": time.monotonic() - started, "settings": settings.model_dump(mode="json")}
        world.once(lambda: self.write(out, np.concatenate(parts), about))
        tracker.picture(out / "samples.png")
        guided = f" ({about['passes']} network passes)" * (passes != nfe)
        world.say(f"{self.n} samples at {about['nfe']} NFE{guided}. Solver: {self.choice.description}.")
        return Result(suggestions=self.suggestions())

    def write(self, out: Path, x: np.ndarray, about: dict) -> None:
        captions = names(self.draws, self.n)
        arrays = {"arr_0": x if x.dtype == np.uint8 else x.astype(np.float32)}
        if captions:
            arrays["labels"] = self.draws.conditions.keys(np.arange(self.n))
            about["label_names"] = list(self.draws.conditions.names)
        with atomic(out / "samples.npz") as draft:
            np.savez(draft, allow_pickle=False, **arrays)
        if self.codec.columns:
            write_table(out / "samples.csv", x, self.codec, captions)
        write_json(out / "sample.json", about)
        draw_samples(out / "samples.png", x, captions, self.codec.columns)
        if self.settings.trajectory:
            count = min(self.n, MOST_IMAGES if self.images else MOST_POINTS)
            states = np.stack([*map(self.decode, self.draws.trajectory(self.sampler, count, self.batch_size))])
            with atomic(out / "trajectory.npz") as draft:
                np.savez(draft, t=self.sampler.grid.numpy(), x=states)
            animate(out / "trajectory.gif", states, captions)

    def suggestions(self) -> list[str]:
        settings, path = self.settings, self.model.run_folder
        found = [suggest("eval", "ckpt", path)]
        untuned = settings.solver["name"] == "auto" and not (self.choice.fitted or self.model.spec.distilled)
        if untuned and not settings.invert and (settings.nfe or FEW_EVALUATIONS + 1) <= FEW_EVALUATIONS:
            options = f"nfe={settings.nfe}" + f" guidance={settings.guidance:g}" * (settings.guidance != 1)
            found.insert(0, suggest("tune", "ckpt", path, options) + "  # a fitted solver would do better")
        return found


def read_prompts(settings: SampleSettings) -> list[str]:
    if settings.prompts is None:
        return [] if settings.prompt is None else [settings.prompt]
    require(settings.prompt is None, "Give prompt= or prompts=, not both.")
    try:
        lines = Path(settings.prompts).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"prompts={settings.prompts!r} must be UTF-8 text, a prompt a line: {error}") from None
    prompts = [line.strip() for line in lines if line.strip()]
    require(prompts, f"prompts={settings.prompts!r} is empty.")
    return prompts


def write_table(path: Path, x: np.ndarray, codec: Codec, labels: Sequence[str]) -> None:
    import pyarrow as pa
    from pyarrow.csv import write_csv

    columns = [*x.T, *[list(map(as_cell, labels))] * bool(labels)]
    header = [*codec.columns, *[codec.label_column or "label"] * bool(labels)]
    with atomic(path) as draft:
        write_csv(pa.table(columns, names=list(map(as_cell, header))), draft)
