"""init=RUN: the settings that a run inherits from the model that it starts from."""

from collections.abc import Collection
from typing import Any

from fmrun.errors import require
from fmrun.modalities.choice import demands_of
from fmrun.model.data import inherit
from fmrun.model.model import Model
from fmrun.options import Options, defaults, values_of
from fmrun.settings.train import TargetOption, TrainSettings
from fmrun.training.demands import made_for

MAY_CHANGE = {"dropout", "checkpointing"}  # of an architecture's settings


def inherited(settings: TrainSettings, parent: Model, typed: Collection[str]) -> TrainSettings:
    """The parent's settings in place of those that the user left alone. What its weights depend on can't change."""
    spec, groups = parent.spec, settings.groups()

    def left_alone(key: str) -> bool:
        group = groups[key]
        usual = {"name": group.default} | defaults(group.folder, group.default or "")
        return key not in typed and getattr(settings, key) == usual

    dataset = settings.dataset
    if left_alone("dataset"):
        require(spec.dataset, "init= doesn't say where its data is. Give dataset= and dataset.path=.")
        dataset = spec.dataset or {}
    elif dataset["name"] == "folder":  # which can be read at any size
        needed = parent.modality.reader_options(parent.modality.own_shape(spec.shape, parent.device))
        dataset = inherit(dataset, [key.removeprefix("dataset.") for key in typed], None, needed)
    update: dict[str, Any] = {"dataset": dataset}
    update["architecture"] = inherited_architecture(settings, spec.architecture, typed)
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


def inherited_architecture(settings: TrainSettings, theirs: Options, typed: Collection[str]) -> Options:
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
