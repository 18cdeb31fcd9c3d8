"""Users' text, quoted so that Hydra's grammar reads it as text."""

import os
import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from fmrun.errors import require

QUOTED = r"""("[^"]*"|'[^']*')"""


def escape(text: str) -> str:
    """Text that OmegaConf will not interpolate."""
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + r"\${", text)


def unquote(text: str) -> str:
    return text[1:-1] if re.fullmatch(QUOTED, text) else text


def quote_text(value: str, multirun: bool, is_path: bool = False) -> str:
    """Paths, prompts and formulas mean just what they say. Under -m, commas between them still sweep."""
    if value == "null":
        return value
    items = [unquote(value)]
    if multirun and re.fullmatch(f"{QUOTED}(,{QUOTED})+", value):
        items = [item[1:-1] for item in re.findall(QUOTED, value)]
    elif multirun and items == [value]:
        items = split_paths(value) if is_path else value.split(",")
    if is_path:
        items = [str(Path(item).expanduser()) if item.startswith("~/") else item for item in items]
    return ",".join(map(quoted, items))


def quoted(text: str) -> str:
    return QuotedString(escape(text), Quote.single).with_quotes()


def quote_names(value: str, multirun: bool) -> str:
    """A name or a list of them, each meaning just what it says. One with a comma in it needs quotes of its own."""
    choices = (
        [match[0] for match in re.finditer(rf"\[.*?\](?=,|$)|{QUOTED}(?=,|$)|[^,]+", value)] if multirun else [value]
    )
    for index, choice in enumerate(choices):
        if choice.startswith("[") and choice.endswith("]"):
            names = re.findall(rf"\s*({QUOTED}(?=\s*(?:,|$))|[^,]+)", choice[1:-1])
            choices[index] = f"[{','.join(quoted(unquote(name.strip())) for name, _ in names)}]"
        else:
            choices[index] = quote_text(choice, multirun=False)
    return ",".join(choices)


def quote_types(value: str, multirun: bool) -> str:
    """{NAME:TYPE,...} as a list of 'NAME:TYPE', since Hydra's grammar has no quotes for the keys of a mapping."""
    lists = []
    for each in value[1:-1].split("},{") if multirun else [value[1:-1]]:
        entry = rf"\s*({QUOTED}|.+?)\s*:\s*(\w+)\s*(?:,|$)"
        require(not re.sub(entry, "", each), f"Expected types={{NAME:TYPE,NAME:TYPE}}, not {value!r}.")
        entries = (quoted(f"{unquote(name)}:{kind}") for name, _, kind in re.findall(entry, each))
        lists.append(f"[{','.join(entries)}]")
    return ",".join(lists)


def split_paths(value: str) -> list[str]:
    """A sweep's folders have commas in their names, so a path ends only where something exists."""
    pieces = value.split(",")
    paths = []
    while pieces:
        lengths = range(len(pieces), 0, -1)
        length = next((n for n in lengths if os.path.exists(os.path.expanduser(",".join(pieces[:n])))), 1)  # noqa: PTH110, PTH111
        paths.append(",".join(pieces[:length]))
        pieces = pieces[length:]
    return paths
