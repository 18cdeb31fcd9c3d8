"""How to optimise. The defaults, and what each setting means, are in conf/stage/."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from fmrun.vocabulary import Penalty, Precision

Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Group = dict[str, Any]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Optimization(Settings):
    seed: Seed
    steps: PositiveInt | None
    minutes: PositiveFloat | None
    batch_size: PositiveInt | None
    micro_batch: PositiveInt | None
    time: Group
    penalty: Penalty
    optimizer: Literal["muon", "adamw"] | None
    lr: PositiveFloat | None
    weight_decay: Share
    warmup: Share
    decay: Share
    clip: PositiveFloat
    ema_power: Annotated[float, Field(ge=0)]
    precision: Precision
    compile: bool | None
    checkpoint_every: PositiveInt | None
    log_every: PositiveInt
