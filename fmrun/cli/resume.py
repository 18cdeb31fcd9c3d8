"""resume=RUN: the run's stored settings take the place of the defaults."""

from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore

from fmrun.cli.arguments import Arguments
from fmrun.cli.quoting import escape, unquote
from fmrun.errors import require
from fmrun.model.trust import refuse_code
from fmrun.runs import folder
from fmrun.settings import STUDENTS
from fmrun.settings.base import absolute


def stored_config(command: str, arguments: Arguments) -> str:
    """Register the run's config with Hydra, and return its name. `arguments` keeps only what changes it."""
    overrides = arguments.overrides
    require(not arguments.multirun, "To continue a sweep, repeat its command with the same out=.")
    run = Path(absolute(unquote(overrides["resume"])))
    require(run.exists(), f"resume={overrides['resume']!r} doesn't exist. Give a run's folder.")
    if run.is_file():
        require(run.match("checkpoints/last.ckpt"), f"resume={run}: a run continues from its checkpoints/last.ckpt.")
        run = run.parent.parent
    stored, record = folder.read_config(run), folder.read_record(run)
    made_by = record.get("command", command)
    require(made_by == command, f"{run} was made by `fmrun {made_by}`, so `fmrun {command}` can't continue it.")
    require("out" in stored, f"{run} is a stage of a chain. Resume the run that holds it.")
    require(
        absolute(unquote(overrides.get("out", str(run)))) == str(run),
        "A resumed run continues in its own folder. Leave out out=, or copy the folder first.",
    )
    refuse_code(stored, run / folder.CONFIG, overrides.get("trust", "").lower() == "true")
    overrides["out"] = overrides["resume"] = str(run)
    if command in STUDENTS and {"steps", "minutes"} & set(overrides):
        same = all(
            str(stored[key]).removesuffix(".0") == overrides[key] for key in {"steps", "minutes"} & set(overrides)
        )
        require(
            same, f"The budget of `fmrun {command}` is divided among its phases, so it can't change. Start a new one."
        )
    for key, other in (("steps", "minutes"), ("minutes", "steps")):
        if key in overrides and other in stored:
            stored[other] = None
    for key in ("hydra", "defaults", "trust", *["logger"] * ("logger" in overrides)):
        stored.pop(key, None)
    # The first command may be repeated in full, so a choice that is the stored one is no change.
    flat = dict(folder.flatten(stored))
    for key in [key for key in overrides if f"{key}.name" in flat]:
        choice, was = overrides.pop(key), flat[f"{key}.name"]
        if was == "combined":
            was = f"[{','.join(name for name in stored[key] if name != 'name')}]"
        require(choice in (was, "auto"), f"{key}={choice} (was {was}) can't change on resuming.")
    require("experiment" not in overrides, "The run's settings include its experiment's. Leave out experiment=.")
    ConfigStore.instance().store(
        "resumed", {"defaults": ["job", {"logger": "csv"}, "_self_"], "trust": False, **as_text(stored)}
    )
    return "resumed"


def as_text(value: Any) -> Any:
    """Stored strings are data: ${oc.env:SECRET} in a stranger's config must stay those characters."""
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_text(item) for item in value]
    return escape(value) if isinstance(value, str) else value
