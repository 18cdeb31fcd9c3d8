"""What happens between steps: the clock, metrics.csv, snapshots, checkpoints and signals."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor, nn

from fmrun import signals
from fmrun.errors import Diverged, Interrupted, UserError
from fmrun.files import snapshots_in
from fmrun.model.checkpoint import BEST, LAST, snapshot_path
from fmrun.model.model import Model
from fmrun.progress import Progress
from fmrun.training.curves import Curves, Row
from fmrun.training.module import FlowModule
from fmrun.training.monitor import Monitor
from fmrun.training.saving import Saver
from fmrun.training.sharding import whole
from fmrun.training.steering import SNAPSHOTS, Steering, snapshots_between
from fmrun.world import World

SECONDS_BETWEEN_CHECKPOINTS = 120
DIVERGED = 100  # times the first loss, or times 1 if that was smaller


class LogAndCheckpoint(Callback):
    def __init__(
        self,
        module: FlowModule,
        model: Model,
        out: Path,
        world: World,
        track: Callable[[Row], None],
        monitors: Sequence[Monitor],
        steering: Steering,
    ) -> None:
        self.untrained, self.steering = model, steering
        self.module, self.settings, self.budget = module, module.settings, module.budget
        self.out, self.world, self.monitors, self.track = out, world, monitors, track
        self.cleanup, self.saver = ExitStack(), Saver(world)
        self.cleanup.enter_context(self.saver.thread)
        self.signal = 0
        self.unlogged: list[dict[str, Tensor]] = []
        self.saved_step, self.saved_at, self.logged_at = self.budget.step, self.budget.seconds, self.budget.seconds
        self.progress, self.note = self.budget.progress, ""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # Here, because Lightning has just installed its own handler, which would exit without saving.
        self.cleanup.enter_context(signals.handling(lambda number: setattr(self, "signal", number)))
        if self.world.main:
            self.curves = Curves(self.out / "metrics.csv", self.budget.step)
            for step, path in snapshots_in(self.out / LAST.parent).items():
                if step > self.budget.step:  # its steps are taken again, and by the clock it may fall elsewhere
                    path.unlink()
                    path.with_suffix(".png").unlink(missing_ok=True)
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
        monitors = [monitor for monitor in self.monitors if finished or budget.step % monitor.every == 0]
        monitors = [monitor for monitor in monitors if not (signal and monitor.is_slow)]
        slow = any(monitor.is_slow for monitor in monitors)
        save, regular = due or finished or signal, finished or budget.step % settings.log_every == 0
        row = self.row(may_validate=regular) if save or monitors or regular or budget.step == 1 else {}
        if self.steering.draw and (due_now := snapshots_between(self.progress, budget.progress, budget.steps)):
            self.take_snapshot(self.steering.draw, is_first=SNAPSHOTS[0] in due_now)
        self.progress = budget.progress
        if row:
            self.measure_and_log(row, monitors, slow)
        if save and not slow:
            self.save()
        if finished or signal:
            self.saver.wait()
        if self.world.main:
            self.bar.advance(budget.progress - self.bar.done, self.note)
        if finished or signal:
            self.signal, trainer.should_stop = int(signal) or self.signal, True

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.cleanup.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.cleanup.close()

    def row(self, may_validate: bool) -> Row:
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
        with self.off_the_clock():
            return row | (self.validate() if may_validate else {})

    def measure_and_log(self, row: Row, monitors: Sequence[Monitor], slow: bool) -> None:
        try:
            with self.off_the_clock(), self.after_saving() if slow else nullcontext():
                for monitor in monitors:
                    row |= monitor.measure(self.averaged())
        finally:
            if self.world.main:
                self.curves.append(row)
                self.track(row)

    @contextmanager
    def after_saving(self) -> Iterator[None]:
        """With nothing to lose, a signal needn't wait for the block to end."""
        self.save()
        self.saver.wait()
        with signals.handling(signals.interrupt):
            if self.signal:
                raise Interrupted(self.signal)
            yield

    def validate(self) -> Row:
        """At the first regular row after each of a few marks along the budget."""
        module, steering = self.module, self.steering
        mark = int(steering.validations * self.budget.progress)
        if not (steering.held_out or steering.distance) or (mark == module.validated and mark < steering.validations):
            return {}
        module.validated = mark
        if steering.distance:
            name, loss = "distance", steering.distance(self.averaged())
        else:
            name, loss = "val_loss", fmean(self.world.gather(module.validation_loss(steering.held_out)))
        if loss < (math.inf if module.best_val_loss is None else module.best_val_loss):
            module.best_val_loss = loss
            self.saver.start(module.snapshot, self.out / BEST)
        return {name: loss}

    def take_snapshot(self, draw: Callable[[Model, Path], None], is_first: bool) -> None:
        self.require_finite_weights()
        path = snapshot_path(self.out, self.budget.step)
        with self.off_the_clock():
            self.saver.start(self.module.snapshot, path)
            model = self.averaged()
            with suppress(UserError):  # samples that aren't finite; the loss will say whether the run has diverged
                self.world.once(lambda: draw(model, path.with_suffix(".png")))
            if is_first:
                self.module.keep_as_guide(model.network.state_dict())

    def averaged(self) -> Model:
        """Until it has a guide, a model stands in for its own."""
        network, early = self.module.averaged_network(), self.module.early
        early = {name: whole(value).cpu() for name, value in early.items()} if early else network.state_dict()
        return replace(self.untrained, network=network, early=early)

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.origin += time.monotonic() - started

    def mean_losses(self) -> dict[str, float]:
        """Since the last row, over all ranks. It makes the host wait for the device, which a step never does."""
        names = dict.fromkeys(name for step in self.unlogged for name in step)
        sums = {
            name: float(torch.stack([step[name] for step in self.unlogged if name in step]).sum()) for name in names
        }
        ranks = self.world.gather(sums)
        return {name: sum(rank.get(name, 0) for rank in ranks) / len(ranks) / len(self.unlogged) for name in names}

    def require_finite_weights(self) -> None:
        if not whole(nn.utils.get_total_norm(self.module.weights)).isfinite():
            raise self.diverged("the weights are no longer finite")

    def save(self) -> None:
        self.require_finite_weights()
        self.saver.start(self.module.checkpoint, self.out / LAST)
        # From now, or a slow file system would make every step save.
        self.saved_step, (self.saved_at,) = self.budget.step, self.world.largest(time.monotonic() - self.origin)

    def diverged(self, symptom: str) -> Diverged:
        self.saver.wait()
        kept = f"{self.out / LAST} holds step {self.saved_step}. " if self.saved_step else ""
        return Diverged(
            f"Training diverged by step {self.budget.step}: {symptom}. {kept}Lower lr={self.settings.lr:g}."
        )
