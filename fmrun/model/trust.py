"""Stored settings may come from strangers."""

from collections.abc import Iterator
from pathlib import Path

from fmrun.errors import require


def refuse_code(stored: object, origin: Path, trust: bool) -> None:
    names = sorted(set(code_named_in(stored)))
    require(
        trust or not names,
        f"{origin} asks to import and run {', '.join(names)}. If you trust that code, add trust=true.",
    )


def code_named_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if "_target_" in value:
            yield repr(value["_target_"])
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from code_named_in(item)
