"""From what users type to what Hydra's grammar accepts."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from fmrun.cli.configs import group_key
from fmrun.cli.quoting import quote_names, quote_text, quote_types
from fmrun.errors import require
from fmrun.settings import COMMANDS
from fmrun.settings.base import unicode_only
from fmrun.settings.job import JobSettings

# By the end of the key, so that a user's own objective.a or condition.weights keeps its type.
PATH = re.compile(r"\b(path|codec\.model|condition\.(text\.)?encoder)$")
NAMES = re.compile(r"\b(dataset|source|condition|columns)\.columns$")
TEXT = re.compile(r"\b((dataset|source)\.(label|caption|separator)|interpolant\.[abg]|logger\.(project|entity))$")
NEVER_SWEPT_BY_COMMAS = {"out", "prompt", "separator"}
FLAGS_WITH_VALUE = {"--cfg", "-c", "--package", "-p", "--config-dir", "-cd", "--info", "-i"}


@dataclass
class Arguments:
    flags: list[str] = field(default_factory=list)
    overrides: dict[str, str] = field(default_factory=dict)  # by key as typed, with any + or ~

    @classmethod
    def parse(cls, words: list[str]) -> Arguments:
        found = cls()
        for before, word in zip(["", *words], map(unicode_only, words), strict=False):
            if word.startswith("-") or (before in FLAGS_WITH_VALUE and "=" not in word):
                found.flags += word.split("=", 1) if word.startswith("--") else [word]
                continue
            key, equals, value = word.partition("=")
            require(
                equals or word.startswith("~"),
                f"Expected key=value, not {word!r}. Put quotes around a value that has spaces.",
            )
            if key.endswith(".types") and value != "null" and not value.startswith(("{", "[")):
                # A shell turns an unquoted types={a:x,b:y} into types=a:x types=b:y.
                earlier = found.overrides.pop(key, "{}")[1:-1]
                value = f"{{{earlier},{value}}}" if earlier else f"{{{value}}}"
            require(key not in found.overrides, f"{key}= is given twice.")
            require(key not in ("hydra.run.dir", "hydra.sweep.dir"), f"Use out= in place of {key}=.")
            found.overrides[key] = value
        return found

    @property
    def multirun(self) -> bool:
        return "-m" in self.flags or "--multirun" in self.flags

    @property
    def config_dir(self) -> Path | None:
        pairs = zip(self.flags, self.flags[1:], strict=False)
        return next((Path(value) for flag, value in pairs if flag in ("--config-dir", "-cd")), None)

    def for_hydra(self, command: str) -> list[str]:
        """The overrides. Flags go before them, because argparse takes none between two."""
        return [word for key, value in self.overrides.items() for word in self.translate(command, key, value)]

    def translate(self, command: str, key: str, value: str) -> list[str]:
        if key.startswith("~") and not value:
            return [key]
        if key.lstrip("+").startswith("hydra"):
            return [f"{key}={value}"]
        stage, _, name = key.lstrip("+").rpartition(".")
        is_list = value.startswith("[") and value.endswith("]")
        owner = COMMANDS.get(stage or command)
        groups = {} if owner is None else owner.groups() if stage else JobSettings.groups() | owner.groups()
        is_path = bool(PATH.search(key) or (owner and name in owner.files() | JobSettings.files()))
        swept = self.multirun and (name not in NEVER_SWEPT_BY_COMMAS or value.startswith(("'", '"')))
        if NAMES.search(key) or (owner and name in ("label", "interpolate")):
            value = quote_names(value, swept)
        elif TEXT.search(key) and name == "label" and value.lower() == "false":
            value = "false"
        elif name == "types" and value.startswith("{") and value.endswith("}"):
            value = quote_types(value, swept)
        elif is_path or TEXT.search(key) or (owner and name == "prompt"):
            value = quote_text(value, swept, is_path)
        elif is_list and name == "solver" and (stage or command) == "eval":
            key += "s"
        elif key == "condition" and "[" in value:
            require(
                re.fullmatch(r"\[[^][]*\]", value), "A list of conditions can't be swept. Give each its own command."
            )
            return combine(re.findall(r"\w+", value))
        elif key == key.lstrip("+") and name in groups:
            key = group_key(groups[name].folder, key)
        return [f"{key}={value}"]


def combine(names: list[str]) -> list[str]:
    """condition=[A,B]: each condition's settings go under its name."""
    parts = [f"+condition@condition.{name}={name}" for name in names]
    return ["++condition.name=combined", *parts]
