"""fmrun sample."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fmrun.data.chunks import checksum
from fmrun.errors import require
from fmrun.files import atomic, digest, write_json
from fmrun.limits import require_disk, require_memory
from fmrun.modalities.modality import Drawn
from fmrun.model.interpolation import interpolating
from fmrun.model.pipeline import NO_INVERSE, Solved
from fmrun.model.preview import decode_trajectories, draw_samples
from fmrun.model.requests import read_ends, read_request
from fmrun.plots.pictures import write_images
from fmrun.progress import Progress
from fmrun.runs.hints import suggest
from fmrun.runs.sample_file import SampleFile
from fmrun.runs.solving import Guides, guidance_words, per_sample, request_of, weight_of
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.sample import SampleSettings

FEW_EVALUATIONS = 10
BYTES_PER_FILE = 4096


class Sample(Stage):
    settings: SampleSettings

    def __init__(self, settings: SampleSettings, context: Context) -> None:
        self.settings, self.world = settings, context.world
        self.outcome = self.model = model = context.given
        request, starts, files = read_request(settings, model)
        ends = read_ends(settings, model) if settings.interpolate else []
        files += [checksum(end) for end in ends if not isinstance(end, int)]
        guides = Guides(settings, context)
        self.input = guides.with_input(digest(model.id, files) if files else model.id)
        if settings.images:
            is_drawable = model.modality.has_images and model.modality.own_shape(model.spec.shape, model.device)[2] <= 4
            require(is_drawable and not settings.invert, "images=true needs samples that are 8-bit pictures.")

        guide, self.asked_weight = guides.of(model), settings.autoguidance
        self.settings = settings.model_copy(update={"autoguidance": weight_of(guide)})
        conditions = model.conditioning.asked_for(request, has_starts=bool(starts))
        self.pipeline = model.pipeline(
            settings.seed, conditions, guide, settings.precision, starts, settings.batch_size
        )
        self.sampler = model.sampler(
            request_of(settings, settings.solver, settings.nfe), guide, not (settings.invert or ends or settings.mask)
        )
        if ends:
            self.pipeline = interpolating(self.pipeline, self.sampler, ends, settings.n, request, model.abilities)
            starts = self.pipeline.starts
        if settings.invert:
            model.abilities.require_flow("invert=true")
            require(not model.spec.is_told_source, NO_INVERSE)
            self.pipeline, self.sampler = (
                replace(self.pipeline, modality=model.source_modality),
                self.sampler.reversed(),
            )

        usual = (
            starts.count
            if starts
            else conditions.default_count(max(model.modality.usual_count, len(request.prompt or ())))
        )
        self.n = settings.n or min(usual, self.pipeline.starts.count)
        self.pipeline.starts.require(self.n)
        self.drawn = min(self.n, model.modality.most_drawn)
        self.require_room(context.job.out)

    def require_room(self, out: Path) -> None:
        one = self.pipeline.modality.decode(self.pipeline.starts(range(1)).to(self.model.device))
        # The samples are on disk twice for a moment, and may be again as text.
        require_disk(
            (4 * one.nbytes + BYTES_PER_FILE * self.settings.images) * self.n, out, f"n={self.n:,}", "Lower it."
        )
        if self.settings.trajectory:
            values = len(self.sampler.grid) * self.drawn * math.prod(self.model.spec.shape)
            require_memory(32 * values, "trajectory=true", "Lower n or nfe.")

    def precision(self, asked: Any) -> str | None:
        adaptive = self.sampler.solver.evaluations is None
        return "float32" if adaptive and asked == "auto" else super().precision(asked)

    def run(self, out: Path, tracker: Tracker) -> Result:
        world, settings = self.world, self.settings.plain()
        key = digest(self.input, settings | {"batch_size": None}, self.sampler.description)

        def collect(batch: Solved) -> tuple[np.ndarray, int, int]:
            return batch.samples.numpy(), batch.nfe, batch.passes

        with ExitStack() as stack:
            file = stack.enter_context(SampleFile(out, key)) if world.main else None
            done = world.gather(file.tally.count if file else 0)[0]
            with Progress("Sampling", self.n, done, quiet=not world.main) as progress:
                for batch in self.pipeline.run(self.sampler, range(done, self.n), collect, world, progress):
                    if file:
                        file.append(*batch)
            world.once(lambda: self.write(out, file) if file else None)
        tracker.picture(out / "samples.png")
        return Result(suggestions=self.suggestions())

    def write(self, out: Path, file: SampleFile) -> None:
        modality, conditions, tally = self.pipeline.modality, self.pipeline.conditions, file.tally
        nfe, passes = per_sample(tally.nfe, self.n), per_sample(tally.passes, self.n)
        about = {"format": 1, "model": self.model.id, "n": self.n, "nfe": nfe, "passes": passes}
        about |= {"solver": self.sampler.description, "seconds": tally.seconds, "settings": self.settings.plain()}
        write_json(out / "sample.json", about | ({"label_names": list(conditions.names)} if conditions.names else {}))

        names = conditions.names_of(range(self.drawn))
        if self.settings.invert:
            modality.draw(out / "samples.png", file.read(range(self.drawn)), names, None, None)
        else:
            draw_samples(out / "samples.png", file.read(range(self.drawn)), self.model, self.pipeline)
        if self.settings.trajectory:
            self.write_trajectories(out, names)

        def named_batches() -> Iterator[Drawn]:
            with Progress("Writing", self.n) as progress:
                for part in file.parts():
                    yield Drawn(file.read(part), conditions.names_of(part), conditions.cases_of(part))
                    progress.advance(len(part))

        modality.write(out, named_batches())
        for part in file.parts() if self.settings.images else ():
            write_images(out / "images", file.read(part), part)
        file.finish(map(conditions.labels_of, file.parts()) if conditions.names else None)
        guided = f" ({passes} network passes)" if passes != nfe else ""
        guided += f", autoguidance={self.settings.autoguidance:g}" if self.asked_weight != 1 else ""
        self.world.say(f"{self.n} samples at {nfe} NFE{guided}. Solver: {self.sampler.description}.")

    def write_trajectories(self, out: Path, names: list[str]) -> None:
        model, times = self.model, self.sampler.grid
        with Progress("Trajectories", self.drawn) as progress:
            states = self.pipeline.trajectories(self.sampler, self.drawn, progress)
        # Noise that the user neither gave nor gets is shown in the data's units.
        source = model.source_modality if model.spec.source or self.settings.start else model.modality
        x = decode_trajectories(states, times, model.modality, source)
        with atomic(out / "trajectory.npz") as draft:
            np.savez(draft, t=times.numpy(), x=x)
        model.modality.animate(out / "trajectory.gif", x, names)

    def suggestions(self) -> list[str]:
        settings, model = self.settings, self.model
        found = [suggest("eval", "ckpt", model.run_folder)] if model.knows_its_data and not model.ema_length else []
        untuned = settings.solver["name"] == "auto" and not self.sampler.is_fitted and model.abilities.is_plain_flow
        if (
            untuned
            and found
            and not (settings.invert or settings.interpolate)
            and settings.nfe
            and settings.nfe <= FEW_EVALUATIONS
        ):
            tune = suggest("tune", "ckpt", model.run_folder, f"nfe={settings.nfe}{guidance_words(settings)}")
            found.insert(0, f"{tune}  # a fitted solver may be more accurate")
        return found


plan = Sample
