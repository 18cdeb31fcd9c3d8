"""What happens between steps: the clock, metrics.csv, checkpoints and signals."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor, nn

from fmrun import signals
from fmrun.errors import UserError
from fmrun.model.checkpoint import LAST
from fmrun.model.model import Model
from fmrun.progress import Progress
from fmrun.training.curves import Curves, Row
from fmrun.training.module import FlowModule
from fmrun.training.monitor import Monitor
from fmrun.world import World

SECONDS_BETWEEN_CHECKPOINTS = 120
DIVERGED = 100  # times the first loss, or times 1 if that was smaller


class LogAndCheckpoint(Callback):
    def __init__(
        self, module: FlowModule, out: Path, world: World, monitors: Sequence[Monitor], track: Callable[[Row], None]
    ) -> None:
        self.module, self.settings, self.budget = module, module.settings, module.budget
        self.out, self.world, self.monitors, self.track = out, world, monitors, track
        self.cleanup = ExitStack()
        self.signal = 0
        self.unlogged: list[dict[str, Tensor]] = []
        self.saved_step, self.saved_at, self.logged_at = self.budget.step, self.budget.seconds, self.budget.seconds
        self.note = ""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # Here, because Lightning has just installed its own handler, which would exit without saving.
        self.cleanup.enter_context(signals.handling(lambda number: setattr(self, "signal", number)))
        if self.world.main:
            self.curves = Curves(self.out / "metrics.csv", self.budget.step)
            self.bar = self.cleanup.enter_context(Progress("Training", 1, self.budget.progress))
        self.origin = time.monotonic() - self.budget.seconds

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        budget, settings = self.budget, self.settings
        self.unlogged.append(outputs["losses"])
        seconds, signal = self.world.largest(time.monotonic() - self.origin, self.signal)  # so that all ranks agree
        budget.tick(seconds)

        finished = budget.progress >= 1
        if settings.checkpoint_every:
            due = budget.step % settings.checkpoint_every == 0
        else:
            due = budget.seconds - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS
        save = due or finished or signal
        monitors = [monitor for monitor in self.monitors if finished or budget.step % monitor.every == 0]
        if save or monitors or budget.step == 1 or budget.step % settings.log_every == 0:
            self.write_row(monitors)
        if save:
            self.save()
        if self.world.main:
            self.bar.advance(budget.progress - self.bar.done, self.note)
        if finished or signal:
            self.signal, trainer.should_stop = int(signal) or self.signal, True

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.cleanup.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.cleanup.close()

    def write_row(self, monitors: Sequence[Monitor]) -> None:
        module, budget = self.module, self.budget
        losses = self.mean_losses()
        loss = sum(losses.values())
        module.first_loss = module.first_loss or loss
        if not math.isfinite(loss) or loss > DIVERGED * max(1, module.first_loss):
            raise self.diverged(f"the loss is {loss:.3g}")
        speed = len(self.unlogged) * (self.settings.batch_size or 0) / (budget.seconds - self.logged_at)
        self.note = f"step {budget.step}, loss {loss:.4f}, {speed:,.0f} examples/s"
        self.unlogged, self.logged_at = [], budget.seconds

        row: Row = {"step": budget.step, "seconds": round(budget.seconds, 3), "loss": loss, "lr": module.lr}
        if len(losses) > 1:
            row |= {f"loss_{name}": value for name, value in losses.items()}
        started = time.monotonic()
        for monitor in monitors:
            row |= monitor.measure(Model(module.spec, module.ema.network, self.world.device))
        self.origin += time.monotonic() - started  # measuring isn't charged to the budget
        if self.world.main:
            self.curves.append(row)
            self.track(row)

    def mean_losses(self) -> dict[str, float]:
        """Since the last row, over all ranks. This is the only place where the host waits for the device."""
        names = dict.fromkeys(name for step in self.unlogged for name in step)
        sums = {
            name: float(torch.stack([step[name] for step in self.unlogged if name in step]).sum()) for name in names
        }
        ranks = self.world.gather(sums)
        return {name: sum(rank.get(name, 0) for rank in ranks) / len(ranks) / len(self.unlogged) for name in names}

    def save(self) -> None:
        if not nn.utils.get_total_norm(self.module.weights).isfinite():
            raise self.diverged("the weights are no longer finite")
        self.world.once(lambda: self.module.checkpoint().save(self.out / LAST))
        self.saved_step, self.saved_at = self.budget.step, self.budget.seconds

    def diverged(self, symptom: str) -> UserError:
        kept = f"{self.out / LAST} holds step {self.saved_step}. " if self.saved_step else ""
        return UserError(
            f"Training diverged by step {self.budget.step}: {symptom}. {kept}Lower lr={self.settings.lr:g}."
        )
