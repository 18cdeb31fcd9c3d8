"""Hand a command to Hydra, and each config that it composes to the launcher."""

import difflib
import os
import re
import secrets
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from fmrun.cli import cluster
from fmrun.cli.arguments import Arguments, unquote
from fmrun.cli.help import CONF, read
from fmrun.cli.launch import launch
from fmrun.cli.resume import stored_config
from fmrun.cli.sweep import Sweep
from fmrun.errors import UserError, require
from fmrun.stages import folder
from fmrun.stages.job import Job
from fmrun.stages.settings import absolute


def run_command(command: str, words: list[str]) -> int:
    arguments = Arguments.parse(words)
    refuse_shadowing(arguments.config_dir)
    for prefix in ("", "reflow."):
        given = [arguments.overrides.get(prefix + key, "null") != "null" for key in ("steps", "minutes")]
        require(not all(given), f"Give {prefix}steps or {prefix}minutes, not both.")
    config_name = command
    if "resume" in arguments.overrides and command in ("train", "reflow"):
        config_name = stored_config(command, arguments)
    fresh = f"outputs/{time.strftime('%Y-%m-%d_%H-%M-%S')}_{command}_{secrets.token_hex(2)}"
    out = arguments.overrides.setdefault("out", cluster.agree(fresh))
    require(out not in ("", "null"), "out= needs a folder. Leave it out for a new one under outputs/.")
    overrides = arguments.for_hydra(command)
    sweep = Sweep.of(Path(absolute(unquote(out))), overrides)
    if arguments.multirun:
        require(
            not (sweep.out / folder.RECORD).exists(), f"out={out} holds a run, not a sweep. Choose another."
        )
    task = Task(command, ["fmrun", command, *words], list(arguments.overrides), sweep, arguments.config_dir)
    try:
        call_hydra(config_name, arguments.flags + overrides, task)
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(shorten(error, command)) from None
    finally:
        status = sweep.summarise() if cluster.is_main() else 0
    return status


def call_hydra(config_name: str, words: list[str], task: Callable[[DictConfig], Any]) -> None:
    def main(config: DictConfig) -> Any:
        return task(config)

    register_resolvers()
    # Hydra reads the process's arguments, and prints errors itself unless told to raise them.
    with patch.object(sys, "argv", ["fmrun", *words]), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        hydra.main("pkg://fmrun.conf", config_name, version_base="1.3")(main)()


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
        # A console script doesn't search the working directory, where a user's own classes are.
        folders = [str(path.absolute()) for path in (Path(), self.config_dir) if path]
        sys.path += [path for path in folders if path not in sys.path]
        hydra_config = HydraConfig.get()
        if hydra_config.mode == RunMode.MULTIRUN:
            out = self.sweep.folder(hydra_config)
            return self.sweep.attempt(self.command, out, lambda: launch(self.job(config, out)))
        job = self.job(config)
        if not job.continues and cluster.outside_size() == 1:
            folder.require_empty(job.out)
        return launch(job)

    def job(self, config: DictConfig, out: Path | None = None) -> Job:
        try:
            values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        except MissingMandatoryValue as error:
            raise UserError(f"Give {error.full_key}=... See `fmrun {self.command} --help`.") from None
        for settings in (values, values.get("eval", {})):
            if "solvers" in settings:
                settings["solvers"] = [self.solver(name) for name in settings["solvers"]]
        values |= {"out": str(out)} if out else {}
        job = Job.of(self.command, values, self.argv, self.sweep.out.name if out else None)
        used = {*job.shared.then, *["eval"] * bool(values.get("eval_every"))}
        for key in self.typed:
            stage = key.lstrip("+").partition(".")[0]
            require(stage not in job.chained or stage in used, f"{key} has no effect without then=[{stage}].")
        return job

    def solver(self, name: Any) -> Any:
        if isinstance(name, dict):
            return name
        files = [root / "solver" / f"{name}.yaml" for root in (CONF, self.config_dir) if root]
        found = [file for file in files if file.exists()]
        require(found, f"There is no solver {name!r}. See `fmrun eval --help`.")
        return OmegaConf.to_container(OmegaConf.load(found[0]))


def refuse_shadowing(config_dir: Path | None) -> None:
    """Hydra would take the built-in file, and ignore the user's without a word."""
    for file in config_dir.rglob("*.yaml") if config_dir else ():
        assert config_dir
        require(
            not (CONF / file.relative_to(config_dir)).exists(),
            f"{file} has a built-in option's name. Rename it.",
        )


def shorten(error: Exception, command: str) -> str:
    message = str(error).partition("Config search path")[0].strip()
    if unknown := re.match(r"Could not override '([^']+)'", message):
        key = unknown[1]
        known = [name for _, name, _ in read(command)]
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(key, known, 1))
        if "." in key:
            close = f" The chosen {key.rpartition('.')[0]} doesn't have it; --cfg job shows what it has."
        elif command != "train" and key in [name for _, name, _ in read("train")]:
            close = " A model's settings come from its checkpoint."
        return f"fmrun {command} has no setting {key!r}.{close} See `fmrun {command} --help`."
    if missing := re.search(r"Could not find '(\w+)/(.*)'", message):
        options = ", ".join(re.findall(r"^\t(\S+)$", message, re.MULTILINE))
        return f"There is no {missing[1]} {missing[2]!r}. Choose from {options}."
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", message):
        return f"{ambiguous[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
    return "\n".join(message.splitlines()[:4])
