"""From the settings of `fmrun train` to an untrained model, and the stream of batches for it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fmrun.errors import adding_hint, require
from fmrun.flow.couplings import ExactTransport, Independent, Paired, Sinkhorn
from fmrun.flow.flow import Flow, no_network
from fmrun.flow.interpolants import Interpolant
from fmrun.flow.residuals import to_residual
from fmrun.hardware import CPU
from fmrun.limits import require_memory
from fmrun.modalities.choice import demands_of
from fmrun.modalities.modality import Demands, Effort
from fmrun.model.model import Model
from fmrun.model.spec import Spec
from fmrun.options import Options, build, resolve
from fmrun.settings.train import TrainSettings
from fmrun.training.coupling_size import with_effective_coupling
from fmrun.training.demands import require_suited, with_needs
from fmrun.training.parent_weights import take_weights, with_adapters
from fmrun.training.preparation import Prepared, fitted, prepare_ends
from fmrun.training.recipe import fill_settings
from fmrun.training.stream import Stream
from fmrun.world import World

INHERITED_CONDITION = "init= has that condition, and condition=none drops it."
BYTES_TO_BUILD = 8  # a parameter and its EMA, which are whole until they are sharded
NEEDED_CODEC = "(condition={} chooses the codec.)"
ROWS_FOR_SPREAD = 128
FOLLOW_SIZE = ("width", "depth", "blocks")
PLAIN: dict[str, Any] = {"augment": 0.0, "blend": False, "time": {"name": "uniform"}}


def set_up(
    settings: TrainSettings,
    world: World,
    earlier: Spec | None,
    parent: Model | None = None,
    inherits_condition: bool = False,
) -> tuple[Model, Stream, TrainSettings]:
    """Also returns the settings with their nulls filled in.

    `earlier` is the spec of a run that is being continued, and `parent` the model that init= names.
    """
    needs = build("condition", settings.condition).needs
    require_suited(settings, of_data := demands_of(settings.dataset))
    for demands in (Demands(f"condition={settings.condition['name']}", needs), *of_data):
        settings = with_needs(settings, demands)
    interpolant, coupling = build_interpolant(settings.interpolant), build("coupling", settings.coupling)
    paired = isinstance(coupling, Paired)
    require(
        not (paired and settings.source["name"] == "gaussian"),
        "coupling=paired needs the examples that the data's belong to, as in source=array source.path=FILE.",
    )
    gaussian = settings.source["name"] == "gaussian" and isinstance(coupling, Independent)
    settings = checked_before_loading(settings, interpolant, gaussian)
    with adding_hint(NEEDED_CODEC.format(settings.condition["name"]) if "codec" in needs else ""):
        target, source = prepare_ends(settings, world, earlier, parent.spec if parent else None, paired)
    settings = with_defaults(settings, target, world, earlier)
    if isinstance(coupling, ExactTransport | Sinkhorn):
        coupling = replace(coupling, costs=target.modality.costs)
    require(not settings.blend or target.sample.ndim > 2, "blend=true needs pictures, signals or clips. Leave it out.")
    moves = target.modality.labelled_augmentation(settings.augment) if settings.augment else None

    if parent and inherits_condition and parent.condition.is_idle_on(target.data):
        settings = settings.model_copy(update={"condition": {"name": "none"}})
    remembered = earlier.condition if earlier and earlier.fingerprint == target.data.fingerprint else None
    with adding_hint(INHERITED_CONDITION if parent and parent.condition.inputs else ""):
        condition = fitted("condition", settings.condition, target.data, world, remembered, modality=target.modality)
    variances = [second_moment(source.sample) if source else 1.0, second_moment(target.sample)]
    spec = Spec(
        **target.stored,
        shape=list(target.sample.shape[1:]),
        architecture=settings.architecture,
        interpolant=settings.interpolant,
        target=settings.target.name,
        gaussian=gaussian,
        variances=variances if settings.precondition else None,
        spread=spread(target.sample),
        objective=settings.objective,
        condition=condition,
        source=source.stored | ({"paired": True, "told": interpolant.noisy} if paired else {}) if source else None,
        blend=bool(settings.blend),
        augmentation_width=moves.width if moves else 0,
        two_times=getattr(resolve("objective", settings.objective), "two_times", False),
        defaults=earlier.defaults if earlier else Spec.defaults,
    )
    if settings.init and (origin := parent.spec if parent else earlier):
        spec = replace(
            spec, variances=origin.variances, base=origin.base, parent=parent.id if parent else origin.parent
        )
    if settings.lora:
        model = with_adapters(spec, settings, world.device, earlier, parent)
    else:
        model = new_model(spec, settings.seed, world)
        if parent:
            take_weights(model, parent)
    model = replace(model, given_data=target.data, given_source=source.data if source else None)

    conditions, count = model.condition.of_examples(target.data, world.device), len(target.data.x)
    require(conditions.count in (None, count), f"The condition has {conditions.count} rows for {count} examples.")
    if model.condition.has_truth:  # such a flow draws only what its condition leaves open
        rows = target.data.shuffled()[: min(len(target.sample), ROWS_FOR_SPREAD)]
        left_open = to_residual(target.examples.take(rows), conditions(rows, CPU))
        model = replace(model, spec=replace(model.spec, spread=spread(left_open)))
    settings = fill_settings(settings, model, world, conditions(target.data.train[[0, -1]], world.device))
    stream = Stream(
        data=target.examples,
        source=source.examples if source else None,
        conditions=conditions,
        coupling=coupling,
        times=build("time", settings.time),
        batch_size=settings.batch_size or 0,
        seed=settings.seed,
        world=world,
        tells_source=spec.is_told_source,
        noisy=interpolant.noisy,
        augmentation=target.modality.augmentation(settings.flip),
        labelled_augmentation=moves,
        condition=model.condition,
        condition_dropout=model.condition.dropout,
    )
    if not (earlier and coupling.batch_size):
        stream = with_effective_coupling(stream)
    chosen = {} if stream.coupling is coupling else {"batch_size": stream.coupling.batch_size}
    resolved = {"architecture": model.spec.architecture, "coupling": settings.coupling | chosen}
    return model, stream, settings.model_copy(update=resolved)


def checked_before_loading(settings: TrainSettings, interpolant: Interpolant, gaussian: bool) -> TrainSettings:
    """Refuses an invalid combination, and rules out the blend where it can't work."""
    require(settings.init or not settings.lora, "lora= adapts a trained model. Name that with init=RUN.")
    build("time", settings.time)
    if not settings.init:  # a parent's path has proved itself, and an imported one needn't meet its ends
        interpolant.check()
    flow = Flow(no_network, interpolant, settings.target.name, gaussian, weighting=settings.weighting)
    if settings.init or (flow.converts and settings.precondition):
        return settings
    require(not settings.blend, "blend=true needs precondition=true, and a path on which x1 follows from the target.")
    return settings.filled({"blend": False})


def with_defaults(settings: TrainSettings, target: Prepared, world: World, earlier: Spec | None) -> TrainSettings:
    """With the modality's network for `auto`, and on that network with its defaults in place of nulls."""
    usual, architecture = target.modality.architecture, settings.architecture
    defaults = dict(PLAIN)
    if architecture["name"] in ("auto", usual):
        budget, shape = (settings.steps, settings.minutes, settings.batch_size), tuple(target.sample.shape[1:])
        effort = Effort(*budget, world.device.type, world.size, shape, sized=architecture.get("size") is not None)
        defaults |= {} if earlier and earlier.defaults == 1 else target.modality.defaults(target.data, effort)
        sizes = {"size": "tiny"} | defaults.pop("architecture", {})
        taken = FOLLOW_SIZE if effort.sized else ()
        still_open = {key: sizes[key] for key in sizes if architecture.get(key) is None and key not in taken}
        architecture = architecture | still_open | {"name": usual}
    time = defaults["time"] if settings.time["name"] == "auto" else settings.time
    return settings.filled(defaults).model_copy(update={"architecture": architecture, "time": time})


def build_interpolant(options: Options) -> Interpolant:
    interpolant = build("interpolant", options)
    require(
        isinstance(interpolant, Interpolant), f"interpolant={options['name']} must subclass fmrun.flow.Interpolant."
    )
    return interpolant


def new_model(spec: Spec, seed: int, world: World) -> Model:
    if "_target_" not in spec.architecture:  # a user's own network may need real tensors to be built
        count = sum(parameter.numel() for parameter in spec.build_network(empty=True).parameters())
        what = f"Training a network of {count:,} parameters"
        require_memory(BYTES_TO_BUILD * count, what, "Choose a smaller one.", world.device)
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
