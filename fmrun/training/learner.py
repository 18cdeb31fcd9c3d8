"""Weights, their moving average and their optimisers: all that a step changes and a checkpoint keeps."""

import copy
from typing import Any

import torch
from torch import nn

from fmrun.hardware import native_bfloat16
from fmrun.model.checkpoint import Checkpoint
from fmrun.model.model import Model
from fmrun.training.muon import Muon
from fmrun.training.settings import Optimization

# Layers that read the input or write the output aren't the hidden matrices that Muon is made for.
OUTER_LAYERS = {"stem", "head", "conditioner", "conv_in", "conv_out", "time_embedding"}


def learning_rate(progress: float, settings: Optimization) -> float:
    """A linear rise, a plateau, and a linear fall to zero, over the share of the budget that is spent."""
    assert settings.lr
    rise = progress / settings.warmup if settings.warmup else 1
    fall = (1 - progress) / settings.decay if settings.decay else 1
    return settings.lr * max(0, min(1, rise, fall))


class Learner:
    def __init__(self, model: Model, settings: Optimization) -> None:
        self.spec, self.settings = model.spec, settings
        self.average = copy.deepcopy(model.network).eval().requires_grad_(False)
        self.network = copy.deepcopy(model.network).train().requires_grad_(True)
        self.parameters, self.averages = list(self.network.parameters()), list(self.average.parameters())
        self.optimizers = make_optimizers(self.network, settings, model.device)
        self.step, self.seconds = 0, 0.0
        self.first_loss: float | None = None

    def update(self, lr: float) -> None:
        """Spend the gradients on one step."""
        nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = lr
            optimizer.step()
        for parameter in self.parameters:
            parameter.grad = None
        self.step += 1
        # A power-function average (Karras et al., arXiv 2312.02696) spans the same share of any run.
        decay = (1 - 1 / self.step) ** (1 + self.settings.ema_power)
        with torch.no_grad():
            torch._foreach_lerp_(self.averages, self.parameters, 1 - decay)  # type: ignore[arg-type]

    def is_finite(self) -> bool:
        return bool(nn.utils.get_total_norm(self.parameters).isfinite())

    def checkpoint(self) -> Checkpoint:
        training = {
            "step": self.step,
            "seconds": self.seconds,
            "first_loss": self.first_loss,
            "weights": self.network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
        }
        return Checkpoint.of(self.spec, self.average.state_dict(), training)

    def restore(self, checkpoint: Checkpoint) -> None:
        training: Any = checkpoint.training
        self.step, self.seconds, self.first_loss = (training["step"], training["seconds"], training["first_loss"])
        self.average.load_state_dict(checkpoint.weights)
        self.network.load_state_dict(training["weights"])
        for optimizer, state in zip(self.optimizers, training["optimizers"], strict=True):
            optimizer.load_state_dict(copy.deepcopy(state))  # the checkpoint's tensors map a file


def make_optimizers(network: nn.Module, settings: Optimization, device: torch.device) -> list[torch.optim.Optimizer]:
    assert settings.lr
    hidden: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        (hidden if parameter.ndim >= 2 and OUTER_LAYERS.isdisjoint(name.split(".")) else others).append(parameter)
    groups: list[dict[str, Any]] = [{"params": others, "weight_decay": 0.0}]
    muon: list[torch.optim.Optimizer] = []
    if settings.optimizer == "muon" and hidden:
        dtype = torch.bfloat16 if native_bfloat16(device) and settings.precision != "float32" else torch.float32
        muon.append(Muon(hidden, settings.lr, settings.weight_decay, dtype))
    else:
        groups.append({"params": hidden, "weight_decay": settings.weight_decay})
    return [torch.optim.AdamW(groups, settings.lr, betas=(0.9, 0.99), fused=True), *muon]
