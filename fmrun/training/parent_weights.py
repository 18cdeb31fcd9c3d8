"""init=RUN: a new model's weights from its parent's, to be trained whole or frozen under adapters (LoRA)."""

from dataclasses import replace

import torch
from torch import nn

from fmrun.errors import require
from fmrun.model.checkpoint import Weights
from fmrun.model.frozen import id_of
from fmrun.model.model import Model
from fmrun.model.spec import Spec
from fmrun.nets.conditioner import Conditioner, SpanEmbedding
from fmrun.nets.frozen import Frozen, adapter_weights, base_weights, frozen_weights, merged_weights
from fmrun.settings.train import TrainSettings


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
    """Those of the unfrozen network, since frozen weights aren't in a state dict."""
    if not conditioners(model.network):  # which spares building a large network again
        return []
    return list(conditioners(model.with_spec(model.spec.unfrozen).network).values())


def conditioners(network: nn.Module) -> dict[str, Conditioner]:
    return {path: module for path, module in network.named_modules() if isinstance(module, Conditioner)}


def class_names(model: Model) -> list[str]:
    stored = [model.spec.condition, *(part for part in model.spec.condition.values() if isinstance(part, dict))]
    return next((list(part["classes"]) for part in stored if "classes" in part), [])
