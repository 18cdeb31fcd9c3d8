"""A network whose weights are frozen, and any low-rank adapters on it (LoRA; Hu et al., arXiv 2106.09685)."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from fmrun.errors import import_extra, require
from fmrun.flow.flow import Cond
from fmrun.nets.recipe import Recipe, recipe_of

WRAPPED = ".base_layer"  # where peft moves a layer that it adapts


class Frozen(nn.Module):
    """Takes over `network`, with the tensors of `frozen` in place of its own of those names.

    They are buffers outside its state dict, and copies of the module share them. So gradients, optimisers, the EMA and
    checkpoints cover only the rest: adapters of rank `lora` on the layers that any module lists in `lora_layers`.
    """

    def __init__(self, network: nn.Module, frozen: Mapping[str, Tensor], lora: int | None = None) -> None:
        super().__init__()
        self.network, self.options = network, getattr(network, "options", {})
        self.places: dict[str, tuple[nn.Module, str]] = {}
        for name, weight in network.state_dict().items():
            if name in frozen:
                require(frozen[name].shape == weight.shape, f"The frozen weight {name} doesn't fit the network.")
                path, _, attribute = name.rpartition(".")
                self.places[name] = network.get_submodule(path), attribute
        if lora:
            add_adapters(network, lora)
            self.recipe = replace(recipe_of(network), muon_lr=Recipe.muon_lr, adamw_lr=Recipe.adamw_lr)
        for name, (layer, attribute) in self.places.items():
            delattr(layer, attribute)
            layer.register_buffer(attribute, frozen[name].detach(), persistent=False)

    def forward(self, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        return self.network(x, t, cond)

    def __deepcopy__(self, memo: dict[int, Any]) -> Frozen:
        memo.update({id(weight): weight for weight in frozen_weights(self).values()})
        twin = memo[id(self)] = Frozen.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin


def add_adapters(network: nn.Module, rank: int) -> None:
    layers = sorted({name for module in network.modules() for name in getattr(module, "lora_layers", ())})
    require(layers, "lora= needs a transformer: dit, mmdit or Stable Diffusion 3. Leave it out to train all weights.")
    peft = import_extra("peft", "pretrained")
    # With alpha equal to the rank an adapter adds just B A, as diffusers assumes of a file of them.
    peft.inject_adapter_in_model(peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=layers), network)
    network.requires_grad_()  # peft would also freeze the embeddings of new classes


def frozen_weights(network: nn.Module) -> dict[str, Tensor]:
    """Here and below, weights are named as in the plain network, and aren't copies."""
    places = network.places if isinstance(network, Frozen) else {}
    return {name: layer.get_buffer(attribute) for name, (layer, attribute) in places.items()}


def unwrapped(network: nn.Module) -> nn.Module:
    return network.network if isinstance(network, Frozen) else network


def adapter_weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: weight for name, weight in unwrapped(network).state_dict().items() if ".lora_" in name}


def base_weights(network: nn.Module) -> dict[str, Tensor]:
    """All but the adapters."""
    adapters, stored = adapter_weights(network), unwrapped(network).state_dict()
    rest = {name.replace(WRAPPED, ""): weight for name, weight in stored.items() if name not in adapters}
    return frozen_weights(network) | rest


@torch.no_grad()
def merged_weights(network: nn.Module) -> dict[str, Tensor]:
    """Those with which the plain network computes the same."""
    weights = base_weights(network)
    for path, layer in unwrapped(network).named_modules():
        for adapter in getattr(layer, "lora_A", ()):
            weights[f"{path}.weight"] = weights[f"{path}.weight"] + layer.get_delta_weight(adapter)
    return weights
