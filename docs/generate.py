"""Write docs/settings.md from the declarations in fmrun/settings and conf: `python docs/generate.py`."""

import re
from pathlib import Path

from fmrun.cli.help import as_typed, declared, keys, overrides, summary
from fmrun.options import CONF, REQUIRED, names
from fmrun.settings import COMMANDS
from fmrun.settings.base import Group
from fmrun.settings.job import EVERY_COMMAND_TAKES, JobSettings

PAGE = Path(__file__).with_name("settings.md")
GROUPS = sorted(folder.name for folder in CONF.iterdir() if names(folder.name) and folder.name != "source")
OPENING = f"""\
# Settings

Every setting with its default, as `fmrun COMMAND --help` lists them. [The command line](configuration.md) explains the
syntax. `python docs/generate.py` writes this page from `fmrun/settings/` and `conf/`, so edit those.

**Commands:** {", ".join(f"[{name}](#fmrun-{name})" for name in COMMANDS)}

**Groups of choices:** {", ".join(f"[{name}](#{name})" for name in GROUPS)}
"""


def page() -> str:
    sections = [OPENING, "## Every command\n", settings_table(JobSettings, EVERY_COMMAND_TAKES)]
    for name, command in COMMANDS.items():
        own = [key for key in keys(name) if key not in EVERY_COMMAND_TAKES]
        sections += [f"## fmrun {name}\n", f"{summary(name)}\n", settings_table(command, own)]
    for group in GROUPS:
        rows = [row for name in names(group) for row in choice_rows(group, name)]
        sections += [f"## {group}\n", table(["Choice, and its settings", "Default", "Meaning"], rows)]
    return "\n".join(sections)


def settings_table(command, own) -> str:
    fields, groups = JobSettings.model_fields | command.model_fields, JobSettings.groups() | command.groups()
    choices = [[f"`{key}`", default(groups[key].default), choices_of(groups[key])] for key in own if key in groups]
    plain = [[f"`{key}`", default(fields[key].default), fields[key].description] for key in own if key not in groups]
    return table(["Setting", "Default", "Meaning"], choices + plain)


def choices_of(group: Group) -> str:
    heading = "dataset" if group.folder == "source" else group.folder
    meaning = f"[one of these](#{heading})"
    if group.default is None:
        return f"{meaning}; null is the model's own"
    return meaning if group.default in names(heading) else f"`{group.default}`, or {meaning}"


def choice_rows(group: str, name: str) -> list[list[str]]:
    file = CONF / group / f"{name}.yaml"
    # A dataset is declared where it is a source. Its own file, like an experiment's, only sets other settings.
    declaration = CONF / "source" / file.name if group == "dataset" else file
    meaning = " ".join(re.findall(r"^# (?!@package)(.*)", declaration.read_text("utf-8"), re.MULTILINE))
    if group == "experiment":
        return [[f"**`{group}={name}`**", "", meaning]]
    if group == "dataset" and (
        changed := overrides(file, [CONF]) | {key: as_typed(value) for key, value, _ in declared(file)}
    ):
        meaning += f" Trains with `{' '.join(f'{key}={value}' for key, value in changed.items())}`."
    settings = [[f"`{group}.{key}`", default(value), help or ""] for key, value, help in declared(declaration)]
    return [[f"**`{group}={name}`**", "", meaning], *settings]


def default(value: object) -> str:
    return "required" if value == REQUIRED else f"`{as_typed(value)}`"


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(re.sub(r"([|<])", r"\\\1", cell) for cell in row) + " |" for row in [headings, *rows]]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:], ""])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
