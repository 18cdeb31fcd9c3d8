"""What happens between steps: the budget, the curves, checkpoints and signals."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from fmrun import signals
from fmrun.errors import UserError
from fmrun.model.checkpoint import LAST
from fmrun.model.model import Model
from fmrun.progress import Progress
from fmrun.training.curves import Curves, Row
from fmrun.training.learner import Learner, learning_rate
from fmrun.training.monitor import Monitor
from fmrun.world import World

SECONDS_BETWEEN_CHECKPOINTS = 120
DIVERGED = 100  # times the first loss, or times 1 if that was smaller


class Supervisor(Callback):
    def __init__(
        self, learner: Learner, out: Path, world: World, monitors: Sequence[Monitor], track: Callable[[Row], None]
    ) -> None:
        self.learner, self.settings, self.out, self.world = learner, learner.settings, out, world
        self.monitors, self.track = monitors, track
        self.cleanup = ExitStack()
        self.signal = 0
        self.losses: list[torch.Tensor] = []
        self.saved_step, self.saved_at, self.logged_at = learner.step, learner.seconds, learner.seconds
        self.resumed_at = learner.seconds
        self.warm_at: float | None = None
        self.note = ""

    @property
    def progress(self) -> float:
        """The share of the budget that is spent."""
        if self.settings.steps:
            return self.learner.step / self.settings.steps
        budget, seconds = 60 * (self.settings.minutes or 0), self.learner.seconds
        if seconds >= budget:
            return 1.0
        # The first step may compile for a while. That time is spent, but the schedule doesn't skip it.
        before, warm = self.resumed_at / budget, self.warm_at or seconds
        return before + (1 - before) * (seconds - warm) / (budget - warm)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # Here, because Lightning has just installed its own handler, which would exit without saving.
        self.cleanup.enter_context(signals.handling(lambda number: setattr(self, "signal", number)))
        if self.world.main:
            self.curves = Curves(self.out / "metrics.csv", self.learner.step)
            self.bar = self.cleanup.enter_context(Progress("Training", 1, self.progress))
        self.origin = time.monotonic() - self.learner.seconds

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        half_step = 0.5 / self.settings.steps if self.settings.steps else 0
        module.lr = learning_rate(self.progress + half_step, self.settings)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        learner, settings = self.learner, self.settings
        self.losses.append(outputs["loss"])
        learner.seconds, signal = self.world.largest(time.monotonic() - self.origin, self.signal)
        self.warm_at = self.warm_at or learner.seconds
        finished = self.progress >= 1
        if settings.checkpoint_every:
            due = learner.step % settings.checkpoint_every == 0
        else:
            due = learner.seconds - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS
        save = due or finished or signal
        monitors = [monitor for monitor in self.monitors if finished or learner.step % monitor.every == 0]
        if save or monitors or learner.step == 1 or learner.step % settings.log_every == 0:
            self.report(module.lr, monitors)
        if save:
            self.save()
        if self.world.main:
            self.bar.advance(self.progress - self.bar.done, self.note)
        if finished or signal:
            self.signal, trainer.should_stop = int(signal) or self.signal, True

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.cleanup.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.cleanup.close()

    def report(self, lr: float, monitors: Sequence[Monitor]) -> None:
        """The only place where the host waits for the device."""
        learner = self.learner
        loss = sum(self.world.gather(float(torch.stack(self.losses).mean()))) / self.world.size
        learner.first_loss = learner.first_loss or loss
        if not math.isfinite(loss) or loss > DIVERGED * max(1, learner.first_loss):
            raise self.diverged(f"the loss is {loss:.3g}")
        speed = len(self.losses) * (self.settings.batch_size or 0) / (learner.seconds - self.logged_at)
        self.note = f"step {learner.step}, loss {loss:.4f}, {speed:,.0f} examples/s"
        self.losses, self.logged_at = [], learner.seconds
        row: Row = {"step": learner.step, "seconds": round(learner.seconds, 3), "loss": loss, "lr": lr}
        started = time.monotonic()
        for monitor in monitors:
            row |= monitor.measure(Model(learner.spec, learner.average, self.world.device))
        self.origin += time.monotonic() - started  # measuring isn't charged to the budget
        if self.world.main:
            self.curves.append(row)
            self.track(row)

    def save(self) -> None:
        if not self.learner.is_finite():
            raise self.diverged("the weights are no longer finite")
        self.world.once(lambda: self.learner.checkpoint().save(self.out / LAST))
        self.saved_step, self.saved_at = self.learner.step, self.learner.seconds

    def diverged(self, symptom: str) -> UserError:
        kept = f"{self.out / LAST} holds step {self.saved_step}. " if self.saved_step else ""
        return UserError(
            f"Training diverged by step {self.learner.step}: {symptom}. {kept}Lower lr={self.settings.lr:g}."
        )
