"""init=RUN: what a run takes over from the model that it starts from."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from fmrun.errors import require
from fmrun.modalities.choice import demands_of
from fmrun.model.checkpoint import Weights
from fmrun.model.data import inherit
from fmrun.model.frozen import id_of
from fmrun.model.model import Model
from fmrun.model.spec import Spec
from fmrun.nets.conditioner import Conditioner, SpanEmbedding
from fmrun.nets.frozen import Frozen, adapter_weights, base_weights, frozen_weights, merged_weights
from fmrun.options import Options, defaults, values_of
from fmrun.settings.train import TargetOption, TrainSettings
from fmrun.training.demands import made_for

MAY_CHANGE = {"dropout", "checkpointing"}  # of an architecture's settings


def inherited(settings: TrainSettings, parent: Model, typed: Collection[str]) -> TrainSettings:
    """The parent's settings in place of those that the user left alone. What its weights depend on can't change."""
    spec, groups = parent.spec, settings.groups()

    def left_alone(key: str) -> bool:
        return key not in typed and getattr(settings, key) == {"name": groups[key].default} | defaults(
            groups[key].folder, groups[key].default or ""
        )

    dataset = settings.dataset
    if left_alone("dataset"):
        require(spec.dataset, "init= doesn't say where its data is. Give dataset= and dataset.path=.")
        dataset = spec.dataset or {}
    elif dataset["name"] == "folder":  # which can be read at any size
        needed = parent.modality.reader_options(parent.modality.own_shape(spec.shape, parent.device))
        dataset = inherit(dataset, [key.removeprefix("dataset.") for key in typed], None, needed)
    update: dict[str, Any] = {"dataset": dataset, "architecture": architecture(settings, spec.architecture, typed)}
    if settings.weight_decay is None:  # a small table's usual one would soon erase the parent
        update["weight_decay"] = parent.recipe.weight_decay

    fixed = {
        "interpolant": spec.interpolant,
        "target": TargetOption(name=spec.target),
        "precondition": spec.variances is not None,
        "blend": spec.blend,
    }
    if made_for(spec.objective):  # its network's outputs mean nothing to another
        fixed["objective"] = spec.objective
    is_special = made_for(settings.objective) or demands_of(dataset)
    require("objective" in fixed or not is_special, "init= was trained on another kind of data.")
    for key, value in fixed.items():
        is_typed = any(name.partition(".")[0] == key for name in typed)
        require(not is_typed or getattr(settings, key) == value, f"init= brings its own {key}. Leave that out.")
    require(settings.codec["name"] in ("dataset", spec.modality["name"]), "init= brings its own codec. Leave that out.")
    if spec.source and left_alone("source"):
        require(spec.source["dataset"], "init= starts from a source dataset. Give source= and source.path=.")
        update["source"] = spec.source["dataset"]
    if left_alone("condition"):
        update["condition"] = condition_settings(spec.condition)
    elif settings.condition["name"] == getattr(parent.condition, "stands_for", None):
        update["condition"] = own_condition(settings.condition, condition_settings(spec.condition))
    require(
        not settings.lora or spec.lora in (None, settings.lora),
        f"init= has adapters of rank {spec.lora}. Give lora={spec.lora}, or leave that out to train all weights.",
    )
    return settings.model_copy(update=update | fixed)


def architecture(settings: TrainSettings, theirs: Options, typed: Collection[str]) -> Options:
    asked, name = settings.architecture, theirs["name"]
    require(
        "architecture" not in typed or asked["name"] in (name, "auto"),
        f"init= brings its own {name}. Leave out architecture=.",
    )
    usual = defaults("architecture", asked["name"])
    changes = {key: value for key, value in values_of(asked).items() if value not in (usual.get(key), theirs.get(key))}
    changes |= {key: asked[key] for key in MAY_CHANGE & theirs.keys() if f"architecture.{key}" in typed}
    for key in changes:
        may_change = key in MAY_CHANGE and key in theirs
        require(
            may_change, f"init= has architecture.{key}={theirs.get(key)}, which its weights depend on. Leave that out."
        )
    return theirs | changes


def condition_settings(stored: Options) -> Options:
    """Without what a built-in condition learned of the parent's data."""
    if stored["name"] == "combined":
        return {key: condition_settings(part) if isinstance(part, dict) else part for key, part in stored.items()}
    declared = {"name", *defaults("condition", stored["name"])}
    return stored if "_target_" in stored else {key: value for key, value in stored.items() if key in declared}


def own_condition(asked: Options, theirs: Options) -> Options:
    """For a network that works only with the encoders that it came with."""
    usual = defaults("condition", asked["name"])
    changes = {key: value for key, value in values_of(asked).items() if value != usual.get(key)}
    for key in changes:
        require(key in theirs, f"init= brings its own condition.{key}. Leave that out.")
    return theirs | changes


def take_weights(model: Model, parent: Model) -> None:
    """The model then draws what its parent does, with any adapters merged in."""
    model.network.load_state_dict(starting_weights(model, parent, merged_weights(parent.network)))


def with_adapters(
    spec: Spec, settings: TrainSettings, device: torch.device, earlier: Spec | None, parent: Model | None
) -> Model:
    """lora=: whatever is the parent's is frozen, and not copied. Embeddings that it lacks, as of new classes, train."""
    torch.manual_seed(settings.seed)
    if parent is None:
        assert earlier
        spec = replace(spec, lora=settings.lora, frozen=earlier.frozen, spread=earlier.spread)
        network = spec.build_network()
    else:
        plain, theirs = spec.build_network(), base_weights(parent.network)
        weights = starting_weights(Model(spec, plain, device), parent, theirs)
        kept = {name: theirs[name] for name, weight in weights.items() if is_same(weight, theirs.get(name))}
        stored, frozen = parent.spec.frozen, frozen_weights(parent.network)
        if not (stored and frozen.keys() <= kept.keys()):
            stored, frozen = {"id": id_of(kept)}, kept
        plain.load_state_dict({name: weight for name, weight in weights.items() if name not in frozen}, strict=False)
        network = Frozen(plain, frozen, settings.lora)
        plain.load_state_dict(adapter_weights(parent.network), strict=False)
        # With the parent's spread, solver=auto takes the parent's steps.
        spec = replace(spec, lora=settings.lora, frozen=stored, spread=parent.spec.spread)
    model = Model(spec, network.to(device).eval(), device)
    _ = model.objective, model.flow()  # each checks its settings
    return model


def is_same(weight: torch.Tensor, other: torch.Tensor | None) -> bool:
    return weight is other or (other is not None and torch.equal(weight.cpu(), other.cpu()))


@torch.no_grad()
def starting_weights(model: Model, parent: Model, theirs: Weights) -> Weights:
    """For a plain network, from the parent's. A new class or condition starts as no condition at all."""
    require(
        model.spec.shape == parent.spec.shape or getattr(model.network, "takes_any_size", False),
        f"init= makes examples of shape {parent.spec.shape}, and this data's are {model.spec.shape}.",
    )
    theirs, ours = dict(theirs), model.network.state_dict()
    for (path, new), old in zip(conditioners(model.network).items(), plain_conditioners(parent), strict=False):
        new.continue_from(old, class_names(model), class_names(parent))
        theirs |= new.state_dict(prefix=f"{path}.")
    for path, module in model.network.named_modules():
        if isinstance(module, SpanEmbedding):
            theirs = module.state_dict(prefix=f"{path}.") | theirs
    misfits = [name for name, weight in ours.items() if name not in theirs or theirs[name].shape != weight.shape]
    require(
        not misfits,
        f"The network of init= can't take this condition or coupling: it has no {', '.join(misfits[:1])} to match.",
    )
    return {name: theirs[name] for name in ours}


def plain_conditioners(model: Model) -> list[Conditioner]:
    """Frozen ones wouldn't list their weights."""
    has_any = conditioners(model.network)
    return list(conditioners(model.with_spec(model.spec.unfrozen).network).values()) if has_any else []


def conditioners(network: nn.Module) -> dict[str, Conditioner]:
    return {path: module for path, module in network.named_modules() if isinstance(module, Conditioner)}


def class_names(model: Model) -> list[str]:
    stored = [model.spec.condition, *(part for part in model.spec.condition.values() if isinstance(part, dict))]
    return next((list(part["classes"]) for part in stored if "classes" in part), [])
