"""One training step, and all the state that it changes."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.strategies import DDPStrategy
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
from fmrun.training.saving import PendingCheckpoint, copied_to_main
from fmrun.training.sharding import EmptyNetwork, is_sharded, laid_out_as, load_weights, shard, whole
from fmrun.vocabulary import Weighting
from fmrun.world import World


class FlowModule(LightningModule):
    def __init__(
        self,
        model: Model,
        settings: Optimization,
        weighting: Weighting,
        teacher: Flow | None,
        world: World,
        objective: Objective | None = None,
    ) -> None:
        """Takes over the model's network. `objective` is trained in place of the one that the model is sampled by."""
        super().__init__()
        self.automatic_optimization = False  # there are two optimisers, and micro-batches of unequal size
        self.spec, self.settings, self.world = model.spec, settings, world
        self.budget = Budget(settings.steps, settings.minutes)
        self.network, twin = model.network.train(), copy.deepcopy(model.network)
        self.sharded = bool(settings.shards_over(world.size))
        self.empty_network = EmptyNetwork(twin) if self.sharded else None
        if self.sharded:
            shard(self.network, world)
            shard(twin, world)
        self.ema = EMA(self.network, twin, settings.ema_power)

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
            make_optimizers(module, settings, world) for module in (self.network, self.objective_module)
        )
        self.own_optimizers = for_network + for_objective
        self.lr_factors = [1.0] * len(for_network) + [getattr(self.objective, "lr_factor", 1.0)] * len(for_objective)
        self.lr = 0.0
        self.replayed: ReplayedStep | None = None
        self.first_loss: float | None = None  # by which divergence is judged
        self.early: Weights | None = None  # the first snapshot
        self.best_val_loss: float | None = None
        self.validated = 0  # the last of the marks along the budget at which it was validated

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
        """DDP can put it off. FSDP would have to keep whole gradients for that."""
        strategy = self.trainer.strategy
        return strategy.block_backward_sync() if isinstance(strategy, DDPStrategy) and not enabled else nullcontext()

    def float32_if_asked(self) -> AbstractContextManager[Any]:
        """A flow sees to its forward pass by itself. This covers the backward pass."""
        return nullcontext() if self.bfloat16_passes else exact_float32(self.device)

    def configure_model(self) -> None:
        """Lightning's FSDP strategy insists on this hook. The network is sharded already."""

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return self.own_optimizers

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch.map(lambda value: value.to(device, non_blocking=True))

    def averaged_network(self) -> nn.Module:
        """The EMA, which any one process can run."""
        return self.empty_network.filled_from(self.ema.network) if self.empty_network else self.ema.network

    def keep_as_guide(self, weights: Weights) -> None:
        """On the host, unless it is sharded as the EMA is."""
        own = self.ema.network.state_dict()
        self.early = {
            name: laid_out_as(own[name], whole(value)) if is_sharded(own[name]) else value.to("cpu", copy=True)
            for name, value in weights.items()
        }

    def snapshot(self, training: dict[str, Any] | None = None) -> PendingCheckpoint:
        """All that sampling needs."""
        weights, early, training = copied_to_main([self.ema.network.state_dict(), self.early, training], self.world)
        profile = Profile(self.budget.step, self.settings.ema_power)
        return lambda: replace(
            Checkpoint.of(self.spec, weights, training), early=early and on_host(early), profile=profile
        )

    def checkpoint(self) -> PendingCheckpoint:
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
        return self.snapshot(training)

    def restore(self, checkpoint: Checkpoint) -> None:
        """All of it is copied, since its tensors map a file."""
        training: Any = checkpoint.training
        self.budget = replace(self.budget, step=training["step"], seconds=training["seconds"])
        self.first_loss = training["first_loss"]
        self.best_val_loss, self.validated = training.get("best_val_loss"), training.get("validated", 0)
        if checkpoint.early:
            self.keep_as_guide(checkpoint.early)
        load_weights(self.ema.network, checkpoint.weights)
        load_weights(self.network, training["weights"])
        self.objective_module.load_state_dict(training.get("objective", {}))
        for optimizer, state in zip(self.own_optimizers, training["optimizers"], strict=True):
            restore(optimizer, state)
