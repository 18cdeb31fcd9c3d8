"""One command with its settings, and the stages chained after it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from fmrun.model.trust import code_named_in
from fmrun.runs.settings import COMMANDS, Chained, JobSettings, parse
from fmrun.training.settings import Settings


@dataclass(frozen=True)
class Job:
    command: str
    shared: JobSettings
    settings: Settings
    chained: dict[str, Settings]
    argv: list[str]
    sweep: str | None = None  # the sweep's name. Its jobs continue whatever their folders hold

    @classmethod
    def of(cls, command: str, values: dict[str, Any], argv: list[str], sweep: str | None = None) -> "Job":
        """Check and sort the values of a composed config."""
        kind, stages = COMMANDS[command], get_args(Chained)
        shared = {key: value for key, value in values.items() if key in JobSettings.model_fields}
        own = {
            key: value
            for key, value in values.items()
            if key in kind.model_fields or not (key in shared or key in stages)
        }
        chained = {name: parse(COMMANDS[name], values[name], f"{name}.") for name in stages if name in values}
        return cls(command, parse(JobSettings, shared), parse(kind, own), chained, argv, sweep)

    @property
    def out(self) -> Path:
        return Path(self.shared.out)

    def trusting(self, suggestion: str) -> str:
        """The next command on a model that runs the user's own code needs trust=true."""
        own_code = self.shared.trust or any(code_named_in(self.settings.model_dump()))
        return re.sub(" (?=ckpt=|resume=)", " trust=true ", suggestion, count=1) if own_code else suggestion

    @property
    def continues(self) -> bool:
        return bool(self.sweep or self.shared.resume)
