"""Each command's Hydra config, made from the declarations in fmrun/settings."""

from typing import Any

from hydra.core.config_store import ConfigStore

from fmrun.settings import COMMANDS, followers
from fmrun.settings.base import Settings
from fmrun.settings.job import EVERY_COMMAND_TAKES, JobSettings


def register(command: str) -> None:
    own = COMMANDS[command]
    values, groups = declare(own)
    job_values, job_groups = declare(JobSettings, only=(*own.takes, *EVERY_COMMAND_TAKES))
    for name in followers(command):
        values[name], chained_groups = declare(COMMANDS[name], prefix=f"{name}.")
        groups += chained_groups
    # Later entries override earlier ones, so a dataset can change a default, and an experiment anything.
    order = ["_self_", "job", *job_groups, *groups, {"experiment": None}]
    ConfigStore.instance().store(command, {"defaults": order, **values, **job_values})


def declare(
    settings: type[Settings], prefix: str = "", only: tuple[str, ...] | None = None
) -> tuple[dict[str, Any], list[dict[str, str | None]]]:
    """The defaults of plain settings, and the entries of Hydra's defaults list for groups."""
    fields = {key: field for key, field in settings.model_fields.items() if only is None or key in only}
    groups = {key: group for key, group in settings.groups().items() if key in fields}
    values = {key: field.default for key, field in fields.items() if key not in groups}
    return values, [{group_key(group.folder, prefix + key): group.default} for key, group in groups.items()]


def group_key(folder: str, key: str) -> str:
    """Hydra's name for the group whose options are in `folder`, and whose settings go under `key`."""
    return folder if folder == key else f"{folder}@{key}"
