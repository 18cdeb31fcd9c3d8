"""fmrun train."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fmrun.data.codecs import Codec
from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.evaluation.monitors import monitors
from fmrun.files import digest
from fmrun.flow.couplings import Independent
from fmrun.flow.flow import Flow
from fmrun.flow.interpolants import Interpolant, Linear
from fmrun.model import conditions
from fmrun.model.checkpoint import LAST, Checkpoint
from fmrun.model.model import Model, read_as_trained
from fmrun.model.preview import preview
from fmrun.model.registry import Options, build
from fmrun.model.spec import Spec
from fmrun.runs.folder import suggest
from fmrun.runs.settings import TrainSettings
from fmrun.runs.stage import Context, Result
from fmrun.runs.tracking import Tracker
from fmrun.training.curves import final_loss
from fmrun.training.recipe import fit_settings
from fmrun.training.stream import Examples, Stream

VALUES_FOR_VARIANCE = 2**21


class Training:
    def __init__(self, settings: TrainSettings, context: Context) -> None:
        self.world = world = context.world
        interpolant, coupling = build_path(settings.interpolant), build("coupling", settings.coupling)
        times = build("time", settings.time)
        gaussian = settings.source["name"] == "gaussian" and isinstance(coupling, Independent)
        # An invalid combination is refused here, before any data loads.
        Flow(lambda x, t, cond: x, interpolant, settings.target.name, gaussian, weighting=settings.weighting)
        require(
            not (settings.flip and settings.codec.name == "vae"), "Cached latents can't be flipped. Set flip=false."
        )

        last = context.job.out / LAST
        earlier = Checkpoint.load(last, trust=True).spec if last.exists() else None
        original = read_as_trained(settings.dataset, earlier.fingerprint if earlier else None)
        require(not settings.flip or original.x.ndim == 4, "flip=true needs pictures. Leave it out.")
        condition = settings.condition.model_dump(exclude_unset=True)
        rows = conditions.of_rows(condition, original, world.device)
        data, codec, x1 = self.encode(original, settings)
        spec = Spec(
            shape=list(x1.shape[1:]),
            architecture=choose_architecture(settings.architecture, x1),
            interpolant=settings.interpolant,
            target=settings.target.name,
            gaussian=gaussian,
            variances=[1.0, second_moment(x1)] if settings.precondition else None,
            codec=codec.state(),
            spread=spread(x1),
            condition=conditions.describe(condition, original, rows),
            dataset=settings.dataset,
            fingerprint=original.fingerprint,
        )
        source = None
        if settings.source["name"] != "gaussian":
            spec, source = self.add_source(spec, settings)

        torch.manual_seed(settings.seed)
        network = spec.network()
        spec = replace(spec, architecture=spec.architecture | getattr(network, "options", {}))

        self.outcome = Model(spec, network.to(world.device), world.device, given_data=original)
        self.settings = fit_settings(settings, self.outcome, world).model_copy(
            update={"architecture": spec.architecture}
        )
        self.input = digest(original.fingerprint, spec.source and spec.source["fingerprint"])
        self.monitors = monitors(self.settings, replace(context, model=self.outcome))
        self.stream = Stream(
            data,
            source,
            rows,
            coupling,
            times,
            self.settings.batch_size or 0,
            settings.seed,
            world,
            noisy=interpolant.noisy,
            flip=settings.flip,
            dropout=settings.condition.dropout or 0.0,
        )

    def encode(self, data: Dataset, settings: TrainSettings) -> tuple[Examples, Codec, torch.Tensor]:
        """The examples to train on, the codec of their own units, and a few of them in model space."""
        codec = data.codec
        if settings.codec.model:
            from fmrun.data.pretrained.latents import to_latents

            data, codec = to_latents(data, settings.codec.model, self.world.device)
        examples = Examples(data.x, data.train, data.codec.encode)
        count = min(len(data.train), 1 + VALUES_FOR_VARIANCE // data.x[0].size)
        return examples, codec, examples.take(data.train[np.arange(count) * len(data.train) // count])

    def add_source(self, spec: Spec, settings: TrainSettings) -> tuple[Spec, Examples]:
        original = build("dataset", settings.source)
        examples, codec, x0 = self.encode(original, settings)
        require(
            list(x0.shape[1:]) == spec.shape,
            f"source={settings.source['name']} has examples of shape {list(x0.shape[1:])}, and the dataset's are "
            f"{spec.shape}. A flow needs the same shape at both ends.",
        )
        source = {"dataset": settings.source, "fingerprint": original.fingerprint, "codec": codec.state()}
        variances = spec.variances and [second_moment(x0), spec.variances[1]]
        return replace(spec, source=source, variances=variances), examples

    def run(self, out: Path, tracker: Tracker) -> Result:
        from fmrun.training.fit import fit  # Lightning takes seconds to import, so mistakes are found first

        settings = self.settings
        budget = f"{settings.steps} steps" if settings.steps else f"{settings.minutes:g} min"
        self.world.say(
            f"Training {settings.architecture['name']} ({self.outcome.parameters:,} parameters) on "
            f"{len(self.stream.data.rows):,} examples for {budget}, on {self.world.size} x {self.world.device.type}"
            + ", compiled."
            * bool(settings.compile)
        )
        model = fit(self.outcome, self.stream, settings, out, tracker.curve, self.monitors, settings.weighting)
        self.world.once(lambda: preview(model, out / "samples.png"))
        tracker.picture(out / "samples.png")
        suggestions = [suggest("sample", "ckpt", out, "nfe=4"), suggest("eval", "ckpt", out)]
        return Result(model, self.world.once(lambda: final_loss(out / "metrics.csv")), suggestions)


def build_path(options: Options) -> Interpolant:
    interpolant = build("interpolant", options)
    require(
        isinstance(interpolant, Interpolant), f"interpolant={options['name']} must subclass fmrun.flow.Interpolant."
    )
    if not isinstance(interpolant, Linear):  # whose sigma_min misses the end on purpose
        interpolant.check()
    return interpolant


def choose_architecture(options: Options, x: torch.Tensor) -> Options:
    if options["name"] != "auto":
        return options
    return options | {"name": "unet" if x.ndim == 4 else "mlp"}


def second_moment(x: torch.Tensor) -> float:
    """Rounded, so that the order of a sum on another machine doesn't change the model."""
    moment = float(f"{x.double().square().mean():.3g}")
    require(moment > 0, "All the examples are the same, so there is nothing to learn.")
    return moment


def spread(x: torch.Tensor) -> float:
    """The deviation along the first principal axis."""
    x = x[:: 1 + len(x) // 400].flatten(1).double()
    return float(f"{torch.linalg.matrix_norm(x - x.mean(0), 2) / len(x) ** 0.5:.2g}")
