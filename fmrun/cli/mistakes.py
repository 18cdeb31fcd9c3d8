"""Mistakes on the command line that Hydra lets pass, or words for programmers."""

import difflib
import re
from pathlib import Path

from fmrun.cli.help import keys
from fmrun.errors import require
from fmrun.options import CONF
from fmrun.runs.job import Job
from fmrun.settings.tune import TuneSettings

MAKING_SAMPLES = {"nfe", "solver", "solvers", "grid", "shift", "straighten"}
GUIDING = {"guider", "guidance", "autoguidance", "guide", "guidance_interval"}
NEEDING_A_MODEL = MAKING_SAMPLES | GUIDING | {"ema_length", "precision", "reference_nfe", "geometry", "likelihood"}


def refuse_idle(job: Job) -> None:
    """A setting that would be accepted and then ignored."""
    used = {*job.shared.then, *["eval"] * bool(getattr(job.settings, "eval_every", None))}
    for key in job.typed:
        stage, *rest = key.lstrip("+").split(".")
        settings, name = (job.chained[stage], rest[0]) if stage in job.chained and rest else (job.settings, stage)
        require(stage not in job.chained or stage in used, f"{key} has no effect without then=[{stage}].")
        if getattr(settings, "samples", None):
            require(name not in NEEDING_A_MODEL, f"{key} doesn't apply to samples=, which are made already.")
        if name == "guide" and getattr(settings, "guide", None):
            weights = getattr(settings, "autoguidance", 1)
            require(weights not in (1, [1]), f"{key} has no effect without autoguidance=auto, or a weight.")
        if name == "features" and isinstance(settings, TuneSettings):
            require(settings.autoguidance == "auto", f"{key} has no effect without autoguidance=auto.")
        if name == "pair_share":
            require(getattr(settings, "minutes", None), f"{key} divides minutes=, which isn't set.")


def refuse_shadowing(config_dir: Path | None) -> None:
    """Hydra would take the built-in file, and ignore the user's without a word."""
    for file in config_dir.rglob("*.yaml") if config_dir else ():
        assert config_dir
        require(not (CONF / file.relative_to(config_dir)).exists(), f"{file} has a built-in option's name. Rename it.")


def shorten(error: Exception, command: str) -> str:
    message = str(error).partition("Config search path")[0].strip()
    if unknown := re.match(r"Could not override '([^']+)'", message):
        key = unknown[1]
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(key, keys(command), 1))
        if "." in key:
            close = f" The chosen {key.rpartition('.')[0]} doesn't have it; --help shows what it has."
        elif command != "train" and key in keys("train"):
            close = " A model's settings come from its checkpoint."
        return f"fmrun {command} has no setting {key!r}.{close} See `fmrun {command} --help`."
    if missing := re.search(r"Could not find '(\w+)/(.*)'", message):
        options = ", ".join(re.findall(r"^\t(\S+)$", message, re.MULTILINE))
        return f"There is no {missing[1]} {missing[2]!r}. Choose from {options}."
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", message):
        return f"{ambiguous[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
    return "\n".join(message.splitlines()[:4])
