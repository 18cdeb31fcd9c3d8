"""init=RUN: what a run takes over from the model that it starts from."""

from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from fmrun.errors import require
from fmrun.model.data import inherit
from fmrun.model.model import Model
from fmrun.nets.conditioner import Conditioner, SpanEmbedding
from fmrun.options import Options, defaults, values_of
from fmrun.settings.train import TargetOption, TrainSettings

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

    fixed = {
        "interpolant": spec.interpolant,
        "target": TargetOption(name=spec.target),
        "precondition": spec.variances is not None,
        "blend": spec.blend,
    }
    for key, value in fixed.items():
        is_typed = any(name.partition(".")[0] == key for name in typed)
        require(not is_typed or getattr(settings, key) == value, f"init= brings its own {key}. Leave that out.")
    require(settings.codec["name"] in ("dataset", spec.modality["name"]), "init= brings its own codec. Leave that out.")
    if spec.source and left_alone("source"):
        require(spec.source["dataset"], "init= starts from a source dataset. Give source= and source.path=.")
        update["source"] = spec.source["dataset"]
    if left_alone("condition"):
        update["condition"] = condition_settings(spec.condition)
    return settings.model_copy(update=update | fixed)


def architecture(settings: TrainSettings, theirs: Options, typed: Collection[str]) -> Options:
    asked, name = settings.architecture, theirs["name"]
    require(
        "architecture" not in typed or asked["name"] in (name, "auto"),
        f"init= brings its own {name}. Leave out architecture=.",
    )
    usual = defaults("architecture", asked["name"])
    changes = {key: value for key, value in values_of(asked).items() if value not in (usual.get(key), theirs.get(key))}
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


@torch.no_grad()
def take_weights(model: Model, parent: Model) -> None:
    """The model then draws what its parent does. A new class or condition starts as no condition at all."""
    require(
        model.spec.shape == parent.spec.shape,
        f"init= makes examples of shape {parent.spec.shape}, and this data's are {model.spec.shape}.",
    )
    theirs, ours = parent.network.state_dict(), model.network.state_dict()
    pairs = zip(conditioners(model.network).items(), conditioners(parent.network).values(), strict=False)
    for (path, new), old in pairs:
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
    model.network.load_state_dict({name: theirs[name] for name in ours})


def conditioners(network: nn.Module) -> dict[str, Conditioner]:
    return {path: module for path, module in network.named_modules() if isinstance(module, Conditioner)}


def class_names(model: Model) -> list[str]:
    stored = [model.spec.condition, *(part for part in model.spec.condition.values() if isinstance(part, dict))]
    return next((list(part["classes"]) for part in stored if "classes" in part), [])
