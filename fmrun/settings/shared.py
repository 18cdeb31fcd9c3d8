"""Settings that several commands have."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from fmrun.options import Options
from fmrun.settings.base import BatchSize, CommandSettings, Count, File, Group, Seed, Share, setting
from fmrun.vocabulary import GridName, Penalty, Precision


def ordered(interval: tuple[float, float]) -> tuple[float, float]:
    if interval[0] > interval[1]:
        raise ValueError("the interval must start before it ends")
    return interval


Scale = Annotated[float, Field(ge=0)]
Weight = Scale | Literal["auto"]
Interval = Annotated[tuple[Share, Share], AfterValidator(ordered)]


class Computing(CommandSettings):
    """For every command that runs a network."""

    seed: Seed = setting(0, "decides everything random")
    precision: Precision = setting("auto", "float32 or bfloat16; auto is bfloat16 where it is fast and accurate")


class Guiding(Computing):
    guider: Annotated[Options, Group("guider", "cfg")]
    guidance: Scale = setting(1.0, "the scale of classifier-free guidance (CFG); 1 is none")
    autoguidance: Weight = setting(1.0, "guide by a weaker model; 1 is none, and auto the best known weight")
    guide: File | None = setting(None, "that weaker model; null is the run's own early snapshot")
    guidance_interval: Interval = setting([0.0, 1.0], "the times at which either guidance applies")


class Solving(Guiding):
    solver: Annotated[Options, Group("solver", "auto")]
    grid: GridName | None = setting(None, "uniform, logsnr or diffusers; null is uniform, or what solver=auto prefers")
    shift: PositiveFloat | None = setting(None, "above 1 puts more steps near the noise")
    straighten: bool | None = setting(None, "solve along the linear path, which turns Euler into DDIM")
    batch_size: BatchSize | None = setting(None, "samples at a time on one device")


class Optimization(Computing):
    """For every command that trains. A null is fitted to the network and the data."""

    makes_model = True

    steps: PositiveInt | None = setting(None, "the budget in optimiser steps")
    minutes: PositiveFloat | None = setting(None, "or in wall-clock time, with the schedule fitted to it")
    batch_size: BatchSize | None = setting(None, "examples per step, over all devices")
    micro_batch: BatchSize | None = setting(None, "examples per pass, with gradient accumulation; null fits memory")
    penalty: Penalty = setting("squared", "squared, or huber: the error's norm and not its square")
    optimizer: Literal["muon", "adamw"] | None = setting(None, "muon or adamw")
    lr: PositiveFloat | None = setting(None, "the peak learning rate")
    weight_decay: Share | None = setting(None, "on hidden matrices; null is 0.01, or more for a short, wide table")
    warmup: Share = setting(0.03, "the share of the budget over which the learning rate rises")
    decay: Share = setting(0.7, "the share over which it falls to zero")
    clip: PositiveFloat = setting(1.0, "gradient clipping: the largest norm")
    ema_power: Scale = setting(16.0, "the EMA of the weights spans about 1 / (this + 2) of the run")
    compile: bool | None = setting(None, "torch.compile; null compiles when the run is long enough to repay it")
    checkpoint_every: PositiveInt | None = setting(None, "steps between checkpoints; null is every two minutes")
    log_every: PositiveInt = setting(20, "steps per row of metrics.csv")

    def shards_over(self, devices: int) -> int:
        """How many of them the weights are divided among, or 0 if each has them all."""
        return devices if devices > 1 and getattr(self, "shard", False) else 0


class Teaching(Optimization, Guiding):
    """For `reflow` and `distill`, which divide their budget among phases."""

    takes = ("ckpt", "resume", "then", "dataset", "source")
    chainable = True

    penalty: Penalty = setting("huber", "on the teacher's pairs: huber, which is the error's norm, or squared")
    pairs: Count | None = setting(None, "of the teacher's, per round; null fits the budget")
