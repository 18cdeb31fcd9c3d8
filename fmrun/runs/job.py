"""One command with its settings, and the stages chained after it."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fmrun.errors import require
from fmrun.model.trust import code_named_in
from fmrun.runs.hints import suggest
from fmrun.settings import COMMANDS, followers
from fmrun.settings.base import CommandSettings
from fmrun.settings.job import JobSettings


@dataclass(frozen=True)
class Job:
    command: str
    shared: JobSettings
    settings: CommandSettings
    chained: dict[str, CommandSettings]
    argv: Sequence[str] = ()
    typed: Sequence[str] = ()  # the keys on the command line
    sweep: str | None = None  # the sweep's name. Its jobs continue whatever their folders hold
    config_dir: Path | None = None

    @classmethod
    def of(cls, command: str, values: dict[str, Any], **how: Any) -> Job:
        """Check and sort the values of a composed config."""
        kind, values = COMMANDS[command], dict(values)
        stages = followers(command)
        chained = {name: COMMANDS[name].parse(values.pop(name), f"{name}.") for name in stages if name in values}
        shared = {key: values.pop(key) for key in JobSettings.model_fields.keys() - kind.model_fields if key in values}
        job = cls(command, JobSettings.parse(shared), kind.parse(values), chained, **how)
        for name in job.shared.then:
            require(name in stages, f"then={name} isn't one of {', '.join(stages)}.")
            require(name in chained, f"This run has no settings for then={name}. Run `fmrun {name}` on its result.")
        needs_model = "ckpt" in kind.takes and not getattr(job.settings, "samples", None)
        require(job.shared.ckpt or not needs_model, "Give ckpt=RUN, where RUN is the folder that `fmrun train` wrote.")
        return job

    @property
    def out(self) -> Path:
        assert self.shared.out
        return Path(self.shared.out)

    @property
    def continues(self) -> bool:
        return bool(self.sweep or self.shared.resume)

    def continuation(self) -> str:
        """The command that takes up this job after an interruption."""
        if "resume" in self.settings.takes:
            return self.runnable(suggest(self.command, "resume", self.out))
        return shlex.join([*(word for word in self.argv if not word.startswith("out=")), f"out={self.out}"])

    def runnable(self, suggestion: str) -> str:
        """The next command on a model of the user's own code needs trust in that code, and the folder it is in."""
        if not (self.shared.trust or any(code_named_in(self.settings.model_dump()))):
            return suggestion
        folder = f" --config-dir {shlex.quote(str(self.config_dir))}" if self.config_dir else ""
        return re.sub(" (?=ckpt=|resume=)", lambda _: f"{folder} trust=true ", suggestion, count=1)
