"""What every command's work has in common. One command in a chain is a stage."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from fmrun.errors import UserError
from fmrun.model.checkpoint import locate
from fmrun.model.model import Model
from fmrun.runs.job import Job
from fmrun.runs.tracking import Tracker
from fmrun.world import World


@dataclass(frozen=True)
class Context:
    job: Job
    world: World
    model: Model | None  # from `ckpt`, or from the stage before

    @property
    def given(self) -> Model:
        if self.model is None:
            raise UserError("Say which model: ckpt=RUN, where RUN is the folder that `fmrun train` wrote.")
        return self.model

    def load(self, key: str, path: str) -> Model:
        """Another model than `ckpt`, which the setting `key` names."""
        return Model.load(locate(path, key), self.world.device, self.job.shared.trust)


@dataclass(frozen=True)
class Result:
    model: Model | None = None  # a new one, if the stage made one
    score: float | None = None  # what a sweeper minimises
    suggestions: list[str] = field(default_factory=list)


class Stage(Protocol):
    """Building a stage checks all that can be checked and writes nothing, so a chain is validated by building it."""

    settings: Any  # with every null that it decides filled in
    input: str | None  # identifies the data or the weights that it starts from
    outcome: Model | None  # a stand-in for what it hands on, with no training done
    teacher: str | None = None  # the model that its own is trained from

    def run(self, out: Path, tracker: Tracker) -> Result: ...

    def precision(self, asked: Any) -> str | None:
        """What the network runs in, under this value of the setting."""
        return self.outcome.precision(asked) if asked and self.outcome else None
