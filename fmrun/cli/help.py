"""Help, from the same declarations that the commands run on."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from fmrun.options import CONF
from fmrun.settings import COMMANDS
from fmrun.settings.job import EVERY_COMMAND_TAKES, JobSettings

CONFIG_DIR = r"(?:--config-dir|-cd)[=\0]([^\0]*)"

Preset = dict[str, object]  # what an experiment sets, by dotted key


def summary(command: str) -> str:
    return inspect.cleandoc(COMMANDS[command].__doc__ or "").splitlines()[0]


def overview() -> str:
    commands = "\n".join(f"  {name:<12}{summary(name).partition('.')[0]}" for name in COMMANDS)
    return f"""\
fmrun runs experiments in flow matching, stochastic interpolants and rectified flow.

Usage: fmrun COMMAND [key=value ...]

{commands}

Examples:
  fmrun train interpolant=linear coupling=ot
  fmrun sample ckpt=RUN nfe=4
  fmrun train -m interpolant=linear,trig seed=0,1 then=[eval]

`fmrun COMMAND --help` lists its options. For tab completion: eval "$(fmrun -sc install=bash)\""""


def keys(command: str) -> list[str]:
    own = COMMANDS[command]
    return [*own.model_fields, *own.takes, *EVERY_COMMAND_TAKES]


def command_help(command: str, words: list[str]) -> str:
    """`words` are the rest of the command line, which may choose options."""
    own = COMMANDS[command]
    fields, groups = JobSettings.model_fields | own.model_fields, JobSettings.groups() | own.groups()
    roots = [CONF, *map(Path, re.findall(CONFIG_DIR, "\0".join(words)))]
    typed = dict(word.split("=", 1) for word in words if "=" in word)
    folders = {key: groups[key].folder for key in keys(command) if key in groups}
    folders |= {"experiment": "experiment"} if "architecture" in folders else {}

    # As in Hydra, what is typed beats an experiment's choices, and those beat a dataset's.
    chosen: dict[str, str | None] = dict(typed)
    for key in reversed(folders):
        chosen.setdefault(key, groups[key].default if key in groups else None)
        for file in files_of(folders[key], chosen[key], roots):
            chosen = overrides(file, roots) | chosen
    preset = preset_values(chosen.get("experiment"), roots)

    sections = {
        "Examples": re.findall(r"fmrun .*", own.__doc__ or ""),
        "Choices, the current one first": [
            line for key, folder in folders.items() for line in describe_group(key, folder, chosen[key], roots, preset)
        ],
        "Settings, with their defaults": [
            describe(key, preset.get(key, fields[key].default), fields[key].description)
            for key in keys(command)
            if key not in groups
        ],
    }
    body = "".join(f"\n{title}:\n" + "".join(f"  {line}\n" for line in lines) for title, lines in sections.items())
    return (
        f"fmrun {command}: {summary(command)}\n{body}\n"
        "Make a choice beside --help to see its own settings, as in: fmrun train dataset=table --help\n"
        "-m sweeps over values separated by commas. --config-dir DIR adds choices of your own."
    )


def files_of(folder: str, name: str | None, roots: list[Path]) -> list[Path]:
    return [file for root in roots if name and (file := root / folder / f"{name}.yaml").is_file()]


def describe_group(key: str, folder: str, chosen: str | None, roots: list[Path], preset: Preset) -> Iterator[str]:
    others = sorted({file.stem for root in roots for file in (root / folder).glob("*.yaml")} - {chosen})
    yield f"{key:<14}{', '.join([chosen or 'null', *others])}"
    # A built-in dataset's settings are declared where it is a source.
    found = files_of("source" if folder == "dataset" else folder, chosen, roots) or files_of(folder, chosen, roots)
    for file in found[:1] if folder != "experiment" else ():
        for name, value, comment in declared(file):
            yield "  " + describe(f"{key}.{name}", preset.get(f"{key}.{name}", value), comment, width=25)


def with_included(file: Path, roots: list[Path]) -> Iterator[str]:
    """The text of a YAML file, after that of any experiment that it includes."""
    text = file.read_text("utf-8")
    for name in re.findall(r"^ *- /experiment/([\w/]+)", text, re.MULTILINE):
        for included in set(files_of("experiment", name, roots)) - {file}:
            yield from with_included(included, roots)
    yield text


def overrides(file: Path, roots: list[Path]) -> dict[str, str]:
    """The choices that a YAML file makes in other groups."""
    return dict(re.findall(r"^ *- override /(\w+): (\w+)", "\n".join(with_included(file, roots)), re.MULTILINE))


def preset_values(experiment: str | None, roots: list[Path]) -> Preset:
    preset: Preset = {}
    for file in files_of("experiment", experiment, roots):
        for text in with_included(file, roots):
            for key, value in (yaml.safe_load(text) or {}).items():
                options = value.items() if isinstance(value, dict) else ()
                preset |= {key: value} | {f"{key}.{name}": option for name, option in options}
    return preset


def declared(file: Path) -> Iterator[tuple[str, object, str | None]]:
    """The name, default and help of each setting in a choice's YAML file."""
    text = file.read_text("utf-8")
    comments = dict(re.findall(r"^(\w+): .*?  # (.*)", text, re.MULTILINE))
    for name, value in (yaml.safe_load(text) or {}).items():
        if name not in ("name", "_target_", "defaults"):
            yield name, value, comments.get(name)


def as_typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)


def describe(key: str, default: object, help: str | None, width: int = 27) -> str:
    return f"{f'{key}={as_typed(default)}':<{width}} {help or ''}".rstrip()
