"""The optimisers, and their learning rate schedule."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from fmrun.hardware import native_bfloat16
from fmrun.settings.shared import Optimization
from fmrun.training.muon import Muon
from fmrun.training.sharding import laid_out_as
from fmrun.world import World

# Layers that read the input or write the output aren't the hidden matrices that Muon is made for.
OUTER_LAYERS = {"stem", "head", "gate", "conditioner", "conv_in", "conv_out", "time_embedding", "class_embedding"}


def learning_rate(progress: float, settings: Optimization) -> float:
    """A linear warm-up, a plateau, and a linear decay to zero, over the share of the budget that is spent."""
    assert settings.lr
    rise = progress / settings.warmup if settings.warmup else 1
    fall = (1 - progress) / settings.decay if settings.decay else 1
    return settings.lr * max(0, min(1, rise, fall))


def set_learning_rate(optimizer: Optimizer, lr: float) -> None:
    for group in optimizer.param_groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(lr)
        else:
            group["lr"] = lr


def hidden_matrices(network: nn.Module) -> list[nn.Parameter]:
    named = network.named_parameters()
    return [weight for name, weight in named if weight.ndim >= 2 and OUTER_LAYERS.isdisjoint(name.split("."))]


def make_optimizers(module: nn.Module, settings: Optimization, world: World) -> list[Optimizer]:
    """Muon or AdamW for the hidden matrices, and AdamW without weight decay for the rest."""
    assert settings.lr and settings.weight_decay is not None
    if not any(True for _ in module.parameters()):
        return []
    hidden = hidden_matrices(module)
    others = [parameter for parameter in module.parameters() if all(parameter is not each for each in hidden)]
    groups: list[dict[str, Any]] = [{"params": others, "weight_decay": 0.0}]
    device = world.device
    on_gpu = device.type == "cuda"

    def lr() -> Any:
        """A CUDA graph would keep a number as it first saw it."""
        return torch.tensor(settings.lr, device=device) if on_gpu else settings.lr

    muon: list[Optimizer] = []
    if settings.optimizer == "muon" and hidden:
        dtype = torch.bfloat16 if native_bfloat16(device) and settings.precision != "float32" else torch.float32
        muon.append(Muon(hidden, lr(), settings.weight_decay, dtype, world))
    else:
        groups.append({"params": hidden, "weight_decay": settings.weight_decay})
    return [AdamW(groups, lr(), betas=(0.9, 0.99), fused=True, capturable=on_gpu), *muon]


def restore(optimizer: Optimizer, stored: dict[str, Any]) -> None:
    """Only its moments: its settings depend on the device, which may have changed."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    # Both optimisers walk a weight and its moments in memory order, so the two must have the same layout.
    state = {
        index: {name: laid_out_as(weights[index], x) if x.ndim else x.clone() for name, x in moments.items()}
        for index, moments in stored["state"].items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
