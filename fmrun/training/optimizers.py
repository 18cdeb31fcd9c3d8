"""The optimisers, and their learning rate schedule."""

import copy
from typing import Any

import torch
from torch import nn
from torch.optim import AdamW, Optimizer

from fmrun.hardware import native_bfloat16
from fmrun.settings.shared import Optimization
from fmrun.training.muon import Muon

# Layers that read the input or write the output aren't the hidden matrices that Muon is made for.
OUTER_LAYERS = {"stem", "head", "gate", "conditioner", "conv_in", "conv_out", "time_embedding", "class_embedding"}


def learning_rate(progress: float, settings: Optimization) -> float:
    """A linear warm-up, a plateau, and a linear decay to zero, over the share of the budget that is spent."""
    assert settings.lr
    rise = progress / settings.warmup if settings.warmup else 1
    fall = (1 - progress) / settings.decay if settings.decay else 1
    return settings.lr * max(0, min(1, rise, fall))


def hidden_matrices(network: nn.Module) -> list[nn.Parameter]:
    named = network.named_parameters()
    return [weight for name, weight in named if weight.ndim >= 2 and OUTER_LAYERS.isdisjoint(name.split("."))]


def make_optimizers(module: nn.Module, settings: Optimization, device: torch.device) -> list[Optimizer]:
    """Muon or AdamW for the hidden matrices, and AdamW without weight decay for the rest."""
    assert settings.lr
    if not any(True for _ in module.parameters()):
        return []
    hidden = hidden_matrices(module)
    others = [parameter for parameter in module.parameters() if all(parameter is not each for each in hidden)]
    groups: list[dict[str, Any]] = [{"params": others, "weight_decay": 0.0}]
    muon: list[Optimizer] = []
    if settings.optimizer == "muon" and hidden:
        dtype = torch.bfloat16 if native_bfloat16(device) and settings.precision != "float32" else torch.float32
        muon.append(Muon(hidden, settings.lr, settings.weight_decay, dtype))
    else:
        groups.append({"params": hidden, "weight_decay": settings.weight_decay})
    return [AdamW(groups, settings.lr, betas=(0.9, 0.99), fused=True), *muon]


def restore(optimizer: Optimizer, stored: dict[str, Any]) -> None:
    optimizer.load_state_dict(copy.deepcopy(stored))  # the checkpoint's tensors map a file
    # Both optimisers walk a weight and its moments in memory order, so the two must have the same layout.
    for parameter, state in optimizer.state.items():
        for name, value in state.items():
            if value.ndim and value.stride() != parameter.stride():
                state[name] = torch.empty_like(parameter).copy_(value)
