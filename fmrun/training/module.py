"""The Lightning module: one optimiser step of a flow."""

from contextlib import nullcontext
from typing import Any

import torch
from lightning import LightningModule

from fmrun.flow.flow import Flow
from fmrun.training.learner import Learner
from fmrun.training.stream import DROPOUT, Batch, derive


class FlowModule(LightningModule):
    def __init__(self, flow: Flow, learner: Learner) -> None:
        super().__init__()
        self.automatic_optimization = False  # there are two optimisers, and micro-batches of unequal size
        self.flow, self.learner, self.network = flow, learner, learner.network
        self.lr = 0.0

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return self.learner.optimizers

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch.map(lambda value: value.to(device, non_blocking=True))

    def training_step(self, batch: Batch) -> torch.Tensor:
        settings, size = self.learner.settings, len(batch.t)
        generator = torch.cuda.default_generators[self.device.index] if self.on_gpu else torch.default_generator
        generator.manual_seed(derive(settings.seed, DROPOUT, self.learner.step, self.global_rank))
        micro = settings.micro_batch or size
        strategy: Any = self.trainer.strategy
        total = torch.zeros((), device=self.device)
        for start in range(0, size, micro):
            x0, x1, t, z, cond = batch.part(slice(start, start + micro)) if micro < size else batch
            more = start + micro < size and self.trainer.world_size > 1
            with strategy.block_backward_sync() if more else nullcontext():
                loss = self.flow.loss(x0, x1, t, cond, z) * (len(t) / size)
                self.manual_backward(loss)
            total += loss.detach()
        self.learner.update(self.lr)
        return total
