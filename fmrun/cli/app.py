"""Hand a command to Hydra, and each config that it composes to the launcher."""

import os
import re
import secrets
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from fmrun.cli import cluster
from fmrun.cli.arguments import Arguments
from fmrun.cli.configs import register
from fmrun.cli.mistakes import refuse_shadowing, shorten
from fmrun.cli.quoting import unquote
from fmrun.cli.resume import stored_config
from fmrun.cli.sweep import Sweep
from fmrun.cli.task import Task, register_resolvers
from fmrun.errors import UserError, require
from fmrun.settings import COMMANDS, STUDENTS
from fmrun.settings.base import absolute


def run_command(command: str, words: list[str]) -> int:
    arguments = Arguments.parse(words)
    refuse_shadowing(arguments.config_dir)
    for prefix in ("", *(f"{name}." for name in STUDENTS)):
        given = [arguments.overrides.get(prefix + key, "null") != "null" for key in ("steps", "minutes")]
        require(not all(given), f"Give {prefix}steps or {prefix}minutes, not both.")
    config_name = command
    if "resume" in arguments.overrides and "resume" in COMMANDS[command].takes:
        config_name = stored_config(command, arguments)
    else:
        register(command)
    fresh = f"outputs/{time.strftime('%Y-%m-%d_%H-%M-%S')}_{command}_{secrets.token_hex(2)}"
    out = arguments.overrides.setdefault("out", cluster.agree(fresh))
    require(out not in ("", "null"), "out= needs a folder. Leave it out for a new one under outputs/.")
    overrides = arguments.for_hydra(command)
    sweep = Sweep.of(Path(absolute(unquote(out))), overrides)

    task = Task(command, ["fmrun", command, *words], list(arguments.overrides), sweep, arguments.config_dir)
    register_resolvers()
    try:
        if is_single_job(arguments):
            task.run_single(compose(config_name, overrides))
        else:
            call_hydra(config_name, arguments.flags + overrides, task)
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(shorten(error, command)) from None
    finally:
        status = sweep.summarise() if cluster.is_main() else 0
    return status


def is_single_job(arguments: Arguments) -> bool:
    """Such a job can skip `hydra.main`, which composes the config twice: first to see if it asks for a sweep."""
    return not arguments.flags and not any(re.match(r"\+|experiment|hydra", key) for key in arguments.overrides)


def compose(config_name: str, overrides: list[str]) -> DictConfig:
    with hydra.initialize_config_module("fmrun.conf", version_base="1.3"):
        return hydra.compose(config_name, overrides)


def call_hydra(config_name: str, words: list[str], task: Callable[[DictConfig], Any]) -> None:
    failures: list[Exception] = []

    def main(config: DictConfig) -> Any:
        try:
            return task(config)
        except Exception as error:  # Hydra would print every override before the message
            failures.append(error)
            return None

    with (
        patch.object(sys, "argv", ["fmrun", *words]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),  # or Hydra prints errors itself
        # One of Hydra 1.3's help texts isn't a string, which argparse refuses. Nothing public turns that off.
        patch.object(ArgumentParser, "_check_help"),
    ):
        hydra.main("pkg://fmrun.conf", config_name, version_base="1.3")(main)()
    if failures:
        raise failures[0]
