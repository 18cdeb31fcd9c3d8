"""One training step, and all the state that it changes."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from lightning import LightningModule
from torch import nn

from fmrun.flow.flow import Flow
from fmrun.hardware import exact_float32
from fmrun.model.checkpoint import Checkpoint, Profile, Weights, on_host
from fmrun.model.model import Model
from fmrun.objectives import Batch, Flows, Objective
from fmrun.seeds import Purpose, derive
from fmrun.settings.shared import Optimization
from fmrun.training.budget import Budget
from fmrun.training.ema import EMA
from fmrun.training.graph import Losses, ReplayedStep
from fmrun.training.optimizers import learning_rate, make_optimizers, restore, set_learning_rate
from fmrun.vocabulary import Weighting


class FlowModule(LightningModule):
    def __init__(
        self,
        model: Model,
        settings: Optimization,
        weighting: Weighting,
        teacher: Flow | None,
        objective: Objective | None = None,
    ) -> None:
        """`objective` is trained in place of the one that the model is sampled by."""
        super().__init__()
        self.automatic_optimization = False  # there are two optimisers, and micro-batches of unequal size
        self.spec, self.settings = model.spec, settings
        self.budget = Budget(settings.steps, settings.minutes)
        self.network = copy.deepcopy(model.network).train()
        self.ema = EMA(self.network, settings.ema_power)

        torch.manual_seed(derive(settings.seed, Purpose.OBJECTIVE))
        self.objective = objective or model.spec.build_objective()
        # An objective with no weights of its own needn't be a module.
        self.objective_module = (
            self.objective.to(model.device) if isinstance(self.objective, nn.Module) else nn.Module()
        )

        self.bfloat16_passes = model.precision(settings.precision) == "bfloat16"
        trained, ema = (
            replace(model.spec.flow(network, self.bfloat16_passes), weighting=weighting, penalty=settings.penalty)
            for network in (self.network, self.ema.network)
        )
        self.flows = Flows(trained, ema, teacher)

        self.weights = list(self.parameters())
        # Lightning's `optimizers()` would wrap them, for the closures and the scaling that aren't used here.
        for_network, for_objective = (
            make_optimizers(module, settings, model.device) for module in (self.network, self.objective_module)
        )
        self.own_optimizers = for_network + for_objective
        self.lr_factors = [1.0] * len(for_network) + [getattr(self.objective, "lr_factor", 1.0)] * len(for_objective)
        self.lr = 0.0
        self.replayed: ReplayedStep | None = None
        self.first_loss: float | None = None  # by which divergence is judged
        self.early: Weights | None = None  # the first snapshot
        self.best_val_loss: float | None = None
        self.validated = 0  # the last of the marks along the budget at which that was done

    def training_step(self, batch: Batch) -> dict[str, Any]:
        """Nothing here reads a tensor's value, which would make the host wait for a GPU."""
        self.seed_dropout(self.settings.seed, self.budget.step)
        self.lr = learning_rate(self.budget.progress_midway_through_step, self.settings)
        for optimizer, factor in zip(self.own_optimizers, self.lr_factors, strict=True):
            set_learning_rate(optimizer, factor * self.lr)
        losses = (self.replayed or self.descend)(batch)
        self.budget.step += 1
        self.ema.update(self.budget.step)
        return {"losses": losses}

    def descend(self, batch: Batch) -> Losses:
        # Gradient accumulation: each micro-batch adds its share of the batch's mean.
        losses: Losses = {}
        micro_batches = batch.split(self.settings.micro_batch)
        for micro_batch in micro_batches:
            share = len(micro_batch.t) / len(batch.t)
            with self.gradient_sync(enabled=micro_batch is micro_batches[-1]), self.float32_if_asked():
                named = {name: share * loss for name, loss in self.objective.losses(micro_batch, self.flows).items()}
                self.manual_backward(torch.stack(list(named.values())).sum())
            losses |= {name: losses.get(name, 0) + loss.detach() for name, loss in named.items()}

        nn.utils.clip_grad_norm_(self.weights, self.settings.clip, foreach=True)
        for optimizer in self.own_optimizers:
            optimizer.step()
        for weight in self.weights:
            weight.grad = None
        return losses

    def validation_loss(self, batches: Sequence[Batch]) -> float:
        """The EMA's. Gradients stay enabled for an objective that takes derivatives; the EMA's weights need none."""
        self.seed_dropout(0, 0)
        self.objective_module.eval()
        flows, total = self.flows._replace(trained=self.flows.ema), 0.0
        for batch in batches:
            for part in self.transfer_batch_to_device(batch, self.device, 0).split(self.settings.micro_batch):
                losses = self.objective.losses(part, flows).values()
                total += sum(float(loss.detach()) for loss in losses) * len(part.t) / len(batch.t)
        self.objective_module.train()
        return total / len(batches)

    def seed_dropout(self, seed: int, step: int) -> None:
        """Random numbers inside the network and the objective then depend on the step alone, as the batch does."""
        generator = torch.cuda.default_generators[self.device.index] if self.on_gpu else torch.default_generator
        generator.manual_seed(derive(seed, Purpose.DROPOUT, step, self.global_rank))

    def gradient_sync(self, enabled: bool) -> AbstractContextManager[Any]:
        strategy: Any = self.trainer.strategy
        return nullcontext() if enabled or self.trainer.world_size == 1 else strategy.block_backward_sync()

    def float32_if_asked(self) -> AbstractContextManager[Any]:
        """A flow sees to its forward pass by itself. This covers the backward pass."""
        return nullcontext() if self.bfloat16_passes else exact_float32(self.device)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return self.own_optimizers

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch.map(lambda value: value.to(device, non_blocking=True))

    def keep_as_guide(self) -> None:
        self.early = on_host(copy.deepcopy(self.ema.network.state_dict()))

    def snapshot(self) -> Checkpoint:
        """All that sampling needs."""
        profile = Profile(self.budget.step, self.settings.ema_power)
        return replace(Checkpoint.of(self.spec, self.ema.network.state_dict()), early=self.early, profile=profile)

    def checkpoint(self) -> Checkpoint:
        training = {
            "step": self.budget.step,
            "seconds": self.budget.seconds,
            "first_loss": self.first_loss,
            "best_val_loss": self.best_val_loss,
            "validated": self.validated,
            "weights": self.network.state_dict(),
            "objective": self.objective_module.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.own_optimizers],
        }
        return replace(self.snapshot(), training=training)

    def restore(self, checkpoint: Checkpoint) -> None:
        training: Any = checkpoint.training
        self.budget = replace(self.budget, step=training["step"], seconds=training["seconds"])
        self.first_loss = training["first_loss"]
        self.best_val_loss, self.validated = training.get("best_val_loss"), training.get("validated", 0)
        self.early = copy.deepcopy(checkpoint.early)  # its tensors map a file
        self.ema.network.load_state_dict(checkpoint.weights)
        self.network.load_state_dict(training["weights"])
        self.objective_module.load_state_dict(training.get("objective", {}))
        for optimizer, state in zip(self.own_optimizers, training["optimizers"], strict=True):
            restore(optimizer, state)
