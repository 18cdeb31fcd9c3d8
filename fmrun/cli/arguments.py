"""From what users type to what Hydra's grammar accepts."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from fmrun.cli.configs import group_key
from fmrun.errors import require
from fmrun.settings import COMMANDS
from fmrun.settings.base import unicode_only
from fmrun.settings.job import JobSettings

PATHS = {
    "path",
    "out",
    "ckpt",
    "resume",
    "runs",
    "samples",
    "start",
    "given",
    "data",
    "prompts",
    "weights",
    "model",
    "encoder",
}
TEXTS = PATHS | {"prompt", "label", "columns", "caption", "a", "b", "g", "separator", "project", "entity"}
FLAGS_WITH_VALUE = {"--cfg", "-c", "--package", "-p", "--config-dir", "-cd", "--info", "-i"}
QUOTED = r"""("[^"]*"|'[^']*')"""


@dataclass
class Arguments:
    flags: list[str] = field(default_factory=list)
    overrides: dict[str, str] = field(default_factory=dict)  # by key as typed, with any + or ~

    @classmethod
    def parse(cls, words: list[str]) -> "Arguments":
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
        stage, _, name = key.lstrip("+").rpartition(".")
        is_list = value.startswith("[") and value.endswith("]")
        owner = COMMANDS.get(stage or command)
        groups = {} if owner is None else owner.groups() if stage else JobSettings.groups() | owner.groups()
        if is_list and (name == "columns" or (name == "label" and owner)):
            value = quote_names(value, self.multirun)
        elif name == "types" and not owner and value.startswith("{") and value.endswith("}"):
            value = quote_types(value, self.multirun)
        elif name == "label" and not owner and value.lower() == "false":
            value = "false"
        elif name in TEXTS and not stage.startswith("hydra"):
            value = quote_text(name, value, self.multirun)
        elif is_list and name == "solver" and (stage or command) == "eval":
            key += "s"
        elif is_list and key == "condition":
            return combine(re.findall(r"\w+", value))
        elif key == key.lstrip("+") and name in groups:
            key = group_key(groups[name].folder, key)
        return [f"{key}={value}"]


def escape(text: str) -> str:
    """Text that OmegaConf will not interpolate."""
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + r"\${", text)


def unquote(text: str) -> str:
    return text[1:-1] if re.fullmatch(QUOTED, text) else text


def quote_text(name: str, value: str, multirun: bool) -> str:
    """Paths, prompts and formulas mean just what they say. Under -m, commas between them still sweep."""
    if value == "null":
        return value
    items = [unquote(value)]
    if multirun and re.fullmatch(f"{QUOTED}(,{QUOTED})+", value):
        items = [item[1:-1] for item in re.findall(QUOTED, value)]
    elif multirun and name not in ("out", "prompt", "separator") and items == [value]:
        # A sweep's folders have commas in their names, so a path ends only where something exists.
        items = split_paths(value) if name in PATHS else value.split(",")
    if name in PATHS:
        items = [str(Path(item).expanduser()) if item.startswith("~/") else item for item in items]
    return ",".join(map(quoted, items))


def quoted(text: str) -> str:
    return QuotedString(escape(text), Quote.single).with_quotes()


def quote_names(value: str, multirun: bool) -> str:
    """A list of names, each meaning just what it says. One with a comma in it needs quotes of its own."""
    lists = value[1:-1].split("],[") if multirun else [value[1:-1]]
    items = (re.findall(rf"\s*({QUOTED}(?=\s*(?:,|$))|[^,]+)", each) for each in lists)
    return ",".join("[" + ",".join(quoted(unquote(name.strip())) for name, _ in names) + "]" for names in items)


def quote_types(value: str, multirun: bool) -> str:
    """{NAME:TYPE,...} as a list of 'NAME:TYPE', since Hydra's grammar has no quotes for the keys of a mapping."""
    lists = []
    for each in value[1:-1].split("},{") if multirun else [value[1:-1]]:
        entry = rf"\s*({QUOTED}|.+?)\s*:\s*(\w+)\s*(?:,|$)"
        require(not re.sub(entry, "", each), f"Expected types={{NAME:TYPE,NAME:TYPE}}, not {value!r}.")
        entries = (quoted(f"{unquote(name)}:{kind}") for name, _, kind in re.findall(entry, each))
        lists.append(f"[{','.join(entries)}]")
    return ",".join(lists)


def combine(names: list[str]) -> list[str]:
    """condition=[A,B]: each condition's settings go under its name."""
    parts = [f"+condition@condition.{name}={name}" for name in names]
    return ["++condition.name=combined", *parts]


def split_paths(value: str) -> list[str]:
    pieces = value.split(",")
    paths = []
    while pieces:
        lengths = range(len(pieces), 0, -1)
        length = next((n for n in lengths if os.path.exists(os.path.expanduser(",".join(pieces[:n])))), 1)  # noqa: PTH110, PTH111
        paths.append(",".join(pieces[:length]))
        pieces = pieces[length:]
    return paths
