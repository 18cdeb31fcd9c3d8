"""From a composed config to a running job."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

from fmrun.cli import cluster
from fmrun.cli.launch import launch
from fmrun.cli.mistakes import refuse_idle
from fmrun.cli.sweep import Sweep
from fmrun.errors import UserError, require
from fmrun.options import CONF, as_stored
from fmrun.runs import folder
from fmrun.runs.job import Job


def register_resolvers() -> None:
    # The regularisation at which entropic OT and a bridge of this sigma give the Schrödinger bridge.
    OmegaConf.register_new_resolver("bridge_regularization", lambda sigma: 2 * sigma**2, replace=True)


@dataclass(frozen=True)
class Task:
    """What Hydra calls for each job, maybe on another machine."""

    command: str
    argv: list[str]
    typed: list[str]  # the keys on the command line
    sweep: Sweep
    config_dir: Path | None

    def __call__(self, config: DictConfig) -> float | None:
        register_resolvers()
        hydra_config = HydraConfig.get()
        if hydra_config.mode != RunMode.MULTIRUN:
            return self.run_single(config)
        taken = (self.sweep.out / folder.RECORD).exists()
        require(not taken, f"out={self.sweep.out} holds a run, not a sweep. Choose another.")
        out = self.sweep.folder(hydra_config)
        return self.sweep.attempt(self.command, out, lambda: launch(self.job(config, out)))

    def run_single(self, config: DictConfig) -> float | None:
        job = self.job(config)
        if not job.continues and cluster.outside_size() == 1:
            folder.require_free(job.out, job.command)  # now, and not after torch has been imported
        return launch(job)

    def job(self, config: DictConfig, out: Path | None = None) -> Job:
        # A console script doesn't search the working directory, where a user's own classes are.
        folders = [str(path.absolute()) for path in (Path(), self.config_dir) if path]
        sys.path += [path for path in folders if path not in sys.path]
        try:
            values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        except MissingMandatoryValue as error:
            raise UserError(f"Give {error.full_key}=... See `fmrun {self.command} --help`.") from None
        for settings in (values, values.get("eval", {})):
            if "solvers" in settings:
                settings["solvers"] = [self.solver(name) for name in settings["solvers"]]
        values |= {"out": str(out)} if out else {}
        sweep = self.sweep.out.name if out else None
        job = Job.of(self.command, values, argv=self.argv, typed=self.typed, sweep=sweep, config_dir=self.config_dir)
        refuse_idle(job)
        return job

    def solver(self, name: Any) -> Any:
        if isinstance(name, dict):
            return name
        files = [file for root in (CONF, self.config_dir) if root for file in root.glob("solver/*.yaml")]
        found = [file for file in files if file.stem == name]
        require(found, f"There is no solver {name!r}. See `fmrun eval --help`.")
        return as_stored("solver", cast(dict[str, Any], OmegaConf.to_container(OmegaConf.load(found[0]))))
