"""Copies of curves and pictures for Weights & Biases. Without logger=wandb, nothing leaves the machine."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fmrun.errors import UserError
from fmrun.files import read_json, write_json
from fmrun.stages.job import Job
from fmrun.stages.settings import parse
from fmrun.training.settings import Settings


class Logger(Settings):
    name: Literal["csv", "wandb"]
    project: str | None = None
    entity: str | None = None
    mode: Literal["online", "offline"] | None = None


@dataclass(frozen=True)
class Tracker:
    run: Any = None
    section: str = ""

    def curve(self, row: dict[str, Any], x: str = "step") -> None:
        if self.run:
            self.run.define_metric(f"{self.section}/*", step_metric=f"{self.section}/{x}")
            self.run.log({f"{self.section}/{key}": value for key, value in row.items()})

    def within(self, part: str) -> "Tracker":
        return Tracker(self.run, f"{self.section}-{part}")

    def picture(self, path: Path) -> None:
        if self.run and path.exists():
            import wandb

            self.run.log({f"pictures/{self.section}": wandb.Image(str(path))})


@contextmanager
def tracking(job: Job, config: dict[str, Any], main: bool) -> Iterator[Any]:
    """The job's wandb run, which is the same one after a resume, or None."""
    logger = parse(Logger, job.shared.logger, "logger.")
    if logger.name == "csv" or not main:
        yield None
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read on import
    import wandb

    identity = job.out / ".wandb.json"
    if not identity.exists():
        write_json(identity, {"id": secrets.token_hex(6), "group": job.sweep})
    try:
        run = wandb.init(
            **{key: read_json(identity)[key] for key in ("id", "group")},
            **logger.model_dump(exclude={"name"}),
            name=job.out.name,
            job_type=job.command,
            dir=job.out,
            resume="allow",
        )
    except wandb.Error as error:
        raise UserError(f"wandb: {error}\nRun `wandb login`, or use logger.mode=offline.") from None
    run.config.update(config, allow_val_change=True)
    with run:
        yield run
