"""Copies of curves and pictures for Weights & Biases. Without logger=wandb, nothing leaves the machine."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fmrun.errors import UserError, import_extra
from fmrun.files import read_json, write_json
from fmrun.runs.folder import read_config
from fmrun.runs.job import Job
from fmrun.world import World


@dataclass(frozen=True)
class Tracker:
    run: Any = None
    section: str = ""

    def curve(self, row: dict[str, Any], x: str = "step") -> None:
        if self.run:
            self.run.define_metric(f"{self.section}/*", step_metric=f"{self.section}/{x}")
            self.run.log({f"{self.section}/{key}": value for key, value in row.items()})

    def within(self, part: str) -> Tracker:
        return Tracker(self.run, f"{self.section}-{part}")

    def picture(self, path: Path) -> None:
        if self.run and path.exists():
            import wandb

            self.run.log({f"pictures/{self.section}": wandb.Image(str(path))})


@contextmanager
def tracking(job: Job, world: World) -> Iterator[Any]:
    """The job's wandb run on the main process, or None."""
    runs: list[Any] = []
    if job.shared.logger.name == "wandb" and not job.settings.shareable:
        world.once(lambda: runs.append(start_run(job)))
    failed = False
    try:
        yield next(iter(runs), None)
    except Exception:  # and not a signal, after which the run goes on
        failed = True
        raise
    finally:
        for run in runs:
            run.finish(exit_code=int(failed))


def start_run(job: Job) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read on import
    wandb = import_extra("wandb", "wandb")
    identity = job.out / ".wandb.json"  # makes it the same run after a resume
    if not identity.exists():
        write_json(identity, {"id": secrets.token_hex(6), "group": job.sweep})
    stored = read_json(identity)
    options = {"id": stored["id"], "group": stored["group"]} | job.shared.logger.model_dump(exclude={"name"})
    try:
        run = wandb.init(name=job.out.name, job_type=job.command, dir=job.out, resume="allow", **options)
    except wandb.Error as error:
        remedy = "Run `wandb login`, or use logger.mode=offline."
        raise UserError(f"wandb: {error}\n{remedy}") from None
    run.config.update(read_config(job.out), allow_val_change=True)
    return run
