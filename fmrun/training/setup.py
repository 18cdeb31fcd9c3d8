"""From the settings of `fmrun train` to an untrained model, and the stream of batches for it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.couplings import Independent
from fmrun.flow.flow import Flow
from fmrun.flow.interpolants import Interpolant
from fmrun.limits import require_memory
from fmrun.modalities import Modality, modality_of
from fmrun.model.data import read
from fmrun.model.model import Model
from fmrun.model.spec import Spec
from fmrun.options import Options, build
from fmrun.settings.train import TrainSettings
from fmrun.training.coupling_size import with_effective_coupling
from fmrun.training.recipe import BYTES_PER_PARAMETER, fill_settings
from fmrun.training.stream import Examples, Stream
from fmrun.world import World

VALUES_FOR_STATISTICS = 2**21


@dataclass(frozen=True)
class End:
    """The data at one end of the flow."""

    stored: Options  # what a spec holds of it: its dataset, fingerprint and modality
    data: Dataset
    modality: Modality
    examples: Examples
    some: Tensor  # a few of them, in model space


def set_up(settings: TrainSettings, world: World, earlier: Spec | None) -> tuple[Model, Stream, TrainSettings]:
    """Also returns the settings with their nulls filled in. `earlier` is the spec of a run that is being continued."""
    interpolant, coupling = build_interpolant(settings.interpolant), build("coupling", settings.coupling)
    times = build("time", settings.time)
    from_noise = settings.source["name"] == "gaussian"
    gaussian = from_noise and isinstance(coupling, Independent)
    # An invalid combination is refused here, before any data loads.
    Flow(lambda x, t, cond: x, interpolant, settings.target.name, gaussian, weighting=settings.weighting)
    build("condition", settings.condition)

    end = read_end("dataset", settings.dataset, settings, world, vars(earlier) if earlier else None)
    start = None if from_noise else read_end("source", settings.source, settings, world, earlier and earlier.source)
    shape = list(end.some.shape[1:])
    if start:
        require(
            list(start.some.shape[1:]) == shape,
            f"source={settings.source['name']} has examples of shape {list(start.some.shape[1:])}, and the dataset's "
            f"are {shape}. A flow needs the same shape at both ends.",
        )
    same_data = earlier and earlier.fingerprint == end.data.fingerprint
    settings = with_defaults(settings, end)
    spec = Spec(
        **end.stored,
        shape=shape,
        architecture=settings.architecture,
        interpolant=settings.interpolant,
        target=settings.target.name,
        gaussian=gaussian,
        variances=[second_moment(start.some) if start else 1.0, second_moment(end.some)]
        if settings.precondition
        else None,
        spread=spread(end.some),
        objective=settings.objective,
        condition=fitted(
            "condition",
            settings.condition,
            end.data,
            world,
            earlier.condition if earlier and same_data else None,
            modality=end.modality,
        ),
        source=start.stored if start else None,
    )
    model = replace(
        new_model(spec, settings.seed, world), given_data=end.data, given_source=start.data if start else None
    )

    conditions = model.condition.of_examples(end.data, world.device)
    settings = fill_settings(settings, model, world, conditions(end.data.train[[0, -1]], world.device))
    stream = Stream(
        data=end.examples,
        source=start.examples if start else None,
        conditions=conditions,
        coupling=coupling,
        times=times,
        batch_size=settings.batch_size or 0,
        seed=settings.seed,
        world=world,
        noisy=interpolant.noisy,
        augmentation=end.modality.augmentation(settings.flip),
        condition=model.condition,
        condition_dropout=model.condition.dropout,
    )
    if not (earlier and coupling.batch_size):
        stream = with_effective_coupling(stream)
    chosen = {} if stream.coupling is coupling else {"batch_size": stream.coupling.batch_size}
    resolved = {"architecture": model.spec.architecture, "coupling": settings.coupling | chosen}
    return model, stream, settings.model_copy(update=resolved)


def with_defaults(settings: TrainSettings, end: End) -> TrainSettings:
    """With the modality's network for `auto`, and on that network with its defaults in place of nulls."""
    usual, architecture = end.modality.architecture, settings.architecture
    if architecture["name"] not in ("auto", usual):
        return settings
    defaults = end.modality.defaults(end.data)
    sizes = defaults.pop("architecture", {})
    if architecture.get("size", "tiny") == "tiny":
        architecture = architecture | {key: value for key, value in sizes.items() if architecture.get(key) is None}
    return settings.filled(defaults).model_copy(update={"architecture": architecture | {"name": usual}})


def build_interpolant(options: Options) -> Interpolant:
    interpolant = build("interpolant", options)
    require(
        isinstance(interpolant, Interpolant), f"interpolant={options['name']} must subclass fmrun.flow.Interpolant."
    )
    interpolant.check()
    return interpolant


def read_end(key: str, options: Options, settings: TrainSettings, world: World, earlier: Any) -> End:
    if options.get("label", "") is None and "label" not in build("condition", settings.condition).accepts:
        # With no use for classes, a column that happens to be called `label` is modelled as any other.
        options = options | {"label": earlier["dataset"].get("label") if earlier else False}
    data = read(key, options, earlier["fingerprint"] if earlier else None, announce=world.main and not earlier)
    same_data = earlier and earlier["fingerprint"] == data.fingerprint
    kind = settings.codec
    if kind["name"] == "dataset":
        kind = earlier["modality"] if same_data else modality_of(data)
    build("codec", kind).augmentation(settings.flip)  # refused before fitting, which may take hours
    stored = fitted("codec", kind, data, world, earlier["modality"] if same_data else None)
    modality: Modality = build("codec", stored)
    x, encode = modality.training_examples(data, world.device)
    examples = Examples(x, data.train, encode)
    count = min(len(data.train), 1 + VALUES_FOR_STATISTICS // x[0].size)
    some = examples.take(data.train[np.arange(count) * len(data.train) // count])
    return End(
        {"dataset": options, "fingerprint": data.fingerprint, "modality": stored}, data, modality, examples, some
    )


def fitted(
    group: str, options: Options, data: Dataset, world: World, earlier: Options | None, **offered: Any
) -> Options:
    """A part's settings, with what it learns of the data. A run that is continued keeps what it learned at first."""
    if earlier and earlier["name"] == options["name"]:
        return earlier
    return options | build(group, options, offered).fit(data, world.device)


def new_model(spec: Spec, seed: int, world: World) -> Model:
    if "_target_" not in spec.architecture:  # a user's own network may need real tensors to be built
        count = sum(parameter.numel() for parameter in spec.build_network(empty=True).parameters())
        what = f"Training a network of {count:,} parameters"
        require_memory(BYTES_PER_PARAMETER * count, what, "Choose a smaller one.", world.device)
    torch.manual_seed(seed)
    network = spec.build_network()
    resolved = spec.architecture | getattr(network, "options", {})
    model = Model(replace(spec, architecture=resolved), network.to(world.device).eval(), world.device)
    _ = model.objective, model.flow()  # each checks its settings
    return model


def second_moment(x: Tensor) -> float:
    """Rounded, so that the order of a sum on another machine doesn't change the model."""
    moment = float(f"{x.double().square().mean():.3g}")
    require(moment > 0, "All the examples are the same, so there is nothing to learn.")
    return moment


def spread(x: Tensor) -> float:
    """The deviation along the first principal axis."""
    x = x[:: 1 + len(x) // 400].flatten(1).double()
    return float(f"{torch.linalg.matrix_norm(x - x.mean(0), 2) / len(x) ** 0.5:.2g}")
